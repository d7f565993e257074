"""One installed kit, as this process reaches it. Every rule takes a `Kit` as its first argument."""

import json
import os
from contextvars import ContextVar
from functools import cached_property, lru_cache
from typing import Any

from waitpoint._core.aws import Aws, each
from waitpoint._core.clock import Clock
from waitpoint._core.loading import load
from waitpoint._core.settings import OUTPUT, VARIABLE, Settings
from waitpoint._store import Blobs, Item, Key, Table
from waitpoint.errors import NotConfigured, Unavailable, WaitpointError


class Kit:
    def __init__(
        self, settings: Settings, *, clock: Clock | None = None, aws: Aws | None = None
    ) -> None:
        self.settings = settings
        self.clock = clock or Clock()
        self.aws = aws or Aws(settings.region, settings.endpoint)
        self.table = Table(self.aws, settings.table)
        self.blobs = Blobs(self.aws, settings.bucket, self.table)
        # For what a warm process may keep, such as a secret. Never for who may answer.
        self.cache: dict[Any, Any] = {}

    @cached_property
    def app(self) -> Any:
        """The user's `App`. Only the worker and the courier have its code."""
        if not self.settings.app:
            raise NotConfigured("This kit has no app. Give the construct source= and app=.")
        return load(self.settings.app)

    @cached_property
    def identity(self) -> str:
        """The AWS identity of this process, for the record."""
        return str(self.aws("sts").get_caller_identity()["Arn"])

    def manifest(self, section: str) -> dict[str, Any]:
        """One section of what the last deploy declared, read afresh."""
        return manifest_of(self.table.get(manifest_key(section)))

    def publish(self, manifest: dict[str, Any], worker: str | None) -> None:
        """Make a deploy current: `App.manifest()`, and the ARN of the worker's new version."""
        sections = manifest | {"runs": {**manifest["runs"], "worker": worker}}

        def write(section: str) -> None:
            pk, sk = manifest_key(section)
            self.table.put({"pk": pk, "sk": sk, "json": json.dumps(sections[section])})

        # Runs first, so that nothing else names a workflow that cannot be started yet.
        write("runs")
        each(write, sections.keys() - {"runs"})

    def enqueue(self, *jobs: dict[str, Any], delay: int = 0) -> None:
        """Hand jobs to the courier, at least once. Each has its handler's name under "job"."""
        for start in range(0, len(jobs), 10):
            entries = [
                {"Id": str(number), "MessageBody": json.dumps(job), "DelaySeconds": delay}
                for number, job in enumerate(jobs[start : start + 10])
            ]
            reply = self.aws("sqs").send_message_batch(
                QueueUrl=self.settings.queue, Entries=entries
            )
            if reply.get("Failed"):
                raise Unavailable(f"SQS refused a job: {reply['Failed'][0]['Code']}. Try again.")


def manifest_key(section: str) -> Key:
    return f"kit#{section}", "manifest"


def manifest_of(item: Item | None) -> dict[str, Any]:
    section: dict[str, Any] = json.loads(item["json"]) if item else {}
    return section


# The kit of the function being run, and those of the open sandboxes, innermost last.
active: ContextVar[Kit | None] = ContextVar("waitpoint_kit", default=None)
sandboxes: list[Kit] = []


def current() -> Kit:
    """The kit that `Client()` means when it is given no stack."""
    if kit := active.get() or (sandboxes[-1] if sandboxes else None):
        return kit
    if text := os.environ.get(VARIABLE):
        return _from_settings(text)
    if stack := os.environ.get("WAITPOINT_STACK"):
        return from_stack(stack)
    raise NotConfigured(
        "Waitpoint does not know which kit to use. In a Lambda, call kit.grant_client(function) "
        'in your stack; elsewhere, use Client(stack="YourStack") or set WAITPOINT_STACK.'
    )


@lru_cache
def _from_settings(text: str) -> Kit:
    settings = Settings.from_json(text)
    # Only a sandbox has an endpoint, and its time may have been skipped ahead.
    clock = settings.endpoint and load("waitpoint_local.remote:RemoteClock")(settings.endpoint)
    return Kit(settings, clock=clock or None)


def from_stack(stack: str, kit: str | None = None, region: str | None = None) -> Kit:
    """Find a kit by its stack's outputs. `kit` is the construct's id, if the stack has several."""
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        (found,) = Aws(region)("cloudformation").describe_stacks(StackName=stack)["Stacks"]
    except (BotoCoreError, ClientError) as error:
        raise WaitpointError(
            f"Cannot read the stack {stack!r}: {error} Check its name, your Region and credentials."
        ) from error
    kits = {
        output["OutputKey"].removeprefix(OUTPUT): output["OutputValue"]
        for output in found.get("Outputs", [])
        if output["OutputKey"].startswith(OUTPUT)
    }
    matches = [name for name in kits if kit is None or name == "".join(filter(str.isalnum, kit))]
    if len(matches) != 1:
        have = f"Pass kit= as one of: {', '.join(kits)}." if kits else "It holds no Waitpoint kit."
        raise NotConfigured(f"Cannot choose a kit in the stack {stack!r}. {have}")
    return _from_settings(kits[matches[0]])
