"""Single sign-on against oidc-provider, an OpenID Certified server, on loopback."""

import socket
import subprocess
from pathlib import Path

import httpx
import pytest

from support.pages import Page, app, ask, is_signed_in, press, someone
from support.programs import npm_package, program
from waitpoint_local import Sandbox


@pytest.fixture(scope="module")
def provider():
    """The issuer, and the port of the kit that each of its clients stands for."""
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        ports = {"confidential": a.getsockname()[1], "public": b.getsockname()[1]}
    command = [
        program("node"),
        Path(__file__).with_name("provider.mjs"),
        npm_package("oidc-provider", "8.8.1"),
        *(f"http://127.0.0.1:{port}/oidc/callback" for port in ports.values()),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(line.strip() for line in server.stdout if line.startswith("http")), ports
        finally:
            server.terminate()


def sandbox(provider, client):
    issuer, ports = provider
    return Sandbox(app, port=ports[client], oidc={"issuer": issuer, "client_id": client})


@pytest.fixture(scope="module")
def shared_box(provider):
    with sandbox(provider, "confidential") as box:
        box.client.secrets.set("oidc", "shh")
        yield box


def log_in(http, start, login, **changed):
    """Go through the provider's own pages. Gives the URL that it sends the browser back to."""
    url = httpx.URL(http.get(start).headers["location"]).copy_merge_params(changed)
    reply = http.get(url, follow_redirects=True)
    form = {"prompt": "login", "login": login, "password": "any"}
    reply = http.post(reply.url, data=form, follow_redirects=True)
    reply = http.post(reply.url, data={"prompt": "consent"})
    return http.get(reply.next_request.url).headers["location"]


def test_a_link_leads_through_the_provider_to_the_request(box, http):
    to = someone()
    approval, link = ask(box, to=to, sign_in=True)
    start = Page(http.get(link)).values("href", "a")[-1]
    page = http.get(log_in(http, start, to.upper()), follow_redirects=True)
    assert press(http, page).status_code == 200
    assert box.client.approvals.get(approval).decision.by == to


def test_a_public_client_needs_no_secret(provider, http):
    with sandbox(provider, "public") as box:
        http.get(log_in(http, f"{box.url}/oidc/start", someone()))
        assert is_signed_in(box, http)


def test_an_unverified_address_is_refused(box, http):
    reply = http.get(log_in(http, f"{box.url}/oidc/start", f"unverified:{someone()}"))
    assert (reply.status_code, "did not confirm your email" in reply.text) == (403, True)
    assert not is_signed_in(box, http)


def test_an_answer_counts_only_in_the_browser_that_asked(box, new_http):
    mine, other = new_http(), new_http()
    back = log_in(mine, f"{box.url}/oidc/start", someone())
    assert other.get(back).status_code == 403
    other.get(f"{box.url}/oidc/start")
    assert other.get(back).status_code == 403
    assert mine.get(back).status_code == 303
    assert (is_signed_in(box, mine), is_signed_in(box, other)) == (True, False)


@pytest.mark.parametrize("changed", [{"nonce": "another"}, {"code_challenge": "a" * 43}])
def test_a_token_from_another_sign_in_is_refused(box, http, changed):
    reply = http.get(log_in(http, f"{box.url}/oidc/start", someone(), **changed))
    assert (reply.status_code, len(box.errors)) == (403, 1)
    box.errors.clear()
    assert not is_signed_in(box, http)


def test_mail_is_no_way_round_the_provider(box, http):
    assert http.post(f"{box.url}/sign-in", data={"email": "ana@example.com"}).status_code == 403
