"""A page that shows routes, objects and their matches: served live, or written as one file."""
