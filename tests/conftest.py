import faulthandler
import os
import threading
from contextlib import ExitStack, suppress

import pytest

from stream_core import Matcher
from tests.broker import Broker, NoBrokerError, Sandbox
from tests.broker.hosts import ATOMIC_VERSION, kafka_jars

# Started late, any of these would leave the other test processes idle.
_LONGEST_FILES = (
    "core/test_memory_safety",
    "deploy/test_image",
    "whole/test_evaluate",
    "worker/test_faults",
    "worker/test_service",
    "worker/test_three_nodes",
)


def pytest_sessionstart(session):
    """Compile and download once, before the parallel test processes start and would each do so."""
    if session.config.pluginmanager.has_plugin("dsession"):
        Matcher.compile()
        with suppress(NoBrokerError):
            kafka_jars()
            kafka_jars(ATOMIC_VERSION)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda test: f"{test.path.parent.name}/{test.path.stem}" not in _LONGEST_FILES)


def started(stack, brokers):
    try:
        return stack.enter_context(brokers)
    except NoBrokerError as error:
        if os.environ.get("CI", "").lower() in ("true", "1"):
            pytest.fail(f"CI must run the broker tests: {error}", pytrace=False)
        pytest.skip(str(error))


@pytest.fixture(autouse=True)
def _outlive_stop_signals():
    """A command that is signalled inside this process sets a timer that would end the process."""
    yield
    for thread in threading.enumerate():
        if thread.name == "stop limit":  # it may have yet to set the timer
            thread.join(60)
    faulthandler.cancel_dump_traceback_later()


@pytest.fixture(scope="session")
def broker():
    """The broker that tests share. It has a secure listener too. A test that stops it must start it again."""
    with ExitStack() as stack:
        yield started(stack, Broker(secure=True))


@pytest.fixture
def kafka(broker):
    return Sandbox(broker)
