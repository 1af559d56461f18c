"""The other libraries, a module each. They run in a Python that needs no TensorFlow."""
