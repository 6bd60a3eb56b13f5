"""`trackmatch queries`: the routes that workers match against."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
lazy import msgspec

from trackmatch.cli.console import console, progress
from trackmatch.cli.inputs import FILE, load_routes, with_route_flags
from trackmatch.cli.options import with_settings
from trackmatch.cli.stopping import interruptible
from trackmatch.errors import UserError
from trackmatch.formats.common.options import Reading
from trackmatch.settings import Settings
from trackmatch.wording import counted, listed, printable
lazy from stream_core import QueryError, sample_query
lazy from stream_core.geometry.polylines import polyline_length
lazy from trackmatch.formats.routes.stops import with_feed_stops
lazy from trackmatch.kafka.cluster import Cluster
lazy from trackmatch.kafka.conflicts import conflicts
lazy from trackmatch.kafka.registration import QueriesTopic, QueryChanges
lazy from trackmatch.queries import Query
lazy from trackmatch.route_checks import warnings

_TOPIC = ("bootstrap", "kafka", "queries_topic")
# Queries are checked against these, so give them as the workers have them.
_FOR_EACH = ("profile", "space", "step", "use_altitude", "max_query_samples")
_LIMITS = (*_FOR_EACH, "max_queries", "max_total_samples")


@click.group()
def command() -> None:
    """Add, list, remove or sync the registered routes. Running workers take up each change at once."""


@command.command()
@click.argument("file", type=FILE)
@click.option("--replace", is_flag=True, help="Replace registered queries that have the same ids and differ.")
@with_route_flags
@with_settings(*_TOPIC, *_LIMITS)
def add(settings: Settings, file: Path, replace: bool, route_reading: Reading) -> None:
    """Register the routes in FILE, all or none."""
    routes, registry = _read(settings, file, route_reading), _open(settings)
    plan = _plan(settings, registry, routes, remove_others=False)
    if not replace and (changed := conflicts(registry, routes, plan)):
        raise UserError(
            f"the file would change {counted(len(changed), 'registered query', 'registered queries')} "
            f"({listed(changed)}): pass --replace or use other ids; nothing was changed"
        )
    _apply(registry, plan)


@command.command()
@click.argument("file", type=FILE)
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@click.option("--dry-run", is_flag=True, help="Only show what would change.")
@with_route_flags
@with_settings(*_TOPIC, *_LIMITS)
def sync(settings: Settings, file: Path, yes: bool, dry_run: bool, route_reading: Reading) -> None:
    """Make the registered routes equal those in FILE. It shows what would change, and asks."""
    routes, registry = _read(settings, file, route_reading), _open(settings)
    plan = _plan(settings, registry, routes, remove_others=True)
    for verb, names in ("add", plan.added), ("replace", plan.replaced), ("remove", plan.removed):
        for name in names:
            click.echo(f"{verb:8}{printable(name)}")
    if not plan.values and not plan.removed:
        console.print("The registered queries already equal the file.")
    elif dry_run:
        console.print("Nothing was changed.")
    elif not yes and not sys.stdin.isatty():
        raise UserError("nothing was changed: pass --yes to make these changes")
    elif yes or click.confirm("Make these changes?", abort=True, err=True):
        _apply(registry, plan)


@command.command()
@click.argument("ids", nargs=-1, required=True)
@with_settings(*_TOPIC)
def remove(settings: Settings, ids: tuple[str, ...]) -> None:
    """Remove the queries with these IDS, all or none."""
    registry, names = _open(settings), list(dict.fromkeys(ids))
    if unknown := [name for name in names if name not in registry.registered]:
        raise UserError(f"not registered: {listed(unknown)}; see `trackmatch queries list`; nothing was removed")
    _apply(registry, QueryChanges(removed=names))


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="JSON lines even on a terminal.")
@with_settings(*_TOPIC, *_FOR_EACH)
def list_(settings: Settings, as_json: bool) -> None:
    """List the registered routes: a table on a terminal, and JSON lines when piped."""
    rows = list(_rows(_open(settings), settings))
    if as_json or not sys.stdout.isatty():
        click.echo(msgspec.json.Encoder().encode_lines(rows), nl=False)
    elif rows:
        _print_table(rows)
    else:
        console.print("No queries are registered. Add some with `trackmatch queries add FILE`.")


def _open(settings: Settings) -> QueriesTopic:
    return QueriesTopic(Cluster(settings))


def _read(settings: Settings, file: Path, reading: Reading) -> list[Query]:
    return with_feed_stops(load_routes(file, reading, settings), file, reading, console.print)


def _plan(settings: Settings, registry: QueriesTopic, queries: list[Query], *, remove_others: bool) -> QueryChanges:
    with progress() as bars:
        plan = registry.plan(bars.track(queries, description="Checking"), remove_others=remove_others)
    for warning in warnings([query for query in queries if query.id in plan.values], settings):
        console.print(warning)
    return plan


def _apply(registry: QueriesTopic, plan: QueryChanges) -> None:
    with interruptible():
        registry.apply(plan)
    outcomes = {"added": plan.added, "replaced": plan.replaced, "removed": plan.removed, "unchanged": plan.unchanged}
    console.print(f"Queries: {', '.join(f'{len(names):,} {word}' for word, names in outcomes.items() if names)}.")


def _rows(registry: QueriesTopic, settings: Settings) -> Iterator[dict[str, Any]]:
    for name, change in sorted(registry.registered.items()):
        try:
            query = change.query()
            assert query is not None
            sample_query(name, vertices := query.vertices(settings), settings)
        except QueryError as error:
            yield {"id": name, "error": str(error)}
        else:
            length = round(polyline_length(vertices), 2)
            yield {"id": name, "length_m": length, "vertices": len(vertices), "properties": query.properties}


def _brief(name: str, value: object) -> object:
    """Of stops, only how many there are."""
    return len(value) if name == "stops" and isinstance(value, list) else value


def _print_table(rows: list[dict[str, Any]]) -> None:
    width = max(len(printable(row["id"])) for row in [{"id": "id"}, *rows])
    click.secho(f"{'id':{width}}  {'length (m)':>10}  {'vertices':>8}  properties", bold=True)
    for row in rows:
        if "error" in row:
            rest = click.style(printable(row["error"]), fg="red")
        else:
            properties = ", ".join(f"{name}={_brief(name, value)}" for name, value in row["properties"].items())
            rest = f"{row['length_m']:10,.0f}  {row['vertices']:8,}  {printable(properties)}"
        click.echo(f"{printable(row['id']):{width}}  {rest}")
