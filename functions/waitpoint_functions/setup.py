"""CloudFormation's custom resource: make a deploy current, or on a rollback the one before it."""

import json
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

from waitpoint._core import ids, telemetry
from waitpoint._core.clock import SECOND
from waitpoint._kit import Kit
from waitpoint.errors import Conflict
from waitpoint_functions.entry import Context, Event, entry

# The construct puts this in the bundle. A rollback restores the bundle before it calls again.
MANIFEST = Path(__file__).with_name("manifest.json")


def handle(kit: Kit, event: Event, context: Context) -> None:
    reply = {name: event[name] for name in ("StackId", "RequestId", "LogicalResourceId")}
    # An id that never changes keeps CloudFormation from following an update with a delete.
    reply |= {"PhysicalResourceId": event.get("PhysicalResourceId", "current"), "Status": "SUCCESS"}
    try:
        # The table outlives the stack, and its manifest with it.
        if event["RequestType"] != "Delete":
            _publish(kit, event["ResourceProperties"])
    except Exception as error:
        telemetry.fault("deploy not published", error)
        reply |= {"Status": "FAILED", "Reason": f"{type(error).__name__}: {error}"[:1000]}
    _send(kit, event["ResponseURL"], reply)


def _publish(kit: Kit, properties: dict[str, Any]) -> None:
    text = MANIFEST.read_text("utf-8")
    if ids.digest(text) != properties["Manifest"]:
        raise Conflict("The setup function holds another deploy's manifest. Deploy again.")
    worker = properties.get("Worker")
    if worker:
        # Lambda gives the latest version again, unless the function has changed since.
        function = worker.rpartition(":")[0]
        worker = kit.aws("lambda").publish_version(FunctionName=function)["FunctionArn"]
    kit.publish(json.loads(text), worker)


def _send(kit: Kit, url: str, reply: dict[str, Any], tries: int = 4) -> None:
    # The URL is signed for an empty content type.
    request = Request(url, json.dumps(reply).encode(), {"Content-Type": ""}, method="PUT")
    try:
        urlopen(request, timeout=8).close()
    except OSError:
        if tries == 1:
            raise
        kit.clock.sleep(SECOND)
        _send(kit, url, reply, tries - 1)


handler = entry(handle)
