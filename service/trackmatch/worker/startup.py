"""Preparing the topics and the queries before a worker joins its group."""

import logging
from pathlib import Path

from trackmatch.errors import UserError
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.registration import register
from trackmatch.kafka.topics import ensure_rejects_topic, ensure_topic
from trackmatch.worker.group.state_store import state_store
from trackmatch.worker.processing.batch import MAX_PARTITIONS
lazy from trackmatch.formats.common.options import Reading
lazy from trackmatch.formats.routes.read import read_routes
lazy from trackmatch.formats.routes.stops import with_feed_stops
lazy from trackmatch.past_trips import cleaned

_log = logging.getLogger(__name__)


def prepare_topics(cluster: Cluster) -> int:
    """Create those that are missing and check the rest. Return how many partitions the points have."""
    settings = cluster.settings
    count = ensure_topic(cluster, settings.points_topic)
    if count > MAX_PARTITIONS:
        raise UserError(
            f"topic {settings.points_topic} has {count:,} partitions: use one of {MAX_PARTITIONS:,} at most"
        )
    ensure_topic(cluster, settings.matches_topic)
    ensure_rejects_topic(cluster)
    state_store(cluster).prepare(count)
    return count


def register_routes_file(cluster: Cluster, path: Path) -> None:
    """Put a file's routes on the queries topic, where every worker and command sees them."""
    reading = Reading(flag_prefix="--route-")
    try:
        routes = read_routes(path, reading, cluster.settings.curved, note=_log.warning)
    except UserError as error:
        raise UserError(f"{error}; a file that needs flags must be registered with `trackmatch queries add`") from None
    routes = with_feed_stops(routes, path, reading, _log.warning)
    plan = register(cluster, cleaned(routes, cluster.settings.matching))
    counts = len(plan.added), len(plan.replaced), len(plan.unchanged)
    _log.info("Routes in %s: %d added, %d replaced, %d unchanged.", path, *counts)
