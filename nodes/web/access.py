"""Who is asking, and whether another site's page could have made them ask."""

import hmac
import time
from dataclasses import dataclass
from hashlib import sha256
from ipaddress import ip_address

from aiohttp import web
from yarl import URL

from nodes.config.model import ROLES, Access, Role

SESSION_SECONDS = 30 * 86_400


@dataclass(frozen=True)
class Caller:
    role: Role | None
    name: str
    """For the audit log. It tells tokens apart without giving them away."""

    def may(self, role: Role) -> bool:
        return self.role is not None and ROLES.index(self.role) <= ROLES.index(role)


def check_site(request: web.Request, access: Access) -> None:
    """A name of the attacker's that resolves to us fails on Host; their page fails on the rest."""
    host = request.headers.get("Host", "localhost")
    if not _is_ours(host, access):
        raise web.HTTPForbidden(text="this host name is not known here; add it to access.hosts")
    origin = request.headers.get("Origin", f"//{host}")
    is_page = request.method == "GET" and request.path == "/"  # Other sites may link to that.
    fetched_by = "none" if is_page else request.headers.get("Sec-Fetch-Site", "none")
    if origin.partition("//")[2].lower() != host.lower() or fetched_by.endswith("-site"):
        raise web.HTTPForbidden(
            text="pages of other sites may not use this service; a proxy must pass Host on unchanged"
        )


def identify(request: web.Request, access: Access) -> Caller:
    """By a bearer token or, since a proxy may add one of its own, else by the cookie."""
    if not access.tokens:
        return Caller("admin", f"anyone at {request.remote}")
    for shows in _has_bearer, _has_session:
        for role, token in access.tokens:
            if shows(request, token):
                digest = sha256(token.encode()).hexdigest()[:8]
                return Caller(role, f"{role} token {digest} at {request.remote}")
    return Caller(None, f"nobody at {request.remote}")


def _has_bearer(request: web.Request, token: str) -> bool:
    scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
    return scheme.lower() == "bearer" and is_same(bearer.strip(), token)


def _has_session(request: web.Request, token: str) -> bool:
    session = request.cookies.get(cookie_name(request), "")
    expiry = session.partition(".")[0]
    is_current = expiry.isdecimal() and len(expiry) < 20 and int(expiry) > time.time()
    return is_current and is_same(session, _signed(expiry, token))


def session_for(token: str) -> str:
    """A cookie's value. It outlives a restart, and dies with its token."""
    return _signed(str(int(time.time()) + SESSION_SECONDS), token)


def cookie_name(request: web.Request) -> str:
    """Browsers share a host's cookies between its ports."""
    return f"svp-{URL.build(scheme=request.scheme, authority=request.host).port}"


def is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _signed(expiry: str, token: str) -> str:
    return f"{expiry}.{hmac.new(token.encode(), expiry.encode(), sha256).hexdigest()}"


def _is_ours(authority: str, access: Access) -> bool:
    try:
        url, ours = URL.build(scheme="http", authority=authority), map(str.lower, access.hosts)
        is_named = not {url.host, url.raw_host}.isdisjoint(["localhost", *ours])
        return is_named or bool(ip_address(url.host or ""))
    except ValueError:
        return False
