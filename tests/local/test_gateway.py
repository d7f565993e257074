import base64

import httpx
import pytest

from waitpoint._layout import ROUTES, Route
from waitpoint_functions import api
from waitpoint_local import Sandbox


@pytest.fixture
def events(monkeypatch):
    """Puts a function that shows its event where the API's is."""
    seen = []

    def handle(kit, event, context):
        seen.append(event)
        body = base64.b64encode(b"\xff\x00").decode()
        return {"statusCode": 201, "cookies": ["a=1", "b=2"], "body": body, "isBase64Encoded": True}

    monkeypatch.setattr(api, "handle", handle)
    return seen


def test_a_request_becomes_an_event_of_format_two(box, events):
    headers = [("Cookie", "x=1; y=2"), ("X-Two", "a"), ("X-Two", "b")]
    url = f"{box.url}/t/a%20b/c?q=1&q=2&e="
    response = httpx.post(url, headers=headers, data={"note": "é"}, trust_env=False)
    (event,) = events
    assert event["routeKey"] == "POST /t/{id}/{secret}"
    assert event["pathParameters"] == {"id": "a b", "secret": "c"}
    assert event["queryStringParameters"] == {"q": "1,2", "e": ""}
    assert (event["cookies"], event["headers"]["x-two"]) == (["x=1", "y=2"], "a,b")
    assert event["isBase64Encoded"]
    assert base64.b64decode(event["body"]) == b"note=%C3%A9"
    assert (response.status_code, response.content) == (201, b"\xff\x00")
    assert response.headers.get_list("set-cookie") == ["a=1", "b=2"]


def test_a_fixed_segment_wins_over_a_variable(box, events, monkeypatch):
    monkeypatch.setitem(ROUTES, "POST /t/fixed/{x}", Route("POST", "/t/fixed/{x}", ""))
    box.request("POST", "/t/fixed/1")
    assert events[0]["routeKey"] == "POST /t/fixed/{x}"


def test_an_iam_route_needs_a_signature(box, events):
    assert box.request("GET", "/v1/runs/x").status_code == 403
    assert (
        box.request("GET", "/v1/runs/x", headers={"authorization": "Bearer x"}).status_code == 403
    )
    box.request("GET", "/v1/runs/x", signed="ann")
    (event,) = events
    assert event["requestContext"]["authorizer"]["iam"]["userArn"].endswith(":user/ann")


@pytest.mark.parametrize(
    ("method", "path", "options", "status"),
    [
        ("GET", "/nothing", {}, 404),
        ("DELETE", "/t/a/b", {}, 404),
        ("POST", "/t/a/b", {"data": b"x" * 5_000_000}, 413),  # past 6 MB as base64
        ("POST", "/t/a/b", {"json": "x" * 11_000_000}, 413),
        ("POST", "/t/a/b", {"headers": {"x-long": "x" * 11_000}}, 431),
    ],
)
def test_the_gateway_refuses_by_itself(box, events, method, path, options, status):
    assert box.request(method, path, **options).status_code == status
    assert events == []


def test_a_crashed_function_is_a_server_error(box):
    token = box.client.tokens.create()
    box.faults.crash(function="api")
    assert box.request("POST", token.callback_url, json=1).status_code == 500
    assert box.request("POST", token.callback_url, json=1).status_code == 200


@pytest.mark.parametrize("url", ["/pre/fix", "https://approvals.example.com/pre/fix/"])
def test_links_carry_the_public_address(url):
    with Sandbox(url=url) as box:
        link = box.client.tokens.create().callback_url
        assert link.startswith(url if url.startswith("https") else box.url)
        assert box.request("POST", link.replace("/pre/fix", ""), json=1).status_code == 404
        assert box.request("POST", link, json=1).status_code == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [({}, 201), ({"x-forwarded-for": "192.0.2.1"}, 403), ({"host": "tunnel.example"}, 403)],
)
def test_iam_routes_are_closed_to_a_tunnel(box, events, headers, status):
    signature = "AWS4-HMAC-SHA256 Credential=a/20300101/us-east-1/execute-api/aws4_request,"
    headers = {"authorization": signature, **headers}
    assert httpx.get(f"{box.url}/v1/runs/x", headers=headers, trust_env=False).status_code == status
