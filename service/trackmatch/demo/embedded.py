"""A broker, a worker and the arrivals stage inside this process."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager

from confluent_kafka import Producer

from trackmatch.arrivals.service import ArrivalService
from trackmatch.kafka.cluster import REQUEST_TIMEOUT_S, Cluster
from trackmatch.kafka.committed import committed_offsets
from trackmatch.kafka.topics import partition_count
from trackmatch.kafka.watermarks import end_offsets
from trackmatch.worker.runner import Worker


@contextmanager
def embedded_broker() -> Iterator[str]:
    """The address of librdkafka's mock cluster, which lives as long as the client that asked for it."""
    owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = owner.list_topics(timeout=REQUEST_TIMEOUT_S).brokers.values()
    yield f"{broker.host}:{broker.port}"


@contextmanager
def running(service: Worker | ArrivalService) -> Iterator[Future[None]]:
    """Run it in a thread, from when it is ready. The future is done only if it has failed."""
    with ThreadPoolExecutor(1, type(service).__name__) as pool:
        work = pool.submit(service.run)
        try:
            while not service.ready.wait(0.05) and not work.done():
                pass
            if work.done():
                work.result()
            yield work
        finally:
            service.stop()
        work.result()


def is_worked_off(cluster: Cluster) -> bool:
    """Whether the workers have committed every point that has been published."""
    topic = cluster.settings.points_topic
    ends = end_offsets(cluster, topic, range(partition_count(cluster, topic)))
    with closing(cluster.consumer(cluster.settings.group)) as consumer:
        done = committed_offsets(cluster, consumer, cluster.settings.group, ends)
    return all(done.get(partition, 0) >= end for partition, end in ends.items())
