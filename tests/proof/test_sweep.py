"""Every flow ends with one outcome, a finished run and a matching record, whatever fails."""

import os

import pytest

import waitpoint
from support.agents import LOOKUP, REFUND, Desk, calls_then_report
from support.flows import LEAD, MANAGER, app_of, sandbox_of
from support.loop import Loop
from support.mail import link_in, mail_to
from support.slack import FakeSlack
from support.sweep import one_ending, persist, rest, sweep
from support.webhooks import SECRET, post
from waitpoint import sources
from waitpoint.channels import Slack
from waitpoint_local import Sandbox


def finished(box):
    """The only run, once the faults are over. Nothing may be left open or undone."""
    rest(box)
    box.faults.clear()
    assert {execution.status for execution in box.executions} == {"SUCCEEDED"}
    assert box.dead_letters == []
    (run,) = box.client.runs.list()
    assert run.status == "completed", run.error
    return run


def click(box, to):
    link = link_in(mail_to(box, to)[0])
    persist(lambda: box.request("POST", link, data={"decision": "approve"}))


def refund_flow(plant):
    paid = set()

    def refund(run, amount: int):
        for approver in (LEAD, MANAGER):
            if run.ask("Refund?", details={"amount": amount}, to=approver, timeout="24h"):
                run.step(lambda: paid.add(waitpoint.idempotency_key()))
                return approver
        return None

    with sandbox_of(refund) as box:
        plant(box)
        persist(lambda: box.client.runs.start("refund", 20, idempotency_key="A1"))
        box.advance("25h")
        click(box, MANAGER)
        assert (finished(box).result, len(paid)) == (MANAGER, 1)
        endings = [one_ending(box, each.id) for each in box.client.approvals.list(None)]
        assert [(each.event, each.by) for each in endings] == [
            ("decided", MANAGER),
            ("timed_out", None),
        ]
        assert endings[0] in list(box.client.audit.list(by=MANAGER))
        assert mail_to(box, LEAD)


def webhook_flow(plant):
    merged = set()
    app = app_of()
    hub = app.webhook("hub", sources.github())

    @app.workflow(on=hub, filter="event.action == 'opened'")
    def review(run, delivery):
        result = run.wait(run.expect(hub, match={"event.review.of": delivery.event["number"]}))
        run.step(lambda: merged.add(waitpoint.idempotency_key()))
        return result.output.event["action"]

    with Sandbox(app) as box:
        box.client.secrets.set("hub", SECRET)
        plant(box)
        persist(lambda: post(box, {"action": "opened", "number": 7}))
        rest(box)
        persist(lambda: post(box, {"action": "approved", "review": {"of": 7}}))
        run = finished(box)
        assert (run.result, len(merged)) == ("approved", 1)
        resumed, started = box.client.deliveries.list()
        assert (started.status, resumed.status) == ("routed", "routed")


def agent_flow(plant):
    with Desk() as desk:
        box = desk.serve(Loop(calls_then_report(LOOKUP, REFUND), desk.tools, marked=("refund",)))
        plant(box)
        persist(lambda: box.client.conversations.send("helper", "c1", "go", idempotency_key="m1"))
        rest(box)
        click(box, LEAD)
        finished(box)
        assert (desk.reply, len(set(desk.keys))) == ("shipped | refunded 100", 1)
        assert [each.role for each in desk.conversation.messages].count("user") == 1
        (approval,) = box.client.approvals.list(None)
        assert one_ending(box, approval.id).by == LEAD


def slack_flow(plant):
    with Desk() as desk, FakeSlack() as slack:
        app = app_of()
        agent = Loop(calls_then_report(REFUND), desk.tools, marked=("refund",))
        channels = [app.channel(Slack(api_url=slack.url))]
        app.agent("helper", agent, approvers="slack:ULEAD", channels=channels)
        box = desk.open(app)
        slack.connect(box)
        plant(box)
        thread = slack.stamp()
        said = {"type": "app_mention", "user": "UBOB", "text": "<@UBOT> go", "channel": "C456"}
        mention = slack.envelope(said | {"ts": thread})
        persist(lambda: slack.send(mention))
        rest(box)
        (card,) = slack.cards
        as_posted = card.copy()
        persist(lambda: slack.click("ULEAD", as_posted, "Approve"))
        finished(box)
        assert (len(set(desk.keys)), slack.broken) == (1, [])
        assert ("Approved by <@ULEAD>" in card.shown, card.buttons) == (True, {})
        assert set(slack.replies(thread)) == {"refunded 100"}  # a notification may repeat
        (approval,) = box.client.approvals.list(None)
        assert one_ending(box, approval.id).via == "slack"


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("flow", [refund_flow, webhook_flow, agent_flow, slack_flow])
def test_no_fault_changes_how_a_flow_ends(flow):
    # `make sweep` runs every case. A prime stride takes in every mode of failure.
    every = int(os.environ.get("WAITPOINT_SWEEP_EVERY", 17))
    cases = sweep(flow, every)
    print(f"{flow.__name__}: {cases} cases")
    assert cases * every > 100


def test_the_sweep_catches_a_planted_fault(planted_fault):
    with pytest.raises(AssertionError, match=r"^when api dynamodb "):
        sweep(refund_flow)
