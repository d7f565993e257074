import pytest
from openapi_spec_validator import validate

from support.flows import LEAD, sandbox_of


def call(box, method, path, body=None, signed=True):
    return box.request(method, f"/v1/{path}", json=body, signed=signed)


def test_tokens(box):
    made = call(box, "POST", "tokens", {"timeout": "1h", "tags": ["a"]}).json
    path = f"tokens/{made['id']}"
    wrong = call(box, "POST", f"{path}/complete", {"data": 1})
    assert (wrong.status_code, set(wrong.json["error"]["fields"])) == (400, {"data", "output"})
    assert call(box, "GET", path).json["callback_url"] is None
    assert call(box, "POST", f"{path}/complete", {"output": None}).json["won"]
    assert call(box, "POST", f"{path}/complete", {"output": 2}).status_code == 409
    assert call(box, "POST", f"{path}/cancel").json["status"] == "completed"


def test_a_key_does_not_give_away_another_callers_url(box):
    urls = [
        call(box, "POST", "tokens", {"idempotency_key": "k"}, signed=user).json["callback_url"]
        for user in ("billing", "billing", "reports")
    ]
    assert urls[0] == urls[1] != urls[2]


def test_approvals(box):
    schema = {"properties": {"n": {"type": "integer", "maximum": 9}}}
    body = {
        "title": "Pay?",
        "to": LEAD,
        "details": {"n": 1},
        "editable": ["n"],
        "details_schema": schema,
    }
    path = f"approvals/{call(box, 'POST', 'approvals', body).json['id']}"
    answer = {"decision": "approve", "by": LEAD}
    assert call(box, "POST", f"{path}/decide", answer, signed=False).status_code == 403
    assert call(box, "POST", f"{path}/decide", answer | {"edits": {"n": 10}}).status_code == 400
    assert call(box, "POST", f"{path}/decide", answer | {"edits": {"n": 9}}, "portal").json["won"]
    assert call(box, "POST", f"{path}/decide", answer).status_code == 409
    assert call(box, "GET", path).json["decision"]["details"] == {"n": 9}
    (decided,) = (e for e in call(box, "GET", f"{path}/record").json if e["event"] == "decided")
    assert (decided["via"], decided["identity"].rpartition("/")[2]) == ("api", "portal")


def test_the_list_of_approvals_pages(box):
    made = [box.client.approvals.create(f"{n}?", to=LEAD, notify=False).id for n in range(30)]
    first = call(box, "GET", "approvals").json
    second = call(box, "GET", f"approvals?until={first['next_until']}").json
    assert [each["id"] for each in first["approvals"] + second["approvals"]] == made[::-1]
    assert second["next_until"] is None
    assert call(box, "GET", "approvals?state=all").status_code == 400


def test_runs():
    def double(run, n: int) -> int:
        return 2 * n

    with sandbox_of(double) as box:
        assert call(box, "POST", "runs", {"workflow": "double", "input": "x"}).status_code == 400
        run = call(box, "POST", "runs", {"workflow": "double", "input": 4}).json
        box.settle()
        assert call(box, "GET", f"runs/{run['id']}").json["result"] == 8


@pytest.mark.parametrize("decision", [None, "false", 1, {}])
def test_a_malformed_decision_is_refused(box, decision):
    made = box.client.approvals.create("Pay?", to=LEAD).id
    body = {"decision": decision, "by": LEAD}
    assert call(box, "POST", f"approvals/{made}/decide", body).status_code == 400
    assert box.client.approvals.get(made).status == "pending"


def test_the_openapi_document_is_valid(box):
    document = call(box, "GET", "openapi.json").json
    validate(document)
    assert document["paths"]["/v1/approvals/{id}/decide"]["post"]["description"].count("answer")
