"""`make kafka`: a broker on localhost:9092 until Ctrl-C. Its data goes with it."""

import signal
import sys
from contextlib import suppress

from tests.broker import Broker, NoBrokerError

signal.signal(signal.SIGTERM, signal.default_int_handler)
print("Starting Apache Kafka. The first start downloads it.", flush=True)
try:
    with suppress(KeyboardInterrupt), Broker(port=9092, hasty=False) as broker:
        print(f"Kafka is ready on {broker.bootstrap}. Ctrl-C stops it and deletes its data.", flush=True)
        signal.pause()
except NoBrokerError as error:
    sys.exit(f"Error: {error}")
