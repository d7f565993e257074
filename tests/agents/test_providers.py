"""The example on real provider clients, which talk to a stand-in on loopback."""

import json
import runpy
import struct
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.programs import ROOT

ARGUMENTS = json.dumps({"order": "A1", "amount": "20"})


def bedrock(calls):
    def frame(name, payload):
        fields = {":message-type": "event", ":event-type": name}
        headers = b"".join(
            bytes([len(k)]) + k.encode() + struct.pack(">BH", 7, len(v)) + v.encode()
            for k, v in fields.items()
        )
        body = json.dumps(payload).encode()
        data = struct.pack(">II", len(headers) + len(body) + 16, len(headers))
        data += struct.pack(">I", zlib.crc32(data)) + headers + body
        return data + struct.pack(">I", zlib.crc32(data))

    block = {"contentBlockIndex": 0}
    start = {"start": {"toolUse": {"toolUseId": "t1", "name": "refund"}}}
    delta = {"toolUse": {"input": ARGUMENTS}} if calls else {"text": "Done."}
    events = [("messageStart", {"role": "assistant"})]
    events += [("contentBlockStart", block | start)] if calls else []
    events += [("contentBlockDelta", block | {"delta": delta}), ("contentBlockStop", block)]
    events += [("messageStop", {"stopReason": "tool_use" if calls else "end_turn"})]
    return b"".join(frame(*event) for event in events)


def openai(calls):
    call = {"index": 0, "id": "t1", "function": {"name": "refund", "arguments": ARGUMENTS}}
    delta = {"tool_calls": [call]} if calls else {"content": "Done."}
    choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if calls else "stop"}
    chunk = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return f"data: {json.dumps(chunk | {'choices': [choice]})}\n\n".encode()


@pytest.mark.parametrize(
    ("model", "respond"),
    [("bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0", bedrock), ("openai-chat:m", openai)],
)
def test_one_setting_moves_the_example_to_a_provider(desk, monkeypatch, model, respond):
    requests, ports = [], set()

    class Provider(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            requests.append(self.rfile.read(int(self.headers["content-length"])).decode())
            ports.add(self.client_address[1])
            body = respond(calls=len(requests) == 1)
            self.send_response(200)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    server = desk.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Provider))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    desk.callback(server.shutdown)
    for name in ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "OPENAI_BASE_URL"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("OPENAI_API_KEY", "testing")
    monkeypatch.setenv("SUPPORT_MODEL", model)
    monkeypatch.syspath_prepend(example := ROOT / "examples/support_agent")
    desk.callback(sys.modules.pop, "scripted", None)

    box = desk.open(runpy.run_path(str(example / "app.py"))["app"])
    box.client.conversations.send("support", "c1", "Refund 20 for A1")
    box.settle()
    desk.decide("approve", *box.client.approvals.list(), by="user:7", roles="support")
    assert box.client.conversations.get("support", "c1").messages[-1].text == "Done."
    assert len(requests) == 2
    assert "Refunded 20 for order A1" in requests[1]
    # The connection from before the pause is still usable on a warm worker.
    assert len(ports) == 1
