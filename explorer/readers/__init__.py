"""Opens datasets. Every format ends as the same `Dataset`."""
