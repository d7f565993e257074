"""Runs the refund example on the sandbox. Without a terminal, it plays the approver as well."""

import sys
import time
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import urlencode, urljoin
from urllib.request import ProxyHandler, build_opener

from waitpoint_cli.dev import mailbox, pages
from waitpoint_cli.dev.project import Project
from waitpoint_local import Sandbox


class Form(HTMLParser):
    """What a browser would send back from a page's form, besides the button."""

    def __init__(self, page: str) -> None:
        super().__init__()
        self.action = ""
        self.fields: dict[str, str] = {}
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if tag == "form":
            self.action = given.get("action", "")
        elif tag == "input" and given.get("type") == "hidden":
            self.fields[given["name"]] = given["value"]


def approve(link: str) -> None:
    browser = build_opener(ProxyHandler({}))
    with browser.open(link, timeout=30) as page:
        form = Form(page.read().decode())
    answer = urlencode(form.fields | {"decision": "approve"}).encode()
    browser.open(urljoin(link, form.action), answer, timeout=30).close()


def announce(box: Sandbox, told: int) -> int:
    """Print the mail after the first `told`. Gives how much there is now."""
    new = box.mail[told:]
    for message in new:
        print(f"\nEmail to {message['To']}: {message['Subject']}")
        print(f"  {mailbox.link_in(box, message)}")
    return told + len(new)


def play(box: Sandbox) -> None:
    told = announce(box, 0)
    print("\nNobody answers for 24 hours.")
    box.advance("24h")
    announce(box, told)
    print("\nThe manager opens the link and approves.")
    approve(mailbox.link_in(box, box.mail[-1]) or sys.exit("The email has no link."))
    box.settle()


def watch(box: Sandbox, run_id: str) -> None:
    with pages.serve(box, "support") as url:
        told = announce(box, 0)
        print("\nOpen that link and decide. Or skip 24 hours in the mailbox, to ask the manager:")
        print(f"  {url}\n\nWaiting. Ctrl-C stops.")
        while box.client.runs.get(run_id).status in ("running", "waiting"):
            time.sleep(0.25)
            told = announce(box, told)
        time.sleep(2)  # lets the browser load the page that confirms the decision


def main() -> int:
    attended = sys.stdin.isatty() and sys.stdout.isatty()
    with Sandbox(Project(str(Path(__file__).parent / "refund")).app, live=attended) as box:
        run = box.client.runs.start("refund", {"order": "A1", "amount": "20.00"})
        print(f"A refund of 20.00 for order A1 needs approval. Its run is {run.id}.")
        box.settle()
        if attended:
            watch(box, run.id)
        else:
            play(box)
        run = box.client.runs.get(run.id)
    print(f"\nRun {run.status}: {run.result or run.error}")
    return 0 if run.status == "completed" else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("\nStopped before anyone decided.")
