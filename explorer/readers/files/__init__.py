"""Finding files, and reading them as text, documents, tables and images."""
