"""`trackmatch ingest`: another system's feed, republished as keyed points."""

import dataclasses
import json
import logging
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, closing
from itertools import islice

import click
lazy from confluent_kafka import Message

from trackmatch.cli.console import console, start_logging
from trackmatch.cli.metrics_port import DEFAULT_PORT, start_on_metrics_port
from trackmatch.cli.options import REGISTRY, Finite, pairs, with_settings
from trackmatch.cli.stopping import until_stopped
from trackmatch.errors import UserError
from trackmatch.feeds.mapping import PRESETS, Mapping
from trackmatch.settings import Settings
from trackmatch.wording import counted
lazy from trackmatch.feeds.converter import Converter
lazy from trackmatch.feeds.polling import Poller
lazy from trackmatch.feeds.relay import Republisher
lazy from trackmatch.kafka.cluster import Cluster
lazy from trackmatch.kafka.codecs import RecordCodec
lazy from trackmatch.kafka.tail import TopicReader
lazy from trackmatch.kafka.topics import existing_partitions

_SECONDS = Finite(0, 86_400, min_open=True)
_SHOWN_MESSAGES, _SHOWN_FIXES = 10, 5


class _Lines(click.types.StringParamType):
    envvar_list_splitter = "\n"


def mapping_from(preset: str | None, records: str | None, when: str | None, fields: tuple[str, ...]) -> Mapping:
    base = PRESETS[preset] if preset else Mapping()
    named = base.fields | pairs(fields, "=", "--field takes NAME=EXPRESSION, such as lat=position.latitude")
    return dataclasses.replace(base, fields=named, records=records or base.records, when=when or base.when)


@click.command()
@click.argument("source", envvar="TRACKMATCH_FEED")
@click.option("--preset", type=click.Choice(list(PRESETS)), help="The producer. The next three flags adjust a preset.")
@click.option("--records", metavar="EXPRESSION", help="The records within a message.  [default: the message]")
@click.option("--when", metavar="EXPRESSION", help="Skip a record unless this is true of it.")
@click.option(
    "--field",
    "fields",
    multiple=True,
    metavar="NAME=EXPRESSION",
    help="Where a record has its id, time, lat, lon, alt, accuracy, end or trip. May be repeated.",
)
@click.option("--dry-run", is_flag=True, help="Show how the first messages would be read, and write nothing.")
@click.option("--every", type=_SECONDS, default=15, metavar="S", help="Seconds between polls of a URL.  [default: 15]")
@click.option("--timeout", type=_SECONDS, default=10, metavar="S", help="Seconds for a URL to answer.  [default: 10]")
@click.option(
    "--header",
    "headers",
    type=_Lines(),
    multiple=True,
    envvar="TRACKMATCH_FEED_HEADERS",
    metavar="'NAME: VALUE'",
    help="An HTTP header to send. May be repeated.",
)
@click.option(
    "--metrics-port",
    type=click.IntRange(0, 65535),
    envvar="TRACKMATCH_METRICS_PORT",
    metavar="N",
    help=f"The port of /metrics, /healthz and /readyz.  [default: {DEFAULT_PORT}, or a free one if that is taken]",
)
@with_settings("bootstrap", "kafka", *REGISTRY, "points_topic", "rejects_topic", "group", "space", "metrics_host")
def command(
    settings: Settings,
    source: str,
    preset: str | None,
    records: str | None,
    when: str | None,
    fields: tuple[str, ...],
    dry_run: bool,
    every: float,
    timeout: float,
    headers: tuple[str, ...],
    metrics_port: int | None,
) -> None:
    """Republish SOURCE, a topic or an http(s) URL, as keyed points.

    Expressions are JMESPath, and may also call key(), header('name'), message() and received().
    """
    is_url, poller = source.lower().startswith(("http://", "https://")), None
    codec = None if is_url else RecordCodec(settings)
    converter = Converter(mapping_from(preset, records, when, fields), settings.curved, codec)
    if is_url:
        poller = Poller(source, pairs(headers, ":", "--header takes 'NAME: VALUE'"), every, timeout)
    elif not re.fullmatch(r"[\w.-]+", source, re.ASCII):
        raise UserError("SOURCE must be a topic's name or an http(s) URL; for a file, use `trackmatch publish`")
    elif source in (settings.points_topic, settings.rejects_topic):
        raise UserError(f"ingest writes to {source}, so it cannot read it too: name the feed's own topic")
    if not dry_run:
        _relay(settings, converter, source, poller, metrics_port)
    elif poller:
        _show(converter, islice(poller.answers(retry=False), 1))
    else:
        _show(converter, _first_messages(settings, source))


def _relay(settings: Settings, converter: Converter, topic: str, poller: Poller | None, port: int | None) -> None:
    start_logging()
    logging.getLogger("urllib3").setLevel(logging.CRITICAL)  # its warnings quote the URL
    name = poller.host if poller else topic
    with until_stopped(), ExitStack() as stack:
        cluster = Cluster(settings)
        if not poller:
            existing_partitions(cluster, topic)
        relay = stack.enter_context(closing(Republisher(cluster, converter, f"{settings.group}.ingest.{name}")))
        server = start_on_metrics_port(lambda chosen: relay.serve_metrics(settings.metrics_host, chosen), port)
        stack.callback(server.stop)
        console.print(f"Republishing {name} to {settings.points_topic}. Ctrl-C stops.")
        console.print(f"Metrics are at {server.url}/metrics.")
        stack.callback(lambda: console.print(relay.summary()))
        relay.from_answers(poller.answers()) if poller else relay.from_topic(topic)


def _first_messages(settings: Settings, topic: str) -> list[Message]:
    found: list[Message] = []
    with TopicReader(Cluster(settings), topic, from_start=True) as tail:
        while len(found) < _SHOWN_MESSAGES and not tail.caught_up:
            found += tail.poll(0.2)
    if not found:
        raise UserError(f"topic {topic} holds no messages to try: run this again once its producer has written some")
    return found[:_SHOWN_MESSAGES]


def _show(converter: Converter, sources: Iterable[Message]) -> None:
    for source in sources:
        converted, offset = converter.convert(source), source.offset()
        place = source.topic() if offset is None else f"partition {source.partition()}, offset {offset}"
        click.echo(f"{place}: {counted(len(converted.fixes), 'point')}")
        for fix in converted.fixes[:_SHOWN_FIXES]:
            click.echo(f"  {json.dumps(fix)}")
        if len(converted.fixes) > _SHOWN_FIXES:
            click.echo("  ...")
        for outcome, reasons in ("skipped", converted.skipped), ("rejected", converted.malformed):
            for reason, count in Counter(reasons).items():
                click.echo(f"  {count:,} {outcome}: {reason}")
