"""Confluent's Schema Registry client, with its failures sorted into those that will pass and those that will not."""

import logging
import time
from collections.abc import Callable
from urllib.parse import urlsplit
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from trackmatch.errors import UserError
from trackmatch.kafka.codecs.errors import RETRY_AFTER_S, RegistryUnavailableError, UnusableSchemaError
from trackmatch.settings import Settings

_WARN_EVERY_S = 60.0
# The client's own retries would sleep for many seconds, while the caller has a consumer to poll.
_DEFAULTS = {"timeout": 5, "max.retries": 0}
_NUMBERS = {"timeout", "max.retries", "retries.wait.ms", "retries.max.wait.ms", "cache.capacity"}
_NO_SUCH_SCHEMA = (40401, 40402, 40403)  # the registry's codes for a subject, a version and a schema
_LOGIN = "check the credentials in schema_registry_config"

_log = logging.getLogger(__name__)


class SchemaRegistry:
    """Every request may raise RegistryUnavailableError, and has then logged why."""

    def __init__(self, settings: Settings) -> None:
        assert settings.schema_registry
        url = settings.schema_registry.get_secret_value()
        for library in "httpx", "httpx2":  # they log each request's URL, which may hold a password
            logging.getLogger(library).setLevel(logging.WARNING)
        given = {name: value.get_secret_value() for name, value in settings.schema_registry_config.items()}
        try:
            self._name = f"the Schema Registry at {urlsplit(url.split(',')[0]).netloc.rpartition('@')[2]}"
            numbers = {name: float(given[name]) for name in _NUMBERS & given.keys()}
            self._client = SchemaRegistryClient({**_DEFAULTS, **given, **numbers, "url": url})
        except (ValueError, TypeError, OSError) as error:
            raise UserError(f"bad setting schema_registry_config: {error}") from None
        self._problem: str | None = None
        self._retry_at = self._warn_at = 0.0

    def schema(self, identifier: int | UUID) -> Schema:
        """Raises UnusableSchemaError if the registry has none with this id."""

        def fetch(form: str | None) -> Schema:
            self._client.clear_caches()  # type: ignore[no-untyped-call]  # they take no account of the form
            if isinstance(identifier, UUID):
                return self._client.get_schema_by_guid(str(identifier), fmt=form)
            return self._client.get_schema(identifier, fmt=form)

        schema = self._find(lambda: fetch(None))
        return self._find(lambda: fetch("serialized")) if schema.schema_type == "PROTOBUF" else schema

    def imports(self, schema: Schema) -> dict[str, str]:
        """The text of each schema that this one refers to, directly or not, by the name that it is referred to by."""
        form = "serialized" if schema.schema_type == "PROTOBUF" else None
        texts: dict[str, str] = {}
        unread = list(schema.references or ())
        while unread:
            if (reference := unread.pop()).name not in texts:
                found = self._version(str(reference.subject), reference.version or 0, form)
                texts[str(reference.name)] = found.schema_str or ""
                unread += found.references or ()
        return texts

    def register(self, subject: str, avro_schema: str) -> int:
        """The schema's id. It is looked up first, so that a user who may not register can use one that is there."""
        schema = Schema(avro_schema, "AVRO")
        try:
            try:
                return self._find(lambda: self._client.lookup_schema(subject, schema)).schema_id or 0
            except UnusableSchemaError:
                return self._ask(lambda: self._client.register_schema(subject, schema), passing_on=(403, 409, 422))
        except SchemaRegistryError as error:
            raise UserError(
                f"{self._name} refused the schema of {subject} ({error.error_message}): "
                "check this user's rights and the subject's compatibility setting, or publish to another topic"
            ) from None

    def _version(self, subject: str, version: int, form: str | None) -> Schema:
        return self._find(lambda: self._client.get_version(subject, version, deleted=True, fmt=form)).schema

    def _find[Answer](self, request: Callable[[], Answer]) -> Answer:
        try:
            return self._ask(request, passing_on=(400, 404, 422))
        except SchemaRegistryError as error:
            if error.error_code not in _NO_SUCH_SCHEMA:
                self._check_is_a_registry()
            raise UnusableSchemaError("is not in the Schema Registry") from None

    def _check_is_a_registry(self) -> None:
        """A wrong path gets a plain 404, but so does an id of a kind that this registry does not support."""
        try:
            self._ask(lambda: self._client.get_schema(0), passing_on=(404,))
        except SchemaRegistryError as error:
            if error.error_code not in _NO_SUCH_SCHEMA:
                raise self._unavailable("HTTP 404: check the path in schema_registry") from None

    def _ask[Answer](self, request: Callable[[], Answer], passing_on: tuple[int, ...]) -> Answer:
        """The registry's errors with these HTTP statuses are raised as they are."""
        if self._problem and time.monotonic() < self._retry_at:
            raise RegistryUnavailableError(self._problem)
        try:
            answer = request()
        except SchemaRegistryError as error:
            if (status := error.http_status_code) in passing_on:
                raise
            raise self._unavailable(f"HTTP {status}: {_LOGIN}" if status in (401, 403) else f"HTTP {status}") from None
        except Exception as error:  # of the network, TLS, the OAuth server, or an answer that is not a registry's
            raise self._unavailable(f"{type(error).__name__}: {error}") from None
        if self._problem:
            _log.info("Reached %s again.", self._name)
            self._problem, self._warn_at = None, 0.0
        return answer

    def _unavailable(self, reason: str) -> RegistryUnavailableError:
        now = time.monotonic()
        self._problem, self._retry_at = f"cannot use {self._name} ({reason})", now + RETRY_AFTER_S
        if now >= self._warn_at:
            _log.warning("Paused: %s.", self._problem)
            self._warn_at = now + _WARN_EVERY_S
        return RegistryUnavailableError(self._problem)
