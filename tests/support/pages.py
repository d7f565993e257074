"""An app whose approvals use every kind of page, and ways to use those pages."""

import itertools
from datetime import date
from decimal import Decimal
from html.parser import HTMLParser
from typing import Literal

from pydantic import BaseModel, Field

from support.mail import link_in, mail_to
from waitpoint import App, Run

FINANCE = ["ana@example.com", "ben@example.com", "cho@example.com"]
app = App("pages", groups={"finance": FINANCE})
_people = itertools.count()


class Line(BaseModel):
    item: str = Field(min_length=1)
    quantity: int = Field(gt=0)
    price: Decimal


class Address(BaseModel):
    city: str = Field(min_length=2)
    postcode: str


class Refund(BaseModel):
    order: str
    amount: Decimal = Field(gt=0, le=5000)
    currency: str = "USD"
    reason: str = ""
    pay_on: date = date(2031, 3, 31)
    address: Address | None = None
    lines: list[Line] = Field(default_factory=list)


class Shipment(BaseModel):
    carrier: Literal["DHL", "UPS"]
    cost: Decimal = Field(description="Including tax.")
    leaves_on: date
    insured: bool = False
    comment: str | None
    stops: list[str]


class Review(BaseModel):
    refund: Refund
    options: dict


@app.workflow
def review(run: Run, request: Review) -> dict:
    decision = run.ask("Refund this order?", details=request.refund, **request.options)
    return {"outcome": decision.outcome, "details": decision.details, "note": decision.note}


@app.workflow
def ship(run: Run, to: str) -> Shipment | None:
    decision = run.form("How should this ship?", Shipment, to=to)
    return decision.details if decision.approved else None


@app.workflow
def pick(run: Run, request: dict) -> dict:
    decision = run.choose("Which banner?", request["options"], to=request["to"])
    return {"outcome": decision.outcome, "choice": decision.choice}


def someone():
    """An address that no other test uses, so that tests can share a sandbox."""
    return f"person{next(_people)}@example.com"


def start(box, workflow, request, to):
    """Start a run. Gives a way to read its result, and the link that `to` was sent."""
    run = box.client.runs.start(workflow, request)
    box.settle()

    def result():
        box.settle()
        return box.client.runs.get(run.id).result

    return result, link_in(mail_to(box, to)[-1])


def ask(box, title="Refund this order?", **options):
    """An approval outside any run, and the link in the last mail about it."""
    approval = box.client.approvals.create(title, **{"to": someone()} | options)
    box.settle()
    return approval.id, link_in(box.mail[-1])


def sign_in(box, http, address):
    http.post(f"{box.url}/sign-in", data={"email": address})
    box.settle()
    return http.post(link_in(mail_to(box, address)[-1]), follow_redirects=True)


def is_signed_in(box, http):
    return "Waiting for you" in http.get(f"{box.url}/inbox").text


class Page(HTMLParser):
    """A page's text and tags, and the fields that a browser would post from it."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.fields, self.text, self._open = [], {}, "", (None, {})
        self.feed(getattr(html, "text", html))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        self.tags.append((tag, attrs))
        if tag == "option" and ("selected" in attrs or self._open[1]["name"] not in self.fields):
            self.fields[self._open[1]["name"]] = attrs["value"]
        if tag == "input" and "name" in attrs and (attrs["type"] != "radio" or "checked" in attrs):
            self.fields[attrs["name"]] = attrs["value"]
        if tag in ("style", "textarea", "select"):
            self._open = tag, attrs

    def handle_endtag(self, tag):
        if tag == self._open[0]:
            self._open = None, {}

    def handle_data(self, data):
        if self._open[0] == "textarea":
            self.fields[self._open[1]["name"]] = data.removeprefix("\n")
        elif self._open[0] is None:
            self.text += f" {data}"

    def values(self, attribute, tag=None):
        return [a[attribute] for t, a in self.tags if attribute in a and tag in (None, t)]

    @property
    def invalid(self):
        return [attrs["name"] for _, attrs in self.tags if "aria-invalid" in attrs]


def press(http, page, button="decision=approve", **typed):
    """Post a page's form as a browser would. `edit__lines__0__price` is edit.lines.0.price."""
    fields = Page(page).fields | {name.replace("__", "."): text for name, text in typed.items()}
    return http.post(page.url, data=fields | dict([button.split("=")]))
