"""Writing messages to files."""
