"""A held call as an approval, and its decision as the turn's answer."""

import json
from typing import TYPE_CHECKING, Any, cast

from pydantic import ValidationError

from waitpoint._approvals.asking import Asking
from waitpoint._approvals.options import read_options
from waitpoint._approvals.questions import Question, Terms
from waitpoint._approvals.views import Decision
from waitpoint._core import schemas, values
from waitpoint.agents._conversations import SUPERSEDED
from waitpoint.agents._gates import Arguments, Gate, Request
from waitpoint.agents._messages import Answer
from waitpoint.agents._progress import is_decimal, same
from waitpoint.errors import InvalidInput

if TYPE_CHECKING:
    from waitpoint.agents._driver import Declared


def question(
    run: Asking, agent: "Declared", path: str, request: Request, thread: str | None
) -> Question:
    gate = agent.policy.gates.get(request.tool, Gate())
    terms = cast(Terms, request.terms) | Terms(
        quorum=request.quorum,
        post_to=[*filter(None, [thread]), *request.post_to],
        tags=[f"agent:{agent.name}", *request.tags],
        escalate=gate.escalate,
        notify=gate.notify,
        sign_in=gate.sign_in,
    )
    title, details, to = request.title, request.arguments, request.to
    if options := _options(request):
        rest = {name: value for name, value in details.items() if name != "options"}
        return Question(title, rest, to, terms, options=options)
    schema = _for_editing(request) if request.asks is None else _form(request.asks)

    def check(edited: Arguments) -> Arguments:
        """Runs on the worker while a door waits, so that the approver hears of a bad edit."""
        if not run._invocation.seeking:
            return edited
        fitted: Arguments = schemas.check(schema, json.dumps(edited), "The edit")
        # The adapter knows only its own agent's tools, not those of one that it delegates to.
        if request.asks is not None or "/agent " in path:
            return fitted
        try:
            final = agent.adapter.validate(request.tool, edited)
        except ValidationError as error:
            raise values.misfit(error, "The edit") from None
        return fitted if final is None or same(final, fitted) else final

    if request.asks is None:
        return Question(title, details, to, terms, request.editable, schema, check=check)
    form = details | {"answer": None}
    slow = None if _is_exact(schema) else check
    return Question(title, form, to, terms, "answer", schema, is_form=True, check=slow)


def answer(request: Request, decision: Decision) -> Answer:
    superseded = decision.outcome == "cancelled" and decision.note == SUPERSEDED
    given = Answer(
        outcome="superseded" if superseded else decision.outcome,
        by=decision.by,
        note=None if superseded else decision.note,
        details=request.arguments,
    )
    if decision and request.asks is None:
        given.details = decision.details
    elif decision:
        given.value = decision.choice if _options(request) else decision.details["answer"]
    return given


def _options(request: Request) -> list[str]:
    """A question for text, with a list of `options`, is a choice."""
    options = request.arguments.get("options")
    if not request.asks or request.asks.get("type") != "string" or not isinstance(options, list):
        return []
    try:
        return [option.value for option in read_options(map(str, options))]
    except InvalidInput:  # What a model wrote cannot be offered, so the person types an answer.
        return []


def _for_editing(request: Request) -> dict[str, Any]:
    """A tool's schema gives a Decimal as "a number or any text". Forms need to know better."""
    fields = dict(request.json_schema.get("properties", {}))
    for name, field in fields.items():
        kinds = [choice.get("type") for choice in field.get("anyOf", ())]
        if kinds == ["number", "string"] and is_decimal(request.arguments.get(name)):
            bounds = {key: str(value) for key, value in field["anyOf"][0].items()}
            prose = {key: value for key, value in field.items() if key != "anyOf"}
            fields[name] = prose | bounds | {"type": "string", "format": "decimal"}
    return {"additionalProperties": True, **request.json_schema, "properties": fields}


def _form(asks: dict[str, Any]) -> dict[str, Any]:
    field = {name: value for name, value in asks.items() if name != "$defs"}
    if field.get("type") == "string":
        field = {"minLength": 1} | field
    return {
        "type": "object",
        "properties": {"answer": field},
        "required": ["answer"],
        "additionalProperties": True,
        "$defs": asks.get("$defs", {}),
    }


def _is_exact(schema: dict[str, Any]) -> bool:
    try:
        schemas.validator(schema, strict=True)
    except InvalidInput:
        return False
    return True
