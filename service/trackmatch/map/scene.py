"""The earlier name of FleetView."""

from trackmatch.view.fleet import FleetView as Scene

__all__ = ["Scene"]
