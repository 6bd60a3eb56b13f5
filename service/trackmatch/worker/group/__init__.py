"""The worker as a member of its consumer group: taking partitions over, reading them and committing."""
