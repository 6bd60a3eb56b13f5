"""The shell around stream_core: Kafka, files, the command line, and functions for notebooks.

The functions load on first use, so that a command imports only what it needs.
"""

lazy from trackmatch.api.arrivals import predict_arrivals
lazy from trackmatch.api.inputs import DataWarning
lazy from trackmatch.api.learning import learn_routes
lazy from trackmatch.api.matching import match
lazy from trackmatch.errors import UserError

__all__ = ["DataWarning", "UserError", "learn_routes", "match", "predict_arrivals"]
