"""From files or a dataset to batches."""
