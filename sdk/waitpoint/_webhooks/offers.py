"""A secret that a provider hands over in a set-up request, kept sealed for an operator to read.

Anyone can make such a request, so the value is never used until the operator sets it.
"""

import base64
import hashlib

from cryptography.fernet import Fernet

from waitpoint._core.clock import HOUR, SECOND
from waitpoint._kit import Kit
from waitpoint._tokens import proofs

MAX_LENGTH = 4096


def keep(kit: Kit, endpoint: str, value: str | None) -> bool:
    if not value or len(value) > MAX_LENGTH:
        return False
    version, expires = proofs.key_version(kit), (kit.clock.now() + HOUR) // SECOND
    sealed = _cipher(kit, endpoint, version).encrypt(value.encode()).decode()
    fields = {"sealed": sealed, "key_version": version, "expires": expires}
    kit.table.put({"pk": f"offer#{endpoint}", "sk": "offer", **fields})
    return True


def read(kit: Kit, endpoint: str) -> str | None:
    item = kit.table.get((f"offer#{endpoint}", "offer"))
    if item is None or item["expires"] * SECOND < kit.clock.now():
        return None
    return _cipher(kit, endpoint, item["key_version"]).decrypt(item["sealed"]).decode()


def _cipher(kit: Kit, endpoint: str, version: str) -> Fernet:
    key = hashlib.sha256(proofs.derive(kit, version, "offer", endpoint).encode()).digest()
    return Fernet(base64.urlsafe_b64encode(key))
