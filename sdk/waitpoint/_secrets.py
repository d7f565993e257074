"""Secrets, kept as SecureString parameters."""

from botocore.exceptions import ClientError

from waitpoint._core import ids
from waitpoint._core.aws import error_code
from waitpoint._kit import current
from waitpoint._webhooks.secrets import Secrets as Secrets
from waitpoint.errors import NotConfigured


def secret(name: str) -> str:
    """Read a secret now. A waiting run's environment is frozen, but its secrets are not."""
    kit = current()
    path = kit.settings.secrets_path + ids.name(name, "The secret's name")
    try:
        return str(
            kit.aws("ssm").get_parameter(Name=path, WithDecryption=True)["Parameter"]["Value"]
        )
    except ClientError as error:
        if error_code(error) != "ParameterNotFound":
            raise
        raise NotConfigured(
            f"There is no secret {name!r}. Run: waitpoint secrets set {name}"
        ) from None
