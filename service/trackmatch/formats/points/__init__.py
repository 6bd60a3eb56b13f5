"""Reading files of points."""
