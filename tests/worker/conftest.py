import pytest

from tests.worker.deployment import Deployment


@pytest.fixture
def deployment(kafka, tmp_path):
    with Deployment(kafka, tmp_path) as deployment:
        yield deployment
