"""Choosing the offset and the tracks with which a restored partition goes on."""

import logging
import time

from trackmatch.errors import UserError
from trackmatch.kafka.cluster import Cluster
from trackmatch.worker.group.restoring import StoredPartition
from trackmatch.worker.group.state_store import state_store
from trackmatch.worker.processing.processor import Processor
from trackmatch.worker.state.frames import UnusableStateError

_log = logging.getLogger(__name__)


def adopt(cluster: Cluster, processor: Processor, found: StoredPartition, is_confirmed: bool) -> bool:
    """Hand the partition to the processor, and return whether that was done.

    Stored tracks are given up only if the finding `is_confirmed` by a second reading. A worker that has lost the
    partition without knowing reads a log that the new owner is still writing, and may wrongly find it unusable.
    """
    settings, now = cluster.settings, time.monotonic()
    what = f"the tracks in partition {found.partition} of {settings.state_topic}"
    try:
        stored = processor.read_log(found.frames) if found.frames else None
        offset = _start(found, stored.offset if stored else None)
        if stored and offset < stored.offset:
            problem = "are ahead of the group's offset, which has been moved back"
        elif found.committed and not stored and state_store(cluster).with_logs([found.partition]):
            problem = "are missing"
        else:
            processor.adopt(found.partition, offset, stored, len(found.frames), now)
            return True
    except UnusableStateError as error:
        if is_confirmed and settings.unusable_state == "refuse":
            raise UserError(f"{what} {error}; or end them unannounced with --unusable-state discard") from None
        problem = str(error)
    if is_confirmed:
        _log.warning("Starting afresh, because %s %s.", what, problem)
        processor.adopt(found.partition, _start(found, None), None, len(found.frames), now)
    return is_confirmed


def _start(found: StoredPartition, stored_offset: int | None) -> int:
    """The group's offset counts, since an operator may have moved it. Unlike the stored one, it can expire."""
    offset = stored_offset if found.committed is None else found.committed
    return found.points.start if offset is None or offset > found.points.stop else offset
