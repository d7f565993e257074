"""A rig around the app with every feature, with the tests' stand-ins for Slack and Linear."""

import dataclasses
import json
import os
import sys
from importlib import import_module, reload
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import flows
from rig import HERE, Rig

from waitpoint import sources
from waitpoint_cli.connect import SETTINGS

sys.path.append(str(HERE.parent / "tests"))

from support.linear import CLIENT, FakeLinear
from support.slack import FakeSlack


class World(Rig):
    def __init__(self) -> None:
        self.slack, self.linear = FakeSlack().__enter__(), FakeLinear().__enter__()
        urls = {"SLACK_URL": self.slack.url, "LINEAR_URL": self.linear.url, "LINEAR_CLIENT": CLIENT}
        os.environ.update(urls)
        super().__init__(reload(import_module("everything.app")).app, "everything")
        self.environment = urls
        self.users_imports = ["pydantic_ai", "pydantic_ai.models.function"]
        for stand_in in (self.slack, self.linear):
            self._stack.push(stand_in)
            stand_in.connect(self)
        self.client.secrets.set("hub", "secret")
        self.folder = Path(self._stack.enter_context(TemporaryDirectory()))
        (self.folder / SETTINGS).write_text(json.dumps(dataclasses.asdict(self.settings)))

    def command(self, *arguments: str) -> None:
        self.cli(*arguments, "--state", str(self.folder))

    def file(self, value: Any) -> str:
        path = self.folder / "value.json"
        path.write_text(json.dumps(value))
        return str(path)

    def http(self, method: str, url: str, **options: Any) -> Any:
        return flows.ok(self.request(method, url, signed=url.startswith("/v1"), **options))

    def deliver(self, event: Any) -> None:
        signed = sources.sign(sources.github(), "secret", event)
        self.http("POST", "/hooks/hub", data=signed.body, headers=signed.headers)

    def chat_history(self, key: str) -> None:
        access = self.client.conversations.token("helper", key, by="user:1")
        headers = {"authorization": f"Bearer {access.token}"}
        self.http("GET", f"{access.url}/main/messages", headers=headers)
