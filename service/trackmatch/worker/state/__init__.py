"""The tracks of each partition, as a log on the same partition of the state topic. Nothing here does I/O."""
