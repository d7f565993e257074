"""Check a value against a stored shape, asking the worker when only the user's code can tell."""

import json
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from waitpoint._core import values
from waitpoint._kit import Kit
from waitpoint._store import Item
from waitpoint._tokens import wake
from waitpoint.errors import InvalidInput, NotConfigured, Unavailable


def pack_shape(kit: Kit, token_id: str, shape: dict[str, Any], *, in_run: bool) -> Any:
    """A shape as a token stores it. One that nobody could ever check is refused."""
    if not shape["exact"] and not in_run:
        worker = kit.manifest("runs").get("worker")
        if not worker or not ask_worker(kit, worker, {"shape": shape})["found"]:
            raise NotConfigured(
                f"{shape['model'] or 'The model'} has checks that JSON Schema cannot express, and "
                "the kit's app does not import it, so no answer could be checked. Import it in "
                "the app, or state its rules with pydantic's Field."
            )
        shape = shape | {"worker": worker}
    return kit.blobs.pack(token_id, values.dumps(shape, "The schema", limit=256 * 1024))


def shape_of(kit: Kit, token: Item) -> dict[str, Any] | None:
    return json.loads(kit.blobs.unpack(token["shape"])) if "shape" in token else None


def canonical(kit: Kit, token: Item, shape: dict[str, Any], text: str, what: str) -> Any:
    """The JSON value that the token's model makes of this text, or InvalidInput by field."""
    if shape["exact"]:
        from waitpoint._core import schemas

        return schemas.check(shape["schema"], text, what)
    question: Item = {"text": kit.blobs.pack(token["pk"], text, 1024 * 1024), "what": what}
    question["aliases"] = token["kind"] != "approval"  # details are shown and edited by name
    if "worker" in shape:
        reply = ask_worker(kit, shape["worker"], question | {"shape": shape})
    else:
        run = kit.table.get(wake.run_key(token["run"])) or {}
        question |= {"run": token["run"], "token": token["pk"]}
        reply = ask_worker(kit, run.get("worker", ""), question)
    if not reply["found"]:
        raise NotConfigured(f"{what} cannot be checked: the worker no longer has its model.")
    return reply["value"]


def ask_worker(kit: Kit, worker: str, question: dict[str, Any]) -> dict[str, Any]:
    try:
        invoked = kit.aws("lambda", retries=False).invoke(
            FunctionName=worker, Payload=json.dumps({"check": question})
        )
        reply: dict[str, Any] = json.loads(invoked["Payload"].read())
    except (BotoCoreError, ClientError) as error:
        raise Unavailable("The worker could not be reached to check this. Try again.") from error
    if "FunctionError" in invoked:
        raise Unavailable(f"The worker failed with {reply.get('errorType')} while checking this.")
    if "refused" in reply:
        raise InvalidInput(reply["refused"], reply["fields"])
    return reply
