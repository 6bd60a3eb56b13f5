"""`trackmatch demo`: the real worker on a simulated town, with nothing else installed."""

import socket
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress

import click

from trackmatch.cli.console import console
from trackmatch.cli.options import Finite, with_settings
from trackmatch.cli.stopping import until_stopped
from trackmatch.errors import UserError
from trackmatch.settings import Settings
from trackmatch.wording import counted, listed
lazy from stream_core.messages import Live, Message
lazy from trackmatch.arrivals.service import ArrivalService
lazy from trackmatch.cli.board import StatusTable, clock, describe
lazy from trackmatch.demo.embedded import embedded_broker, is_worked_off, running
lazy from trackmatch.demo.sending import BURST, TownSender
lazy from trackmatch.kafka.cluster import Cluster
lazy from trackmatch.pipeline import compile_matcher
lazy from trackmatch.server.access import LOCAL_ADDRESS, Access, listen
lazy from trackmatch.server.running import serving
lazy from trackmatch.view.fleet import FleetView
lazy from trackmatch.view.topics import TopicFollower
lazy from trackmatch.worker.runner import Worker

_STORY_S = 360  # simulated seconds in which the first bus leaves its line, rejoins it and ends its trip
_BROKER_PATIENCE_S = 60
_PORTS = range(8080, 8100)
_WAIT_S = 0.05
_ETA_PATIENCE_S = 30  # for the arrivals stage to catch up at the end


@click.command()
@click.option("--keep-running", is_flag=True, help="Go on in real time until Ctrl-C, to try the map or kcat.")
@click.option("--vehicles", type=click.IntRange(1, 100_000), default=10, show_default=True, help="How many buses.")
@click.option(
    "--speed",
    type=Finite(min=1),
    default=20,
    metavar="N",
    help="How many times faster than real time the first six minutes pass.  [default: 20]",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), help="Of the map and the API.  [default: the first free one from 8080]"
)
@click.option(
    "--traffic-only",
    is_flag=True,
    help="Start nothing: send the town's routes and endless traffic to the brokers that the flags below name.",
)
@with_settings("bootstrap", "kafka", "points_topic", "queries_topic")
def command(
    settings: Settings, keep_running: bool, vehicles: int, speed: float, port: int | None, traffic_only: bool
) -> None:
    """Watch a simulated town being matched. It needs no broker and no network."""
    if traffic_only:
        _send_traffic(settings, vehicles)
    elif click.get_current_context().params["bootstrap"]:
        raise UserError("the demo starts a broker of its own: add --traffic-only to send its traffic to yours")
    else:
        _run_town(vehicles, speed, keep_running, port)


def _send_traffic(settings: Settings, vehicles: int) -> None:
    with until_stopped():
        sender = TownSender(Cluster(settings, _BROKER_PATIENCE_S), vehicles)
        console.print(
            f"Sending {counted(vehicles, 'bus', 'buses')} and a van to {settings.points_topic}. Ctrl-C stops."
        )
        while True:
            sender.send_due()
            time.sleep(_WAIT_S)


def _run_town(vehicles: int, speed: float, keep_running: bool, port: int | None) -> None:
    listener = listen_on_first_free(_PORTS if port is None else [port])
    compile_matcher(console.print)
    view, sender = FleetView(Settings(), live=True), None
    table = StatusTable(view, lines_above=7)
    with until_stopped(), ExitStack() as stack:
        settings = Settings(bootstrap=stack.enter_context(embedded_broker()), metrics_port=0)
        cluster, worker = Cluster(settings), Worker(settings)
        sender = TownSender(cluster, vehicles, past_s=_STORY_S, speed=speed)
        follower = stack.enter_context(TopicFollower(view, cluster, history_s=0))
        services = [stack.enter_context(running(worker)), stack.enter_context(running(ArrivalService(settings)))]
        address = stack.enter_context(serving(view, listener, Access()))
        _introduce(settings, vehicles, len(sender.routes), address, worker.metrics_url)
        if on_terminal := sys.stdout.isatty():
            stack.enter_context(table.showing())

        def show(messages: list[Message]) -> None:
            for service in services:
                if service.done():
                    service.result()
            table.count(messages)
            for event in () if on_terminal else sorted(messages, key=lambda message: message.time):
                if not isinstance(event, Live):
                    click.echo(describe(event).plain)

        while keep_running or not sender.has_caught_up:
            # The embedded broker keeps only a few megabytes, so the traffic must not run far ahead of the worker.
            pause_at = sender.fixes + BURST
            while sender.fixes < pause_at and (keep_running or not sender.has_caught_up):
                sender.send_due()
                show(follower.read(_WAIT_S))
            while not is_worked_off(cluster):
                show(follower.read(_WAIT_S))
        show(follower.read_to_end())
        deadline = time.monotonic() + _ETA_PATIENCE_S
        while not _next_arrivals(view) and time.monotonic() < deadline:
            show(follower.read(_WAIT_S))
    if sender:
        click.echo(f"\n{counted(sender.fixes, 'fix', 'fixes')} gave {table.summary()}.")
        if table.detoured:
            click.echo(f"Seen to leave their route: {listed(sorted(table.detoured))}.")
        if arrivals := _next_arrivals(view):
            click.echo(f"Next arrivals: {', '.join(arrivals[:3])}.")
    if not keep_running:
        click.echo("To explore the map or try kcat on the broker, run it with --keep-running.")


def _next_arrivals(view: FleetView) -> list[str]:
    """Each vehicle's next stop, soonest first, from the ETAs that are still ahead of its latest fix."""
    due = sorted(
        (eta.stops[0].time, tracked.id, eta.stops[0].stop)
        for tracked in view.objects.values()
        if (eta := view.eta_of(tracked)) and tracked.trail and eta.stops[0].time > tracked.trail.time
    )
    return [f"{name} at {stop} ({clock(when)})" for when, name, stop in due]


def listen_on_first_free(ports: Sequence[int]) -> socket.socket:
    """They are tried in order, so a demo that is started again has the same port, and an open page reconnects."""
    for port in ports[:-1]:
        with suppress(UserError):
            return listen(LOCAL_ADDRESS, port, Access())
    return listen(LOCAL_ADDRESS, ports[-1], Access())


def _introduce(settings: Settings, vehicles: int, routes: int, address: str, metrics_url: str) -> None:
    click.echo(
        f"{counted(vehicles, 'bus', 'buses')} on {routes} routes, and a van on a plan. The first bus takes a detour.\n"
        f"  map      {address}\n"
        f"  API      {address}v1/objects\n"
        f"  metrics  {metrics_url}/metrics\n"
        f"  broker   {settings.bootstrap}  (kcat -C -b {settings.bootstrap} -t {settings.matches_topic})\n"
        "This embedded broker has no transactions; exactly-once takes a real one.\n"
    )
