"""Posting to a sandbox as a provider would."""

from waitpoint import sources

SECRET = "whsec_c2VjcmV0IG9mIHRoZSB0ZXN0cw=="


def post(box, payload, *, to="hub", source=None, secret=SECRET, url=None, **options):
    url = url or f"{box.settings.url}/hooks/{to}"
    signed = sources.sign(source or sources.github(), secret, payload, url=url, **options)
    return box.request("POST", url, data=signed.body, headers=signed.headers)


def deliver(box, payload, **options):
    """Post, settle, and give the delivery's record."""
    response = post(box, payload, **options)
    assert response.status_code == 200, response.text
    box.settle()
    return box.client.deliveries.get(response.json["id"])
