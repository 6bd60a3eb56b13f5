"""Users' files, in and out.

    files -> content -> a Table of rows, or Lines -> routes.read_routes or fixes.read_fixes

`files` unpacks, `content` picks a reader by what the file holds, and each reader gives rows or lines. What a column,
a number, a time or an id means is decided once, after that, for every format.
"""
