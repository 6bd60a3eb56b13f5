"""A reader for each file format. Each gives a Table or Lines, and `content` picks the one that a file needs."""
