"""Writing a pipeline as standalone code, and data as an index or as TFRecord shards."""
