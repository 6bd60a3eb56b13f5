"""Talking to Kafka: client settings, topics and the queries topic."""
