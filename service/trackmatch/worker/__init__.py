"""The worker: points in over Kafka and messages out, exactly once."""
