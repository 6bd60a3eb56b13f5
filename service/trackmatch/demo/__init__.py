"""A simulated town and its traffic, for the demo and the benchmarks."""
