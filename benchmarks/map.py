"""The live map in Chromium, fed by a worker on real Apache Kafka: `python -m benchmarks.map [--routes FILE]`.

The server's CPU time is read from /proc, which takes Linux.
"""

import shutil
import tempfile
import threading
import time
from pathlib import Path

import click
import numpy as np
from playwright.sync_api import Page, sync_playwright

from benchmarks.kafka import Publisher
from benchmarks.laps import show
from benchmarks.serve import cpu_seconds
from tests.broker import Broker, Sandbox
from tests.server.servers import started
from tests.worker.deployment import Deployment
from trackmatch.demo.town import town_routes
from trackmatch.formats.common.options import Reading
from trackmatch.formats.routes.read import read_routes
from trackmatch.queries import Query

_HEAD_START_S, _WATCHED_S = 40, 10  # of traffic: so that most objects have a verdict, and for each measurement
_COLUMNS = ("objects", "server, % CPU", "scripts, % CPU", "script ms a frame", "frames a second", "slowest frame, ms")
# Moves the pressed mouse from within the page, since each call from outside would cost more than a frame.
_DRAG = """async (seconds) => {
  const surface = document.querySelector("#map"), stamps = [];
  const point = (type, turn) => surface.dispatchEvent(new PointerEvent(type, {
    bubbles: true, pointerId: 1, pointerType: "mouse", isPrimary: true, buttons: 1,
    clientX: 800 + 150 * Math.sin(turn), clientY: 400 + 100 * Math.sin(2 * turn),
  }));
  do {
    stamps.push(await new Promise(requestAnimationFrame));
    point("pointermove", (stamps.at(-1) - stamps[0]) / 500);
  } while (stamps.at(-1) - stamps[0] < 1000 * seconds);
  return stamps;
}"""


def measure(page: Page, server_pid: int) -> list[float]:
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def script_seconds() -> float:
        metrics = devtools.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "ScriptDuration")

    server, script = cpu_seconds(server_pid), script_seconds()
    page.wait_for_timeout(1000 * _WATCHED_S)
    at_rest = [100 * spent / _WATCHED_S for spent in (cpu_seconds(server_pid) - server, script_seconds() - script)]
    page.mouse.move(800, 400)
    page.mouse.down()
    script, gaps = script_seconds(), np.diff(page.evaluate(_DRAG, _WATCHED_S))
    page.mouse.up()
    return [*at_rest, 1000 * (script_seconds() - script) / len(gaps), 1000 / gaps.mean(), gaps.max()]


def run(broker: Broker, page: Page, routes: list[Query], vehicles: int) -> list[object]:
    with tempfile.TemporaryDirectory() as folder, Deployment(Sandbox(broker), Path(folder)) as deployment:
        publisher = Publisher(deployment.prepare(routes=routes), vehicles)
        deployment.start(client={}).ready()
        with started(deployment.kafka, "map") as client:
            publisher.publish(_HEAD_START_S, live=False)
            traffic = threading.Thread(target=publisher.publish, args=(2 * _WATCHED_S + 8,), kwargs={"live": True})
            traffic.start()
            page.goto(str(client.base_url))
            page.wait_for_selector(f"#summary:has-text('{vehicles:,} objects')")
            time.sleep(3)
            figures = measure(page, client.process.pid)
            traffic.join()
    return [f"{vehicles:,}", *figures]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--routes", type=click.Path(exists=True, path_type=Path), help="By default, the demo's town.")
@click.option("--vehicles", multiple=True, default=(50, 5000), help="May be repeated.")
def main(routes: Path | None, vehicles: tuple[int, ...]) -> None:
    lines = read_routes(routes, Reading(), True, note=print) if routes else town_routes()
    with Broker(hasty=False) as broker, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        rows = [run(broker, page, lines, count) for count in vehicles]
    show(
        f"The live map on {len(lines):,} routes, with one fix a second each: CPU at rest, frames in a drag",
        _COLUMNS,
        rows,
    )


if __name__ == "__main__":
    main()
