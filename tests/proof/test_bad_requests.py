"""Every public route, fed generated bad input, refuses it and never fails."""

import json
import re
from urllib.parse import quote, urlencode

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support.agents import calls_then_report
from support.flows import LEAD, app_of
from support.loop import Loop
from support.webhooks import SECRET
from waitpoint import sources
from waitpoint._layout import ROUTES
from waitpoint_local import Sandbox

NAMES = [
    "decision",
    "note",
    "version",
    "choice",
    "edits",
    "edit.n",
    "edit.lines.0.price",
    "by",
    "roles",
    "to",
    "title",
    "details",
    "editable",
    "details_schema",
    "options",
    "escalate",
    "remind",
    "timeout",
    "quorum",
    "tags",
    "post_to",
    "requested_by",
    "output",
    "workflow",
    "input",
    "idempotency_key",
    "email",
    "next",
    "csrf",
    "code",
    "state",
    "status",
    "since",
    "until",
    "run",
    "tag",
    "messages",
    "id",
    "payload",
]
WORDS = [
    "approve",
    LEAD,
    "n",
    "flow",
    "",
    " ",
    "-1",
    "1e999",
    "9" * 400,
    "1h",
    "9999-12-31T23:59Z",
    "\ud800",
    "\0",
    "²",
]

texts = st.sampled_from(WORDS) | st.text(max_size=12)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(NAMES) | texts, inner, max_size=3)
    ),
    max_leaves=6,
)
fields = st.dictionaries(st.sampled_from(NAMES), values, max_size=4)
forms = fields.map(lambda found: urlencode(found, errors="surrogatepass"))
raw = st.binary(max_size=40) | st.sampled_from([b"[" * 100_000, b"a=1&" * 20_000, b"x" * 5_500_000])
headers = st.dictionaries(
    st.sampled_from(
        [
            "authorization",
            "content-type",
            "cookie",
            "origin",
            "x-hub-signature-256",
            "x-slack-signature",
            "x-slack-request-timestamp",
        ]
    ),
    st.text(st.characters(min_codepoint=32, max_codepoint=255), max_size=30)
    | st.just("Bearer a.b.c"),
    max_size=2,
)
# What a request must hold to get past the first check, so that the later ones are reached too.
VALID = {
    "/v1/approvals": {"title": "Pay?", "to": LEAD, "details": {"n": 1}},
    "/v1/approvals/{id}/decide": {"decision": "approve", "by": LEAD},
    "/v1/runs": {"workflow": "flow"},
    "/a/{id}/{secret}": {"decision": "approve"},
}


@pytest.fixture(scope="module")
def box():
    def flow(run, n: int): ...

    app = app_of(flow)
    app.webhook("hub", sources.github())
    app.webhook("chat", sources.slack())
    app.agent("helper", Loop(calls_then_report(), []), approvers=LEAD)
    with Sandbox(app, record=False) as box:
        for endpoint in ("hub", "chat"):
            box.client.secrets.set(endpoint, SECRET)
        yield box


def real_parts(box, path):
    if path.startswith(("/t/", "/v1/tokens/")):
        url = box.client.tokens.create().callback_url
    elif path.startswith(("/a/", "/inbox/", "/v1/approvals/")):
        made = box.client.approvals.create("Pay?", {"n": 1}, to=LEAD, editable="n", notify=False)
        url = box.client.approvals.link(made.id, LEAD)
    else:
        url = "run_" + "0" * 24 + "/secret"
    return dict(zip(("id", "secret"), url.split("/")[-2:], strict=True))


@pytest.mark.parametrize("key", [key for key in ROUTES if not key.startswith("HEAD")])
@settings(
    max_examples=15,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(data=st.data())
def test_a_route_never_fails_on_bad_input(box, key, data):
    route = ROUTES[key]
    known = real_parts(box, route.path) | {"endpoint": data.draw(st.sampled_from(["hub", "chat"]))}

    def part(name):
        if name[1] in known and data.draw(st.integers(0, 3)):
            return known[name[1]]
        return "x" + quote(data.draw(texts), safe="", errors="surrogatepass")

    path = re.sub(r"\{(\w+)\}", part, route.path)
    body = VALID.get(route.path, {}) | data.draw(fields)
    shapes = [json.dumps(body), urlencode(body, errors="surrogatepass")]
    sent = data.draw(st.sampled_from(shapes) | values.map(json.dumps) | raw)
    given_headers = data.draw(headers)
    if route.grant:
        given_headers.pop("authorization", None)
    box.errors.clear()
    response = box.request(
        route.method,
        f"{path}?{data.draw(forms)}",
        data=sent,
        headers=given_headers,
        signed=bool(route.grant),
    )
    assert (response.status_code < 500, box.errors) == (True, []), response.text
