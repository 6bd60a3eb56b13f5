"""What managed Kafka services need of a client beyond the user's own settings."""

import os
import re
from typing import Any

from trackmatch.errors import UserError
from trackmatch.extras import import_extra
from trackmatch.settings import Settings

_MSK_IAM = "AWS_MSK_IAM"  # the mechanism's name in Java's clients; librdkafka reaches it through OAUTHBEARER
_MSK_REGION = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")
_EVENT_HUBS_HOST = re.compile(r"\.servicebus\.(?:windows\.net|usgovcloudapi\.net|chinacloudapi\.cn)\b")
# Event Hubs takes no other compression, and silently drops a connection that has been idle for 240 seconds.
_EVENT_HUBS = {"compression.type": "gzip", "connections.max.idle.ms": 180_000, "metadata.max.age.ms": 180_000}


def client_config(settings: Settings) -> dict[str, Any]:
    """The user's `kafka` settings as librdkafka takes them, on top of what their service needs. Raises UserError."""
    given = {name: value.get_secret_value() for name, value in settings.kafka.items()}
    mechanisms = [given.pop(name) for name in ("sasl.mechanism", "sasl.mechanisms") if name in given]
    config: dict[str, Any] = (_EVENT_HUBS if _EVENT_HUBS_HOST.search(settings.bootstrap) else {}) | given
    if not mechanisms:
        return config
    if mechanisms[0] == _MSK_IAM:
        msk = import_extra(f"{__package__}.msk", "msk", "MSK's IAM login")
        login = {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": msk.token_callback(_region(settings.bootstrap))}
        return {"security.protocol": "SASL_SSL"} | config | login
    has_tokens = given.get("sasl.oauthbearer.method", "").lower() == "oidc"
    if mechanisms[0] == "OAUTHBEARER" and not has_tokens and "enable.sasl.oauthbearer.unsecure.jwt" not in given:
        raise UserError(
            "sasl.mechanism=OAUTHBEARER has no source of tokens: give sasl.oauthbearer.method=oidc with its "
            f"endpoint and client, or for Amazon MSK use sasl.mechanism={_MSK_IAM}"
        )
    return config | {"sasl.mechanism": mechanisms[0]}


def _region(bootstrap: str) -> str:
    if found := _MSK_REGION.search(bootstrap):
        return found[1]
    if region := os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"):
        return region
    raise UserError(f"the name {bootstrap} does not show the MSK cluster's region: set AWS_REGION")
