"""What the worker is measured against: `kafka_rivals.py quix|bare BOOTSTRAP TOPIC COUNT` prints fixes per CPU second.

It imports nothing of trackmatch, because Quix Streams needs an older Kafka client and so an environment of its own.
"""

import sys
import tempfile
import time
import uuid

FETCHING = {"fetch.queue.backoff.ms": 10}


def quix(bootstrap: str, topic: str, count: int) -> float:
    """Keep the last 64 points of each vehicle, exactly once, and match nothing."""
    from quixstreams import Application

    seen, started = 0, 0.0

    def keep(point, state):
        nonlocal seen, started
        state.set("track", [*state.get("track", [])[-63:], [point["time"], point["lat"], point["lon"]]])
        seen, started = seen + 1, started or time.process_time()
        if seen == count:
            app.stop()

    with tempfile.TemporaryDirectory() as folder:
        app = Application(
            bootstrap,
            consumer_group=uuid.uuid4().hex,
            auto_offset_reset="earliest",
            processing_guarantee="exactly-once",
            commit_interval=0.1,
            consumer_extra_config=FETCHING,
            state_dir=folder,
            loglevel="ERROR",
        )
        app.dataframe(app.topic(topic)).update(keep, stateful=True)
        app.run()
        return seen / (time.process_time() - started)


def bare(bootstrap: str, topic: str, count: int) -> float:
    """Consume and decode into columns, and no more: the ceiling for any Python worker."""
    import msgspec
    import numpy as np
    from confluent_kafka import Consumer

    point = msgspec.defstruct("Point", [("id", str), ("time", float), ("lat", float), ("lon", float)], gc=False)
    decode = msgspec.json.Decoder(point).decode
    group = {"bootstrap.servers": bootstrap, "group.id": uuid.uuid4().hex, "auto.offset.reset": "earliest"}
    consumer = Consumer(group | FETCHING)
    consumer.subscribe([topic])
    seen, started = 0, time.process_time()
    while seen < count:
        points = [decode(record.value()) for record in consumer.consume(2048, 0.1)]
        columns = np.array([[p.time for p in points], [p.lat for p in points], [p.lon for p in points]])
        seen += columns.shape[1]
    rate = seen / (time.process_time() - started)
    consumer.close()
    return rate


if __name__ == "__main__":
    print({"quix": quix, "bare": bare}[sys.argv[1]](sys.argv[2], sys.argv[3], int(sys.argv[4])))
