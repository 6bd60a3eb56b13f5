"""One model for flags, TRACKMATCH_* variables and the TOML file, which take precedence in that order."""

import os
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict, SettingsError

from stream_core.settings import MatchSettings
from trackmatch.errors import UserError

MessageType = Literal["live", "verdict", "completed", "trip"]
PointField = Literal["id", "time", "lat", "lon", "alt", "x", "y", "z", "accuracy", "end", "trip"]
Topic = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]

_PREFIX = "TRACKMATCH_"
_CLIENT_TABLES = "kafka", "schema_registry_config"


def _split_commas(given: Any) -> Any:
    return [part.strip() for part in given.split(",")] if isinstance(given, str) else given


def _client_settings(given: Any, prefix: str = "") -> Any:
    """Flatten a table to the names and texts that clients take.

    TOML reads an unquoted `security.protocol` as a nested table and `false` as a boolean, and Helm writes 5 as 5.0.
    """
    if not isinstance(given, dict):
        return given
    flat: dict[str, Any] = {}
    for name, value in given.items():
        if isinstance(value, dict):
            flat |= _client_settings(value, f"{prefix}{name}.")
        elif isinstance(value, float) and value.is_integer():
            flat[f"{prefix}{name}"] = int(value)
        else:
            flat[f"{prefix}{name}"] = str(value).lower() if isinstance(value, bool) else value
    return flat


def _brokers(given: str) -> str:
    if not given.strip(", ") or given.lower().startswith(("http://", "https://")):
        raise ValueError("give Kafka brokers as host:port, separated by commas")
    return given


def _registry_urls(given: SecretStr) -> SecretStr:
    if not all(url.strip().startswith(("http://", "https://")) for url in given.get_secret_value().split(",")):
        raise ValueError("give the registry's URL, which starts with http:// or https://")
    return given


ClientSettings = Annotated[dict[str, SecretStr], BeforeValidator(_client_settings)]


class Settings(MatchSettings):
    model_config = MatchSettings.model_config | {"coerce_numbers_to_str": True, "hide_input_in_errors": True}

    emit: Annotated[frozenset[MessageType], NoDecode, BeforeValidator(_split_commas)] = frozenset(get_args(MessageType))
    """The message types to publish, separated by commas."""
    bootstrap: Annotated[str, AfterValidator(_brokers)] = "localhost:9092"
    """Kafka brokers, as host:port separated by commas."""
    kafka: ClientSettings = Field(default_factory=dict)
    """Any librdkafka setting, such as security.protocol=SASL_SSL."""
    schema_registry: Annotated[SecretStr, AfterValidator(_registry_urls)] | None = None
    """The URL of a Schema Registry, for Avro, Protobuf and JSON Schema records."""
    schema_registry_config: ClientSettings = Field(default_factory=dict)
    """A setting of the registry's client, such as basic.auth.user.info=KEY:SECRET."""
    publish_as: Literal["json", "avro"] = "json"
    """The format of the matches and arrivals topics. Avro needs a Schema Registry."""
    points_topic: Topic = "trackmatch.points"
    """The topic of GPS fixes."""
    queries_topic: Topic = "trackmatch.queries"
    """The compacted topic of queries."""
    matches_topic: Topic = "trackmatch.matches"
    """The topic of results."""
    rejects_topic: Topic = "trackmatch.rejects"
    """The topic of messages that could not be used."""
    arrivals_topic: Topic = "trackmatch.arrivals"
    """The topic of stop arrivals and ETAs."""
    group: Topic = "trackmatch"
    """The consumer group. Workers in one group share the points between them."""
    state_topic: Topic = "trackmatch.state"
    """The compacted topic of tracks. Unless given, it is named after the group."""
    worker_name: Topic | None = None
    """A name that is unique to this worker and survives restarts, so that it resumes at once after a crash."""
    routes: Path | None = None
    """A file of routes to register at start."""
    point_fields: dict[PointField, Annotated[str, Field(pattern=r'^[^"\\\x00-\x1f]+$')]] = Field(default_factory=dict)
    """What your points call a field, such as lat=latitude."""
    keyless: Literal["republish", "reject"] = "republish"
    """What to do with a point that has no key: write it to the points topic again under its id, or reject it."""
    reorder_delay: Annotated[float, Field(ge=0, le=3600)] = 0.0
    """Seconds that each fix waits for earlier fixes of its object to arrive."""
    commit_interval: Annotated[float, Field(ge=0.001, le=5)] = 0.1
    """Seconds of input that go into one transaction."""
    unusable_state: Literal["refuse", "discard"] = "refuse"
    """What to do with stored tracks that are damaged or from other settings: stop, or start those tracks afresh."""
    metrics_host: str = "127.0.0.1"
    """The address of /metrics, /healthz and /readyz."""
    metrics_port: Annotated[int, Field(ge=0, le=65535)] = 9108
    """Their port; 0 picks a free one."""

    @model_validator(mode="before")
    @classmethod
    def _name_state_after_group(cls, given: Any) -> Any:
        has_group = isinstance(given, dict) and "group" in given
        return {"state_topic": f"{given['group']}.state"} | given if has_group else given

    @model_validator(mode="after")
    def _check_topics_differ(self) -> Self:
        topics = [getattr(self, name) for name in Settings.model_fields if name.endswith("_topic")]
        if len(set(topics)) < len(topics):
            raise ValueError("the points, queries, matches, rejects, arrivals and state topics need different names")
        return self

    @model_validator(mode="after")
    def _check_registry_is_named(self) -> Self:
        if not self.schema_registry and (self.publish_as == "avro" or self.schema_registry_config):
            raise ValueError("schema_registry: publish_as=avro and schema_registry_config need the registry's URL")
        return self

    @property
    def matching(self) -> MatchSettings:
        return MatchSettings(**{name: getattr(self, name) for name in MatchSettings.model_fields})


class _Environment(BaseSettings, Settings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX)


def _our_variables() -> dict[str, str]:
    return {name[len(_PREFIX) :].upper(): text for name, text in os.environ.items() if name.upper().startswith(_PREFIX)}


def _refuse_misspelt_variables() -> None:
    """Only names close to a setting's are refused: Kubernetes sets TRACKMATCH_PORT=tcp://... and more for a service."""
    known = [name.upper() for name in Settings.model_fields]
    for variable, value in _our_variables().items():
        name = variable.partition("__")[0]
        if name not in known and not value.startswith("tcp://") and (like := get_close_matches(name, known, 1, 0.85)):
            raise UserError(f"{_PREFIX}{name} is no setting: did you mean {_PREFIX}{like[0]}?")


def _client_variables() -> dict[str, dict[str, str]]:
    """TRACKMATCH_KAFKA__SASL_PASSWORD gives `sasl.password` in `kafka`, so that a secret can have its own variable."""
    tables: dict[str, dict[str, str]] = {}
    for variable, value in _our_variables().items():
        table, _, name = variable.lower().partition("__")
        if table in _CLIENT_TABLES and name:
            tables.setdefault(table, {})[name.replace("_", ".")] = value
    return tables


def load_settings(flags: Mapping[str, Any], file: Path | None = None) -> Settings:
    _refuse_misspelt_variables()
    try:
        from_file = tomllib.loads(file.read_text("utf-8-sig")) if file else {}
        layers = from_file, EnvSettingsSource(_Environment)(), _client_variables(), flags
        merged: dict[str, Any] = {}
        for name, value in (*layer.items() for layer in layers):
            if name in _CLIENT_TABLES:
                value = _client_settings(value)
            both_tables = isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = merged[name] | value if both_tables else value
        return Settings(**merged)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{file} is not valid TOML: {error}") from None
    except SettingsError as error:
        raise UserError(f"{error}: give the variable as a JSON object") from None
    except ValidationError as error:
        raise UserError(f"bad setting {describe_invalid(error)}; see --help for the settings") from None


def describe_invalid(error: ValidationError) -> str:
    """The first problem in one line, without the value, which may be a secret or a position."""
    problem = error.errors(include_input=False)[0]
    place, reason = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
    return f"{place}: {reason}" if place else reason
