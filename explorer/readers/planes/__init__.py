"""Maps, paired images, and images that keep their bands."""
