"""The experiments of Kiermeier and Werner (2017), on any trajectories."""
