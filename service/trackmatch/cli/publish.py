"""`trackmatch publish`: a file of fixes to the points topic."""

from pathlib import Path

import click

from trackmatch.cli.console import console, progress
from trackmatch.cli.inputs import FILE, load_points, with_point_flags
from trackmatch.cli.options import Finite, with_settings
from trackmatch.cli.stopping import interruptible
from trackmatch.formats.common.options import Reading
from trackmatch.settings import Settings
from trackmatch.wording import counted
lazy from trackmatch.kafka.cluster import Cluster
lazy from trackmatch.kafka.points import send_points
lazy from trackmatch.kafka.topics import ensure_topic
lazy from trackmatch.kafka.writer import Writer
lazy from trackmatch.pacing import paced

_BATCH = 20_000


@click.command()
@click.argument("file", type=FILE)
@click.option(
    "--speed",
    type=Finite(min=0, min_open=True),
    metavar="N",
    help="Replay at N times real time.  [default: as fast as possible]",
)
@with_point_flags
@with_settings("bootstrap", "kafka", "points_topic", "space")
def command(settings: Settings, file: Path, speed: float | None, point_reading: Reading) -> None:
    """Publish the fixes in FILE, in time order and keyed by object. A FILE of - is standard input."""
    cluster = Cluster(settings)
    fixes = load_points(file, point_reading, settings)
    ensure_topic(cluster, settings.points_topic)
    writer, batches = Writer(cluster), fixes.batches(_BATCH)
    with interruptible(), progress() as bars:
        task = bars.add_task("Publishing", total=len(fixes))
        for points in paced(batches, speed) if speed else batches:
            send_points(writer, points, settings)
            writer.commit()
            bars.advance(task, len(points.ids))
    console.print(f"Published {counted(len(fixes), 'fix', 'fixes')} to {settings.points_topic}.")
