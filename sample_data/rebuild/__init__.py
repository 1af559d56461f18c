"""Rebuilds the sample data: `python -m sample_data.rebuild`. Needs scikit-image."""
