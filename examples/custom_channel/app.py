"""A channel for an in-house chat tool, and a workflow that asks in one of its rooms."""

import json
import os
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import waitpoint
from waitpoint import App, Delivery, Run, sources
from waitpoint.channels import Card, Channel, ChannelRefused, Click, Message, Reply, Stop


class TeamChat(Channel):
    def __init__(self, id: str, url: str) -> None:
        super().__init__(id, sources.custom(signature="x-chat-signature", id="event.id"))
        self.url = url

    def read(self, delivery: Delivery) -> Message | Click | Stop | None:
        event = delivery.event
        if event["type"] == "message":
            return Message(event["room"], event["id"], event["user"], event["text"])
        if event["type"] == "click":
            return Click(**event["value"], by=event["user"], place=event["room"])
        return Stop(event["room"], event["user"]) if event["type"] == "stop" else None

    def send(self, thread: str, reply: Reply, ref: Any) -> Any:
        return self.call({"id": ref, "room": thread, "text": reply.text})

    def post(self, place: str, card: Card) -> Any:
        return self.call({"room": place, "text": card.markdown, "buttons": buttons(card)})

    def update(self, ref: Any, card: Card) -> None:
        self.call({"id": ref, "text": card.markdown, "buttons": buttons(card)})

    def collapse(self, ref: Any, card: Card) -> None:
        self.call({"id": ref, "text": card.markdown, "buttons": {}})

    def tell(self, place: str, user: str, text: str, card: Card | None) -> None:
        self.call({"room": place, "only_for": user, "text": self.escape(text)})

    def call(self, message: dict[str, Any]) -> Any:
        """Post a message, or edit the one with that id. Gives its id."""
        headers = {"authorization": f"Bearer {waitpoint.secret(f'{self.id}-token')}"}
        try:
            with urlopen(Request(self.url, json.dumps(message).encode(), headers), timeout=10) as r:
                return json.load(r)["id"]
        except HTTPError as error:
            if error.code in (400, 403, 404):
                raise ChannelRefused(f"The chat tool answered {error.code}.") from None
            raise  # Anything else is tried again.


def buttons(card: Card) -> dict[str, Any]:
    """By label: what the tool sends back when the button is pressed."""
    this = {"approval": card.id, "version": card.version}
    yes = this | {"decision": "approve"}
    choices = {f"{n + 1}. {label}": yes | {"choice": n} for n, label in enumerate(card.options)}
    return (choices or {"Approve": yes}) | {"Deny": this | {"decision": "reject"}}


app = App("releases", groups={"leads": ["team:ana", "team:ben"]})
chat = app.channel(
    TeamChat("team", os.environ.get("CHAT_URL", "https://chat.example.com/messages"))
)


@app.workflow
def release(run: Run, version: str) -> str:
    decision = run.ask("Release it?", {"version": version}, to="group:leads", post_to="team:ops")
    return decision.outcome
