"""The `secrets`, `webhooks` and `deliveries` commands."""

import json

import pytest

from support.cli import waitpoint
from support.webhooks import post
from waitpoint import sources


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_piped_secret_is_set_and_never_shown(start, encoding):
    box = start(secrets=False)
    assert (
        waitpoint(box, "secrets", "set", "hub", input="sesame\r\n".encode(encoding)).exit_code == 0
    )
    assert post(box, {}, secret="sesame").status_code == 200
    listed = waitpoint(box, "secrets", "list", "--json").stdout
    assert [each["name"] for each in json.loads(listed)] == ["hub"]
    assert "sesame" not in listed


def test_rotating_and_deleting_a_secret(start):
    box = start(secrets=False)
    first = waitpoint(box, "secrets", "set", "hub", "--generate").stdout.strip()
    assert "works until" in waitpoint(box, "secrets", "set", "hub", input="two").stderr
    assert post(box, {}, secret=first).status_code == 200
    waitpoint(box, "secrets", "set", "hub", "--overlap", "0", input="two")
    assert post(box, {}, secret=first).status_code == 401
    assert "Refused: wrong_signature  1," in waitpoint(box, "webhooks", "show", "hub").stdout

    for arguments in (["hub", "sesame"], ["hub=sesame"]):
        refused = waitpoint(box, "secrets", "set", *arguments)
        assert (refused.exit_code, "sesame" in refused.output) == (2, False)
    assert waitpoint(box, "secrets", "delete", "hub", "--yes").exit_code == 0
    assert "not set" in waitpoint(box, "webhooks", "list").stdout


def test_send_list_show_and_replay(app, start):
    app.webhook("slack", sources.slack())

    @app.workflow(on="hub", filter="header['x-github-event'] == 'push'")
    def build(run, delivery): ...

    box = start(live=True)
    send = ("webhooks", "send", "hub", '{"ref": "\\u001b[31m"}', "-H", "X-GitHub-Event: push")
    sent = json.loads(waitpoint(box, *send, "--json").stdout)
    assert (sent["status"], len(sent["runs"])) == ("routed", 1)
    assert "No new delivery" in waitpoint(box, *send).stdout
    assert "unmatched" in waitpoint(box, "webhooks", "send", "slack").stdout
    assert waitpoint(box, "webhooks", "send", "hub", "--url", "http://127.0.0.1:1/").exit_code == 2

    listed = waitpoint(box, "deliveries", "list", "--status", "routed").stdout
    assert [line.split()[0] for line in listed.splitlines()] == ["ID", sent["id"]]
    shown = waitpoint(box, "deliveries", "show", sent["id"]).stdout
    assert (sent["runs"][0] in shown, "\x1b" in shown) == (True, False)
    assert waitpoint(box, "deliveries", "replay", sent["id"], "--to", "build").exit_code == 0
    box.settle()
    assert len(list(box.client.runs.list())) == 2
    assert waitpoint(box, "deliveries", "show", "nothing").exit_code == 3


def test_notions_secret_is_handed_to_the_operator_and_not_trusted(app, start):
    notion = {"to": "notion", "source": sources.notion()}
    app.webhook("notion", notion["source"])
    box = start(secrets=False)
    setup = {"verification_token": "secret_abc"}
    assert box.request("POST", "/hooks/notion", json=setup).status_code == 200
    assert post(box, {"id": "e"}, secret="secret_abc", **notion).status_code == 401
    assert "secret_abc" in waitpoint(box, "webhooks", "show", "notion").stdout

    box.client.secrets.set("notion", "secret_abc")
    assert box.request("POST", "/hooks/notion", json=setup).status_code == 401
    for event in (setup, {"id": "e"}):
        assert post(box, event, secret="secret_abc", **notion).status_code == 200
    assert [each.event for each in box.client.deliveries.list()] == [{"id": "e"}]
    assert "secret_abc" not in str([c.params for c in box.log if c.service == "dynamodb"])
