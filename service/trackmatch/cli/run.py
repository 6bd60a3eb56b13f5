"""`trackmatch run`."""

import gc
import logging

import click
lazy from prometheus_client import disable_created_metrics

from trackmatch.cli.console import start_logging
from trackmatch.cli.options import KAFKA, MATCHING, REGISTRY, with_settings
from trackmatch.cli.stopping import run_until_signalled
from trackmatch.settings import Settings
lazy from trackmatch.worker.runner import Worker

_WORKER = (
    "publish_as",
    "group",
    "state_topic",
    "worker_name",
    "routes",
    "point_fields",
    "keyless",
    "reorder_delay",
    "commit_interval",
    "unusable_state",
    "metrics_host",
    "metrics_port",
)


@click.command("run")
@with_settings(*KAFKA, *REGISTRY, *_WORKER, *MATCHING)
def command(settings: Settings) -> None:
    """Run a worker: points in, matches out, exactly once.

    Start more with the same settings to share the work. SIGTERM or Ctrl-C commits what has been read and stops.
    """
    start_logging()
    disable_created_metrics()  # type: ignore[no-untyped-call]
    # A batch is thousands of short-lived objects, which the collector would otherwise look through many times.
    gc.set_threshold(200_000)
    run_until_signalled(Worker(settings))
    logging.info("Stopped.")
