import pytest

from trackmatch.errors import UserError
from trackmatch.settings import load_settings


@pytest.fixture
def file(tmp_path):
    return tmp_path / "trackmatch.toml"


def client_settings(settings):
    return {name: value.get_secret_value() for name, value in settings.kafka.items()}


def test_flags_win_over_variables_and_variables_over_the_file(file, monkeypatch):
    file.write_text('k = 1\nsigma = 1\nband = 50\n[kafka]\n"sasl.username" = "file"\n"sasl.password" = "file"')
    monkeypatch.setenv("TRACKMATCH_K", "2")
    monkeypatch.setenv("TRACKMATCH_SIGMA", "2")
    monkeypatch.setenv("TRACKMATCH_KAFKA", '{"sasl.password": "variable"}')
    settings = load_settings({"k": "3", "kafka": {}}, file)
    assert (settings.k, settings.sigma, settings.band) == (3, 2, 50)
    assert client_settings(settings) == {"sasl.username": "file", "sasl.password": "variable"}


def test_client_settings_may_be_unquoted_numbers_or_booleans(file):
    file.write_text('[kafka]\nsecurity.protocol = "SSL"\nlinger.ms = 5\nenable.ssl.certificate.verification = false')
    assert client_settings(load_settings({"kafka": {"linger.ms": "7"}}, file)) == {
        "security.protocol": "SSL",
        "linger.ms": "7",
        "enable.ssl.certificate.verification": "false",
    }


@pytest.mark.parametrize("given", ["", " ,", "http://localhost:9092", "HTTPS://localhost"])
def test_brokers_that_cannot_be_any_are_refused_at_once(given):
    with pytest.raises(UserError, match="bootstrap: give Kafka brokers as host:port"):
        load_settings({"bootstrap": given})


def test_a_misspelt_variable_is_refused_and_one_from_kubernetes_is_not(monkeypatch):
    for name in "PORT", "SERVICE_HOST", "METRICS_SERVICE_PORT", "KAFKA_PORT", "FEED_HEADERS":
        monkeypatch.setenv(f"TRACKMATCH_{name}", "1")
    assert load_settings({}).max_distance == 150
    monkeypatch.setenv("TRACKMATCH_MAX_DISTNCE", "3")
    with pytest.raises(UserError, match="did you mean TRACKMATCH_MAX_DISTANCE"):
        load_settings({})


def test_a_client_setting_may_have_a_variable_of_its_own(file, monkeypatch):
    file.write_text('[kafka]\nsasl.username = "file"\nsasl.password = "file"\nlinger.ms = 5.0')
    monkeypatch.setenv("TRACKMATCH_KAFKA__SASL_PASSWORD", 'a "quoted" \\ secret')
    monkeypatch.setenv("TRACKMATCH_SCHEMA_REGISTRY", "https://registry.example")
    monkeypatch.setenv("TRACKMATCH_SCHEMA_REGISTRY_PORT", "tcp://10.0.0.1:8081")
    monkeypatch.setenv("TRACKMATCH_SCHEMA_REGISTRY_CONFIG__BASIC_AUTH_USER_INFO", "key:hidden")
    settings = load_settings({}, file)
    expected = {"sasl.username": "file", "sasl.password": 'a "quoted" \\ secret', "linger.ms": "5"}
    assert client_settings(settings) == expected
    assert settings.schema_registry_config["basic.auth.user.info"].get_secret_value() == "key:hidden"
    assert "hidden" not in repr(settings)
    monkeypatch.setenv("TRACKMATCH_KAFAKA__SASL_USERNAME", "me")
    with pytest.raises(UserError, match="did you mean TRACKMATCH_KAFKA"):
        load_settings({})


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"schema_registry": "registry:8081"}, "starts with http"),
        ({"publish_as": "avro"}, "need the registry's URL"),
        ({"arrivals_topic": "trackmatch.matches"}, "different names"),
    ],
)
def test_settings_that_cannot_work_are_refused(given, complaint):
    with pytest.raises(UserError, match=complaint):
        load_settings(given)
