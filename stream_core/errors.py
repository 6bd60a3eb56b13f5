"""Errors that callers catch. This module loads no compiler."""


class QueryError(ValueError):
    """A query cannot be registered. The message says why, and holds no position."""
