"""What an app is working on: the session, its history, and the work that is kept on disk."""
