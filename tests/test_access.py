"""Tokens, Host and Origin, TLS and CURVE. Nothing here binds or reaches any address but loopback."""

import asyncio
import json
import re
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack, closing
from hashlib import sha256

import aiohttp
import pytest
import zmq

from nodes.config.exposure import check_listen, check_publish
from nodes.config.model import Access
from nodes.config.options import Options
from nodes.sightings.audit import Audit
from nodes.site import Site
from nodes.web import listener
from nodes.web.access import _signed
from nodes.web.app import ROUTES
from stream.bus import CurveKeys, Feed
from stream.errors import BadInput
from stream.messages import Preview
from tests import rig
from tests.rig import assert_refused
from tests.web_rig import Web

TOKENS = {role: f"{role}-0123456789abcdef" for role in ("admin", "view", "metrics")}
ACCESS = {f"{role}_tokens": [token] for role, token in TOKENS.items()} | {"hosts": ["SVP.test"]}
OPEN = {"/healthz", "/readyz", "/api/session", "/api/openapi.json"}


@pytest.fixture
def web(tmp_path):
    with Web(tmp_path, {"access": ACCESS}) as web:
        yield web


@pytest.fixture(scope="module")
def tokenless(tmp_path_factory):
    with Web(tmp_path_factory.mktemp("web"), {"access": {"hosts": ["SVP.test"]}}) as web:
        yield web


def log_in(web, role):
    return web("POST", "/api/session", {"token": TOKENS[role]}).headers["Set-Cookie"]


def test_a_host_that_hoards_connections_loses_its_own(web, monkeypatch):
    monkeypatch.setattr(listener, "MAX_CONNECTIONS", 4)
    with ExitStack() as stack:
        operator, *hoard = (
            stack.enter_context(socket.create_connection(("127.0.0.1", web.port), 10, (host, 0)))
            for host in ["127.0.0.1"] + 10 * ["127.0.0.2"]
        )
        assert [each.recv(1) for each in hoard[:7]] == 7 * [b""]
        for each in (operator, *hoard[7:]):
            each.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
            assert each.recv(12) == b"HTTP/1.0 200"


def test_each_token_may_do_only_its_part(web):
    for route in (route for route in ROUTES if route.path not in OPEN):
        target = route.path.replace("{", "").replace("}", "")
        reads = route.method == "GET" and not target.endswith("export")
        allowed = {"admin"} | ({"view"} if reads else set())
        allowed |= {"metrics"} if target == "/metrics" else set()
        for token in (None, "wrong", TOKENS["admin"][:-1], "ü"):
            assert web(route.method, target, token=token).status == 401, route
        for role, token in TOKENS.items():
            status = web(route.method, target, token=token).status
            assert (status == 403) == (role not in allowed) and status not in (401, 500), route
    assert {web("GET", target).status for target in OPEN - {"/readyz"}} == {200}
    assert web("GET", "/readyz").status == 503  # Open as well, but the rig has no worker.


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8080"}, 200),
        ({"Host": "[::1]:9780"}, 200),
        ({"Host": "svp.test", "Origin": "https://svp.test", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "other.test"}, 403),
        ({"Host": "localhost.other.test", "Origin": "http://localhost.other.test"}, 403),
        ({"Host": "localhost:port"}, 403),
        ({"Host": ""}, 403),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_other_sites_are_kept_out_even_without_tokens(tokenless, headers, status):
    assert tokenless("GET", "/api/cameras", headers=headers).status == status
    assert tokenless("POST", "/api/reload", headers=headers).status == status
    assert tokenless("HEAD", "/healthz", headers=headers).status == 200


def test_a_session_outlives_a_restart_and_dies_with_its_token(tmp_path):
    host = {"Host": "localhost:9780"}
    with Web(tmp_path, {"access": ACCESS}) as web:
        assert web("GET", "/api/session").json == {"role": None, "login": True}
        assert web("POST", "/api/session", {"token": "wrong"}).status == 401
        reply = web("POST", "/api/session", {"token": TOKENS["view"]}, headers=host)
    cookie = reply.headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=Strict" in cookie and TOKENS["view"] not in cookie
    with Web(tmp_path) as web:

        def role(cookie):
            return web("GET", "/api/session", headers=host | {"Cookie": cookie}).json["role"]

        cookie = cookie.partition(";")[0]
        assert role(cookie) == "view"
        proxied = web("GET", "/api/session", headers=host | {"Cookie": cookie}, token="a-proxys")
        assert proxied.json["role"] == "view"
        assert role(cookie.replace("=", "=9")) is None
        assert role(f"svp-9780={_signed('1', TOKENS['view'])}") is None
        web.write({"access": ACCESS | {"view_tokens": []}})
        web.site.reload()
        assert role(cookie) is None


def test_the_audit_log_tells_tokens_apart_without_giving_them_away(web):
    for role in ("view", "admin"):
        assert web("GET", "/api/sightings", token=TOKENS[role]).status == 200
    assert [json.loads(line)["who"] for line in Audit(web.state).lines()] == [
        f"{role} token {sha256(TOKENS[role].encode()).hexdigest()[:8]} at 127.0.0.1"
        for role in ("view", "admin")
    ]


def test_a_withdrawn_token_gets_no_more_pictures(web):
    cookie = {"Cookie": log_in(web, "view").partition(";")[0]}
    previews = web.supervisor.observers[-1]

    async def look():
        url = f"http://127.0.0.1:{web.port}/api/previews"
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(url, headers=cookie) as ws,
        ):
            await ws.send_json({"cameras": ["a"]})
            await asyncio.to_thread(
                rig.wait_for, lambda: any(v.choice.cameras for v in previews.viewers)
            )
            web.write({"access": ACCESS | {"view_tokens": []}})
            web.site.reload()
            web.tell(Preview("a", b"picture"))
            return (await ws.receive(60)).data

    assert asyncio.run(look()) == 1008


def test_the_console_needs_no_token_and_allows_only_its_own_files(web):
    page = web("GET", "/", headers={"Sec-Fetch-Site": "cross-site"})
    assert (page.status, page.headers["Content-Type"]) == (200, "text/html")
    policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert "frame-ancestors 'none'" in policy
    linked = re.findall(r'(?:src|href)="([^#][^"]*)"', page.body.decode())
    assert {web("GET", f"/{name}").status for name in linked} == {200}
    assert web("GET", "/..%2Fapp.py").status == 404


def test_tls(tmp_path):
    certificate, key = rig.self_signed(tmp_path, "IP:127.0.0.1")
    trusting = ssl.create_default_context(cafile=certificate)
    tls = {"certificate": certificate.name, "key": key.name}
    with Web(tmp_path, {"access": ACCESS | {"tls": tls}}) as web:
        reply = web("POST", "/api/session", {"token": TOKENS["view"]}, tls=trusting)
        assert reply.json["role"] == "view" and "Secure" in reply.headers["Set-Cookie"]

        key.write_text("half renewed")
        assert web("POST", "/api/reload", token=TOKENS["admin"], tls=trusting).status == 400
        rig.self_signed(tmp_path, "IP:127.0.0.1", "rsa:2048")
        assert web("POST", "/api/reload", token=TOKENS["admin"], tls=trusting).status == 200
        renewed = ssl.create_default_context(cafile=certificate)
        assert web("GET", "/api/status", token=TOKENS["admin"], tls=renewed).status == 200
    with pytest.raises(BadInput, match="belong together"):
        Web(tmp_path, {"access": {"tls": tls | {"key": certificate.name}}})


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "*", "192.0.2.1", "eth0", "localhost.test"])
def test_a_public_address_needs_a_lock(host):
    with pytest.raises(BadInput, match="needs a token"):
        check_listen(f"{host}:9780", Access())
    with pytest.raises(BadInput, match="needs CURVE keys"):
        check_publish(f"tcp://{host}:9781", Access(**ACCESS))
    public, secret = map(bytes.decode, zmq.curve_keypair())
    check_listen(f"{host}:9780", Access(**ACCESS))
    check_publish(f"tcp://{host}:9781", Access(curve={"secret_key": secret, "clients": [public]}))


def test_the_feed_takes_no_other_port_file_or_socket_than_a_free_one(tmp_path):
    with pytest.raises(BadInput, match="tcp://HOST:PORT"):
        check_publish("tcp://127.0.0.1:70000", Access())
    (tmp_path / "file").write_text("precious")
    with closing(Feed(f"ipc://{tmp_path}/feed")):
        for name in ("file", "feed"):
            with pytest.raises(BadInput, match="in use"):
                check_publish(f"ipc://{tmp_path}/{name}", Access())
    with socket.socket(socket.AF_UNIX) as crashed:
        crashed.bind(f"{tmp_path}/stale")
    for name in ("feed", "stale", "new"):
        check_publish(f"ipc://{tmp_path}/{name}", Access())


@pytest.mark.parametrize(
    ("option", "address"), [("--listen", "192.0.2.1:9780"), ("--publish", "tcp://192.0.2.1:9781")]
)
def test_the_command_refuses_an_open_public_address(clip, option, address):
    """The address is one kept for examples, so it could not be bound even if the check failed."""
    assert_refused(rig.svp("run", clip, option, address), "other machines could reach")


def test_a_reload_cannot_open_a_public_port(tmp_path, monkeypatch):
    options = Options(config=tmp_path / "svp.yaml", listen="192.0.2.1:9780")
    options.config.write_text(f"access: {{view_tokens: [{TOKENS['view']}]}}")
    site = Site(options, options.read(), tmp_path)
    options.config.write_text("{}")
    with pytest.raises(BadInput, match="needs a token"):
        site.reload()
    assert site.config.access.tokens == [("view", TOKENS["view"])]
    monkeypatch.setenv("SVP_ADMIN_TOKEN", TOKENS["admin"])
    site.reload()
    assert site.config.access.tokens == [("admin", TOKENS["admin"])]


def test_curve_admits_only_listed_subscribers(caplog):
    endpoint = f"tcp://127.0.0.1:{rig.free_port()}"
    (public, secret), listed = zmq.curve_keypair(), zmq.curve_keypair()
    keys = CurveKeys(secret.decode(), [listed[0].decode()])
    with closing(Feed(endpoint, keys)) as feed, zmq.Context() as context:
        friend, stranger, bare = subscribers = [context.socket(zmq.SUB) for _ in range(3)]
        for subscriber, pair in ((friend, listed), (stranger, zmq.curve_keypair())):
            subscriber.curve_serverkey = public
            subscriber.curve_publickey, subscriber.curve_secretkey = pair
        refusals = stranger.get_monitor_socket(zmq.EVENT_HANDSHAKE_FAILED_AUTH)
        try:
            for subscriber in subscribers:
                subscriber.subscribe("")
                subscriber.connect(endpoint)
            assert refusals.poll(60_000)
            rig.wait_for(lambda: feed.publish("events", "door", b"{}") or friend.poll(50))
            assert friend.recv_multipart() == [b"events/door/", b"{}"]
            assert not stranger.poll(0) and not bare.poll(0)
            assert not keys.callback("", b"another")
            assert (
                caplog.text.count("refused a subscriber") == 1 and pair[0].decode() in caplog.text
            )
        finally:
            for each in (refusals, *subscribers):
                each.close(0)


def test_a_plain_run_of_a_file_loads_nothing_that_it_does_not_use(clip):
    script = (
        "import sys; from nodes.commands.run import run, Options;"
        "assert run(Options(sources=[sys.argv[1]], duration_seconds=0.2)).frames;"
        "print(*{'aiohttp', 'paho', 'torch', 'sqlite3', 'nodes.events'} & sys.modules.keys())"
    )
    ended = subprocess.run([sys.executable, "-c", script, clip], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout.strip()) == (0, ""), ended.stderr
