"""Turns samples into frames of panes, and shows those in the browser."""
