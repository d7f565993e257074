"""A reply in a thread: streamed while that works, and posted whole in its place if it does not."""

import re
from contextlib import suppress
from typing import Any

from waitpoint._core.clock import DAY
from waitpoint.channels._channel import Reply
from waitpoint.channels._errors import ChannelRefused, RateLimited
from waitpoint.channels._slack import posting
from waitpoint.channels._slack.api import Api
from waitpoint.channels._text import cut

Ref = dict[str, Any]  # the streamed message's ts, and whether it can still be appended to

# A stream cannot be told not to fetch previews, and a model can put a secret in an address.
_ADDRESS = re.compile(r"://|\w\.[a-z]{2,}[/?]|\w\.[\w-]{1,63}\.[a-z]{2}", re.IGNORECASE)


def send(api: Api, where: posting.Where, reply: Reply, ref: Ref | None) -> Ref:
    ts, may_stream = ref["ts"] if ref else None, not _ADDRESS.search(reply.text)
    if ref is None and may_stream and not reply.done:
        ts = _start(api, where, reply)
        return {"ts": ts, "streaming": ts is not None}
    if ref and ref["streaming"] and may_stream and reply.added is not None:
        # Slack ends a stream by itself after some minutes, and when someone presses stop.
        with suppress(ChannelRefused):
            _append(api, where, reply, ts, reply.added)
            return ref
    if reply.done:
        _post(api, where, reply)
    if reply.done and ts:
        with suppress(ChannelRefused):
            _append(api, where, reply, ts, "")
        with suppress(ChannelRefused):
            api("chat.delete", channel=where["channel"], ts=ts)
    return {"ts": ts, "streaming": False}


def _post(api: Api, where: posting.Where, reply: Reply) -> None:
    if reply.again and posting.find(api, where, api.kit.clock.now() - DAY, reply.id):
        return
    api(
        "chat.postMessage",
        **where,
        **posting.QUIET,
        text=cut(reply.text, 3000).replace(">", "&gt;"),
        blocks=[{"type": "markdown", "text": reply.text}],
        metadata=posting.marked(reply.id),
    )


def _start(api: Api, where: posting.Where, reply: Reply) -> str | None:
    recipient = {"recipient_user_id": reply.to, "recipient_team_id": api.me()["team_id"]}
    with suppress(ChannelRefused, RateLimited):  # It is then posted when it is finished.
        return str(api("chat.startStream", **where, **recipient, markdown_text=reply.text)["ts"])
    return None


def _append(api: Api, where: posting.Where, reply: Reply, ts: object, text: str) -> None:
    message = {"channel": where["channel"], "ts": ts, "markdown_text": text or None}
    if reply.done:
        status = "processing" if reply.kind == "text" else "active"
        api("chat.stopStream", **message, session_status=status)
    else:
        api("chat.appendStream", **message)
