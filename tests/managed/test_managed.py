"""What managed services need, against a real broker that is set up to behave like them. No test reaches AWS."""

import base64
import json
import time
from urllib.parse import parse_qs, urlsplit

import pytest
from aws_msk_iam_sasl_signer import MSKAuthTokenProvider

from tests.broker import Broker, NoBrokerError, Sandbox, eventually
from tests.deploy.tools import missing
from tests.ports import free_port
from trackmatch.errors import UserError
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.managed import client_config
from trackmatch.kafka.topic_policy import accepted_config
from trackmatch.kafka.topics import partition_count, topic_config
from trackmatch.kafka.writer import AbortedError, FencedError, Writer
from trackmatch.settings import Settings
from trackmatch.worker.startup import prepare_topics

HOUR_MS = 3_600_000
IAM = {"sasl.mechanism": "AWS_MSK_IAM"}
WANTED = {"cleanup.policy": "compact", "segment.bytes": "64", "segment.ms": str(HOUR_MS)}


@pytest.fixture(autouse=True)
def made_up_aws_account(monkeypatch, tmp_path):
    for name in "AWS_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE":
        monkeypatch.delenv(name, raising=False)
    for name in "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE":
        monkeypatch.setenv(name, str(tmp_path / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")


@pytest.fixture(scope="module")
def broker():
    """It takes unsigned OAuth tokens, holds clients to their expiry, and refuses to compact within six hours."""
    module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
    properties = {
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": f'{module} required unsecuredLoginStringClaim_sub="a";',
        "connections.max.reauth.ms": 60_000,
        "log.cleaner.min.compaction.lag.ms": 6 * HOUR_MS,
    }
    try:
        with Broker(secure=True, properties=properties) as running:
            yield running
    except NoBrokerError:
        missing("a Kafka broker")


def secure_settings(broker, client):
    trust = {"ssl.ca.location": broker.credentials()["ssl.ca.location"]}
    return Sandbox(broker).settings_with(bootstrap=broker.secure_bootstrap, kafka=trust | client)


def encoded(claims):
    return base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")


@pytest.mark.parametrize(
    ("bootstrap", "region"),
    [
        ("b-1.fleet.abc123.c2.kafka.eu-west-1.amazonaws.com:9098", "eu-west-1"),
        ("boot-abc.c1.kafka-serverless.us-east-2.amazonaws.com:9098", "us-east-2"),
        ("kafka.internal:9098", "ap-south-1"),
    ],
)
def test_msk_gets_a_token_signed_for_its_region(bootstrap, region, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "ap-south-1")
    config = client_config(Settings(bootstrap=bootstrap, kafka=IAM))
    token, expiry = config.pop("oauth_cb")("")
    assert config == {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER"}
    signed = parse_qs(urlsplit(base64.urlsafe_b64decode(token + "==").decode()).query)
    assert signed["X-Amz-Credential"][0].split("/")[::2] == ["MADEUP", region, "aws4_request"]
    assert 0 < expiry - time.time() <= 900


def test_logins_that_cannot_work_are_refused_before_connecting(monkeypatch):
    with pytest.raises(UserError, match=r"no source of tokens.*AWS_MSK_IAM"):
        client_config(Settings(kafka={"sasl.mechanisms": "OAUTHBEARER"}))
    with pytest.raises(UserError, match="set AWS_REGION"):
        client_config(Settings(kafka=IAM))
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    monkeypatch.setattr("botocore.session.Session.get_credentials", lambda _: None)
    with pytest.raises(UserError, match="Unable to locate credentials"):
        client_config(Settings(kafka=IAM))


def test_tokens_are_renewed_without_polling_and_after_a_failure(broker, monkeypatch):
    issued, failures = [], []

    def sign(_region, _provider):
        if failures:
            raise failures.pop()
        issued.append(expiry := time.time() + 12)
        return f"{encoded({'alg': 'none'})}.{encoded({'sub': 'admin', 'exp': expiry})}.", expiry * 1000

    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    monkeypatch.setattr(MSKAuthTokenProvider, "generate_auth_token_from_credentials_provider", sign)
    cluster = Cluster(secure_settings(broker, IAM))
    prepare_topics(cluster)
    writer, topic = Writer(cluster, "renewing"), cluster.settings.points_topic
    last_expiry = issued[-1]
    failures.append(OSError("STS is away"))
    eventually(lambda: not failures and time.time() > last_expiry)
    assert partition_count(cluster, topic) == 12

    def commits():
        try:
            writer.send(topic, b"{}", "key")
            writer.commit()
        except AbortedError, FencedError:  # while the client has no token; every command repeats such a transaction
            writer.restart()
            return False
        return True

    eventually(commits, 120)
    assert len(Sandbox(broker).read(topic)) == 1


def test_an_oidc_server_that_is_away_is_named_as_the_cause(broker):
    oidc = {"method": "oidc", "client.id": "a", "client.secret": "hidden"}
    oidc["token.endpoint.url"] = f"http://127.0.0.1:{free_port()}"
    client = {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER", "sasl.oauthbearer": oidc}
    with pytest.raises(UserError, match="Failed to acquire SASL OAUTHBEARER token"):
        Cluster(secure_settings(broker, client))


def test_event_hubs_gets_gzip_unless_the_user_chooses():
    hub = "fleet.servicebus.windows.net:9093"
    assert client_config(Settings(bootstrap=hub))["compression.type"] == "gzip"
    assert client_config(Settings(bootstrap=hub, kafka={"compression.type": "none"}))["compression.type"] == "none"
    assert client_config(Settings()) == {}


def test_a_cluster_with_a_minimum_compaction_lag_still_gets_a_compacted_state_topic(broker, caplog):
    cluster = Cluster(Sandbox(broker).settings)
    prepare_topics(cluster)
    config = eventually(lambda: topic_config(cluster, cluster.settings.state_topic))
    assert (config["cleanup.policy"], config["max.compaction.lag.ms"]) == ("compact", str(6 * HOUR_MS))
    assert config["segment.bytes"] == str(64 << 20)
    assert f"max.compaction.lag.ms={6 * HOUR_MS} instead of" in caplog.text


def test_settings_that_a_cluster_never_takes_are_left_out_but_compaction_is_not():
    assert accepted_config(WANTED, lambda config: config.keys() <= {"cleanup.policy"}) == {"cleanup.policy": "compact"}
    assert accepted_config(WANTED, lambda config: "segment.bytes" not in config)["segment.ms"] == str(HOUR_MS)
    assert accepted_config(WANTED, lambda config: "cleanup.policy" not in config) is None
