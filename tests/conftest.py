import os
from contextlib import ExitStack

import pytest

from tests.broker import Broker, NoBrokerError, Sandbox


def _started(stack, **options):
    try:
        return stack.enter_context(Broker(**options))
    except NoBrokerError as error:
        if os.environ.get("CI", "").lower() in ("true", "1"):
            pytest.fail(f"CI must run the broker tests: {error}", pytrace=False)
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def broker():
    """The broker that tests share. It has a secure listener too. A test that stops it must start it again."""
    with ExitStack() as stack:
        yield _started(stack, secure=True)


@pytest.fixture
def kafka(broker):
    return Sandbox(broker)
