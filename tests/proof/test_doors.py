"""No door lets through someone who may not approve, and each tells them why."""

from contextlib import ExitStack

import httpx
import pytest

from support.agents import REFUND, Desk, calls_then_report
from support.cli import waitpoint
from support.linear import CLIENT, FakeLinear
from support.loop import Loop
from support.mail import link_in, mail_to
from support.pages import Page, sign_in
from support.slack import FakeSlack
from waitpoint import App, NotAllowed
from waitpoint._approvals import links
from waitpoint.agents import Gate
from waitpoint.channels import Linear, Slack
from waitpoint_functions import chat
from waitpoint_local import Sandbox

MEMBERS = ["requester", "removed", "repeat", "late", "fair"]


def email(name):
    return f"{name}@example.com"


class Office(ExitStack):
    """An agent's refund waits for two of the finance group, and is open at every door."""

    def __init__(self):
        super().__init__()
        self.slack, self.linear = self.enter_context(FakeSlack()), self.enter_context(FakeLinear())
        self.desk, self.linear_ids = Desk(), {}
        for number, name in enumerate([*MEMBERS, "outsider"]):
            self.slack.add_user(f"U{name.upper()}", email(name))
            self.linear_ids[name] = f"00000000-0000-4000-8000-00000000010{number}"
            self.linear.add_user(self.linear_ids[name], name)
        self.box = box = self.enter_context(Sandbox(self.app(MEMBERS)))
        self.slack.connect(box)
        self.linear.connect(box)
        box.client.conversations.send("helper", "c1", "go")
        box.settle()
        (self.approval,) = box.client.approvals.list()
        (self.session,) = self.linear.sessions

    def app(self, members):
        app = App("office", groups={"finance": map(email, members)})
        app.channel(Slack(api_url=self.slack.url))
        app.channel(Linear(api_url=self.linear.url, client_id=CLIENT))
        places = ["slack:C456", "linear:ENG-123"]
        gate = Gate(quorum=2, requested_by=email("requester"), post_to=places)
        agent = Loop(calls_then_report(REFUND), self.desk.tools, marked=("refund",))
        app.agent("helper", agent, approvers="group:finance", timeout="1h", gates={"refund": gate})
        return app

    # Each door is opened while the person could still use it. It gives a way to approve, which
    # gives what they are told.

    def link(self, name):
        if mails := mail_to(self.box, email(name)):
            url = link_in(mails[0])
        else:  # nobody would send them one, so it is made behind the policy's back
            url = links.issue(self.box.kit, self.approval.id, email(name))
        return lambda: Page(self.box.request("POST", url, data={"decision": "approve"})).text

    def inbox(self, name):
        # Someone who is asked nothing cannot sign in.
        self.box.client.approvals.create("Another?", to=email(name), notify=False)
        http = self.enter_context(httpx.Client(trust_env=False))
        fields = Page(sign_in(self.box, http, email(name))).fields | {"decision": "approve"}
        url = f"{self.box.url}/inbox/{self.approval.id}"
        return lambda: Page(http.post(url, data=fields | {"version": "1"})).text

    def sdk(self, name):
        def approve():
            try:
                return self.box.client.approvals.decide(
                    self.approval.id, "approve", by=email(name)
                ).reason
            except NotAllowed as error:
                return str(error)

        return approve

    def api(self, name):
        path, body = (
            f"/v1/approvals/{self.approval.id}/decide",
            {"decision": "approve", "by": email(name)},
        )
        return lambda: self.box.request("POST", path, json=body, signed=True).text

    def cli(self, name):
        return lambda: (
            waitpoint(
                self.box, "approvals", "approve", self.approval.id, "--by", email(name)
            ).output
        )

    def chat(self, name):
        def call(method, path, name, **options):
            token = self.box.client.conversations.token("helper", "c1", by=email(name)).token
            return self.box.request(
                method, path, headers={"authorization": f"Bearer {token}"}, **options
            )

        message = call("GET", "/chat/x/messages", "fair").json[-1]
        part = message["parts"][-1]
        part |= {"state": "approval-responded", "approval": part["approval"] | {"approved": True}}
        return lambda: call("POST", "/chat", name, json={"messages": [message]}).text

    def in_slack(self, name):
        card, user = self.slack.cards[0].copy(), f"U{name.upper()}"

        def approve():
            self.slack.click(user, card, "Approve")
            return " ".join(self.slack.told(user))

        return approve

    def in_linear(self, name):
        choice = self.linear.options(self.session)["Approve"]

        def approve():
            before = len(said := self.linear.sessions[self.session]["activities"])
            self.linear.prompt(self.linear_ids[name], self.session, choice)
            return repr(said[before:])

        return approve


DOORS = ["link", "inbox", "sdk", "api", "cli", "chat", "in_slack", "in_linear"]
TOLD = {
    "outsider": "not among the people",
    "requester": "made this request",
    "removed": "not among the people",
    "repeat": "approved this already",
    "late": "timed out",
}


@pytest.fixture
def office(monkeypatch):
    monkeypatch.setattr(chat, "WAIT_SECONDS", 0)
    with Office() as office:
        yield office


@pytest.mark.parametrize("door", DOORS)
def test_those_who_may_not_approve_are_refused_and_told_why(office, door):
    box, approval = office.box, office.approval.id
    approve = {name: getattr(office, door)(name) for name in TOLD}
    # One more vote would pay the refund.
    box.client.approvals.decide(approval, "approve", by=email("repeat"))
    box.deploy(office.app([each for each in MEMBERS if each != "removed"]))
    box.faults.hold("timers")
    for name, why in TOLD.items():
        box.clock.move("1h" if name == "late" else "1s")
        assert why in approve[name]().lower(), name
        box.settle()
    assert [vote.by for vote in box.client.approvals.get(approval).votes] == [email("repeat")]
    assert office.desk.refunds == []
    reasons = [
        entry.reason for entry in box.client.audit.list(approval) if entry.event == "refused"
    ]
    assert reasons == ["outsider", "requester", "outsider", "repeat", "late"]


@pytest.mark.parametrize("door", DOORS)
def test_a_member_gets_through_the_same_door(office, door):
    approve = getattr(office, door)("fair")
    office.box.client.approvals.decide(office.approval.id, "approve", by=email("repeat"))
    approve()
    office.box.settle()
    assert office.desk.refunds == [100]
