import pytest

from tests.registry.apicurio import apicurio
from tests.registry.gateway import RegistryGateway
from tests.registry.producers import Serializers
from trackmatch.kafka.codecs.registry import _DEFAULTS


@pytest.fixture(autouse=True)
def _patient_client(monkeypatch):
    """A registry that has just started is slow, and most tests in this process ask it only once."""
    monkeypatch.setitem(_DEFAULTS, "timeout", 60)


@pytest.fixture(scope="package")
def registry(tmp_path_factory):
    with apicurio(tmp_path_factory.mktemp("registry")) as url:
        yield url


@pytest.fixture
def gateway(registry):
    with RegistryGateway(registry) as running:
        yield running


@pytest.fixture
def write(registry):
    return Serializers(registry)
