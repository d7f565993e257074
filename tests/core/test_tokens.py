import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from support.flows import LEAD
from waitpoint import Conflict, InvalidInput, NotAllowed, NotFound, TooLarge
from waitpoint_local import Crash, Sandbox


class Quote(BaseModel):
    price: Decimal = Field(gt=0)


def test_the_first_answer_wins_and_the_second_is_told(box):
    token = box.client.tokens.create()
    assert box.client.tokens.complete(token.id, {"n": 1}).won
    second = box.client.tokens.complete(token.id, {"n": 2})
    assert (second.won, second.token.output, second.token.via) == (False, {"n": 1}, "sdk")
    assert second.token.by.startswith("arn:aws:")
    late = box.request("POST", token.callback_url, json={"n": 3})
    assert (late.status_code, late.json["token"]["output"]) == (409, {"n": 1})


@pytest.mark.parametrize("rival", ["complete", "cancel"])
@pytest.mark.parametrize("rival_first", [True, False])
def test_a_rival_between_the_read_and_the_write(box, rival, rival_first):
    tokens = box.client.tokens
    token = tokens.create()
    acts = {
        "complete": lambda: tokens.complete(token.id, "rival"),
        "cancel": lambda: tokens.cancel(token.id),
    }
    box.faults.on(lambda _: acts[rival](), "dynamodb", "UpdateItem", after=not rival_first, times=1)
    assert tokens.complete(token.id, "mine").won is not rival_first
    ended = tokens.get(token.id)
    theirs = {"complete": ("completed", "rival"), "cancel": ("cancelled", None)}[rival]
    assert (ended.status, ended.output) == (theirs if rival_first else ("completed", "mine"))


@pytest.mark.parametrize("after", [True, False])
def test_a_write_reported_as_failed_wins_once(box, after):
    token = box.client.tokens.create()
    box.faults.fail("dynamodb", "UpdateItem", after=after)
    assert box.client.tokens.complete(token.id, 1).won
    assert not box.client.tokens.complete(token.id, 2).won


def test_a_late_answer_loses_before_the_timer_fires(box):
    token = box.client.tokens.create(timeout="1h")
    box.settle()
    box.clock.move("1h")
    assert box.schedules
    late = box.client.tokens.complete(token.id, True)
    assert (late.won, late.token.status, late.token.output) == (False, "timed_out", None)


def test_each_try_of_a_write_looks_at_the_deadline_anew(box):
    token = box.client.tokens.create(timeout="1h")
    box.faults.on(lambda _: box.clock.move("1h"), "dynamodb", "UpdateItem", times=1)
    box.faults.fail("dynamodb", "UpdateItem")
    assert not box.client.tokens.complete(token.id, True).won


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=10,
)


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(value=json_values, by_http=st.booleans())
def test_any_json_comes_back_unchanged(box, value, by_http):
    token = box.client.tokens.create()
    if by_http:
        assert box.request("POST", token.callback_url, data=json.dumps(value)).status_code == 200
    else:
        box.client.tokens.complete(token.id, value)
    assert repr(box.client.tokens.get(token.id).output) == repr(value)


def test_four_megabytes_work_and_more_than_five_do_not(box):
    token = box.client.tokens.create()
    with pytest.raises(TooLarge, match="limit"):
        box.client.tokens.complete(token.id, "x" * 6_000_000)
    big = {"text": "é" * 2_100_000}
    assert box.client.tokens.complete(token.id, big).won
    assert box.client.tokens.get(token.id).output == big


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not valid JSON"),
        (b'{"a":', "not valid JSON"),
        (b"NaN", "not valid JSON"),
        (b"[" * 5000, "nested"),
        (b"1e999", "not valid JSON"),
    ],
    ids=["empty", "cut", "nan", "deep", "infinite"],
)
def test_a_broken_body_is_refused_and_the_token_stays_open(box, body, cause):
    token = box.client.tokens.create()
    refused = box.request("POST", token.callback_url, data=body)
    assert refused.status_code == 400
    assert cause in refused.json["error"]["message"]
    assert box.request("POST", token.callback_url, json=None, data="null").json["won"]


def test_an_output_must_fit_the_model(box):
    token = box.client.tokens.create(model=Quote)
    for wrong in ({"price": "-5"}, {"prize": "5"}, None):
        with pytest.raises(InvalidInput):
            box.client.tokens.complete(token.id, wrong)
    assert box.request("POST", token.callback_url, json={"price": 0}).json["error"]["fields"] == {
        "price": "Input should be greater than 0"
    }
    assert box.client.tokens.complete(token.id, Quote(price=Decimal("5.10"))).token.output == {
        "price": "5.10"
    }


def test_an_altered_callback_url_is_refused(box):
    one, two = box.client.tokens.create(), box.client.tokens.create()
    for url in (one.callback_url[:-1], one.callback_url.replace(one.id, two.id)):
        assert box.request("POST", url, json=1).status_code == 404
    assert {token.status for token in box.client.tokens.list()} == {"pending"}


def test_no_read_gives_a_callback_url(box):
    token = box.client.tokens.create()
    secret = token.callback_url.rpartition("/")[2]
    assert box.client.tokens.get(token.id).callback_url is None
    assert secret not in repr([token, *box.client.tokens.list()])
    assert not [call for call in box.log if secret in repr(call.params)]


def test_rotating_the_key_breaks_no_url(box):
    old = box.client.tokens.create(idempotency_key="k")
    box.kit.aws("secretsmanager").put_secret_value(
        SecretId=box.settings.link_key, SecretString="new" * 20
    )
    box.kit.cache.clear()
    assert box.client.tokens.create(idempotency_key="k").callback_url == old.callback_url
    for token in (old, box.client.tokens.create()):
        assert box.request("POST", token.callback_url, json=1).json["won"]


def test_only_allowed_origins_may_post_from_a_browser():
    with Sandbox(allowed_origins=["https://app.example.com"]) as box:
        url = box.client.tokens.create().callback_url
        other = box.request("POST", url, json=1, headers={"origin": "https://other.example.com"})
        assert other.status_code == 403
        for method in ("OPTIONS", "POST"):
            reply = box.request(method, url, json=1, headers={"origin": "https://app.example.com"})
            assert reply.headers["access-control-allow-origin"] == "https://app.example.com"
        assert reply.json["won"]


def test_an_idempotency_key_gives_the_first_token_for_its_lifetime(box):
    def create():
        return box.client.tokens.create(idempotency_key="order-1", idempotency_key_ttl="1h")

    first, again = create(), create()
    assert (again.id, again.is_cached, first.is_cached) == (first.id, True, False)
    box.advance("61m")
    later = create()
    assert later.id != first.id
    assert [t.id for t in box.client.tokens.list(idempotency_key="order-1")] == [later.id, first.id]


@pytest.mark.parametrize("after", [True, False])
def test_two_creates_with_one_key_make_one_token(box, after):
    made = []

    def create(_=None):
        made.append(box.client.tokens.create(idempotency_key="k"))

    box.faults.on(create, "dynamodb", "PutItem", after=after, times=1)
    create()
    assert made[0].id == made[1].id
    assert sorted(token.is_cached for token in made) == [False, True]


def test_a_create_that_died_half_way_is_finished_by_the_next(box):
    box.faults.crash("dynamodb", "PutItem", after=True)
    with pytest.raises(Crash):
        box.client.tokens.create(idempotency_key="k")
    token = box.client.tokens.create(idempotency_key="k")
    assert [each.id for each in box.client.tokens.list()] == [token.id]


def test_list_filters_and_pages(box):
    tokens = box.client.tokens
    old = tokens.create(tags=["a", "b"], timeout="1h")
    box.clock.move("2h")
    rest = [tokens.create(tags="a").id for _ in range(110)]
    tokens.cancel(rest[0])
    assert [t.id for t in tokens.list(tags="a")] == [*reversed(rest), old.id]
    assert [t.id for t in tokens.list(status="Timed out")] == [old.id]
    assert [t.id for t in tokens.list(tags=["a", "b"])] == [old.id]
    assert [t.id for t in tokens.list(until="1h")] == [old.id]
    assert len(list(tokens.list(status="pending", since="1h"))) == 109
    with pytest.raises(InvalidInput, match="pending, completed"):
        tokens.list(status="open")


def test_extend_moves_the_timer(box):
    tokens = box.client.tokens
    token = tokens.create(timeout="1h")
    with pytest.raises(InvalidInput, match="forward"):
        tokens.extend(token.id, "1m")
    tokens.extend(token.id, "3h")
    box.advance("2h")
    assert tokens.get(token.id).status == "pending"
    box.advance("1h")
    assert not box.schedules
    with pytest.raises(Conflict, match="timed out"):
        tokens.extend(token.id, "1d")


def test_an_answer_deletes_the_timer(box):
    token = box.client.tokens.create()
    box.settle()
    assert len(box.schedules) == 1
    box.client.tokens.complete(token.id, 1)
    box.settle()
    assert not box.schedules


@pytest.mark.parametrize(
    ("timeout", "seconds"),
    [
        ("90s", 90),
        ("1h30m", 5400),
        ("24 hours", 86400),
        ("P2D", 172800),
        ("pt1h30m", 5400),
        (" 1 Day, 2 Hours and 3 mins ", 93780),
        ("1.5h", 5400),
        ("2W", 1209600),
        ("1H30M", 5400),
        (timedelta(minutes=2), 120),
    ],
)
def test_timeouts_as_people_write_them(box, timeout, seconds):
    token = box.client.tokens.create(timeout=timeout)
    assert (token.deadline - token.created_at).total_seconds() == pytest.approx(seconds, abs=5)


@pytest.mark.parametrize(
    ("timeout", "cause"),
    [
        ("soon", "not a duration"),
        ("", "not a duration"),
        (30, "no unit"),
        ("30", "not a duration"),
        ("-1h", "not a duration"),
        ("0s", "longer than zero"),
        ("1,5h", "not a duration"),
        ("3M", "minutes or months"),
        ("P1M", "months"),
        ("9" * 50 + "d", "100 years"),
        (datetime(2020, 1, 1, tzinfo=UTC), "in the past"),
        ("2090-01-01", "no time zone"),
    ],
)
def test_a_bad_timeout_is_refused(box, timeout, cause):
    with pytest.raises(InvalidInput, match=cause):
        box.client.tokens.create(timeout=timeout)
    assert not list(box.client.tokens.list())


def test_a_week_by_default_and_for_ever_on_request(box):
    default, endless = box.client.tokens.create(), box.client.tokens.create(timeout=None)
    box.advance("6d23h")
    assert box.client.tokens.get(default.id).status == "pending"
    box.advance("1000d")
    assert box.client.tokens.get(default.id).status == "timed_out"
    assert box.client.tokens.complete(endless.id, 1).won


def test_an_unknown_id_is_named_and_nothing_is_made(box):
    for unknown in ("nope", "tok_" + "0" * 24, None):
        with pytest.raises(NotFound, match=repr(unknown)):
            box.client.tokens.complete(unknown, 1)
    assert ("dynamodb", "UpdateItem") not in box.calls


def test_an_approval_cannot_be_settled_as_a_token(box):
    approval = box.client.approvals.create("Pay?", to=LEAD, notify=False)
    secret = box.client.approvals.link(approval.id, LEAD).rpartition("/")[2]
    for act in (lambda i: box.client.tokens.complete(i, True), box.client.tokens.cancel):
        with pytest.raises(NotAllowed, match="is an approval"):
            act(approval.id)
    assert box.request("POST", f"/t/{approval.id}/{secret}", json=True).status_code == 404
    assert box.client.approvals.get(approval.id).status == "pending"
