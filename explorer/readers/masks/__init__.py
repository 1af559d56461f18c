"""Pairing mask files with images, and deciding what their pixels mean."""
