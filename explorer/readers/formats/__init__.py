"""One module for each format of annotation."""
