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
PointField = Literal["id", "time", "lat", "lon", "alt", "x", "y", "z", "accuracy", "end"]
Topic = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]

_PREFIX = "TRACKMATCH_"


def _split_commas(given: Any) -> Any:
    return [part.strip() for part in given.split(",")] if isinstance(given, str) else given


def _client_settings(given: Any, prefix: str = "") -> Any:
    """As librdkafka takes them. TOML reads an unquoted `security.protocol` as a table, and `false` as a boolean."""
    if not isinstance(given, dict):
        return given
    flat: dict[str, Any] = {}
    for name, value in given.items():
        if isinstance(value, dict):
            flat |= _client_settings(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = str(value).lower() if isinstance(value, bool) else value
    return flat


def _brokers(given: str) -> str:
    if not given.strip(", ") or given.lower().startswith(("http://", "https://")):
        raise ValueError("give Kafka brokers as host:port, separated by commas")
    return given


class Settings(MatchSettings):
    model_config = MatchSettings.model_config | {"coerce_numbers_to_str": True, "hide_input_in_errors": True}

    emit: Annotated[frozenset[MessageType], NoDecode, BeforeValidator(_split_commas)] = frozenset(get_args(MessageType))
    """The message types to publish, separated by commas."""
    bootstrap: Annotated[str, AfterValidator(_brokers)] = "localhost:9092"
    """Kafka brokers, as host:port separated by commas."""
    kafka: Annotated[dict[str, SecretStr], BeforeValidator(_client_settings)] = Field(default_factory=dict)
    """Any librdkafka setting, such as security.protocol=SASL_SSL."""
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
    """A lasting name that only this worker has, so that a crash's transaction is undone at once."""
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
        topics = [self.points_topic, self.queries_topic, self.matches_topic, self.rejects_topic, self.state_topic]
        if len(set(topics)) < len(topics):
            raise ValueError("the points, queries, matches, rejects and state topics must all have different names")
        return self

    @property
    def matching(self) -> MatchSettings:
        return MatchSettings(**{name: getattr(self, name) for name in MatchSettings.model_fields})


class _Environment(BaseSettings, Settings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX)


def _refuse_misspelt_variables() -> None:
    """Only near misses, since Kubernetes sets variables such as TRACKMATCH_PORT for a service of that name."""
    known = [name.upper() for name in Settings.model_fields]
    for name in (name.upper().removeprefix(_PREFIX) for name in os.environ if name.upper().startswith(_PREFIX)):
        if name not in known and (like := get_close_matches(name, known, 1, 0.85)):
            raise UserError(f"{_PREFIX}{name} is no setting: did you mean {_PREFIX}{like[0]}?")


def load_settings(flags: Mapping[str, Any], file: Path | None = None) -> Settings:
    _refuse_misspelt_variables()
    try:
        layers = tomllib.loads(file.read_text("utf-8-sig")) if file else {}, EnvSettingsSource(_Environment)(), flags
        merged: dict[str, Any] = {}
        for name, value in (pair for layer in layers for pair in layer.items()):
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
