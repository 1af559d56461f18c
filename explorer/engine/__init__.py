"""The plan of a pipeline, and running it for previews and scans."""
