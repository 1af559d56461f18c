"""The scene, and the operations that steps are made of."""
