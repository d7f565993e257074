"""Public-key signatures. Imported only for a source that uses them."""

from typing import Any

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa

from waitpoint.errors import InvalidInput

# For each algorithm: the kind of key, and what `sign` and `verify` take after the data.
_ALGORITHMS: dict[str, tuple[type, tuple[object, ...]]] = {
    "ed25519": (ed25519.Ed25519PublicKey, ()),
    "ecdsa-sha256": (ec.EllipticCurvePublicKey, (ec.ECDSA(hashes.SHA256()),)),
    "ecdsa-sha384": (ec.EllipticCurvePublicKey, (ec.ECDSA(hashes.SHA384()),)),
    "rsa-sha256": (rsa.RSAPublicKey, (padding.PKCS1v15(), hashes.SHA256())),
}
_RAW_ED25519_BYTES = 32


def load(algorithm: str, key: bytes) -> Any:
    """The public key in `key`: PEM, DER, or the raw bytes of an Ed25519 key."""
    unusable = InvalidInput(
        f"The secret is not a public key for {algorithm}. Copy it again from the provider, whole."
    )
    public: object
    try:
        if len(key) == _RAW_ED25519_BYTES:
            public = ed25519.Ed25519PublicKey.from_public_bytes(key)
        elif key.startswith(b"-----"):
            public = serialization.load_pem_public_key(key)
        else:
            public = serialization.load_der_public_key(key)
    except (ValueError, UnsupportedAlgorithm):
        raise unusable from None
    if not isinstance(public, _ALGORITHMS[algorithm][0]):
        raise unusable
    return public


def verify(algorithm: str, key: bytes, message: bytes, signature: bytes) -> bool:
    try:
        load(algorithm, key).verify(signature, message, *_ALGORITHMS[algorithm][1])
    except InvalidSignature:
        return False
    return True


def sign(algorithm: str, key: bytes, message: bytes) -> bytes:
    """Sign with a private key: PEM, or the raw bytes of an Ed25519 key."""
    private: Any
    try:
        if len(key) == _RAW_ED25519_BYTES:
            private = ed25519.Ed25519PrivateKey.from_private_bytes(key)
        else:
            private = serialization.load_pem_private_key(key, password=None)
        return bytes(private.sign(message, *_ALGORITHMS[algorithm][1]))
    except (ValueError, TypeError):
        raise InvalidInput(f"Signing with {algorithm} takes the private key.") from None
