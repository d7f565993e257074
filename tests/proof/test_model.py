"""Tokens, votes, the clock and crashes, against a model that is simple enough to read."""

from contextlib import suppress
from dataclasses import dataclass, field

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, rule, run_state_machine_as_test

from support.flows import CFO, LEAD, MANAGER, sandbox_of, start, waiting_on
from waitpoint import NotAllowed, StaleVersion
from waitpoint_local import AwsError, Crash

VOTERS = [LEAD, MANAGER, CFO]


@dataclass
class Model:
    id: str
    run: str
    quorum: int  # 0 for a plain token
    deadline: int  # in hours
    outcome: str = "pending"
    value: int = 0
    version: int = 1
    votes: set = field(default_factory=set)

    def answer(self, by, action, value, version):
        """Whether the answer is taken."""
        if self.outcome != "pending":
            return False
        if action == "cancel":
            self.outcome = "cancelled"
        elif not self.quorum:
            self.outcome, self.value = "completed", value
        elif by not in VOTERS or version != self.version:
            return False
        elif action == "reject":
            self.outcome = "rejected"
        else:
            if action == "edit" and value != self.value:
                self.value, self.version, self.votes = value, version + 1, set()
            if by in self.votes:
                return False
            self.votes.add(by)
            self.outcome = "approved" if len(self.votes) == self.quorum else "pending"
        return True


answers = st.tuples(
    st.sampled_from([*VOTERS, *VOTERS, "stranger@example.com"]),
    st.sampled_from(["approve"] * 4 + ["edit", "edit", "reject", "cancel"]),
    st.integers(1, 3),
    st.sampled_from([0, 0, 0, 1]),  # how many versions behind
)


class Kit(RuleBasedStateMachine):
    waits = Bundle("waits")

    def __init__(self):
        super().__init__()
        self.hours, self.models, self.resumed = 0, [], []

        def flow(run, terms: dict):
            # Half an hour early, so that the test's own real time never decides a deadline.
            timeout = f"{terms['hours'] * 60 - 30}m"
            if terms["quorum"]:
                asked = {"to": VOTERS, "quorum": terms["quorum"], "editable": "n", "notify": False}
                decision = run.ask("Pay?", {"n": 0}, timeout=timeout, **asked)
                ending = [decision.outcome, decision.details["n"] if decision else None]
            else:
                result = run.wait(run.token(timeout=timeout))
                ending = [result.status, result.output]
            run.step(self.resumed.append, run.id)
            return ending

        self.box = sandbox_of(flow)

    def teardown(self):
        with self.box:
            self.everything_settles()

    @rule(target=waits, quorum=st.integers(0, 3), hours=st.integers(1, 4))
    def ask(self, quorum, hours):
        run = start(self.box, "flow", {"quorum": quorum, "hours": hours})
        self.models.append(Model(waiting_on(self.box, run), run, quorum, self.hours + hours))
        return self.models[-1]

    @rule(wait=waits, answer=answers)
    def answer(self, wait, answer):
        sent = self.aimed(wait, answer)
        assert self.send(wait, *sent) == wait.answer(*sent)

    @rule(wait=waits, answer=answers)
    def answer_and_lose_the_reply(self, wait, answer):
        def lose(_):
            raise AwsError("InternalServerError", 500)

        with self.at_the_write(lose, after=True):
            self.answer(wait, answer)

    @rule(wait=waits, answer=answers, after=st.booleans())
    def answer_and_die(self, wait, answer, after):
        def die(_):
            raise Crash

        sent = self.aimed(wait, answer)
        self.box.client.runs.get(wait.run)  # so that the write is the answer's, not an expiry
        with self.at_the_write(die, after=after), suppress(Crash):
            assert not self.send(wait, *sent)
        if after:
            wait.answer(*sent)

    @rule(wait=waits, first=answers, second=answers)
    def race(self, wait, first, second):
        """`first` is stored between the read and the write of `second`."""
        sent = self.aimed(wait, second)
        with self.at_the_write(lambda _: self.answer(wait, first)):
            taken = self.send(wait, *sent)
        assert taken == wait.answer(*sent)

    @rule(timers_fire=st.booleans())
    def an_hour_passes(self, timers_fire):
        (self.box.advance if timers_fire else self.box.clock.move)("1h")
        self.hours += 1
        for wait in self.models:
            if wait.outcome == "pending" and self.hours >= wait.deadline:
                wait.outcome = "timed_out"

    @rule(function=st.sampled_from(["worker", "relay"]), after=st.booleans())
    def a_function_dies(self, function, after):
        # Not at the journal's write: a step whose result is lost rightly runs again.
        with self.box.faults.crash(
            function=function, after=after, where=lambda call: call.operation != "PutItem"
        ):
            self.box.settle()

    @rule()
    def everything_settles(self):
        self.box.settle()
        client = self.box.client
        for wait in self.models:
            ended = wait.outcome != "pending"
            assert self.resumed.count(wait.run) == ended
            value = wait.value if wait.outcome in ("approved", "completed") else None
            assert client.runs.get(wait.run).result == ([wait.outcome, value] if ended else None)
            if wait.quorum:
                events = [entry.event for entry in client.audit.list(wait.id)]
                assert sum(map(events.count, ("decided", "timed_out", "cancelled"))) == ended
                assert events.count("edited") == wait.version - 1

    def aimed(self, wait, answer):
        *rest, behind = answer
        return *rest, wait.version - behind

    def at_the_write(self, hook, after=False):
        return self.box.faults.on(
            hook, "dynamodb", "UpdateItem", function="client", after=after, times=1
        )

    def send(self, wait, by, action, value, version):
        door = self.box.client.approvals if wait.quorum else self.box.client.tokens
        if action == "cancel":
            return door.cancel(wait.id).status == "cancelled" and wait.outcome == "pending"
        if not wait.quorum:
            return door.complete(wait.id, value).won
        edits = {"n": value} if action == "edit" else None
        try:
            decision = "reject" if action == "reject" else "approve"
            return door.decide(wait.id, decision, by=by, edits=edits, version=version).won
        except (NotAllowed, StaleVersion):
            return False


def explore(examples):
    run_state_machine_as_test(
        Kit,
        settings=settings(
            max_examples=examples,
            stateful_step_count=20,
            derandomize=True,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        ),
    )


def test_the_kit_agrees_with_the_model():
    explore(25)


def test_the_model_catches_a_planted_fault(planted_fault):
    with pytest.raises(AssertionError):
        explore(200)
