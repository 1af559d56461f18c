"""Pipelines that were written for another library."""
