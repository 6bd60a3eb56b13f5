"""The shell around stream_core: Kafka, files and the command line."""
