"""Overlays and figures, with Pillow and matplotlib and without widgets."""
