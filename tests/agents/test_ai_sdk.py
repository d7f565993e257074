"""The real npm `ai` chat client against the sandbox."""

import json
import subprocess
import threading
from pathlib import Path

import pytest

from support.agents import LEAD, LOOKUP, REFUND, calls_then_report
from support.frameworks import Spec, pydantic_ai
from support.programs import npm_package, program
from waitpoint.agents import Gate
from waitpoint_functions import chat as endpoint


class Chat:
    def __init__(self, process):
        self.process = process
        self.call("open", {})

    def call(self, method, argument=None):
        print(json.dumps([method, argument or {}]), file=self.process.stdin, flush=True)
        vars(self).update(json.loads(self.process.stdout.readline()))
        assert self.error is None

    def parts(self, kind):
        return [part for part in self.messages[-1]["parts"] if part["type"] == kind]

    def answer(self, approved, **more):
        (part,) = (p for p in self.parts("tool-refund") if p["state"] == "approval-requested")
        self.call(
            "addToolApprovalResponse", {"id": part["approval"]["id"], "approved": approved} | more
        )

    @property
    def text(self):
        return "".join(part["text"] for part in self.parts("text"))


@pytest.fixture(params=["6.0.347", "7.1.21"])
def connect(request, desk):
    library = next((npm_package("ai", request.param) / "dist").glob("index.*js"))
    library = library.with_suffix(".mjs") if library.with_suffix(".mjs").exists() else library

    def connect(script, tools=(), **terms):
        adapter = pydantic_ai(Spec(script, [*desk.tools, *tools], ("refund",)))
        desk.open(desk.app(adapter, **{"approvers": "user:7"} | terms), live=True)
        desk.access = access = desk.client.conversations.token("helper", "c1", by="user:7")
        driver = Path(__file__).with_name("chat_client.mjs")
        command = [program("node"), driver, library.as_uri(), access.url, access.token]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = desk.enter_context(subprocess.Popen(command, **pipes))
        desk.callback(process.kill)
        return Chat(process)

    return connect


def history(desk):
    headers = {"authorization": f"Bearer {desk.access.token}"}
    return desk.box.request("GET", "/chat/x/messages", headers=headers).json


def test_it_approves_and_after_a_reload_denies(desk, connect):
    chat = connect(calls_then_report(LOOKUP, REFUND))
    chat.call("sendMessage", {"text": "go"})
    assert chat.parts("tool-refund")[0]["input"] == {
        "order": "A1",
        "amount": 100,
        "currency": "EUR",
    }
    chat.answer(True)
    assert [part["state"] for part in chat.parts("tool-refund")] == ["output-available"]
    assert (chat.text, chat.posts, desk.refunds) == ("shipped | refunded 100", 2, [100])

    chat.call("sendMessage", {"text": "go"})
    chat.call("open", {"messages": history(desk)})
    chat.call("resumeStream")
    chat.answer(False, reason="Twice is enough")
    assert [part["state"] for part in chat.parts("tool-refund")] == ["output-denied"]
    assert "Twice is enough" in chat.text
    assert (len(chat.messages), desk.refunds) == (4, [100])


def test_it_answers_a_question_and_its_own_half_of_a_batch_without_looping(desk, connect):
    def colour(question: str) -> str:
        """Ask the person."""

    big = ("refund", {"order": "A1", "amount": 900})
    steps = {0: [("colour", {"question": "Which?"})], 1: [REFUND, big]}
    gate = Gate(approvers=lambda call: LEAD if call["amount"] > 500 else "user:7")
    script = lambda seen: steps.get(len(seen.results)) or seen.results[0]  # noqa: E731
    chat = connect(script, [colour], gates={"refund": gate})
    chat.call("sendMessage", {"text": "go"})
    asked = chat.parts("tool-colour")[0]
    chat.call("addToolOutput", {"toolCallId": asked["toolCallId"], "output": "red"})
    chat.answer(True)
    assert (chat.posts, chat.messages[-1]["metadata"]["status"]) == (3, "waiting")

    desk.client.approvals.decide(desk.pending[0].id, "approve", by=LEAD)
    chat.call("resumeStream")
    assert (chat.text, len(chat.messages), sorted(desk.refunds)) == ("red", 2, [100, 900])


@pytest.mark.parametrize("live", [False, True])
def test_a_turn_that_outlasts_the_gateway_is_picked_up(desk, connect, monkeypatch, live):
    monkeypatch.setattr(endpoint, "WAIT_SECONDS", 0.6)
    asked_again, respond, requests = threading.Event(), endpoint._respond, []

    def counted(*arguments, **options):
        requests.append(1)
        if len(requests) == 3:
            asked_again.set()
        return respond(*arguments, **options)

    def slow() -> str:
        """Takes until the browser has come back twice."""
        desk.ran.append(asked_again.wait(60))
        return "at last"

    monkeypatch.setattr(endpoint, "_respond", counted)
    chat = connect(calls_then_report(("slow", {})), [slow])
    chat.call("open", {"live": live})
    chat.call("sendMessage", {"text": "go"})
    assert (chat.text, len(chat.parts("tool-slow")), desk.ran) == ("at last", 1, [True])
    assert len(desk.conversation.messages) == 2
