"""Exact DTW nearest-neighbour search over streaming trajectories. It knows no Kafka, files, clock or logging.

Names load on first use, so that a program which needs only the settings or the messages never starts the compiler.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
