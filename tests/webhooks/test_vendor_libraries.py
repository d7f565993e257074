"""The vendors' own code as the judge of our signing and verifying."""

import base64
import json
import os
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from waitpoint import sources
from waitpoint._webhooks.request import Refused, Request
from waitpoint._webhooks.verify import verify

SECRET = "whsec_" + base64.b64encode(b"twenty-four bytes of key").decode()
BODY = '{"id": "evt_1", "object": "event", "type": "batch.completed", "note": "café ✓"}'
URL = "https://example.com/prod/hooks/a"
ISOLATED = {
    "composio": "composio==0.30.0",
    "discord": "discord-interactions==0.4.0",
    "elevenlabs": "elevenlabs==2.86.0",
    "replicate": "replicate==1.0.7",
    "resend": "resend==2.61.3",
    "retell": "retell-sdk==6.2.13",
    "shopify": "shopifyapp==1.0.2",
    "square": "squareup==46.1.0.20261118",
    "workos": "workos==10.8.0",
}


def assert_accepts_only_the_original(source, headers):
    assert verify(source, [SECRET], Request(BODY.encode(), headers)).event == json.loads(BODY)
    with pytest.raises(Refused, match="does not match"):
        verify(source, [SECRET], Request(BODY.encode() + b" ", headers))


def test_stripe():
    from stripe import WebhookSignature

    header = WebhookSignature.generate_signature_header(BODY, SECRET)
    assert_accepts_only_the_original(sources.stripe(), {"Stripe-Signature": header})
    ours = sources.sign(sources.stripe(), SECRET, BODY.encode())
    assert WebhookSignature.verify_header(BODY, ours.headers["stripe-signature"], SECRET, 300)


@pytest.mark.parametrize(
    ("name", "library", "prefix"),
    [
        ("standard_webhooks", "standardwebhooks", "webhook"),
        ("svix", "svix", "svix"),
        ("clerk", "svix", "svix"),
        ("autumn", "svix", "svix"),
        ("brex", "svix", "svix"),
        ("brex", "svix", "webhook"),
    ],
)
def test_standard_webhooks_and_svix(name, library, prefix):
    vendor, source = __import__(library).Webhook(SECRET), getattr(sources, name)()
    now = datetime.now(UTC)
    headers = {
        f"{prefix}-id": "msg_1",
        f"{prefix}-timestamp": str(int(now.timestamp())),
        f"{prefix}-signature": "v1,b2xk v2,bmV3 " + vendor.sign("msg_1", now, BODY),
    }
    assert_accepts_only_the_original(source, headers)
    ours = sources.sign(source, SECRET, BODY.encode())
    vendor.verify(ours.body, ours.headers)  # Raises unless genuine.


def test_slack():
    from slack_sdk.signature import SignatureVerifier

    vendor, now = SignatureVerifier(SECRET), str(int(time.time()))
    signature = vendor.generate_signature(timestamp=now, body=BODY)
    headers = {"X-Slack-Signature": signature, "X-Slack-Request-Timestamp": now}
    assert_accepts_only_the_original(sources.slack(), headers)
    ours = sources.sign(sources.slack(), SECRET, BODY.encode())
    assert vendor.is_valid_request(ours.body, ours.headers)


def test_openai():
    from openai import OpenAI

    ours = sources.sign(sources.openai(), SECRET, BODY.encode())
    event = OpenAI(api_key="-").webhooks.unwrap(ours.body, ours.headers, secret=SECRET)
    assert event.id == "evt_1"


def test_libraries_that_only_verify():
    key = Ed25519PrivateKey.generate()
    keys = {"discord": (key.private_bytes_raw().hex(), key.public_key().public_bytes_raw().hex())}
    cases = {}
    for name in ISOLATED:
        source = getattr(sources, name)()
        private, secret = keys.get(name, (SECRET, SECRET))
        ours = sources.sign(source, private, BODY.encode(), url=URL)
        assert verify(source, [secret], ours).event == json.loads(BODY)
        genuine = {"body": BODY, "headers": ours.headers, "secret": secret, "url": URL}
        cases[name] = [genuine, {**genuine, "body": BODY + " "}]

    command = [sys.executable, "-m", "uv", "run", "-q", "--isolated", "--no-project"]
    command += [f"--python={sys.executable}", *(f"--with={pin}" for pin in ISOLATED.values())]
    done = subprocess.run(
        [*command, str(Path(__file__).with_name("vendor_verifiers.py"))],
        input=json.dumps(cases),
        env={**os.environ, "PYTHONPATH": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    verdicts = json.loads(done.stdout.splitlines()[-1])
    assert {name: pair[0] for name, pair in verdicts.items()} == dict.fromkeys(ISOLATED, "accepted")
    assert all(pair[1].startswith("refused") for pair in verdicts.values())
