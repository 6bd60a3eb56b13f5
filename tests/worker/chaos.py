"""Strike workers and three brokers at random, and compare what is published with `trackmatch match`.

A worker is started again only if a fault killed it. One to three workers are struck in quick succession, once all are
ready and every partition has got over the last round. Meanwhile the brokers are struck, one at a time.
"""

import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle, islice, product
from pathlib import Path

import click

from tests.broker import Sandbox, ThreeNodes
from tests.worker.deployment import HASTY, Deployment
from tests.worker.feed import Feed
from tests.worker.pauses import PauseMeter

# Short commit intervals keep a worker inside a transaction most of the time. That of one with no name must time out.
_WORKERS = [{"worker_name": "a", "commit_interval": 0.005}, {"worker_name": "b"}, {"commit_interval": 0.02}]
_WORKER_FAULTS = ("kill", "freeze")
_ROUND_SIZES = (1, 2, 3, 3)
_TARGETS = ("group coordinator", "transaction coordinator", "leader", "rolling restart")
_NODE_FAULTS = [f"{target}, {traffic}" for traffic, target in product(("busy", "idle"), _TARGETS)]
_PARTITIONS = 6
_LONGEST_PAUSE_S = 30
QUICK_COMPACTION = {"segment.ms": "500", "min.cleanable.dirty.ratio": "0.01", "delete.retention.ms": "500"}
# A replica that is away while compaction removes a transaction's marker never learns that the transaction has ended.
_KEPT_MARKERS = {"delete.retention.ms": "180000"}


class Chaos:
    """Three workers under steady traffic, and the faults that can strike them."""

    def __init__(self, deployment, seed, client=HASTY, say=lambda _line: None):
        self._deployment, self._brokers, self._client, self._say = deployment, deployment.kafka.broker, client, say
        self._chance, self._numbers, self.feed = random.Random(seed), count(1), Feed(seed=seed)
        deployment.prepare(partitions=_PARTITIONS, state_config=QUICK_COMPACTION | _KEPT_MARKERS)
        self._workers = [self._start(at) for at in range(len(_WORKERS))]
        self.pauses = PauseMeter(deployment, _PARTITIONS)

    def run(self, *plans):
        """The plans, which are lists of faults, run side by side. Returns how many messages came out right."""
        deployment = self._deployment
        for plan in plans:
            self._chance.shuffle(plan)
        self._await_workers()
        with self.feed.flowing(deployment.settings, ticks_per_second=10), self.pauses, ThreadPoolExecutor() as pool:
            list(pool.map(self._follow, plans))
        messages = deployment.check(self.feed)
        for worker in self._workers:
            worker.ready().stop()
        assert not any("afresh" in worker.log for worker in deployment.workers), "a worker gave up stored tracks"
        return messages

    def _start(self, at):
        return self._deployment.start(client=self._client, **_WORKERS[at])

    def _follow(self, plan):
        self.pauses.await_progress()
        while plan:
            if plan[-1] in _WORKER_FAULTS:
                self._strike_workers(plan)
            elif (fault := self._take(plan)) == "only broker":
                self._restart_only_broker()
            else:
                self._strike_nodes(*fault.split(", "))
            self.pauses.await_progress(unless=lambda: self.feed.is_paused)

    def _take(self, plan):
        time.sleep(self._chance.uniform(0, 0.3))
        self._say(f"{next(self._numbers)}: {plan[-1]}; the longest pause so far is {self.pauses.longest_s:.1f} s")
        return plan.pop()

    def _await_workers(self):
        for worker in self._workers:
            worker.ready()

    def _strike_workers(self, plan):
        self._await_workers()
        for at in self._chance.sample(range(len(self._workers)), self._chance.choice(_ROUND_SIZES)):
            if plan and plan[-1] in _WORKER_FAULTS:
                self._strike_worker(fault := self._take(plan), at)
                if fault == "freeze":  # a second one would be as long again, and the pause no measure of recovery
                    return

    def _strike_worker(self, fault, at):
        assert self._workers[at].process.poll() is None, self._workers[at].log
        if fault == "freeze":
            session_s = self._client.get("session.timeout.ms", 10_000) / 1000
            with self._workers[at].frozen():
                time.sleep(self._chance.uniform(0.5, 2) * session_s)
        else:
            self._workers[at].kill()
            self._workers[at] = self._start(at)

    def _restart_only_broker(self):
        self._await_workers()  # one that starts with no broker says so and exits
        with self.pauses.suspended():
            self._brokers.restart(kill=True)

    def _strike_nodes(self, target, traffic):
        nodes = self._brokers
        with self.pauses.suspended():
            with self.feed.paused(traffic == "idle"):
                if target == "rolling restart":
                    for node in nodes.nodes.values():
                        node.restart()
                        nodes.wait_until_whole()
                    return
                (node := self._node_that_is(target)).stop(kill=self._chance.random() < 0.7)
                time.sleep(self._chance.uniform(0, 10))  # the others notice a kill after 6 s
            node.start()
            nodes.wait_until_whole()

    def _node_that_is(self, target):
        nodes, settings = self._brokers, self._deployment.settings
        if target == "leader":
            return nodes.leader(settings.points_topic, self._chance.randrange(_PARTITIONS))
        if target == "group coordinator":
            return nodes.group_coordinator(settings.group)
        return nodes.transaction_coordinator(f"{settings.group}.{self._chance.choice('ab')}")


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--kills", default=240)
@click.option("--freezes", default=20)
@click.option("--broker-faults", default=40, help="Kills and stops of leaders and coordinators, and rolling restarts.")
@click.option("--default-timeouts", is_flag=True, help="Sessions of 10 s, not 2 s, which makes each kill take longer.")
@click.option("--logs", type=click.Path(file_okay=False, path_type=Path), help="Keep the workers' logs in this folder.")
@click.option("--seed", default=0)
def main(kills, freezes, broker_faults, default_timeouts, logs, seed):
    started = time.monotonic()
    with ThreeNodes() as nodes, tempfile.TemporaryDirectory() as scratch:
        (folder := logs or Path(scratch)).mkdir(parents=True, exist_ok=True)
        with Deployment(Sandbox(nodes), folder) as deployment:
            chaos = Chaos(deployment, seed, {} if default_timeouts else HASTY, lambda line: click.echo(line, err=True))
            messages = chaos.run(["kill"] * kills + ["freeze"] * freezes, [*islice(cycle(_NODE_FAULTS), broker_faults)])
    click.echo(
        f"{kills} kills, {freezes} freezes and {broker_faults} broker faults in {time.monotonic() - started:.0f} s. "
        f"{len(chaos.feed.values):,} fixes gave {messages:,} messages and {len(chaos.feed.rejects):,} rejects: "
        f"none lost, repeated or different. The longest pause on a whole cluster was {chaos.pauses.longest_s:.1f} s."
    )
    if chaos.pauses.longest_s > _LONGEST_PAUSE_S:
        raise click.ClickException(f"a partition paused for more than {_LONGEST_PAUSE_S} s")


if __name__ == "__main__":
    main()
