"""Whole trajectories against each other, by the methods of Kiermeier and Werner (2017)."""
