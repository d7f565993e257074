"""Linear's access tokens: fetched when they are needed, so a wait of any length costs nothing.

Linear replaces the refresh token each time it is used, and the functions may not write secrets.
So the current pair is kept in the table, encrypted with a key that comes from the secret.
"""

import base64
import json
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import Any
from urllib.parse import urlencode

from waitpoint._core import ids
from waitpoint._core.clock import MINUTE, SECOND
from waitpoint._kit import Kit
from waitpoint._store import ABSENT
from waitpoint.channels import _http, _memo
from waitpoint.channels._errors import ChannelRefused, RateLimited

SCOPES = "read,write,app:assignable,app:mentionable"
_MARGIN = 5 * MINUTE
_CLAIM = 20 * SECOND


@dataclass(frozen=True)
class Tokens:
    kit: Kit
    channel: str
    url: str
    client_id: str | None
    timeout: float

    def access(self, refused: str | None = None) -> str:
        """A token that is good now, and is not the one that Linear has just `refused`."""
        kit = self.kit
        if self.client_id is None:
            return _memo.required_secret(kit, f"{self.channel}-token")
        from cryptography.fernet import Fernet

        client_secret = _memo.required_secret(kit, f"{self.channel}-client-secret")
        first = _memo.secret(kit, f"{self.channel}-token")
        # Setting the secret anew starts another item, and leaves the old pair unreadable.
        seed = sha256(f"waitpoint linear {self.client_id} {first or client_secret}".encode())
        cipher = Fernet(base64.urlsafe_b64encode(seed.digest()))
        key = _memo.key(self.channel, f"oauth {seed.hexdigest()}")
        item = kit.table.get(key) or {}
        pair = json.loads(cipher.decrypt(item["pair"])) if "pair" in item else {}
        now = kit.clock.now()
        if pair and pair["access"] != refused and now < pair["until"] - _MARGIN:
            return str(pair["access"])

        # One process at a time: a refresh token that is spent twice may end the installation.
        mine, seen = ids.attempt(), {name: item.get(name, ABSENT) for name in ("pair", "holder")}
        if item.get("claimed", 0) <= now:
            claim = {"holder": mine, "claimed": now + _CLAIM}
            item = kit.table.update(key, claim, when=seen, upsert=True).item
        if item.get("holder") != mine:
            raise RateLimited(2)
        fields: dict[str, Any] = {"claimed": None}
        try:
            pair = self._fetch(client_secret, pair.get("refresh") or first)
            fields["pair"] = cipher.encrypt(json.dumps(pair).encode()).decode()
        finally:
            kit.table.update(key, fields, when={"holder": mine})
        return str(pair["access"])

    def _fetch(self, client_secret: str, refresh: str | None) -> dict[str, Any]:
        grant = {"grant_type": "client_credentials", "scope": SCOPES}
        if refresh:
            grant = {"grant_type": "refresh_token", "refresh_token": refresh}
        form = urlencode(grant | {"client_id": self.client_id, "client_secret": client_secret})
        kind, asked = "application/x-www-form-urlencoded", self.kit.clock.now()
        response = _http.request(
            f"{self.url}/oauth/token", form.encode(), kind, timeout=self.timeout
        )
        if response.status == 429:
            raise RateLimited(60)
        if response.status != 200:
            code = "invalid_grant"
            with suppress(ValueError, KeyError):
                code = str(json.loads(response.body)["error"])[:80]
            raise ChannelRefused(
                f"Linear gave no access token: {code}. Check client_id and the secrets "
                f"{self.channel}-client-secret and {self.channel}-token.",
                code,
            )
        granted = json.loads(response.body)
        return {
            "access": granted["access_token"],
            "refresh": granted.get("refresh_token", refresh),
            "until": asked + int(granted["expires_in"]) * SECOND,
        }
