"""What the matcher remembers of each object, and how that is saved and loaded."""
