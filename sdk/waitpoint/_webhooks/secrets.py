"""Secrets: SecureString parameters, and an item for each that says which versions are valid.

The item is read with each request, so a rotation takes effect at once. A version never changes, so
a warm process keeps its value.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from botocore.exceptions import ClientError

from waitpoint._core import durations, ids
from waitpoint._core.aws import error_code, ignoring
from waitpoint._core.clock import DAY, to_datetime
from waitpoint._core.durations import Duration
from waitpoint._kit import Kit
from waitpoint._store import Item, Key
from waitpoint._tokens.door import Door
from waitpoint._webhooks import endpoints
from waitpoint._webhooks.algorithms import check_secret
from waitpoint.errors import InvalidInput, NotAllowed, NotFound, TooLarge, Unavailable

MAX_BYTES = 4096  # a standard parameter
MAX_OVERLAP = 30 * DAY

_PARTITION = "secrets"


@dataclass(frozen=True)
class SecretInfo:
    """What may be shown of a secret. `previous_until` is when the value before it stops working."""

    name: str
    set_at: datetime
    previous_until: datetime | None


class Secrets(Door):
    """`client.secrets`. Code that only holds `grant_client` cannot change them."""

    def set(self, name: str, value: str, *, overlap: Duration = "24h") -> SecretInfo:
        """Store a secret. An endpoint goes on accepting the one before it for `overlap`."""
        kit = self._kit
        name, value = ids.name(name, "A secret's name"), _cleaned(name, value)
        span = durations.length(overlap, "The overlap", zero=True)
        if span > MAX_OVERLAP:
            raise InvalidInput(f"The overlap {overlap!r} is longer than the limit of 30 days.")
        if endpoint := endpoints.from_manifest(kit.manifest(endpoints.SECTION), name):
            check_secret(endpoint.source, value)

        now, old = kit.clock.now(), kit.table.get(key(name))
        previous = {"previous": old["version"], "previous_until": now + span} if old else {}
        with _permitted(name):
            current = old and _value(kit, old, old["version"])
        if old and current == value:
            # The same value again is no rotation, but it may cut the last one's overlap short.
            until = min(old.get("previous_until", 0), now + span)
            return self._info(kit.table.update(key(name), {"previous_until": until}).item)
        with _permitted(name):
            reply = kit.aws("ssm").put_parameter(
                Name=kit.settings.secrets_path + name,
                Value=value,
                Type="SecureString",
                Overwrite=True,
            )
        fields = {"version": reply["Version"], "set_at": now, **previous}
        return self._info(kit.table.update(key(name), fields, upsert=True).item)

    def list(self) -> Iterator[SecretInfo]:
        """The secrets that are set, by name. Values are never given."""
        return map(self._info, self._kit.table.query(_PARTITION))

    def delete(self, name: str) -> None:
        """Remove a secret, and the one before it. Its endpoint then refuses everything."""
        kit, name = self._kit, ids.name(name, "A secret's name")
        if kit.table.get(key(name)) is None:
            raise NotFound(f"There is no secret {name!r}. See `waitpoint secrets list`.")
        with _permitted(name), ignoring("ParameterNotFound"):
            kit.aws("ssm").delete_parameter(Name=kit.settings.secrets_path + name)
        kit.table.delete(key(name))

    def _info(self, item: Item) -> SecretInfo:
        until = to_datetime(item["previous_until"]) if _overlaps(self._kit, item) else None
        return SecretInfo(item["sk"], to_datetime(item["set_at"]), until)


def key(name: str) -> Key:
    return _PARTITION, name


def accepted(kit: Kit, item: Item | None) -> list[str]:
    """The values that are valid now, newest first, given the secret's item."""
    if item is None:
        return []
    versions = [item["version"], item["previous"]] if _overlaps(kit, item) else [item["version"]]
    values = [_value(kit, item, version) for version in versions]
    if values[0] is None:
        raise Unavailable(f"The secret {item['sk']!r} cannot be read. If this lasts, set it again.")
    return [value for value in values if value is not None]


@contextmanager
def _permitted(name: str) -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        if error_code(error) != "AccessDeniedException":
            raise
        raise NotAllowed(
            f"This AWS identity may not change the secret {name!r}; grant_client does not allow "
            "it. Run `waitpoint secrets` with an operator's credentials."
        ) from None


def _overlaps(kit: Kit, item: Item) -> bool:
    return bool(item.get("previous_until", 0) > kit.clock.now())


def _value(kit: Kit, item: Item, version: int) -> str | None:
    # With the time, because versions start again from 1 after a deletion.
    slot = ("webhook secret", item["sk"], item["set_at"], version)
    if slot not in kit.cache:
        name = f"{kit.settings.secrets_path}{item['sk']}:{version}"
        with ignoring("ParameterNotFound", "ParameterVersionNotFound"):
            reply = kit.aws("ssm").get_parameter(Name=name, WithDecryption=True)
            kit.cache[slot] = reply["Parameter"]["Value"]
    value: str | None = kit.cache.get(slot)
    return value


def _cleaned(name: str, value: object) -> str:
    """Without what a paste, a pipe or Notepad adds. No message repeats the value."""
    text = value.removeprefix("\ufeff").strip() if isinstance(value, str) else ""
    if not text:
        raise InvalidInput(f"The secret {name!r} must be text that is not empty.")
    if len(text.encode(errors="replace")) > MAX_BYTES:
        raise TooLarge(f"The secret {name!r} is longer than the limit of {MAX_BYTES:,} bytes.")
    return ids.text(text, f"The secret {name!r}", MAX_BYTES)
