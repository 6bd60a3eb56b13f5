"""The shell around stream_core: Kafka, files, the command line, and functions for notebooks.

The functions load on first use, so that a command imports only what it needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
