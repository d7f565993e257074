"""Bodies, filters and match values, as providers and people really write them."""

import json
import subprocess
import sys
from decimal import Decimal
from urllib.parse import urlencode
from uuid import UUID

import pytest

from waitpoint._webhooks import filters, matching
from waitpoint._webhooks.request import MAX_DEPTH, Refused, Request, text_at
from waitpoint.errors import InvalidInput

FORM = {"Content-Type": "application/x-www-form-urlencoded; charset=utf-8"}


@pytest.mark.parametrize(
    ("body", "headers", "event"),
    [
        (b'\xef\xbb\xbf{"a": 1}\r\n', {}, {"a": 1}),
        (b'{"a": "b=c"}', FORM, {"a": "b=c"}),
        (b"[1, 2]", {"content-type": "text/plain"}, [1, 2]),
        (b'{"a": "cut \\ud83d"}', {}, {"a": "cut ?"}),
        (b"a=1&b=caf%C3%A9+x&b=&c=", FORM, {"a": "1", "b": ["café x", ""], "c": ""}),
        (urlencode({"payload": '{"a": 1}'}).encode(), FORM, {"a": 1}),
        (b"", {}, {}),
    ],
)
def test_a_body_is_read(body, headers, event):
    assert Request(body, headers, json_field="payload").event == event


@pytest.mark.parametrize("body", [b'{"a": ', b"<xml/>", b'{"a": NaN}', b"[1e999]", b"\xff\xfe\xff"])
def test_an_unreadable_body_is_refused(body):
    with pytest.raises(Refused, match="neither JSON nor"):
        _ = Request(body, {}).event


def test_the_limit_of_nesting():
    def nested(depth):
        return Request(b"[" * depth + b"]" * depth, {}).event

    assert json.dumps(nested(MAX_DEPTH)).count("[") == MAX_DEPTH
    for depth in (MAX_DEPTH + 1, 1_000_000):
        with pytest.raises(Refused, match="nested more than"):
            nested(depth)


@pytest.mark.parametrize(
    "expression",
    [
        "header['x-kind'] == 'push'",
        'header["X-Kind"] == "push"',
        "header.X-Kind == 'push'",
        "'X-Kind' in header",
        "event.text == 'header.X-Kind' && event.header.A == 1",
        "event.labels.exists(label, label.name == 'bug')",
        "!has(event.draft) && type(event.labels) == list",
    ],
)
def test_a_filter_passes(expression):
    event = {"text": "header.X-Kind", "header": {"A": 1}, "labels": [{"name": "bug"}]}
    filters.check(expression, "The filter")
    assert filters.Scope(event, {"x-kind": "push"}).passes(expression)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("event.action = 'opened'", "not valid CEL"),
        ("event.a == 1 and event.b == 2", "not valid CEL"),
        ("event.action == opened", "uses 'opened'"),
        ("evnt.action == 'x'", "uses 'evnt'"),
        (" ", "1 to 2,000"),
        ("(" * 500 + "true" + ")" * 500, "not valid CEL"),
    ],
    ids=range(6),
)
def test_a_broken_filter_is_refused(expression, message):
    with pytest.raises(InvalidInput, match=message):
        filters.check(expression, "The filter")


@pytest.mark.parametrize(
    ("wanted", "sent", "same"),
    [
        (42, "42", True),
        ("42", 42, True),
        (42, 42.0, True),
        (Decimal("19.90"), 19.9, True),
        (Decimal("1E+2"), 100, True),
        (True, "true", True),
        (UUID(int=1), str(UUID(int=1)), True),
        (2**63 + 1, 2**63, False),
        (1, True, False),
        ("042", 42, False),
        ("", None, False),
        ("[]", [], False),
    ],
)
def test_when_values_match(wanted, sent, same):
    ((path, text),) = matching.normalise({"event.a.0": wanted}).items()
    assert (text_at(path, {"a": [sent]}, {}) == text) is same


@pytest.mark.parametrize(
    "match",
    [{}, {"number": 1}, {"event.a[0]": 1}, {"event..a": 1}, {"event.a": None}, {"event.a": [1]}],
)
def test_a_match_that_could_never_hold_is_refused(match):
    with pytest.raises(InvalidInput, match="match"):
        matching.normalise(match)


def test_a_filter_needs_none_of_the_libraries_of_cels_command_line():
    program = """
import sys
from waitpoint._webhooks import filters
filters.check("event.a == 1", "The filter")
assert filters.Scope({"a": 1}, {}).passes("event.a == 1")
assert not {"typer", "rich", "pygments", "prompt_toolkit"} & sys.modules.keys()
import cel  # A user's own import still works afterwards.
assert cel.evaluate("1 + 1") == 2
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
