"""TensorFlow functions shared by the preview and by exported modules.

The exporter copies these definitions verbatim into one file. So they import only TensorFlow, NumPy
and the standard library, take each other by `from explorer.runtime.x import name`, have names that
are unique across this folder, and use `tf.cond` rather than rely on AutoGraph.
"""
