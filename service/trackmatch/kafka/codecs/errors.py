"""The two ways in which a schema can be lacking: for now, or for good."""

from trackmatch.errors import UserError

RETRY_AFTER_S = 1.0  # between requests to a registry that has failed


class RegistryUnavailableError(UserError):
    """A schema cannot be had just now. That says nothing about the record, so try the same record again later."""


class UnusableSchemaError(Exception):
    """The registry does not have a schema, or it cannot be parsed. The message completes "the schema ..."."""
