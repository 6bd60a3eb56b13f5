"""Flags made from the settings model."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click

from stream_core.settings import MatchSettings
from trackmatch.errors import UserError
from trackmatch.settings import Settings, load_settings

Command = Callable[..., Any]

MATCHING = (*MatchSettings.model_fields, "emit")
KAFKA = ("bootstrap", "kafka", "points_topic", "queries_topic", "matches_topic", "rejects_topic")
REGISTRY = ("schema_registry", "schema_registry_config")
_with_config = click.option(
    "--config", type=click.Path(path_type=Path), envvar="TRACKMATCH_CONFIG", help="A TOML file of settings."
)


class Finite(click.FloatRange):
    """A range of numbers that also refuses nan, which passes every comparison that click makes."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value!r} is not a finite number.", param, ctx)


def _is_table(name: str) -> bool:
    return get_origin(Settings.model_fields[name].annotation) is dict


def _option(name: str) -> Callable[[Command], Command]:
    field, flag = Settings.model_fields[name], _flag(name)
    if _is_table(name):
        return click.option(flag, multiple=True, metavar="NAME=VALUE", help=f"{field.description} May be repeated.")
    default = ",".join(sorted(field.default)) if isinstance(field.default, frozenset) else field.default
    text = field.description if default is None else f"{field.description}  [default: {default}]"
    if field.annotation is bool:
        return click.option(f"{flag}/--no-{flag[2:]}", default=None, help=text)
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    return click.option(
        flag, metavar="|".join(choices) or ("N" if field.annotation in (int, float) else None), help=text
    )


def pairs(given: tuple[str, ...], sign: str, mistake: str) -> dict[str, str]:
    """The values of a repeated flag such as NAME=VALUE. Raises UserError with `mistake` if one lacks the `sign`."""
    parts = [text.partition(sign) for text in given if text]
    if not all(found for _, found, _ in parts):
        raise UserError(mistake)
    return {name.strip(): value for name, _, value in parts}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def with_settings(*names: str) -> Callable[[Command], Command]:
    """Give a command --config and a flag for each of these settings. It receives them all as `settings`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(config: Path | None, **given: Any) -> Any:
            flags = {name: given.pop(name) for name in names}
            for name in filter(_is_table, names):
                flags[name] = pairs(flags[name], "=", f"{_flag(name)} takes NAME=VALUE")
            settings = load_settings({name: value for name, value in flags.items() if value is not None}, config)
            return command(settings=settings, **given)

        decorated: Command = run
        for name in reversed(names):
            decorated = _option(name)(decorated)
        return _with_config(decorated)

    return decorate
