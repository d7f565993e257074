"""Stands in for your own backend: serves the chat page and mints its access tokens.

It signs everyone in as the same member of staff, so it listens on this machine only.
"""

import os
from pathlib import Path
from uuid import UUID

from flask import Flask, Response, request, send_file

import waitpoint

HERE = Path(__file__).parent
site = Flask(__name__)
site.config["TRUSTED_HOSTS"] = ["localhost", "127.0.0.1"]


@site.get("/")
def page() -> Response:
    return send_file(HERE / "chat.html")


@site.post("/token")
def token() -> dict[str, str]:
    # A real backend takes the person from its session. Their id is part of the key, so that
    # nobody can ask for a token to someone else's conversation.
    person = "user:demo"
    key = f"{person}/{request.args.get('chat', type=UUID)}"
    access = waitpoint.Client().conversations.token("support", key, by=person, roles=["support"])
    return {"url": access.url, "token": access.token, "expires_at": access.expires_at.isoformat()}


if __name__ == "__main__":
    if "WAITPOINT_STACK" not in os.environ:
        # Where `waitpoint dev` says how to reach it.
        os.environ["WAITPOINT_CONFIG"] = (HERE / ".waitpoint/settings.json").read_text("utf-8")
    site.run("127.0.0.1", 8000)
