"""Opens JupyterLab with the app already live.

The server runs in this process. Before the browser opens, the app's cell is run in the notebook's
kernel, and the server hands out that cell's output with the notebook. So the launcher never writes
to a notebook that exists, and runs no code but the cell that it generated itself.
"""
