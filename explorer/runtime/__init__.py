"""What a pipeline runs on: TensorFlow alone. The preview and every export use these same files.

A sample's way:

    loading/   reads a line of the index, and offers the pixels without decoding them yet
    targets/   `open_scene` makes a `Scene` of it: planes of pixels, and columns of objects
    ops/       each step of the recipe takes a scene and gives a new one
    core/      `finish` renders the scene, pads and normalises it, and drops the lost objects
    loading/   stacks the results, and lays the batch out

Steps know no target. They use the operations in core/, each of which treats all targets:

    change_view   resize, pad, crop and flip. No pixel moves until the next render
    warp          any 3x3 matrix
    paste_pieces, paste_region, blend   combine samples
    adjust_images changes the values of images

What a target does under each is written once, in its file in targets/.

What makes it fast is in core/compiling.py: compiled kernels, and graphs that are traced once. An
8-bit image stays in bytes until its batch is made (core/byte_kernels.py).

The exporter can also copy these definitions into one file. So their names are unique across this
folder, they import each other by name, and they branch with `tf.cond` rather than by AutoGraph.
They use no dataclass, which fails in a module that is run without being in `sys.modules`. Under
TensorFlow's NumPy behaviour, operators fail on strings, and a Python list widens a tensor.
"""
