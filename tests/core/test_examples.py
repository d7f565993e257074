import re
import runpy

import pytest
from flask import Flask

from support.flows import LEAD, MANAGER, settled, start
from support.mail import link_in
from support.programs import ROOT
from waitpoint_local import Sandbox


def example(name):
    return runpy.run_path(str(ROOT / "examples" / name / "app.py"))


@pytest.mark.parametrize(
    ("decision", "result", "payments"),
    [("approve", "refunded", 1), ("reject", "rejected", 0), (None, "expired", 0)],
)
def test_the_refund_goes_to_the_manager_after_a_day(decision, result, payments, capsys):
    with Sandbox(example("refund")["app"]) as box:
        run = start(box, "refund", {"order": "A1", "amount": "20"})
        box.advance("24h")
        assert [mail["to"] for mail in box.mail] == [LEAD, MANAGER]
        late, link = map(link_in, box.mail)
        assert box.request("POST", late, data={"decision": "approve"}).status_code == 409
        for _ in range(2 if decision else 0):
            box.request("POST", link, data={"decision": decision})
        box.advance("24h")
        assert settled(box, run).result == result
    assert capsys.readouterr().out.count("Paying 20 for order A1") == payments


def test_the_review_screen_answers_as_the_signed_in_user(box):
    site = Flask("site")
    site.secret_key = "test"
    site.register_blueprint(example("review_screen")["review"])
    mine = box.client.approvals.create("Publish <b>this</b>?", {"post": 7}, to="role:editor").id
    other = box.client.approvals.create("Pay?", to="role:finance").id
    browser = site.test_client()
    with browser.session_transaction() as session:
        session.update(user_id=42, roles=["editor"])

    page = browser.get("/review").text
    assert "Publish &lt;b&gt;this" in page
    assert "Pay?" not in page
    form = {"decision": "approve", "csrf": re.search(r'name="csrf" value="(\w+)"', page)[1]}
    assert "not among" in browser.post(f"/review/{other}", data=form, follow_redirects=True).text
    browser.post(f"/review/{mine}", data=form)
    assert box.client.approvals.get(mine).decision.by == "user:42"
