"""The one door to the stand-in for AWS, for clients in this process and in others."""

import io
import os
import threading
import time
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import botocore.session
from botocore import xform_name
from botocore.awsrequest import AWSPreparedRequest, AWSResponse
from botocore.retries.standard import RetryEventAdapter, StandardRetryConditions

from waitpoint._core.aws import Aws
from waitpoint.errors import WaitpointError
from waitpoint_local.calls import REGION, AwsError, Call, Crash, Reply, json_reply
from waitpoint_local.engine import Engine
from waitpoint_local.invocation import invocation

Service = Callable[[Call], Reply]


class Operations:
    """A service with a method for each operation, which takes the call and gives JSON."""

    engine: Engine

    def __call__(self, call: Call) -> Reply:
        operation = getattr(self, f"do_{xform_name(call.operation)}", None)
        if operation is None:
            raise unsupported(call)
        with self.engine.state.change():
            return json_reply(operation(call) or {})


def unsupported(call: Call) -> AwsError:
    message = f"The sandbox does not stand in for {call.service} {call.operation}."
    return AwsError("UnknownOperationException", 400, message)


class Dispatcher:
    def __init__(self, engine: Engine, *, record: bool) -> None:
        self.services: dict[str, Service] = {}
        self.log: list[Call] = []
        self.calls: list[tuple[str, str]] = []
        self.record = record
        self._engine = engine

    def __call__(self, call: Call) -> Reply:
        running, faults = invocation.get(), self._engine.faults
        if self._engine.closed and call.function == "client":
            raise WaitpointError("This sandbox is closed. Use it inside its `with` block.")
        if self._engine.closed or (running and running.dead):
            raise Crash("The invocation has ended.")
        if self.record:
            self.log.append(call)
            if call.function != "machine":
                self.calls.append((call.service, call.operation))
        try:
            faults.run("throttle", call)
            faults.run("before", call)
            if running and running.dead:
                raise Crash("The invocation has ended.")
            call.reply = self._answer(call)
            faults.run("after", call)
        except AwsError as error:
            call.reply = error.reply(call.service)
        except Crash:
            if running:
                running.crashed = True
            raise
        finally:
            call.ended = time.perf_counter()
        return call.reply

    def _answer(self, call: Call) -> Reply:
        try:
            if call.service not in self.services:
                raise unsupported(call)
            return self.services[call.service](call)
        except AwsError as error:
            return error.reply(call.service)


class SandboxAws(Aws):
    """Clients whose requests go straight to the dispatcher, marked with who made them."""

    _making = threading.Lock()  # a botocore session is not safe to share otherwise

    def __init__(self, function: str, endpoint: str, dispatcher: Dispatcher) -> None:
        super().__init__(REGION, endpoint, _session())
        self._function = function
        self._prefix = urlsplit(endpoint).path
        self._dispatcher = dispatcher

    def connect(self, service: str, retries: bool) -> Any:
        with self._making:
            client = super().connect(service, retries)
        conditions = StandardRetryConditions(client.meta.config.retries["total_max_attempts"])

        def send(request: AWSPreparedRequest, event_name: str, **_: Any) -> AWSResponse:
            reply = self._dispatcher(self._call(service, event_name.split(".")[-1], request))
            return AWSResponse(request.url, reply.status, reply.headers, _Body(reply.body))  # type: ignore[arg-type]

        def retry_at_once(**attempt: Any) -> int | None:
            if attempt["response"] and attempt["response"][0].status_code < 400:
                return None
            context = RetryEventAdapter().create_retry_context(**attempt)
            return 0 if conditions.is_retryable(context) else None

        name = client.meta.service_model.service_id.hyphenize()
        client.meta.events.register("before-send", send)
        client.meta.events.register_first(f"needs-retry.{name}", retry_at_once)
        return client

    def _call(self, service: str, operation: str, request: Any) -> Call:
        url, body = urlsplit(request.url), request.body or b""
        if hasattr(body, "read"):
            body = body.read()
        return Call(
            self._function,
            service,
            operation,
            request.method,
            (url.path.removeprefix(self._prefix) or "/") + (f"?{url.query}" if url.query else ""),
            {
                name.lower(): value.decode() if isinstance(value, bytes) else value
                for name, value in request.headers.items()
            },
            body.encode() if isinstance(body, str) else bytes(body),
        )


class _Body(io.BytesIO):
    def stream(self) -> Iterator[bytes]:
        yield self.read()


@cache
def _session() -> botocore.session.Session:
    """Shared, so that each service's model is read once. It ignores the user's AWS profile."""
    unset = {"profile": None, "config_file": os.devnull, "credentials_file": os.devnull}
    return botocore.session.Session({name: (None, None, to, None) for name, to in unset.items()})
