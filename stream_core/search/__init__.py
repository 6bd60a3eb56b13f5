"""Exact nearest-neighbour search: of a track's latest window, and of whole trips."""
