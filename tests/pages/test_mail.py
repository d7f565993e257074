import pytest

from support.mail import link_in, mail_to, text_of
from support.pages import Page, ask, someone


def events(box, approval):
    return [entry.event for entry in box.client.audit.list(approval)]


def test_each_recipient_gets_the_details_and_one_link_of_their_own(box):
    people = [someone(), someone()]
    details = {"payee": "Zoë", "invoice": "https://example.com/1", "lines": [{"cost": 5}]}
    approval, _ = ask(box, "Pay Zoë?", details=details, to=people)
    mails = [mail for person in people for mail in mail_to(box, person)]
    assert len({link_in(mail) for mail in mails}) == len(mails) == 2
    for mail in mails:
        html = Page(text_of(mail, "html"))
        assert mail["Subject"] == "Approval needed: Pay Zoë?"
        assert html.values("href") == [link_in(mail)]
        assert "Payee Zoë Invoice https://example.com/1 Lines Cost 5" in html.text
        assert "Payee: Zoë" in text_of(mail)
    sent = [call.params for call in box.log if call.operation == "SendEmail"][-1]
    assert sent["EmailTags"] == [{"Name": "approval", "Value": approval}]
    assert events(box, approval) == ["requested", "notified", "notified"]


@pytest.mark.parametrize(
    "title", ["Hi\r\nBcc: x@example.com", "=?utf-8?q?Hi=0D=0ABcc:_x@example.com?=", "é" * 500]
)
def test_a_title_cannot_write_headers(box, title):
    ask(box, title)
    assert box.mail[-1]["Bcc"] is None
    assert box.mail[-1]["Subject"].endswith(" ".join(title.split())[-17:])


def test_details_cannot_pass_for_the_link(box):
    _, link = ask(box, "https://example.com/a", details="\nhttps://example.com/b\n")
    assert link.startswith(box.url)


def test_reminders_stop_at_the_decision(box):
    to = someone()
    approval, _ = ask(box, "Ship?", to=to, remind="1h")
    box.advance("90m")
    with box.faults.hold("queue"):
        box.advance("1h")
        box.client.approvals.decide(approval, "approve", by=to)
    box.advance("3h")
    assert [mail["Subject"] for mail in mail_to(box, to)] == [
        "Approval needed: Ship?",
        "Reminder: Ship?",
    ]
    assert events(box, approval) == ["requested", "notified", "reminded", "decided"]


def test_a_job_that_comes_again_sends_nothing_more(box):
    to = someone()
    ask(box, to=to)
    batch = [call for call in box.log if call.operation == "SendMessageBatch"][-1]
    box.kit.aws("sqs").send_message_batch(**batch.params)
    box.settle()
    assert len(mail_to(box, to)) == 1


def test_a_refusal_goes_on_the_record_and_is_not_tried_again(box):
    rule = box.faults.fail("sesv2", "SendEmail", code="MessageRejected", status=400, times=None)
    approval = box.client.approvals.create("Ship?", to=someone()).id
    box.advance("1h")
    last = list(box.client.audit.list(approval))[-1]
    assert (last.event, last.reason, rule.hits) == ("notification_failed", "MessageRejected", 1)


def test_throttled_mail_is_sent_later(box):
    to = someone()
    box.faults.fail("sesv2", "SendEmail", code="TooManyRequestsException", status=429, times=2)
    approval = box.client.approvals.create("Ship?", to=to).id
    box.advance("5m")
    box.errors.clear()
    assert len(mail_to(box, to)) == 1
    assert events(box, approval) == ["requested", "notified"]
