"""Makes one dataset of several: `agreeing` compares them, and `merging` puts them together."""
