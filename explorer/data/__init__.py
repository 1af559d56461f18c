"""Samples, records and datasets, whatever format they came from."""
