"""`Sandbox`: wires the real functions, store and state machine to the stand-ins for AWS."""

import dataclasses
import logging
import re
import secrets
from contextlib import ExitStack
from datetime import datetime
from email.message import EmailMessage
from os import PathLike
from pathlib import Path
from typing import Any, Self
from urllib.parse import urljoin, urlsplit

from werkzeug.test import Client as WsgiClient
from werkzeug.test import TestResponse

from waitpoint import App, Client
from waitpoint._core import ids
from waitpoint._core.clock import to_datetime
from waitpoint._core.durations import Duration
from waitpoint._core.settings import Settings
from waitpoint._kit import Kit, sandboxes
from waitpoint.errors import InvalidInput
from waitpoint_local.calls import ACCOUNT, REGION, Call, arn
from waitpoint_local.dispatcher import Dispatcher, SandboxAws
from waitpoint_local.endpoint import Endpoint
from waitpoint_local.engine import Engine
from waitpoint_local.gateway import Gateway
from waitpoint_local.server import Server
from waitpoint_local.services import stores
from waitpoint_local.services.functions import Functions, function_arn
from waitpoint_local.services.machines import Execution, Machines, machine_arn
from waitpoint_local.services.outbound import Bus, Mailbox
from waitpoint_local.services.queues import DEAD, JOBS, Queues, queue_url
from waitpoint_local.services.schedules import GROUP, Schedules
from waitpoint_local.services.streams import Stream
from waitpoint_local.services.table import Table
from waitpoint_local.state import Shelf, State
from waitpoint_machines import definition

logger = logging.getLogger("waitpoint_local")

_OPTIONS = ("allowed_origins", "brand", "oidc", "retention_days", "bus", "mail_configuration_set")


class Sandbox:
    """A whole kit in this process. Work is done in `settle` and `advance` only, unless `live`.

    `state` is a folder in which everything outlasts a restart. `url` is the address that links
    carry, or only a path prefix. `record=False` keeps no `calls` or `log`. Other options are the
    construct's: allowed_origins, brand, oidc, retention_days, bus, mail_configuration_set.
    """

    def __init__(
        self,
        app: App | None = None,
        *,
        state: str | PathLike[str] | None = None,
        sender: str | None = "approvals@example.com",
        url: str = "",
        port: int | None = None,
        live: bool = False,
        record: bool = True,
        **options: Any,
    ) -> None:
        if unknown := options.keys() - set(_OPTIONS):
            raise InvalidInput(f"Sandbox has no option {min(unknown)}. Use: {', '.join(_OPTIONS)}.")
        if url and not url.startswith(("/", "http://", "https://")):
            raise InvalidInput(
                f"The public address {url!r} must start with https://, http:// or /."
            )
        origins = ids.several(options.get("allowed_origins"))
        options["allowed_origins"] = [str(origin).rstrip("/").lower() for origin in origins]
        self.errors: list[BaseException] = []
        with ExitStack() as stack:
            self._state = State(Path(state).expanduser() if state is not None else None)
            stack.callback(self._state.close)
            self._engine = Engine(self._state, self._report, live)
            self.clock, self.faults = self._engine.clock, self._engine.faults
            self._dispatcher = Dispatcher(self._engine, record=False)

            # The same addresses as before a restart, so that links and other clients still work.
            kept = Shelf(self._state, "addresses")
            api = Server(port, prefer=kept.get("api", 0))
            stack.callback(api.close)
            aws = Server(prefer=kept.get("aws", 0))
            stack.callback(aws.close)
            kept.save("api", api.port)
            kept.save("aws", aws.port)
            kept.save("secret", kept.get("secret") or secrets.token_hex(16))

            prefix = urlsplit(url).path.rstrip("/")
            self.url = api.url + prefix
            public = url.rstrip("/") if urlsplit(url).netloc else self.url
            self._endpoint = f"{aws.url}/{kept['secret']}"
            self.settings = _settings(url=public, endpoint=self._endpoint, sender=sender, **options)
            with self._state.change():
                self._start_services(stack)
            stack.callback(self._engine.close)
            self.api = Gateway(self._functions, self.clock, prefix)

            self.kit = self._kit("client")
            self.client = Client(self.kit)
            self.deploy(app)
            self._dispatcher.record = record
            api.serve(self.api)
            aws.serve(Endpoint(self._dispatcher, self._engine, kept["secret"]))
            sandboxes.append(self.kit)
            stack.callback(sandboxes.remove, self.kit)
            if live:
                self._engine.start_pump()
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop at once, as a kill would. With `state`, unfinished work resumes at a restart."""
        self._stack.close()

    def settle(self) -> None:
        """Do all that there is to do now, and play out the retries of functions that crash."""
        self._engine.settle()

    def advance(self, duration: Duration) -> None:
        """Move the clock, stopping to settle at each timer on the way."""
        self._engine.advance(duration)

    def deploy(self, app: App | None) -> None:
        """Make an app current. Runs that have started stay on the code that they started on."""
        if app is not None and not isinstance(app, App):
            raise InvalidInput(f"The sandbox takes a waitpoint.App, not {app!r:.100}.")
        manifest = (app or App("waitpoint")).manifest()
        # Only the worker and the courier are given the app. No other function can import this.
        path = "code_of_the_worker:app" if app else None
        self.settings = self.kit.settings = dataclasses.replace(self.settings, app=path)
        worker = self._functions.publish(app) if app else None
        # A deploy is the sandbox's own doing: no hook sees its calls and no log holds them.
        unwatched = Dispatcher(Engine(State(None), self._report, live=False), record=False)
        unwatched.services = self._dispatcher.services
        self._kit("deploy", unwatched).publish(manifest, worker)

    def cold_start(self) -> None:
        """Drop what every function keeps between invocations."""
        self._functions.cold_start()

    def request(
        self, method: str, url: str, *, signed: bool | str = False, **options: Any
    ) -> TestResponse:
        """Call the HTTP API without a socket, at a link or at a path such as /v1/tokens.

        `signed` is True, or the name of an IAM user. Options are `headers`, `json`, `data` (bytes,
        text or a form) and `query_string`. The response has `status_code`, `text` and `json`.
        """
        parts = urlsplit(urljoin(f"{self.url}/", url.lstrip("/")))
        if signed:
            user = "sandbox" if signed is True else signed
            scope = f"{user}/{self.now:%Y%m%d}/{REGION}/execute-api/aws4_request"
            header = f"AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0"
            options["headers"] = {"authorization": header, **options.get("headers", {})}
        path = parts.path + (f"?{parts.query}" if parts.query else "")
        client = WsgiClient(self.api, use_cookies=False)
        base = f"{parts.scheme}://{parts.netloc}"
        response = client.open(path, method=method, base_url=base, **options)
        self.faults.raise_failed()
        return response

    @property
    def now(self) -> datetime:
        return to_datetime(self.clock.now())

    @property
    def mail(self) -> list[EmailMessage]:
        """Every email sent, oldest first."""
        return self._mailbox.mail

    @property
    def events(self) -> list[dict[str, Any]]:
        """The entries put on EventBridge, oldest first, each with its `Detail` parsed."""
        return self._bus.events

    @property
    def dead_letters(self) -> list[Any]:
        """The parsed bodies of the messages in the dead-letter queue."""
        return self._queues.dead_letters

    @property
    def calls(self) -> list[tuple[str, str]]:
        """(service, operation) of each AWS call that a function or a client has made."""
        return self._dispatcher.calls

    @property
    def log(self) -> list[Call]:
        """The same calls in detail, and those that the state machine made."""
        return self._dispatcher.log

    @property
    def executions(self) -> list[Execution]:
        return list(self._machines.executions.values())

    @property
    def transitions(self) -> int:
        """The state transitions that AWS would bill, with one each for a start and an end."""
        return sum(execution.transitions for execution in self.executions)

    @property
    def schedules(self) -> dict[str, Any]:
        """The CreateSchedule requests, by name, of the timers that have yet to fire."""
        return dict(self._schedules.waiting)

    @property
    def time_limits(self) -> dict[str, float]:
        """Lambda's time limit in seconds, by function. Set an entry to change it."""
        return self._functions.time_limits

    def _kit(self, function: str, dispatcher: Dispatcher | None = None) -> Kit:
        aws = SandboxAws(function, self._endpoint, dispatcher or self._dispatcher)
        return Kit(self.settings, clock=self.clock, aws=aws)

    def _start_services(self, stack: ExitStack) -> None:
        engine, settings = self._engine, self.settings
        self._queues = queues = Queues(engine)
        self._functions = queues.functions = Functions(engine, self._kit, queues.dead_letter)
        self._schedules = Schedules(engine, self._functions)
        self._mailbox, self._bus = Mailbox(engine, settings.sender), Bus(engine)
        names = {"Partition": "aws", "Table": settings.table, "Timer": function_arn("timer")}
        asl = re.sub(r"\$\{(\w+)\}", lambda found: names[found[1]], definition())
        self._machines = Machines(engine, self._kit("machine").aws, {settings.machine: asl})
        stream = Stream(engine, self._functions, queues.dead_letter)
        buckets = [settings.bucket, str(settings.archive_bucket)]
        moto = stores.Stores(engine, buckets, settings.link_key)
        stack.callback(moto.close)
        self._dispatcher.services = {
            **dict.fromkeys(stores.SERVICES, moto),
            "dynamodb": Table(engine, settings.table, stream.emit),
            "dynamodbstreams": stream,
            "events": self._bus,
            "lambda": self._functions,
            "scheduler": self._schedules,
            "sesv2": self._mailbox,
            "sqs": queues,
            "stepfunctions": self._machines,
        }

    def _report(self, function: str, error: BaseException) -> None:
        self.errors.append(error)
        logger.error("Error in the %s", function, exc_info=error)


def _settings(**chosen: Any) -> Settings:
    return Settings(
        name="sandbox",
        region=REGION,
        table="sandbox",
        bucket="sandbox-blobs",
        archive_bucket="sandbox-archive",
        machine=machine_arn("sandbox"),
        link_key=arn("secretsmanager", "secret:sandbox-link-key-AbCdEf"),
        queue=queue_url(JOBS),
        dead_letters=queue_url(DEAD),
        schedule_group=GROUP,
        timer_function=function_arn("timer"),
        timer_role=f"arn:aws:iam::{ACCOUNT}:role/sandbox-timer",
        timer_dead_letters=arn("sqs", DEAD),
        **chosen,
    )
