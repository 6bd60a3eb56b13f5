"""`trackmatch publish`: a file of fixes to the points topic."""

from pathlib import Path

import click

from service.cli.console import console, progress
from service.cli.inputs import FILE, load_points, with_point_flags
from service.cli.options import Finite, with_settings
from service.cli.stopping import interruptible
from service.formats.reading import Reading
from service.settings import Settings
from service.wording import counted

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
    from service.kafka.cluster import Cluster
    from service.kafka.points import send_points
    from service.kafka.topics import ensure_topic
    from service.kafka.writer import Writer
    from service.pacing import paced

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
