"""The two ways in which a schema can be lacking: for now, or for good."""

from trackmatch.errors import UserError


class RegistryUnavailableError(UserError):
    """A schema cannot be had just now. That says nothing about the record, so try the same record again later."""


class UnusableSchemaError(Exception):
    """The registry does not have a schema, or it cannot be parsed. The message completes "the schema ..."."""
