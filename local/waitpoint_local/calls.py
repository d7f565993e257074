"""One request to the stand-in for AWS, its reply, and the ways in which it can fail."""

import json
import threading
import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from xml.sax.saxutils import escape

ACCOUNT = "123456789012"
REGION = "us-east-1"


def arn(service: str, resource: str) -> str:
    return f"arn:aws:{service}:{REGION}:{ACCOUNT}:{resource}"


@dataclass
class Reply:
    body: bytes = field(default=b"", repr=False)
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict, repr=False)


def json_reply(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Reply:
    return Reply(json.dumps(value).encode(), status, headers or {})


@dataclass
class Call:
    """One round trip. A call that botocore repeats is several of these."""

    # Who called: a function's name, "client", "machine" (Step Functions) or "remote".
    function: str
    service: str
    operation: str
    method: str = field(default="POST", repr=False)
    path: str = field(default="/", repr=False)  # with the query
    headers: dict[str, str] = field(default_factory=dict, repr=False)  # names are in lower case
    body: bytes = field(default=b"", repr=False)
    reply: Reply | None = None  # None until the call has been answered
    started: float = field(default_factory=time.perf_counter, repr=False)
    ended: float | None = field(default=None, repr=False)
    thread: int = field(default_factory=threading.get_ident, repr=False)

    @cached_property
    def params(self) -> Any:
        """The request's JSON. Empty for S3 and STS, which do not speak JSON."""
        return json.loads(self.body) if self.body and self.service not in ("s3", "sts") else {}


class AwsError(Exception):
    """Raise this in a hook to answer the call with one of AWS's errors."""

    def __init__(self, code: str, status: int = 400, message: str = "", **fields: Any) -> None:
        super().__init__(message or code)
        self.code = code
        self.status = status
        self.fields = fields

    def reply(self, service: str) -> Reply:
        if service not in ("s3", "sts"):
            body = {"__type": self.code, "message": str(self), **self.fields}
            return json_reply(body, self.status, {"x-amzn-errortype": self.code})
        xml = f"<Error><Code>{self.code}</Code><Message>{escape(str(self))}</Message></Error>"
        if service == "sts":
            xml = f"<ErrorResponse>{xml}</ErrorResponse>"
        return Reply(xml.encode(), self.status)


class Crash(BaseException):
    """Raise this in a hook to end the caller as a dead process: it makes no further AWS call."""
