"""The registered queries, and how those near a position are found."""
