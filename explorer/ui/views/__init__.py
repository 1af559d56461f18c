"""The views, one for each tab above the picture."""
