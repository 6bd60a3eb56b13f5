"""A worker's rate on Avro beside JSON, on real Kafka and a real registry: `python -m benchmarks.avro`.

Both get the same fixes as a backlog. The CPU time is the worker's own, as its /metrics gives it, which takes Linux.
"""

import json
import tempfile
from pathlib import Path

import click

from benchmarks.kafka import PARTITIONS, catch_up, show
from tests.broker import Broker, Sandbox, eventually
from tests.registry.apicurio import apicurio
from tests.registry.producers import Serializers, avro_record
from tests.worker.deployment import Deployment
from trackmatch.demo.town import town_routes
from trackmatch.demo.traffic import Traffic
from trackmatch.kafka.points import encode_points
from trackmatch.queries import Query

Records = list[tuple[str, bytes]]

_TIME = {"type": "long", "logicalType": "timestamp-millis"}
SCHEMA = avro_record(id="string", time=_TIME, lat="double", lon="double")


def fixes_per_cpu_second(broker: Broker, routes: list[Query], records: Records, **settings: str) -> float:
    with tempfile.TemporaryDirectory() as folder, Deployment(Sandbox(broker), Path(folder)) as deployment:
        deployment.prepare(PARTITIONS, routes).send(records)
        worker = deployment.start(client={}, **settings)
        eventually(lambda: "Joining" in worker.log, 600)
        before = worker.metric("process_cpu_seconds_total")
        catch_up(worker, len(records))
        return len(records) / (worker.metric("process_cpu_seconds_total") - before)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--vehicles", default=5000)
@click.option("--fixes-each", default=100)
@click.option("--every", default=[1.0, 20.0], multiple=True, help="Seconds between a vehicle's fixes.")
def main(vehicles: int, fixes_each: int, every: tuple[float, ...]) -> None:
    routes = town_routes()
    with (
        Broker(hasty=False, heap="1g") as broker,
        tempfile.TemporaryDirectory() as folder,
        apicurio(Path(folder)) as url,
    ):
        to_avro = Serializers(url).avro(SCHEMA)
        for seconds in every:
            traffic, as_json, as_avro = Traffic(routes, vehicles, detour=False), [], []
            for _ in range(fixes_each):
                for given in map(json.loads, encode_points(traffic.advance(seconds))):
                    fix = {name: given[name] for name in ("id", "lat", "lon")} | {"time": round(1000 * given["time"])}
                    as_json.append((fix["id"], json.dumps(fix | {"time": fix["time"] / 1000}).encode()))
                    as_avro.append((fix["id"], to_avro(fix)))
            print(f"{len(as_json):,} fixes, one every {seconds:g} s from each vehicle, in fixes per CPU second")
            show("  JSON", f"{(json_rate := fixes_per_cpu_second(broker, routes, as_json)):,.0f}")
            for name, publish_as in ("Avro in", "json"), ("Avro in and out", "avro"):
                rate = fixes_per_cpu_second(broker, routes, as_avro, schema_registry=url, publish_as=publish_as)
                show(f"  {name}", f"{rate:,.0f} ({rate / json_rate:.0%})")


if __name__ == "__main__":
    main()
