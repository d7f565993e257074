import pytest

from support.flows import CFO, LEAD, MANAGER, app_of, events
from support.mail import link_in, mail_to
from waitpoint import App, Conflict, InvalidInput, NotAllowed, Tier
from waitpoint_local import AwsError


def ask(box, to=LEAD, **terms):
    return box.client.approvals.create("Pay?", {"amount": 20}, to=to, **terms).id


def decide(box, approval, by, decision="approve", **more):
    return box.client.approvals.decide(approval, decision, by=by, **more)


@pytest.mark.parametrize("answer", [None, "false", 1, {}, True, "yes", "approved"])
def test_only_a_named_decision_decides(box, answer):
    approval = ask(box)
    with pytest.raises(InvalidInput, match="approve, reject, request_changes"):
        decide(box, approval, LEAD, answer)
    assert box.client.approvals.get(approval).status == "pending"


def test_an_answer_meant_for_a_question_is_refused(box):
    approval = ask(box)
    for meant in ({"choice": "a"}, {"edits": {"answer": "yes"}}):
        with pytest.raises(InvalidInput):
            decide(box, approval, LEAD, **meant)
    assert box.client.approvals.get(approval).status == "pending"


def test_only_an_approved_decision_is_true(box):
    made = [ask(box, timeout="1h") for _ in range(5)]
    for approval, decision in zip(made, ("approve", "reject", "request_changes"), strict=False):
        decide(box, approval, LEAD, decision, note="why")
    box.client.approvals.cancel(made[3], by=CFO, note="not needed")
    box.advance("1h")
    found = [box.client.approvals.get(approval).decision for approval in made]
    assert [(each.outcome, bool(each), each.by) for each in found] == [
        ("approved", True, LEAD),
        ("rejected", False, LEAD),
        ("changes_requested", False, LEAD),
        ("cancelled", False, CFO),
        ("timed_out", False, None),
    ]


def test_whoever_comes_second_is_told_by_whom(box):
    approval = ask(box, to=[LEAD, MANAGER])
    decide(box, approval, LEAD, "reject")
    second = decide(box, approval, MANAGER)
    assert not second.won
    assert f"already rejected by {LEAD}" in second.reason
    assert events(box, approval) == ["requested", "decided", "refused"]
    with pytest.raises(NotAllowed):
        decide(box, approval, "stranger@example.com")


@pytest.mark.parametrize(
    "to",
    [
        " LEAD@Example.com ",
        "Team Lead <lead@example.com>",
        "mailto:lead@example.com",
        f"{CFO}; {LEAD},",
        '"Lead, Support" <lead@example.com>',
        "Group: Finance",
        "SLACK:u1",
    ],
)
def test_addresses_as_people_type_them(box, to):
    assert decide(box, ask(box, to=to), " Lead@EXAMPLE.com").approval.decision.by == LEAD


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"to": "lead"}, "not an address"),
        ({"to": "lead@example"}, "not an address"),
        ({"to": f"{LEAD} {CFO}"}, "not an address"),
        ({"to": "\u212aim@example.com"}, "not an address"),
        ({"to": "slack:#finance"}, "Slack id"),
        ({"to": []}, "at least one"),
        ({"to": "grop:finance"}, "No channel"),
        ({"to": "group:legal"}, "group:finance"),
        ({"quorum": 2}, "needs 2"),
        ({"quorum": 0}, "from 1 to"),
        ({"to": [LEAD, "slack:U1"], "quorum": 2}, "only 1"),
        ({"requested_by": "slack:U1"}, "requester"),
        ({"to": "group:finance", "quorum": 3, "requested_by": CFO}, "requester"),
        ({"escalate": "group:legal"}, "group:legal"),
        ({"post_to": "slack:C1"}, "No channel"),
        ({"editable": "price"}, "price"),
        ({"timout": "1h"}, "no option 'timout'"),
        ({"sign_in": "no"}, "True or False"),
        ({"remind": "5s"}, "a minute"),
    ],
)
def test_a_request_that_cannot_work_is_refused_when_it_is_made(box, terms, cause):
    with pytest.raises(InvalidInput, match=cause):
        ask(box, **terms)
    assert not [call for call in box.calls if call[1] in ("PutItem", "BatchWriteItem")]


def test_a_quorum_counts_people_not_addresses(box):
    approval = ask(box, to="group:finance", quorum=2)
    assert decide(box, approval, LEAD).approval.status == "pending"
    for alias in ("slack:U1", "lead.alias@example.com"):
        with pytest.raises(NotAllowed, match="already"):
            decide(box, approval, alias)
    assert decide(box, approval, CFO).approval.decision.approvers == [LEAD, CFO]
    assert events(box, approval, "refused") == ["requested", "voted", "voted", "decided"]


@pytest.mark.parametrize("by", [LEAD, CFO])
def test_one_rejection_ends_a_quorum_even_from_a_voter(box, by):
    approval = ask(box, to="group:finance", quorum=2)
    decide(box, approval, LEAD)
    assert decide(box, approval, by, "reject").approval.status == "rejected"


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize(("rival", "status"), [(MANAGER, "approved"), ("slack:U1", "pending")])
def test_two_votes_at_once(box, rival, status, after):
    approval = ask(box, to="group:finance", quorum=2)
    refused = []

    def vote(by):
        try:
            decide(box, approval, by)
        except NotAllowed as error:
            refused.append(error.reason)

    box.faults.on(lambda _: vote(rival), "dynamodb", "UpdateItem", after=after, times=1)
    vote(LEAD)
    assert box.client.approvals.get(approval).status == status
    assert refused == ([] if status == "approved" else ["repeat"])


def test_a_vote_reported_as_failed_counts_once_though_another_follows(box):
    approval = ask(box, to="group:finance", quorum=3)

    def lose_reply(_):
        decide(box, approval, MANAGER)
        raise AwsError("InternalServerError", 500)

    box.faults.on(lose_reply, "dynamodb", "UpdateItem", after=True, times=1)
    answered = decide(box, approval, LEAD)
    assert answered.won
    assert [vote.by for vote in answered.approval.votes] == [LEAD, MANAGER]


def test_the_requester_may_approve_only_if_that_is_allowed(box):
    with pytest.raises(NotAllowed, match="made this request"):
        decide(box, ask(box, to="group:finance", requested_by=LEAD), "slack:U1")
    assert decide(box, ask(box, requested_by=LEAD, allow_self_approval=True), LEAD).won


def test_membership_is_read_when_the_answer_is_given(box):
    approval = ask(box, to="group:finance")
    box.deploy(app_of(groups={"finance": [CFO, "new@example.com"]}))
    with pytest.raises(NotAllowed):
        decide(box, approval, LEAD)
    assert decide(box, approval, "new@example.com").won


def test_the_users_own_app_vouches_for_roles(box):
    approval = ask(box, to="role:lead", quorum=2)
    with pytest.raises(NotAllowed):
        decide(box, approval, "user:41", roles=["clerk"])
    for by in ("role:lead", "group:finance"):
        with pytest.raises(InvalidInput, match="one person"):
            decide(box, approval, by)
    decide(box, approval, "user:42", roles=["Lead"])
    assert decide(box, approval, "user:43", roles="lead").approval.status == "approved"
    assert list(box.client.audit.list(approval))[-1].identity.startswith("arn:aws:")


def test_reassigning_voids_the_links_and_votes_of_those_no_longer_asked(box):
    approval = ask(box, to=[LEAD, MANAGER], quorum=2)
    box.settle()
    decide(box, approval, LEAD)
    with pytest.raises(InvalidInput, match="needs 2"):
        box.client.approvals.reassign(approval, CFO)
    assert box.client.approvals.reassign(approval, [MANAGER, CFO], by=LEAD).votes == []
    box.settle()
    assert [len(list(box.client.approvals.list(to=to))) for to in (LEAD, CFO)] == [0, 1]
    post = {"data": {"decision": "approve"}}
    assert box.request("POST", link_in(mail_to(box, LEAD)[0]), **post).status_code == 403
    assert box.request("POST", link_in(mail_to(box, CFO)[0]), **post).status_code == 200
    assert decide(box, approval, MANAGER).approval.decision.approvers == [CFO, MANAGER]
    with pytest.raises(Conflict, match="already approved"):
        box.client.approvals.reassign(approval, [LEAD, CFO])


def test_reminders_repeat_and_stop_at_the_decision(box):
    approval = ask(box, to=[LEAD, MANAGER], quorum=2, remind="4h")
    box.advance("5h")
    decide(box, approval, LEAD)
    box.advance("4h")
    decide(box, approval, MANAGER)
    box.advance("7d")
    assert [len(mail_to(box, to)) for to in (LEAD, MANAGER)] == [2, 3]
    assert events(box, approval).count("reminded") == 3


def test_a_list_of_reminders_gives_each_its_own_time(box):
    ask(box, remind=["1h", "20h", "30h"], timeout="24h")
    counts = []
    for _ in range(3):
        box.advance("11h")
        counts.append(len(box.mail))
    assert counts == [2, 3, 3]


def test_escalation_tiers_in_one_call(box):
    approval = ask(box, timeout="24h", escalate=[MANAGER, Tier(CFO, timeout="1h")])
    box.advance("47h")
    assert [mail["to"] for mail in box.mail] == [LEAD, MANAGER]
    box.clock.move("1h")  # the manager's time is up, though no timer has fired
    with pytest.raises(NotAllowed, match="passed to others on"):
        decide(box, approval, MANAGER)
    box.advance("1h")
    assert events(box, approval, "refused") == [
        "requested",
        "reassigned",
        "reassigned",
        "timed_out",
    ]


def test_one_person_is_mailed_once_and_the_requester_not_at_all(box):
    ask(box, to=["group:finance", "lead.alias@example.com"], requested_by=CFO)
    box.settle()
    assert sorted(mail["to"] for mail in box.mail) == [LEAD, MANAGER]


def test_a_link_is_for_someone_who_is_asked_and_is_on_the_record(box):
    approval = ask(box, notify=False)
    with pytest.raises(NotAllowed):
        box.client.approvals.link(approval, MANAGER)
    link = box.client.approvals.link(approval, LEAD)
    box.settle()
    assert (box.mail, events(box, approval)) == ([], ["requested", "link_issued"])
    assert not [call for call in box.log if link.rpartition("/")[2] in repr(call.params)]
    assert box.request("POST", link, data={"decision": "reject"}).status_code == 200


def test_one_address_cannot_be_two_people():
    with pytest.raises(InvalidInput, match="two people"):
        App("x", people={LEAD: "slack:U1", MANAGER: "slack:u1"})


def test_reassigning_back_revives_no_vote(box):
    approval = ask(box, to=[LEAD, MANAGER], quorum=2)
    decide(box, approval, LEAD)
    box.client.approvals.reassign(approval, [CFO, MANAGER])
    decide(box, approval, CFO)
    box.client.approvals.reassign(approval, [LEAD, CFO])
    assert decide(box, approval, LEAD).approval.decision.approvers == [CFO, LEAD]
