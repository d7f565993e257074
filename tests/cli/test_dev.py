import json
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from support.cli import waitpoint
from waitpoint_cli.dev import pages
from waitpoint_local import Sandbox

ROOT = Path(__file__).parents[2]
ORDER = '{"order": "A1", "amount": "20"}'


def test_a_waiting_run_outlasts_a_kill_and_new_code_is_announced(project, start_dev):
    def run(key, *more):
        options = ("--input", ORDER, "--key", key, "--state", project / ".waitpoint", "--json")
        return json.loads(waitpoint(None, "run", "refund", *options, *more).stdout)

    dev = start_dev(project)
    run("answered")
    link = dev.next_link()
    run("ignored")
    (project / "src/app.py").write_text((project / "src/app.py").read_text() + "\n")
    assert dev.read(r"(\S+) changed. Restart") == "app.py"
    dev.kill()

    dev = start_dev(project)
    assert dev.read(r"Open runs +(\d+)") == "2"
    dev.approve(link)
    assert run("answered", "--wait")["result"] == "refunded"
    assert dev.read(r"completed: (\w+)") == "refunded"
    page = dev.http.get(dev.mailbox)
    assert "Refund this order?" in page.text
    dev.http.post(page.url.join("/skip"), data={"by": "24h"}).raise_for_status()
    assert run("ignored")["result"] == "timed_out"
    dev.process.terminate()
    assert dev.process.wait() == 0


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (None, "waitpoint init"),
        ("def broken(:", "SyntaxError"),
        ("x = 1\nimport not_installed", "line 2"),
        ("import waitpoint\nshop = waitpoint.App('shop')", ":shop"),
    ],
)
def test_an_app_that_cannot_be_loaded_is_explained(tmp_path, monkeypatch, code, cause):
    monkeypatch.setattr(sys, "path", list(sys.path))
    name = f"app_{abs(hash(tmp_path))}.py"
    if code:
        (tmp_path / name).write_text(code)
    result = waitpoint(None, "dev", name, "--source", tmp_path)
    assert result.exit_code in (2, 3)
    assert cause in result.stderr


@pytest.fixture
def served():
    with Sandbox() as box, pages.serve(box, "shop", port=0) as url:
        yield box, httpx.URL(url)


@pytest.mark.parametrize(
    ("has_key", "headers", "status"),
    [
        (True, {"sec-fetch-site": "same-origin"}, 303),
        (False, {}, 403),
        (True, {"sec-fetch-site": "same-site"}, 403),
        (True, {"origin": "https://other.example"}, 403),
        (True, {"origin": "null"}, 403),
        (True, {"host": "rebound.example"}, 403),
    ],
)
def test_only_its_own_page_can_skip_time(served, has_key, headers, status):
    box, url = served
    with httpx.Client(trust_env=False) as browser:
        browser.get(url if has_key else url.copy_with(query=b"key=wrong"))
        response = browser.post(url.join("/skip"), data={"by": "1h"}, headers=headers)
    assert (response.status_code, bool(box.clock.offset)) == (status, status == 303)


@pytest.mark.browser
def test_the_mailbox_in_a_browser(served, browser):
    box, url = served
    page = browser.new_page()
    page.goto(str(url))
    page.get_by_role("heading", name="No mail yet").wait_for()
    title = "<img src=x onerror=alert(1)> Ship it?"
    approval = box.client.approvals.create(title, to="lead@example.com", timeout="2h")
    box.settle()
    page.get_by_role("heading", name=title).wait_for()
    with page.context.expect_page() as opened:
        page.frame_locator("iframe").get_by_role("link").first.click()
    opened.value.get_by_role("button", name="Approve").wait_for()

    page.get_by_label("Time to skip").fill("a while")
    page.keyboard.press("Enter")
    assert "is not a duration" in page.get_by_role("alert").inner_text()
    with page.expect_navigation():
        page.get_by_role("button", name="+24 hours").click()
    assert box.client.approvals.get(approval.id).status == "timed_out"
    with page.expect_navigation() as console:
        page.get_by_role("link", name="Console").click()
    assert console.value.status == 200


def test_the_demo_plays_the_approver_without_a_terminal():
    done = subprocess.run(
        [sys.executable, ROOT / "examples/demo.py"], input="", capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.index("lead@example.com") < done.stdout.index("manager@example.com")
    assert done.stdout.count("Paying 20.00") == 1
    assert done.stdout.endswith("Run completed: refunded\n")
