"""Files on disk to finished batches: an exported module beside the alternatives."""
