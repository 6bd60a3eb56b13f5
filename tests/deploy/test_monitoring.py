import json
import math
import re
import subprocess
from contextlib import suppress
from functools import partial
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml

from tests.broker import eventually
from tests.deploy.tools import ROOT, tool
from tests.ports import free_port
from trackmatch.demo.town import town_routes
from trackmatch.demo.traffic import Traffic
from trackmatch.kafka.points import encode_points
from trackmatch.queries import encode_query

FOLDER, PROMETHEUS = ROOT / "deploy/grafana/dashboards", ROOT / "deploy/prometheus"
RULES = yaml.safe_load((PROMETHEUS / "alerts.yml").read_text())["groups"][0]["rules"]
VEHICLES = 100


def panel_expressions():
    panels = [panel for file in FOLDER.glob("*.json") for panel in json.loads(file.read_text())["panels"]]
    return [(panel["title"], target["expr"]) for panel in panels for target in panel.get("targets", [])]


@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")
def test_the_dashboards_are_as_generated():
    from deploy.grafana.build import dashboards

    assert {file: file.read_text() for file in FOLDER.iterdir()} == dict(dashboards()), "run `make dashboards`"


def test_the_link_between_dashboards_is_not_hidden_in_a_menu():
    for file in FOLDER.iterdir():
        (link,) = json.loads(file.read_text())["links"]
        assert "placement" not in link


def test_promtool_accepts_the_configuration_and_the_alerts_pass_their_tests():
    subprocess.run([tool("promtool"), "check", "config", "prometheus.yml"], cwd=PROMETHEUS, check=True)
    subprocess.run([tool("promtool"), "test", "rules", "alerts.test.yml"], cwd=PROMETHEUS, check=True)


def test_each_alert_has_a_test_and_a_runbook_entry():
    alerts = {rule["alert"]: rule["annotations"]["runbook"] for rule in RULES if "alert" in rule}
    tested = re.findall(r'alertname="(\w+)"', (PROMETHEUS / "alerts.test.yml").read_text())
    entries = re.findall(r"^## (\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    assert set(tested) == alerts.keys()
    assert alerts == {name: f"docs/runbook.md#{name.lower()}" for name in entries}


class Prometheus:
    """A real one with the stack's configuration, but scraping these local ports for each job twice a second."""

    def __init__(self, folder, ports):
        config = yaml.safe_load((PROMETHEUS / "prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "1s"}
        config["rule_files"] = [str(PROMETHEUS / name) for name in config["rule_files"]]
        for job in config["scrape_configs"]:
            del job["dns_sd_configs"]
            job["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in ports.get(job["job_name"], [])]}]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        self._address = f"127.0.0.1:{free_port()}"
        flags = "--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={self._address}"
        self.process = subprocess.Popen([tool("prometheus"), *flags], cwd=folder)

    def ask(self, path, **parameters):
        with urlopen(f"http://{self._address}/api/v1/{path}?{urlencode(parameters)}") as response:
            return json.load(response)["data"]

    def values(self, expression):
        found = self.ask("query", query=expression.replace("$__rate_interval", "1m"))["result"]
        return [value for series in found if math.isfinite(value := float(series["value"][1]))]

    def is_ready(self):
        with suppress(OSError):
            return self.values("1 + vector(0)")


def test_every_panel_has_data_with_one_worker_and_with_two(kafka, background, tmp_path):
    ports, routes, settings = [free_port(), free_port()], town_routes(), kafka.settings
    others = {"arrivals": free_port(), "ingest": free_port()}
    prometheus = Prometheus(tmp_path, {"trackmatch": ports} | {f"trackmatch-{n}": [port] for n, port in others.items()})
    traffic, panels = Traffic(routes, VEHICLES), panel_expressions()
    background(prometheus.process)
    kafka.create(settings.points_topic, partitions=4)
    kafka.create(settings.queries_topic, config={"cleanup.policy": "compact"})
    kafka.write(settings.queries_topic, [(route.id, encode_query(route)) for route in routes])
    kafka.create(feed := f"{kafka.prefix}.feed")
    background(kafka.start("ingest", feed, "--preset=geojson", settings={"metrics_port": others["ingest"]}))
    background(kafka.start("arrivals", settings={"metrics_port": others["arrivals"]}))
    eventually(prometheus.is_ready)

    def drive():
        points = traffic.advance(5)
        kafka.write(settings.points_topic, [*zip(points.ids, encode_points(points), strict=True), ("bad", b"not JSON")])

    def panel(title):
        return prometheus.values(dict(panels)[title])

    def have_had_data(empty):
        """A scrape that times out empties the panels until the next, so no check may rest on one moment."""
        drive()
        for title, expression in list(empty):
            if prometheus.values(expression):
                del empty[title, expression]
        return not empty

    for workers, port in enumerate(ports, 1):
        quick = {"heartbeat.interval.ms": "200"}
        background(kafka.start("run", settings={"metrics_port": port, "kafka": quick}))
        eventually(lambda workers=workers: panel("Workers ready") == [workers], timeout_s=180)
        eventually(
            lambda workers=workers: drive() or sum(share > 0 for share in panel("Live tracks by worker")) == workers
        )
        empty = dict.fromkeys(panels)
        with suppress(AssertionError):  # the next line names the panels
            eventually(partial(have_had_data, empty), timeout_s=180)
        assert list(empty) == []
        eventually(lambda workers=workers: len(panel("Memory")) == workers)
        eventually(lambda: panel("Queries") == [len(routes)])
        eventually(lambda: len(panel("Lag by partition")) == 4)
        eventually(lambda: drive() or 0.8 * VEHICLES < sum(panel("Live tracks")) <= VEHICLES)

    exported = set(prometheus.ask("label/__name__/values"))
    assert (
        set(re.findall(r"\b(?:trackmatch|process)_\w+(?![\w:])", " ".join(rule["expr"] for rule in RULES))) <= exported
    )
    ours = (name for name in exported if name.startswith("trackmatch_") and not name.startswith("trackmatch_arrivals"))
    families = {re.sub(r"_(bucket|sum|count)$", "", name) for name in ours}
    first_cells = re.findall(r"^\| (`trackmatch_[^|]+)", (ROOT / "docs/operations.md").read_text(), re.MULTILINE)
    assert set(re.findall(r"trackmatch_\w+", " ".join(first_cells))) == families
