import pytest

from tests.registry.apicurio import apicurio
from tests.registry.gateway import RegistryGateway
from tests.registry.producers import Serializers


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
