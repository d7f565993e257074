"""S3, Secrets Manager, Parameter Store and STS: moto's, each loaded when it is first called."""

import base64
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any
from urllib.parse import unquote, urlsplit

from moto.core.request import Request
from werkzeug.exceptions import HTTPException

from waitpoint._core.loading import load
from waitpoint_local.calls import ACCOUNT, REGION, Call, Reply
from waitpoint_local.engine import Engine
from waitpoint_local.state import Shelf

# By service: moto's handler, its backend, and the property by which the one finds the other.
_MOTO = {
    "s3": ("S3Response", "S3Backend", "backend"),
    "secretsmanager": ("SecretsManagerResponse", "SecretsManagerBackend", "backend"),
    "ssm": ("SimpleSystemManagerResponse", "SimpleSystemManagerBackend", "ssm_backend"),
    "sts": ("TokenResponse", "STSBackend", "backend"),
}
SERVICES = tuple(_MOTO)
_READS = ("Get", "Head", "List", "Describe", "BatchGet")
_naming_buckets = threading.Lock()


class Stores:
    """They outlast a restart by having the requests that changed them played again."""

    def __init__(self, engine: Engine, buckets: list[str], link_key: str) -> None:
        self._state = engine.state
        self._buckets = buckets
        self._link_key = link_key
        self._handlers: dict[str, Any] = {}
        self._backends: dict[str, Any] = {}
        self._made = Shelf(engine.state, "link key")
        self._objects: set[str] = set()
        self._files: list[Any] = []

    def __call__(self, call: Call) -> Reply:
        with self._state.change():
            if call.service not in self._handlers:
                self._load(call.service)
            reply = self._send(call)
            if reply.status < 300 and not call.operation.startswith(_READS):
                self._keep(call)
            return reply

    def close(self) -> None:
        while self._files:
            self._files.pop().dispose()

    def _load(self, service: str) -> None:
        # A backend of our own is not shared with other sandboxes, nor reset by `mock_aws`.
        handler, backend, link = _MOTO[service]
        own = self._backends[service] = load(f"moto.{service}.models:{backend}")(REGION, ACCOUNT)
        base = load(f"moto.{service}.responses:{handler}")
        self._handlers[service] = type(handler, (base,), {link: own})
        if service == "s3":
            for bucket in self._buckets:
                with _privately(bucket):
                    own.create_bucket(bucket, REGION)
        if service == "secretsmanager":
            self._create_link_key()
        for key, kept in self._state.read(service).items():
            kept["body"] = base64.b64decode(kept["body"])
            self._send(Call("sandbox", service, **kept))
            if kept["operation"] == "PutObject":
                self._objects.add(key)

    def _create_link_key(self) -> None:
        if not self._made:
            self._made.save("key", [secrets.token_hex(32), secrets.token_hex(16)])
        value, version = self._made["key"]
        backend = self._backends["secretsmanager"]
        name = self._link_key.rpartition(":")[2].rpartition("-")[0]
        backend._add_secret(name, secret_string=value, version_id=version)
        backend.secrets[name].arn = self._link_key

    def _send(self, call: Call) -> Reply:
        # moto reads the Region, and how a bucket is named, from the address. Nothing is sent there.
        host = f"{call.service}.{REGION}.amazonaws.com"
        url = f"https://{host}{call.path}"
        request = Request.from_primitives(
            call.method, url, call.headers | {"host": host}, call.body
        )
        handler = self._handlers[call.service]
        dispatch = handler.dispatch
        if call.service == "s3":
            has_key = "/" in urlsplit(url).path.strip("/")
            dispatch = handler.key_dispatch if has_key else handler.ambiguous_dispatch
        creates = call.operation == "CreateBucket"
        try:
            with _privately(call.path.strip("/")) if creates else nullcontext():
                status, headers, body = dispatch(request, request.raw_url, request.headers)
        except HTTPException as error:
            status, headers, body = error.code or 500, error.get_headers(), error.get_body()
        if call.operation == "PutObject" and status < 300:
            self._adopt(call)
        return Reply(
            body.encode() if isinstance(body, str) else body or b"",
            status,
            {name.lower(): str(value) for name, value in dict(headers).items()},
        )

    def _adopt(self, call: Call) -> None:
        """moto lists every object in the process, and `mock_aws` closes the files of them all."""
        _, bucket, name = _object_path(call).split("/", 2)
        stored = self._backends["s3"].buckets[bucket].keys[name]
        type(stored).instances_tracked.remove(stored)
        self._files.append(stored)

    def _keep(self, call: Call) -> None:
        kept = {name: getattr(call, name) for name in ("operation", "method", "path", "headers")}
        kept["body"] = base64.b64encode(call.body).decode()
        if call.service != "s3":
            self._state.write(call.service, secrets.token_hex(12), kept)
        elif call.operation == "CreateBucket":
            self._state.write("s3", call.path, kept)
        elif call.operation == "PutObject":
            path = _object_path(call)
            self._objects.add(path)
            self._state.write("s3", path, kept)
        else:
            for path in list(self._objects):
                _, bucket, key = path.split("/", 2)
                if key not in self._backends["s3"].buckets[bucket].keys:
                    self._objects.remove(path)
                    self._state.write("s3", path, None)


@contextmanager
def _privately(bucket: str) -> Iterator[None]:
    """Keep a new bucket out of moto's list of names, which the whole process shares."""
    with _naming_buckets:
        names = load("moto.s3.models:s3_backends").bucket_accounts
        theirs = {bucket: names.pop(bucket)} if bucket in names else {}
        try:
            yield
        finally:
            names.pop(bucket, None)
            names.update(theirs)


def _object_path(call: Call) -> str:
    return unquote(urlsplit(call.path).path)
