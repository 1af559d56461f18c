"""The app. Panels change one `Session`; the open view turns it into a `Frame` for the viewer."""
