"""Data that is in Python already: samples, tf.data and TFDS."""
