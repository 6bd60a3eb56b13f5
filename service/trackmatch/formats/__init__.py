"""Users' files, in and out.

    a file or a data frame -> readers -> a Table of rows, or Lines -> routes.read_routes or points.read_fixes

`readers` has a module for each format. What a column, a number, a time or an id means is decided after that, in
`common`, and so is the same for every format. `output` writes messages.
"""
