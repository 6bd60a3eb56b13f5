"""Tokens for Amazon MSK's IAM login, signed with the AWS credentials that this process has."""

from collections.abc import Callable
from typing import Any

from aws_msk_iam_sasl_signer import MSKAuthTokenProvider  # type: ignore[import-untyped]
from botocore.credentials import CredentialProvider  # type: ignore[import-untyped]
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError  # type: ignore[import-untyped]
from botocore.session import Session  # type: ignore[import-untyped]

from trackmatch.errors import UserError


class _SessionCredentials(CredentialProvider):  # type: ignore[misc]
    """One AWS session for all tokens, since MSK refuses to renew a login under another role session name."""

    def __init__(self) -> None:
        self._session = Session()

    def load(self) -> Any:
        if (credentials := self._session.get_credentials()) is None:
            raise NoCredentialsError
        return credentials.get_frozen_credentials()


def token_callback(region: str) -> Callable[[str], tuple[str, float]]:
    """Each client calls this on a thread of its own when it needs a token. It gives the token and its expiry time."""
    credentials = _SessionCredentials()
    try:
        credentials.load()
    except (BotoCoreError, ClientError) as error:
        raise UserError(f"cannot sign in to MSK ({error}): give this process an IAM role or AWS credentials") from None

    def sign(_config: str) -> tuple[str, float]:
        token, expiry_ms = MSKAuthTokenProvider.generate_auth_token_from_credentials_provider(region, credentials)
        return token, expiry_ms / 1000

    return sign
