"""The one kind of error that reaches a user without a traceback."""


class UserError(Exception):
    """A mistake that the user can mend. Its message is one line that names the cause and the fix."""
