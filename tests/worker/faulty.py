"""`trackmatch` with a producer that goes wrong on cue.

The first argument is a list such as `state:crash,committed:timeout`. Each fault strikes once, in a transaction that
follows a good one, and prints that it did.
"""

import os
import signal
import sys
import threading

from confluent_kafka import KafkaError, KafkaException

from trackmatch import monitoring
from trackmatch.cli import main
from trackmatch.kafka.cluster import Cluster

STEPS = ("begun", "matches", "rejects", "state", "offsets", "committed")
_ERRORS = {
    "abort": KafkaError(KafkaError.ILLEGAL_GENERATION, "on cue", txn_requires_abort=True),
    "timeout": KafkaError(KafkaError._TIMED_OUT, "on cue", retriable=True),
    "fatal": KafkaError(KafkaError._FENCED, "on cue", fatal=True),
}


class FaultyProducer:
    """A fault strikes once its step has reached the broker, which leaves the most to undo."""

    def __init__(self, real, faults):
        self._real, self._faults, self._is_armed, self._is_committed = real, faults, False, False

    def __getattr__(self, name):
        return getattr(self._real, name)

    def begin_transaction(self):
        self._real.begin_transaction()
        self._is_armed, self._is_committed = self._is_committed, False
        self._after("begun")

    def produce(self, topic, *given, **named):
        self._real.produce(topic, *given, **named)
        self._after(topic.rpartition(".")[2])

    def send_offsets_to_transaction(self, *given):
        self._real.send_offsets_to_transaction(*given)
        self._after("offsets")

    def commit_transaction(self, timeout):
        if not self._is_committed:
            self._real.commit_transaction(timeout)
        self._is_committed = True
        self._after("committed")

    def _after(self, step):
        if not (self._is_armed and self._faults and self._faults[0].startswith(f"{step}:")):
            return
        fault, self._is_armed = self._faults.pop(0), False
        self._real.flush()
        print(f"struck {fault}", flush=True)
        match fault.partition(":")[2]:
            case "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            case "freeze":
                os.kill(os.getpid(), signal.SIGSTOP)
            case "hang":
                monitoring.UNREADY_AFTER_S = monitoring.UNHEALTHY_AFTER_S = 1
                threading.Event().wait()
            case error:
                raise KafkaException(_ERRORS[error])


if __name__ == "__main__":
    faults, real_producer = sys.argv.pop(1).split(","), Cluster.producer
    Cluster.producer = lambda *given: FaultyProducer(real_producer(*given), faults)
    main()
