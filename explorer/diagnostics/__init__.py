"""Finds what is wrong with a dataset, a box format, a precision or a user's own pipeline."""
