"""The worker's other job: judge a value with a model that only the user's code has."""

import json
from collections.abc import Callable
from typing import Any

from waitpoint._core import shapes, values
from waitpoint._kit import Kit
from waitpoint._runs.advance import find_workflow, play
from waitpoint._runs.journal import Journal
from waitpoint._runs.replay import Broken, Found, Invocation, Replay
from waitpoint.errors import InvalidInput

Check = Callable[[str, str], Any]


def check(
    kit: Kit, new_run: Callable[[Invocation], Replay], question: dict[str, Any]
) -> dict[str, Any]:
    found = _find(kit, new_run, question)
    if found is None or "text" not in question:
        return {"found": found is not None}
    try:
        value = found(kit.blobs.unpack(question["text"]), question["what"])
        text = values.in_order(value, values.dumps(value, question["what"]))
        return {"found": True, "value": json.loads(text)}
    except InvalidInput as error:
        return {"refused": str(error), "fields": error.fields}


def _find(
    kit: Kit, new_run: Callable[[Invocation], Replay], question: dict[str, Any]
) -> Check | None:
    app = kit.app
    if "run" in question:
        # The model may exist only inside the workflow, so replay up to the call that named it.
        item, journal = Journal.load(kit, question["run"])
        if item is None:
            return None
        ending = play(kit, app, new_run(Invocation(kit, item, journal, seeking=question["token"])))
        if isinstance(ending, Broken):
            raise ending.error
        return ending.check if isinstance(ending, Found) else None
    if "workflow" in question:
        model = find_workflow(app, question["workflow"]).takes
    elif (model := shapes.find_model(question["shape"])) is None:
        return None
    return lambda text, what: values.rebuild(
        text, what, model, aliases=question.get("aliases", True)
    )
