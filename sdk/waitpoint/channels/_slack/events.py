"""Slack's events and clicks, read. A place is a conversation's id, with "/<ts>" for a thread."""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from waitpoint._core.clock import SECOND, to_datetime
from waitpoint.channels import _http
from waitpoint.channels._channel import Click, Message, Stop
from waitpoint.channels._slack.api import Api
from waitpoint.channels._slack.blocks import ACTION
from waitpoint.channels._slack.dialog import CALLBACK

if TYPE_CHECKING:
    from waitpoint.agents._messages import Attachment

_SAID = (None, "file_share", "thread_broadcast")
_READABLE = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")
_THUMBNAILS = ("thumb_1024", "thumb_960", "thumb_720", "thumb_480", "thumb_360")


def click(event: dict[str, Any]) -> Click | None:
    action = next(iter(event.get("actions") or [{}]))
    if event.get("type") != "block_actions" or not action.get("action_id", "").startswith(ACTION):
        return None
    value, thread = json.loads(action["value"]), event.get("message", {}).get("thread_ts")
    # A card that has replies is the root of a thread, but is itself shown in the channel.
    in_thread = thread and thread != event["message"]["ts"]
    return Click(
        value["approval"],
        value["version"],
        event["user"]["id"],
        value.get("decision"),
        event["container"]["channel_id"] + (f"/{thread}" if in_thread else ""),
        choice=value.get("choice"),
        note=value.get("note"),
        edits=value.get("edits"),
    )


def is_submission(event: dict[str, Any]) -> bool:
    return event.get("type") == "view_submission" and event["view"].get("callback_id") == CALLBACK


def stop(event: dict[str, Any]) -> Stop | None:
    if event.get("type") != "agent_session_stopped" or not event.get("thread_ts"):
        return None
    return Stop(f"{event['channel']}/{event['thread_ts']}", event["user"], _time(event["event_ts"]))


def is_from_a_person(event: dict[str, Any]) -> bool:
    """Not an edit, a notice or any bot's post: two bots would answer each other for ever."""
    is_said = event.get("type") in ("message", "app_mention") and event.get("subtype") in _SAID
    return is_said and "user" in event and not event.get("bot_id")


def message(api: Api, event: dict[str, Any]) -> Message | None:
    me, text = api.me()["user_id"], event.get("text") or ""
    direct, tag = event.get("channel_type") == "im", rf"<@{me}(\|[^>]*)?>"
    addressed = direct or event["type"] == "app_mention" or bool(re.search(tag, text))
    if event["user"] == me or not (addressed or "thread_ts" in event):
        return None
    text = re.sub(rf"^\s*{tag}[\s,:]*", "", text)
    return Message(
        thread=f"{event['channel']}/{event.get('thread_ts') or event['ts']}",
        # A mention comes as two events, each with retries. All have the message's timestamp.
        id=event["ts"],
        by=event["user"],
        text=text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"),
        addressed=addressed,
        private=direct,
        files=_files(api, event.get("files", [])),
        at=_time(event["ts"]),
    )


def _files(api: Api, files: list[dict[str, Any]]) -> Iterator["Attachment | str"]:
    for file in files:
        name, kind, size = file.get("name") or "file", file.get("mimetype"), file.get("size", 0)
        url = file.get("url_private")
        if kind != "application/pdf" and size > _http.MAX_IMAGE_BYTES:
            url = next((file[each] for each in _THUMBNAILS if each in file), None)
        elif size > _http.MAX_BYTES:
            url = None
        if kind not in _READABLE:
            yield _http.left_out(name, "only images and PDFs can be read")
        elif url is None:
            yield _http.left_out(name, "it is too large")
        else:
            yield _http.attachment(name, url, api.token, ("https://files.slack.com", api.url))


def _time(ts: str) -> datetime:
    return to_datetime(int(Decimal(ts) * SECOND))
