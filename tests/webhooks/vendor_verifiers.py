"""Asks vendors' own libraries whether requests are genuine: JSON in, JSON out.

It runs in an environment of its own, as these libraries are large and pin what others need.
"""

import json
import sys


def composio(body, headers, secret, url):
    from composio.core.models.triggers import Triggers

    # The public method goes on to demand one of Composio's own payloads.
    Triggers._verify_webhook_signature(
        None,
        webhook_id=headers["webhook-id"],
        webhook_timestamp=headers["webhook-timestamp"],
        signature=headers["webhook-signature"],
        payload=body,
        secret=secret,
    )


def discord(body, headers, secret, url):
    from discord_interactions import verify_key

    signature, timestamp = headers["x-signature-ed25519"], headers["x-signature-timestamp"]
    return verify_key(body.encode(), signature, timestamp, secret)


def elevenlabs(body, headers, secret, url):
    from elevenlabs import ElevenLabs

    ElevenLabs(api_key="-").webhooks.construct_event(body, headers["elevenlabs-signature"], secret)


def replicate(body, headers, secret, url):
    from replicate.webhook import Webhooks, WebhookSigningSecret

    key = WebhookSigningSecret(key=secret)
    Webhooks.validate(headers=headers, body=body, secret=key, tolerance=300)


def resend(body, headers, secret, url):
    from resend import Webhooks

    parts = {name: headers[f"svix-{name}"] for name in ("id", "timestamp", "signature")}
    Webhooks.verify({"payload": body, "headers": parts, "webhook_secret": secret})


def retell(body, headers, secret, url):
    from retell.lib.webhook_auth import verify

    return verify(body, secret, headers["x-retell-signature"])


def shopify(body, headers, secret, url):
    from shopify_app import ShopifyApp

    headers = {**headers, "x-shopify-shop-domain": "example.myshopify.com"}
    request = {"method": "POST", "headers": headers, "url": url, "body": body}
    return ShopifyApp("id", secret).verify_webhook_req(request).ok


def square(body, headers, secret, url):
    from square.utils.webhooks_helper import verify_signature

    return verify_signature(
        request_body=body,
        signature_header=headers["x-square-hmacsha256-signature"],
        signature_key=secret,
        notification_url=url,
    )


def workos(body, headers, secret, url):
    from workos.webhooks._verification import verify_header

    signature = headers["workos-signature"]
    verify_header(event_body=body.encode(), event_signature=signature, secret=secret)


def verdict(name, request):
    try:
        return "refused" if globals()[name](**request) is False else "accepted"
    except Exception as error:
        return f"refused: {error!r}"


if __name__ == "__main__":
    cases = json.load(sys.stdin)
    print(json.dumps({name: [verdict(name, r) for r in cases[name]] for name in cases}))
