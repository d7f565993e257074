"""Every source against its scheme, written out here a second time and without our signer."""

import base64
import hmac
import json
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import formatdate
from functools import partial

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from hypothesis import given, settings
from hypothesis import strategies as st

from waitpoint import sources
from waitpoint._webhooks.algorithms import check_secret
from waitpoint._webhooks.request import Refused, Request
from waitpoint._webhooks.verify import verify
from waitpoint.errors import InvalidInput

KEY = b"twenty-four bytes of key"
SECRET = "whsec_" + base64.b64encode(KEY).decode()
OTHER = "whsec_" + base64.b64encode(b"some other key altogether").decode()
URL = "https://example.com/prod/hooks/a"
NAMES = sorted(n for n, v in vars(sources).items() if isinstance(v, partial) and n[0] != "_")
ED = ed25519.Ed25519PrivateKey.from_private_bytes(b"7" * 32)
ED_PUBLIC = ED.public_key().public_bytes_raw().hex()
WINDOWS = {"linear": 60, "workos": 180, "elevenlabs": 1800} | dict.fromkeys(
    """standard_webhooks svix clerk resend brex autumn openai replicate recall_ai composio loops
    granola stripe calendly mux tailscale langfuse retell zendesk metronome slack zoom plain
    discord discord_interactions""".split(),  # noqa: SIM905
    300,
)


def described(name, age=0):
    """The request that each provider's description calls for, `age` seconds ago."""
    t = int(time.time() - age)
    ms, iso = t * 1000, datetime.fromtimestamp(t, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    date = formatdate(t, usegmt=True)
    attempt = {"webhookDeliveryAttemptTimestamp": iso}
    body = json.dumps({"id": "e1", "webhookTimestamp": ms, "webhookMetadata": attempt})

    def hx(text=body, hash="sha256"):
        return hmac.digest(SECRET.encode(), text.encode(), hash).hex()

    def b64(text=body, key=None):
        digest = hmac.digest(key or SECRET.encode(), text.encode(), "sha256")
        return base64.b64encode(digest).decode()

    def standard(prefix, key=KEY):
        signature = "v1," + b64(f"m1.{t}.{body}", key)
        return {f"{prefix}-id": "m1", f"{prefix}-timestamp": t, f"{prefix}-signature": signature}

    stamped, v0 = hx(f"{t}.{body}"), "v0=" + hx(f"v0:{t}:{body}")
    discord = {
        "x-signature-ed25519": ED.sign(f"{t}{body}".encode()).hex(),
        "x-signature-timestamp": t,
    }
    headers = {
        **dict.fromkeys(["svix", "clerk", "resend", "autumn"], standard("svix")),
        **dict.fromkeys(["standard_webhooks", "openai", "replicate"], standard("webhook")),
        **dict.fromkeys(["recall_ai", "loops", "granola", "brex"], standard("webhook")),
        "composio": standard("webhook", SECRET.encode()),
        "stripe": {"stripe-signature": f"t={t},v1=00,v1={stamped},v0=11"},
        "calendly": {"calendly-webhook-signature": f"t={t},v1={stamped}"},
        "mux": {"mux-signature": f"t={t},v1={stamped}"},
        "tailscale": {"tailscale-webhook-signature": f"t={t},v1={stamped}"},
        "langfuse": {"x-langfuse-signature": f"t={t},v1={stamped}"},
        "workos": {"workos-signature": f"t={ms}, v1={hx(f'{ms}.{body}')}"},
        "elevenlabs": {"elevenlabs-signature": f"t={t},v0={stamped}"},
        "retell": {"x-retell-signature": f"v={ms},d={hx(f'{body}{ms}')}"},
        "zendesk": {
            "x-zendesk-webhook-signature": b64(iso + body),
            "x-zendesk-webhook-signature-timestamp": iso,
        },
        "metronome": {"metronome-webhook-signature": hx(date + "\n" + body), "date": date},
        "slack": {"x-slack-signature": v0, "x-slack-request-timestamp": t},
        "zoom": {"x-zm-signature": v0, "x-zm-request-timestamp": t},
        "github": {"X-Hub-Signature-256": "sha256=" + hx()},
        "whatsapp": {"x-hub-signature-256": "sha256=" + hx()},
        "jira": {"x-hub-signature": "sha256=" + hx()},
        "notion": {"x-notion-signature": "sha256=" + hx()},
        "firecrawl": {"x-firecrawl-signature": "sha256=" + hx()},
        "typeform": {"typeform-signature": "sha256=" + b64()},
        "pagerduty": {"x-pagerduty-signature": f"v1={hx('old')},v1={hx()}"},
        "intercom": {"x-hub-signature": "sha1=" + hx(hash="sha1")},
        "linear": {"linear-signature": hx()},
        "plain": {"plain-request-signature": hx()},
        "cal_com": {"x-cal-signature-256": hx()},
        "sentry": {"sentry-hook-signature": hx()},
        "attio": {"attio-signature": hx()},
        "vapi": {"x-vapi-signature": hx()},
        "planetscale": {"x-planetscale-signature": hx()},
        "infisical": {"x-infisical-signature": f"t={ms};{hx()}"},
        "vercel": {"x-vercel-signature": hx(hash="sha1")},
        "shopify": {"x-shopify-hmac-sha256": b64()},
        "docusign": {"x-docusign-signature-1": b64("old"), "x-docusign-signature-3": b64()},
        "hookdeck": {"x-hookdeck-signature": b64("old"), "x-hookdeck-signature-2": b64()},
        "square": {"x-square-hmacsha256-signature": b64(URL + body)},
        "discord": discord,
        "discord_interactions": discord,
        "gitlab": {"x-gitlab-token": SECRET},
        "supabase": {"Authorization": f"Bearer {SECRET}"},
    }[name]
    return Request(body.encode(), {key: str(value) for key, value in headers.items()}, URL)


def refusal(source, secrets, request):
    with pytest.raises(Refused) as caught:
        verify(source, secrets, request)
    return caught.value.reason


def test_there_are_48_providers():
    assert len(set(NAMES) - {"discord_interactions"}) == 48


@pytest.mark.parametrize("name", NAMES)
def test_a_source_takes_its_providers_request_and_no_other(name):
    source = sources.Source.model_validate_json(getattr(sources, name)().model_dump_json())
    assert source == getattr(sources, name)()
    assert source.name == name
    is_discord = name.startswith("discord")
    secret, other = (ED_PUBLIC, "ab" * 32) if is_discord else (SECRET, OTHER)
    genuine = described(name)

    verified = verify(source, [other, secret], genuine)
    assert verified.event["id"] == "e1"
    assert not [h for h in verified.headers if "sig" in h or "hmac" in h or "token" in h]
    assert SECRET not in str(verified.headers)
    assert refusal(source, [other], genuine) == "wrong_signature"
    assert refusal(source, [], genuine) == "no_secret"
    assert refusal(source, [secret], Request(genuine.body, {})) == "missing_signature"
    for junk in ("", "é", "t=,v1=,v0=", "sha256=", "v1,", "Bearer "):
        broken = Request(genuine.body, dict.fromkeys(genuine.headers, junk), URL)
        assert refusal(source, [secret], broken) in ("missing_signature", "wrong_signature")
    if name not in ("gitlab", "supabase"):
        changed = Request(genuine.body.replace(b"e1", b"e2"), genuine.headers, URL)
        assert refusal(source, [secret], changed) == "wrong_signature"

    private = ED.private_bytes_raw().hex() if is_discord else secret
    ours = sources.sign(source, private, {"a": 1}, url=URL)
    assert verify(source, [secret], ours).event["a"] == 1


@pytest.mark.parametrize("name", NAMES)
def test_the_timestamp_window(name):
    source, secrets = getattr(sources, name)(), [ED_PUBLIC if "discord" in name else SECRET]
    if name not in WINDOWS:
        assert verify(source, secrets, described(name, age=86_400)).event["id"] == "e1"
        return
    for sign in (1, -1):
        verify(source, secrets, described(name, age=sign * (WINDOWS[name] - 20)))
        late = described(name, age=sign * (WINDOWS[name] + 20))
        assert refusal(source, secrets, late) == "stale_timestamp"


def test_a_setting_can_be_changed():
    old = described("stripe", age=500)
    assert verify(sources.stripe(tolerance=timedelta(minutes=10)), [SECRET], old)
    moved = Request(old.body, described("square", age=500).headers, "http://internal/hooks/a")
    assert refusal(sources.square(), [SECRET], moved) == "wrong_signature"


@pytest.mark.parametrize("stamp", [None, "soon", "nan", "inf", True])
def test_a_signed_timestamp_that_is_no_time_is_refused(stamp):
    body = json.dumps({"webhookTimestamp": stamp}).encode()
    headers = {"linear-signature": hmac.digest(b"s", body, "sha256").hex()}
    assert "timestamp" in refusal(sources.linear(), ["s"], Request(body, headers))


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.sampled_from(NAMES), st.data())
def test_a_changed_request_is_refused_or_is_the_same_delivery(name, data):
    source, secrets = getattr(sources, name)(), [ED_PUBLIC if "discord" in name else SECRET]
    genuine = described(name)
    header = data.draw(st.sampled_from(sorted(genuine.headers)))
    value, at = genuine.headers[header], data.draw(st.integers(0, 80))
    changed = genuine.headers | {header: value[:at] + data.draw(st.text()) + value[at + 1 :]}
    with suppress(Refused):
        verified = verify(source, secrets, Request(genuine.body, changed, URL))
        assert verified.fingerprint == verify(source, secrets, genuine).fingerprint


def test_bytes_are_verified_before_they_are_decoded():
    request = sources.sign(sources.svix(), SECRET, bytes(range(256)))
    assert refusal(sources.svix(), [SECRET], request) == "bad_body"
    assert refusal(sources.svix(), [OTHER], request) == "wrong_signature"


@pytest.mark.parametrize(
    ("algorithm", "key", "arguments"),
    [
        ("ed25519", ED, ()),
        ("ecdsa-sha256", ec.generate_private_key(ec.SECP256R1()), (ec.ECDSA(hashes.SHA256()),)),
        ("ecdsa-sha384", ec.generate_private_key(ec.SECP384R1()), (ec.ECDSA(hashes.SHA384()),)),
        (
            "rsa-sha256",
            rsa.generate_private_key(65537, 2048),
            (padding.PKCS1v15(), hashes.SHA256()),
        ),
    ],
)
def test_a_custom_public_key_source(algorithm, key, arguments):
    source = sources.custom(signature="X-Sig", algorithm=algorithm, encoding="base64")
    public = key.public_key().public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    headers = {"x-sig": base64.b64encode(key.sign(b"[1]", *arguments)).decode()}
    assert verify(source, [public.decode()], Request(b"[1]", headers)).event == [1]
    assert refusal(source, [public.decode()], Request(b"[2]", headers)) == "wrong_signature"
    with pytest.raises(InvalidInput, match="not a public key"):
        check_secret(source, "a password")


@pytest.mark.parametrize(
    ("settings", "sent"),
    [
        ({"signature": "query.key"}, {"query": {"key": "s3"}}),
        ({"signature": "event.auth.key"}, {"body": b'{"auth": {"key": "s3"}}'}),
        (
            {"signature": "authorization", "layout": "Basic {signature}"},
            {"headers": {"authorization": "basic " + base64.b64encode(b"me:s3").decode()}},
        ),
    ],
)
def test_a_custom_shared_secret_is_checked_and_not_kept(settings, sent):
    source = sources.custom(algorithm="shared-secret", **settings)
    assert refusal(source, ["s4"], Request(**{"body": b"{}", "headers": {}, **sent}))
    verified = verify(source, ["s3"], Request(**{"body": b"{}", "headers": {}, **sent}))
    assert "s3" not in json.dumps(verified.event)
    assert verified.headers == {}
    assert verify(source, ["s3"], sources.sign(source, "s3", {}))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"signs": "{url}"}, "must hold {body}"),
        ({"signs": "{timestamp}{body}"}, "say where it is"),
        ({"signs": "{nonce}{body}"}, "'nonce' is not header"),
        ({"timestamp": "x-time"}, "unsigned timestamp"),
        ({"layout": "t={timestamp},v={signature}"}, "needs separator"),
        ({"algorithm": "md5"}, "algorithm: Input should be"),
        ({"id": "body.id"}, "'body.id' is not"),
        ({"tolerance": -1}, "tolerance"),
    ],
)
def test_an_unsafe_or_broken_custom_source_is_refused(settings, message):
    with pytest.raises(InvalidInput, match=message):
        sources.custom(signature="x-sig", **settings)
