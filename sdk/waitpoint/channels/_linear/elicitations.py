"""A card as an elicitation. Linear sends back only text, so each option's text names its card."""

import re
from typing import Any

from waitpoint.channels import _text
from waitpoint.channels._card import Card
from waitpoint.channels._channel import Click

_ANSWER = re.compile(
    r"(?P<code>`)?(?P<verb>approve|deny|change|answer|choose (?P<number>\d{1,3})) +"
    r"apr\\?_(?P<id>[0-9a-f]{24}) +v(?P<version>\d{1,6})(?P<closed>`)?"
    # A last backtick is the note's own, unless it closes the one that the message began with.
    r"(?:\s*:\s*(?P<note>.*?))?(?(closed)|(?(code)`?))",
    re.IGNORECASE | re.DOTALL | re.ASCII,
)
_DECISIONS = {"deny": "reject", "change": "request_changes"}
PIECE = 20_000


def read(text: str, user: str, session: str) -> Click | None:
    """Only a whole message counts, so "approve ... if the tests pass" approves nothing."""
    found = _ANSWER.fullmatch(text.strip())
    if not found:
        return None
    verb, is_answer = found["verb"].lower(), found["verb"].lower() == "answer"
    return Click(
        f"apr_{found['id'].lower()}",
        int(found["version"]),
        user,
        _DECISIONS.get(verb, "approve"),
        session,
        choice=int(found["number"]) - 1 if found["number"] else None,
        note=None if is_answer else found["note"],
        edits={"answer": found["note"]} if is_answer else None,
    )


def pieces(card: Card) -> list[str]:
    """Details too long for the elicitation, to be posted ahead of it."""
    found = _text.split(card.text, PIECE)
    return [
        f"Details, part {number} of {len(found)}:\n\n{_text.fenced(piece)}"
        for number, piece in enumerate(found, 1)
        if len(found) > 1
    ]


def build(card: Card, summary: str, preface: str = "") -> tuple[dict[str, str], dict[str, Any]]:
    """The activity's content, and its other fields."""
    ref = f"{card.id} v{card.version}"
    details = _text.fenced(card.text) if card.text else ""
    if len(card.text) > PIECE:
        details = "The details are too long for one message. They are above, in parts."
    how = f"You can also reply `approve {ref}`, or `deny {ref}: your reason`."
    options = {f"approve {ref}": "Approve", f"deny {ref}": "Deny"}
    if card.options:
        how = f"You can also reply `choose 1 {ref}`, or `deny {ref}: your reason`."
        options = {
            f"choose {number} {ref}": _text.cut(f"{number}. {label}", 200)
            for number, label in enumerate(card.options, 1)
        } | {f"deny {ref}": "None of these"}
    elif card.approval.is_form:
        how = "This form cannot be filled in here. Open its link, or your inbox."
        if card.approval.editable == ["answer"]:
            how = f"Reply `answer {ref}: your answer`."
        del options[f"approve {ref}"]
    images = [
        f"Option {number}: ![]({option.image})"
        for number, option in enumerate(card.approval.options, 1)
        if re.fullmatch(r"https://[^\s()<>\\]+", option.image or "")
    ]
    parts = [preface, _text.literal(card.title), details, *images, summary, how]
    offered = [{"label": label, "value": value} for value, label in options.items()]
    content = {"type": "elicitation", "body": "\n\n".join(filter(None, parts))}
    return content, {"signal": "select", "signalMetadata": {"options": offered}}
