"""The support agent's page in Chromium, served from another origin than the API."""

import runpy
import sys

import pytest
from playwright.sync_api import expect

from support.programs import ROOT
from waitpoint_local import Sandbox
from waitpoint_local.server import Server

EXAMPLE = ROOT / "examples/support_agent"


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    monkeypatch.delenv("SUPPORT_MODEL", raising=False)
    yield lambda name: runpy.run_path(str(EXAMPLE / f"{name}.py"))
    sys.modules.pop("scripted", None)


@pytest.mark.browser
def test_the_page_approves_denies_supersedes_and_outlasts_a_reload(browser, example, tmp_path):
    site = Server()
    site.serve(example("serve")["site"])
    expect.set_options(timeout=30_000)
    with Sandbox(example("app")["app"], live=True, allowed_origins=[site.url]) as box:
        page = browser.new_page(viewport={"width": 760, "height": 1100})
        page.goto(site.url)
        replies = page.locator(".assistant")

        def say(text):
            page.get_by_label("Message").fill(text)
            page.keyboard.press("Enter")

        say("Refund 20 for A1 <img src=x>")
        page.get_by_role("button", name="Approve").click()
        expect(replies.last).to_contain_text("[Scripted model] Refunded 20 for order A1")
        assert page.locator("img").count() == 0

        say("Refund 30 for A1")
        expect(page.get_by_role("button", name="Deny")).to_be_visible()
        say("Make it 25 instead")
        expect(page.get_by_text("Superseded by your next message")).to_be_visible()
        expect(page.get_by_text("amount: 25")).to_be_visible()
        page.reload()
        page.get_by_label("Reason").fill("Not twice")
        page.screenshot(path=tmp_path / "asking.png")
        page.get_by_role("button", name="Deny").click()
        expect(replies.last).to_contain_text("Not twice")

        say("Refund B2")
        expect(page.get_by_text("Waiting for someone else")).to_be_visible()
        assert page.get_by_role("button", name="Approve").count() == 0
        (approval,) = box.client.approvals.list()
        box.client.approvals.decide(
            approval.id, "approve", by="manager@example.com", edits={"amount": "850"}
        )
        expect(replies.last).to_contain_text("Refunded 850 for order B2")
        page.close()
        assert box.errors == []
    site.close()
