"""Talking to Kafka: clients, topics, following a topic and writing in transactions."""
