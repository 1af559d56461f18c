"""What a format's reader is given, and what it hands back."""
