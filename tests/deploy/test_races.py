"""Real races, on ministack, whose conditional writes are atomic under threads."""

import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from botocore.exceptions import ClientError, ReadTimeoutError

from support import ministack
from waitpoint import App, Client, NotAllowed, StaleVersion
from waitpoint._core.aws import Aws
from waitpoint._core.settings import Settings
from waitpoint._kit import Kit
from waitpoint._store import shape

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(900)]

ROUNDS = 200
PEOPLE = ["ann@example.com", "bob@example.com", "cy@example.com"]


class Unreliable(Aws):
    """Reports the next `lies` committed updates as failed, in the two ways that AWS can."""

    lies = 0

    def connect(self, service, retries):
        client = super().connect(service, retries)
        client.meta.events.register("after-call.dynamodb.UpdateItem", self._lie)
        return client

    def _lie(self, http_response, **_):
        with self._lock:
            if http_response.status_code != 200 or not self.lies:
                return
            self.lies -= 1
            self.told += 1
            told = self.told
        if told % 2:
            raise ReadTimeoutError(endpoint_url="dynamodb")
        error = {"Code": "InternalServerError"}
        raise ClientError(
            {"Error": error, "ResponseMetadata": {"HTTPStatusCode": 500}}, "UpdateItem"
        )


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    with ministack.running(tmp_path_factory.mktemp("aws"), roles=False) as aws:
        aws("dynamodb").create_table(**shape.create_table_request("races"))
        key = aws("secretsmanager").create_secret(Name="key", SecretString="k" * 64)["ARN"]
        settings = Settings("races", "us-east-1", "races", "none", "none", key, "https://kit.test")
        kit = Kit(settings, aws=Unreliable("us-east-1", aws.url))
        kit.publish(App("races", groups={"finance": PEOPLE}).manifest(), None)
        yield kit


@pytest.fixture(scope="module")
def race():
    with ThreadPoolExecutor(32) as pool:

        def race(calls):
            start = threading.Barrier(len(calls))
            return list(pool.map(lambda call: (start.wait(), call())[1], calls))

        yield race


def test_one_of_32_answers_wins(kit, race):
    client, winners = Client(kit), Counter()
    kit.aws.told = 0
    for turn in range(ROUNDS):
        token = client.tokens.create()
        kit.aws.lies = turn % 2
        answers = race([partial(client.tokens.complete, token.id, n) for n in range(32)])
        (winner,) = [n for n, answer in enumerate(answers) if answer.won]
        assert {answer.token.output for answer in answers} == {winner}
        assert client.tokens.get(token.id).output == winner
        winners[winner] += 1
    assert kit.aws.told == ROUNDS // 2
    assert len(winners) > 1, "the same thread always won, so nothing raced"


def test_two_of_three_with_racing_votes_and_edits(kit, race):
    client, chance, endings = Client(kit), random.Random(7), Counter()
    kit.aws.told = 0

    def answer(approval, by, action, edits):
        """Answer the version on the screen, and look again once if it has changed."""
        for _ in range(2):
            try:
                version = client.approvals.get(approval).version
                taken = client.approvals.decide(
                    approval, action, by=by, edits=edits, version=version
                )
                return (by, action, taken.approval.status) if taken.won else None
            except StaleVersion:
                continue
            except NotAllowed:
                return None
        return None

    for turn in range(ROUNDS):
        terms = {"to": "group:finance", "quorum": 2, "editable": "amount", "notify": False}
        asked = client.approvals.create("Pay?", {"amount": 100}, **terms).id
        kit.aws.lies = turn % 2
        calls = [partial(answer, asked, by, "approve", None) for by in PEOPLE * 2]
        for amount in (80, 90):
            calls += [partial(answer, asked, chance.choice(PEOPLE), "approve", {"amount": amount})]
        if turn % 4 == 0:
            calls += [partial(answer, asked, chance.choice(PEOPLE), "reject", None)]
        chance.shuffle(calls)
        taken = list(filter(None, race(calls)))
        # An edit that came last leaves one vote, and the others then look again.
        for by in PEOPLE if client.approvals.get(asked).status == "pending" else ():
            taken += filter(None, [answer(asked, by, "approve", None)])

        approval, record = client.approvals.get(asked), list(client.audit.list(asked))
        decision = approval.decision
        (decided,) = [entry for entry in record if entry.event == "decided"]
        assert (decided.outcome, decided.by) == (decision.outcome, decision.by)
        assert (decided.version, decided.details) == (approval.version, decision.details)
        # Each answer that was taken is on the record, and nothing else is.
        votes = [entry for entry in record if entry.event == "voted"]
        assert Counter(v.by for v in votes) == Counter(by for by, a, _ in taken if a == "approve")
        assert approval.version == 1 + sum(entry.event == "edited" for entry in record)
        last = [vote.by for vote in votes if vote.version == approval.version]
        if decision.approved:
            assert sorted(last) == sorted(set(decision.approvers))
            assert len(last) == 2
        else:
            assert [by for by, action, _ in taken if action == "reject"] == [decision.by]
            assert len(last) < 2
        endings[decision.outcome, decision.edited] += 1
    assert {("approved", True), ("approved", False)} <= endings.keys()
    assert any(outcome == "rejected" for outcome, _ in endings)
