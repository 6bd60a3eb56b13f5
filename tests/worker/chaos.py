"""Kill workers at random under load, and hold what they publish against `trackmatch match`: `make chaos`."""

import random
import tempfile
import time
from pathlib import Path

import click

from tests.broker import Broker, Sandbox
from tests.worker.deployment import Deployment
from tests.worker.feed import Feed

# Short commit intervals keep a worker inside a transaction most of the time. That of one with no name must time out.
_WORKERS = [{"worker_name": "a", "commit_interval": 0.005}, {"worker_name": "b"}, {"commit_interval": 0.02}]
QUICK_COMPACTION = {"segment.ms": "500", "min.cleanable.dirty.ratio": "0.01", "delete.retention.ms": "500"}


def run_chaos(deployment, seed, kills, freezes=0, broker_restarts=0, say=lambda _line: None):
    """Returns how many fixes went in, and how many messages and rejects came out right."""
    chance, feed = random.Random(seed), Feed(seed=seed)
    plan = ["kill"] * kills + ["freeze"] * freezes + ["broker"] * broker_restarts
    chance.shuffle(plan)
    deployment.prepare(partitions=6, state_config=QUICK_COMPACTION)
    workers = [deployment.start(**settings) for settings in _WORKERS]
    with feed.flowing(deployment.settings):
        for number, fault in enumerate(plan, 1):
            at = chance.randrange(len(workers))
            # Most are struck while they work, and the rest while they start or restore.
            if fault != "kill" or chance.random() < 0.85:
                workers[at].commits(1)
            time.sleep(chance.uniform(0, 0.5))
            say(f"{number}/{len(plan)}: {fault}")
            if fault == "kill":
                assert workers[at].process.poll() is None, workers[at].log
                workers[at].kill()
                workers[at] = deployment.start(**_WORKERS[at])
            elif fault == "freeze":
                with workers[at].frozen():
                    time.sleep(chance.uniform(1, 6))
            else:
                for worker in workers:
                    worker.ready()  # one that starts with no broker says so and exits
                deployment.kafka.broker.restart(kill=True)
    messages = deployment.check(feed)
    for worker in workers:
        worker.ready().stop()
    assert not any("afresh" in worker.log for worker in deployment.workers), "a worker gave up stored tracks"
    return len(feed.values), messages, len(feed.rejects)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--kills", default=100)
@click.option("--freezes", default=6)
@click.option("--broker-restarts", default=2)
@click.option("--seed", default=0)
def main(**plan):
    started = time.monotonic()
    with (
        Broker() as broker,
        tempfile.TemporaryDirectory() as folder,
        Deployment(Sandbox(broker), Path(folder)) as deployment,
    ):
        fixes, messages, rejects = run_chaos(deployment, **plan, say=lambda line: click.echo(line, err=True))
    click.echo(
        f"{plan['kills']} kills, {plan['freezes']} freezes and {plan['broker_restarts']} broker restarts in "
        f"{time.monotonic() - started:.0f} s. {fixes:,} fixes gave {messages:,} messages and {rejects:,} rejects: "
        "none lost, repeated or different."
    )


if __name__ == "__main__":
    main()
