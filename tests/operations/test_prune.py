import pytest

from support.cli import waitpoint
from support.flows import LEAD, app_of, approve, settled, start, waiting_on
from support.operations import REFUND, Even, answer_with, build_app, deny, json_of
from waitpoint import Run
from waitpoint.errors import InvalidInput
from waitpoint_local import Sandbox


def pruned(box, *options):
    return [each["number"] for each in json_of(box, "prune", *options) if each["deleted"]]


def deploy(box, paid):
    box.deploy(build_app(paid))
    box.advance("31m")


def test_only_versions_that_no_open_run_uses_are_deleted(box, paid):
    approve(box, start(box, "refund", REFUND))
    deploy(box, paid)
    waiting = start(box, "refund", REFUND)
    deploy(box, paid)
    failed = approve(box, start(box, "refund", REFUND | {"amount": "-1"})).id
    deploy(box, paid)

    assert pruned(box, "--dry-run") == []
    assert "kept: open runs: 1" in waitpoint(box, "prune", "--dry-run").stdout
    assert pruned(box) == [1, 3]
    assert pruned(box) == []
    assert approve(box, waiting).status == "completed"
    box.client.runs.retry(failed)
    assert "cannot pay" in settled(box, failed).error
    assert pruned(box) == [2]


def test_a_version_stays_while_a_pending_token_needs_it_to_check_answers(box, paid):
    token = box.client.tokens.create(model=Even)
    deploy(box, paid)
    approval = box.client.approvals.create("How many?", Even(number=2), to=LEAD, editable="number")
    deploy(box, paid)
    assert pruned(box) == []
    with pytest.raises(InvalidInput, match="must be even"):
        box.client.tokens.complete(token.id, {"number": 1})
    assert box.client.tokens.complete(token.id, {"number": 2}).won
    assert pruned(box) == [1]
    assert box.client.approvals.decide(approval.id, "approve", by=LEAD, edits={"number": 4}).won
    assert pruned(box) == [2]


def test_so_does_that_of_an_ended_run_whose_token_is_not_withdrawn_yet():
    def count(run: Run, _: None) -> None:
        run.wait(run.token(model=Even))

    with Sandbox(app_of(count)) as box:
        run = start(box, count)
        waiting_on(box, run)
        box.deploy(app_of(count))
        with deny(box, "dynamodb", "Query"):
            waitpoint(box, "runs", "cancel", run)
        assert pruned(box, "--grace", "0s") == []
        box.settle()
        assert pruned(box, "--grace", "0s") == [1]


def test_nothing_is_deleted_just_after_a_deploy(box, paid):
    box.advance("9d")
    box.deploy(build_app(paid))
    result = waitpoint(box, "prune")
    assert "kept: the last deploy is too recent" in result.stdout
    assert "30m old" in result.stderr
    assert pruned(box, "--grace", "0s") == [1]


def test_aliased_versions_stay(box, paid):
    for _ in range(3):
        deploy(box, paid)
    routing = {"AdditionalVersionWeights": {"3": 0.1}}
    alias = {"Name": "live", "FunctionVersion": "1", "RoutingConfig": routing}
    answer_with(box, "lambda", "ListAliases", {"Aliases": [alias]})
    assert pruned(box) == [2]


def test_a_rollback_while_it_looks_keeps_the_version_that_came_back(box, paid):
    first = box.kit.manifest("runs")["worker"]
    deploy(box, paid)
    manifest = build_app(paid).manifest()
    box.faults.on(lambda call: box.kit.publish(manifest, first), "lambda", "ListAliases", times=1)
    assert pruned(box) == []
    assert pruned(box) == []
    assert approve(box, start(box, "refund", REFUND)).status == "completed"


def test_nothing_is_deleted_if_what_is_open_cannot_be_read(box, paid):
    deploy(box, paid)
    with deny(box, "dynamodb", "Query"):
        assert waitpoint(box, "prune").exit_code == 1
    assert ("lambda", "DeleteFunction") not in box.calls
