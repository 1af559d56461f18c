"""The Model view: which steps help, and where a trained model breaks."""
