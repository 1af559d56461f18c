"""What every other folder may use: errors, files, limits, problems, wording and progress."""
