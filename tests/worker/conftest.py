import pytest

from tests.worker.rig import Rig


@pytest.fixture
def rig(kafka, tmp_path):
    with Rig(kafka, tmp_path) as rig:
        yield rig
