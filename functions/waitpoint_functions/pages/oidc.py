"""Sign-in through the company's OpenID Connect provider: the code flow, with PKCE and a nonce."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from waitpoint._core import telemetry
from waitpoint._core.clock import MINUTE
from waitpoint._kit import Kit
from waitpoint._secrets import secret
from waitpoint.errors import NotAllowed, NotConfigured, NotFound, Unavailable
from waitpoint_functions.pages import sessions
from waitpoint_functions.pages.render import address, for_people, redirect
from waitpoint_functions.pages.sign_in import email_address, wanted_approval
from waitpoint_functions.web import Request, Response

PATIENCE = 15 * MINUTE


@for_people
def start(kit: Kit, request: Request) -> Response:
    state, nonce, verifier = (secrets.token_urlsafe(32) for _ in range(3))
    with _provider(kit) as provider:
        found = provider.create_authorization_url(
            address(kit, "/oidc/callback"), state=state, nonce=nonce, code_verifier=verifier
        )
    # The browser keeps these, which ties the provider's answer to the browser that asked.
    kept = ".".join((state, nonce, verifier, wanted_approval(request.query)))
    return redirect(found["url"], sessions.cookie(kit, "oidc", kept, PATIENCE))


@for_people
def finish(kit: Kit, request: Request) -> Response:
    kept = sessions.read_cookie(kit, request, "oidc").split(".")
    if (
        len(kept) != 4
        or not all(kept[:3])
        or not sessions.same(request.query.get("state", ""), kept[0])
    ):
        raise NotAllowed("This sign-in took too long or began in another browser. Start again.")
    if "code" not in request.query:
        raise NotAllowed("Your identity provider did not sign you in. Start again.")
    _, nonce, verifier, approval = kept
    with _provider(kit) as provider:
        provider.client_secret = _client_secret()
        token = provider.fetch_access_token(
            address(kit, "/oidc/callback"),
            code=request.query["code"],
            code_verifier=verifier,
        )
        claims = provider.parse_id_token(token, nonce)
        if claims and not _vouched(claims) and provider.server_metadata.get("userinfo_endpoint"):
            # Many providers keep the address out of the ID token. Authlib checks that `sub` agrees.
            claims = provider.userinfo(token={**token, "userinfo": claims})
    if not claims or not _vouched(claims):
        raise NotAllowed(
            "Your identity provider did not confirm your email address, so you cannot be matched "
            "to a request. Ask your administrator to have it send email and email_verified."
        )
    approval_id = wanted_approval({"approval": approval})
    response = sessions.begin(kit, email_address(claims["email"]), approval_id)
    response.cookies.append(sessions.cookie(kit, "oidc", "", 0))
    return response


def _vouched(claims: dict[str, Any]) -> bool:
    """Where people can type their own address, an unverified one would let them be anyone."""
    # Cognito writes the claim as text, and Entra ID calls it xms_edov.
    verified = claims.get("email_verified", claims.get("xms_edov"))
    # What was verified is the text as it stands, not an address that can be read out of it.
    email = str(claims.get("email", ""))
    return verified in (True, "true") and "@" in email and email_address(email) == email.lower()


def _client_secret() -> str | None:
    """Without one this is a public client, which PKCE protects."""
    with suppress(NotConfigured):
        return secret("oidc")
    return None


@contextmanager
def _provider(kit: Kit) -> Iterator[Any]:
    if not kit.settings.oidc:
        raise NotFound("This kit has no identity provider. Sign in by email.")
    try:
        from authlib.common.errors import AuthlibBaseError
        from joserfc.errors import JoseError
        from requests import RequestException
    except ImportError:
        raise NotConfigured("Single sign-on needs the extra waitpoint[oidc].") from None
    # Kept, with the provider's metadata and keys, which Authlib fetches again when they rotate.
    if "oidc" not in kit.cache:
        kit.cache["oidc"] = _client(kit.settings.oidc["issuer"], kit.settings.oidc["client_id"])
    try:
        yield kit.cache["oidc"]
    except RequestException as error:
        telemetry.fault("identity provider unreachable", error)
        raise Unavailable("Your identity provider did not answer. Try again.") from None
    except (AuthlibBaseError, JoseError) as error:
        telemetry.fault("sign-in refused", error, code=str(error.error)[:60])
        raise NotAllowed(f"Single sign-on failed ({error.error!s:.60}). Start again.") from None


def _client(issuer: str, client_id: str) -> Any:
    from authlib.integrations.base_client import BaseApp, OAuth2Mixin, OpenIDMixin
    from authlib.integrations.requests_client import OAuth2Session

    place = urlsplit(issuer)
    if place.scheme != "https" and place.hostname not in ("127.0.0.1", "localhost"):
        raise NotConfigured(f"The identity provider's issuer {issuer!r} must be an https URL.")
    # Authlib ships this class for each web framework, and none for a bare handler.
    client = type("Client", (OAuth2Mixin, OpenIDMixin, BaseApp), {"client_cls": OAuth2Session})
    return client(
        None,
        client_id=client_id,
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={
            "scope": "openid email",
            "code_challenge_method": "S256",
            "default_timeout": 5,
        },
    )
