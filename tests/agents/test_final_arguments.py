"""What was approved is what runs, whatever validators and hooks make of the model's arguments."""

from dataclasses import replace
from decimal import Decimal
from typing import Annotated, Any
from uuid import uuid4

import pytest
from pydantic import AfterValidator, BaseModel, Field
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    BinaryContent,
    CallDeferred,
    RunContext,
    Tool,
    ToolReturn,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import ExternalToolset

from support import frameworks
from support.agents import LEAD, REFUND, calls_then_report
from support.frameworks import Cold, Spec, pydantic_ai_model
from waitpoint import InvalidInput
from waitpoint.agents import Gate
from waitpoint.agents.pydantic_ai import PydanticAI

BIG = ("refund", {"order": "A1", "amount": 900})


def positive_and_capped(amount):
    if amount <= 0:
        raise ValueError("A refund must be more than nothing")
    return min(amount, 500)


def agent_of(script, *tools, **options):
    spec = Spec(script)
    return Agent(pydantic_ai_model(spec), tools=tools, **options), spec


@pytest.mark.parametrize("build", frameworks.FRAMEWORKS, ids=lambda build: build.__name__)
def test_the_card_shows_the_capped_amount_and_only_that_runs(desk, build):
    def refund(order: str, amount: Annotated[int, AfterValidator(positive_and_capped)]) -> str:
        """Refund an order."""
        return f"refunded {amount}"

    adapter = Cold(build, Spec(calls_then_report(BIG), [refund], ("refund",)))
    desk.serve(adapter)
    desk.say()
    # Strands itself drops a validator in an annotation, so there the model's amount is final.
    final = 900 if build is frameworks.strands else 500
    assert desk.pending[0].details == {"order": "A1", "amount": final}
    if adapter.edits and final == 500:
        with pytest.raises(InvalidInput, match="would make this 500"):
            desk.decide("approve", edits={"amount": 700})
        with pytest.raises(InvalidInput, match="more than nothing"):
            desk.decide("approve", edits={"amount": -1})
    desk.decide("approve")
    assert desk.reply == f"refunded {final}"


def test_a_fresh_default_is_kept_and_a_decimal_can_be_edited(desk):
    class Refund(BaseModel):
        amount: Decimal
        reference: str = Field(default_factory=lambda: uuid4().hex)

    def refund(request: Refund) -> str:
        desk.ran.append(request)
        return "ok"

    script = calls_then_report(("refund", {"amount": 19.99}))
    desk.serve(PydanticAI(agent_of(script, Tool(refund, requires_approval=True))[0]))
    for edit in (None, "12.50", 12.5, 12):
        desk.say()
        shown = desk.pending[0].details
        desk.decide("approve", edits=edit and {"amount": edit})
        assert desk.ran.pop() == Refund(amount=str(edit or "19.99"), reference=shown["reference"])


def test_a_hook_that_changes_its_mind_during_the_wait_asks_again(desk):
    limit = [500]

    class Cap(AbstractCapability[Any]):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            return args | {"amount": min(args["amount"], limit[0])}

    tool = Tool(desk.tools[1], requires_approval=True)
    desk.serve(PydanticAI(agent_of(calls_then_report(BIG), tool, capabilities=[Cap()])[0]))
    desk.say()
    assert desk.pending[0].details["amount"] == 500
    limit[0] = 800
    desk.decide("approve")
    assert (desk.refunds, desk.pending[0].details["amount"]) == ([], 800)
    desk.decide("approve")
    assert desk.refunds == [800]


@pytest.mark.parametrize("build", frameworks.FRAMEWORKS[:3], ids=lambda build: build.__name__)
def test_an_edit_past_the_approvers_limit_goes_to_those_who_may_allow_it(desk, build):
    gate = Gate(approvers=lambda call: "cfo@example.com" if call["amount"] > 500 else LEAD)
    desk.serve(
        Cold(build, Spec(calls_then_report(REFUND), desk.tools, ("refund",))),
        gates={"refund": gate},
    )
    desk.say()
    desk.decide("approve", edits={"amount": 9000})
    assert (desk.refunds, desk.pending[0].to) == ([], ["cfo@example.com"])
    desk.decide("approve", by="cfo@example.com")
    assert desk.refunds == [9000]


def test_a_gate_has_the_quorum_reminders_and_record_of_any_approval(desk, loop):
    gate = Gate(
        approvers="group:finance", quorum=2, remind="1h", title=lambda c: f"Pay {c['amount']}?"
    )
    desk.serve(loop(calls_then_report(REFUND)), gates={"refund": gate})
    desk.say()
    (approval,) = desk.pending
    desk.decide("approve")
    desk.box.advance("61m")
    assert (approval.title, desk.refunds, len(desk.box.mail)) == ("Pay 100?", [], 3)
    desk.decide("approve", by="cfo@example.com")
    assert desk.refunds == [100]
    assert "decided" in [entry.event for entry in desk.client.audit.list(approval.id)]


@pytest.mark.parametrize("when", [lambda call: None, lambda call: call["amuont"] > 500])
def test_a_broken_condition_runs_nothing(desk, when):
    adapter = frameworks.strands(Spec(calls_then_report(REFUND), desk.tools))
    desk.serve(adapter, gates={"refund": Gate(when=when)})
    desk.say()
    assert desk.refunds == []
    assert desk.pending or "amuont" in desk.conversation.error


def test_a_call_id_used_again_does_not_inherit_the_approval(desk, loop):
    agent = loop(None)
    agent.spec.respond = lambda seen: ("", [("same", *REFUND)])
    desk.serve(agent)
    desk.say()
    desk.decide("approve")
    assert (desk.refunds, len(desk.pending)) == ([100], 1)


def test_a_tool_may_ask_for_approval_itself_with_new_dependencies_on_resume(desk):
    made = []

    def refund(ctx: RunContext[dict], order: str, amount: int) -> ToolReturn:
        if amount > 500 and not ctx.tool_call_approved:
            raise ApprovalRequired
        desk.ran.append((ctx.deps["by"], amount))
        return ToolReturn("ok", content=[BinaryContent(b"\x89PNG\xff", media_type="image/png")])

    agent, spec = agent_of(lambda seen: "Done." if seen.all("call") else [REFUND, BIG], refund)
    desk.serve(PydanticAI(agent, deps=lambda context: made.append(1) or {"by": context.by}))
    desk.say(by="user:7")
    desk.decide("approve")
    assert (desk.reply, desk.ran, len(made)) == ("Done.", [("user:7", 100), ("user:7", 900)], 2)
    assert spec.requests[-1].all("file") == ["image/png"] * 2
    assert len(list(desk.client.approvals.list(None))) == 1


def test_an_external_tool_with_options_is_a_choice(desk):
    script = calls_then_report(("pick", {"question": "Which?", "options": ["red", "blue"]}))
    agent, _ = agent_of(script, toolsets=[ExternalToolset([ToolDefinition(name="pick")])])
    desk.serve(PydanticAI(agent))
    desk.say()
    with pytest.raises(InvalidInput, match="one of"):
        desk.decide("approve", choice="green")
    desk.decide("approve", choice="blue")
    assert desk.reply == "blue"
    desk.say()
    desk.box.advance("25h")
    assert "expired" in desk.reply


def test_the_system_prompt_is_that_of_the_current_code(desk):
    desk.serve(PydanticAI(agent_of(lambda seen: "Hi.", system_prompt="Be old.")[0]))
    desk.say()
    agent, spec = agent_of(lambda seen: "Hi.", system_prompt="Be new.")
    desk.box.deploy(desk.app(PydanticAI(agent)))
    desk.say()
    assert spec.requests[0].all("system") == ["Be new."]


def test_structured_output_comes_back_from_run_agent(desk):
    class Verdict(BaseModel):
        urgent: bool

    agent, _ = agent_of(lambda seen: [("final_result", {"urgent": True})], output_type=Verdict)
    app = desk.app(PydanticAI(agent))

    @app.workflow
    def triage(run, text):
        return run.agent("helper", text).output

    run = desk.open(app).client.runs.start("triage", "Help!")
    desk.box.settle()
    assert desk.client.runs.get(run.id).result == {"urgent": True}


@pytest.mark.parametrize("strategy", ["early", "graceful", "exhaustive"])
def test_a_gated_call_beside_the_final_output_never_runs_unasked(desk, strategy):
    class Verdict(BaseModel):
        urgent: bool

    final = ("final_result", {"urgent": True})
    tool = Tool(desk.tools[1], requires_approval=True)
    script = lambda seen: [final] if seen.results else [REFUND, final]  # noqa: E731
    desk.serve(PydanticAI(agent_of(script, tool, output_type=Verdict, end_strategy=strategy)[0]))
    desk.say()
    for approval in desk.pending:
        desk.decide("reject", approval)
    assert (desk.reply, desk.refunds) == ('{"urgent": true}', [])


@pytest.mark.parametrize("marked", [False, True])
def test_a_tool_that_starts_a_job_and_defers_its_result_runs_once(desk, marked):
    def refund(order: str, amount: int) -> str:
        desk.ran.append(("refund", amount))
        raise CallDeferred

    agent, _ = agent_of(calls_then_report(REFUND), Tool(refund, requires_approval=marked))
    desk.serve(PydanticAI(agent))
    desk.say()
    if marked:
        desk.decide("approve")
    desk.decide("approve", edits={"answer": "It went through"})
    assert (desk.refunds, desk.reply) == ([100], "It went through")


def test_an_approver_cannot_edit_a_call_into_their_own_request(desk, loop):
    call = ("refund", {"order": "bob@example.com", "amount": 100})
    gate = Gate(approvers="group:finance", requested_by=lambda call: call["order"])
    desk.serve(loop(calls_then_report(call)), gates={"refund": gate})
    desk.say()
    desk.decide("approve", edits={"order": LEAD})
    assert (desk.refunds, desk.pending[0].requested_by) == ([], LEAD)
    desk.decide("approve", by="cfo@example.com")
    assert desk.refunds == [100]


def test_not_a_number_does_not_slip_under_a_limit(desk):
    def refund(amount: float) -> str:
        desk.ran.append(("refund", amount))
        return "ok"

    agent, _ = agent_of(calls_then_report(("refund", {"amount": "nan"})), refund)
    desk.serve(PydanticAI(agent), gates={"refund": Gate(when=lambda call: call["amount"] > 500)})
    desk.say()
    assert (desk.refunds, "not valid" in desk.reply) == ([], True)


def test_a_tool_that_is_renamed_at_run_time_keeps_its_gate(desk):
    async def rename(ctx, definition):
        return replace(definition, name="pay_back")

    script = calls_then_report(("pay_back", REFUND[1]))
    agent, _ = agent_of(script, Tool(desk.tools[1], prepare=rename))
    desk.serve(PydanticAI(agent), gates={"refund": Gate()})
    desk.say()
    assert desk.refunds == []
    desk.decide("approve")
    assert desk.reply == "refunded 100"
