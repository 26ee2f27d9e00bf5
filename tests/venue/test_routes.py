"""The system's proxy and trust store, and errors that name what is in the way."""

import base64
import json
import os
import socket
from decimal import Decimal
from pathlib import Path

import pytest

from boros_mcp.tools.framework.catalog import catalog
from tests.support.gateway import HOST, run_gateway
from tests.support.guard import NOWHERE
from tests.support.trading import market

PASSWORD = "s3cret-of-the-proxy"
EACH_SERVICE = [("get_tvl", {}), ("get_positions", {}), ("backtest", catalog()["backtest"].example)]


@pytest.fixture
async def gateway(sandbox, tmp_path, monkeypatch):
    resolve = socket.getaddrinfo

    def never_the_made_up_host(host, *more, **named):
        if str(host).endswith(".invalid"):
            raise socket.gaierror(socket.EAI_NONAME, "Only the proxy knows this host")
        return resolve(host, *more, **named)

    monkeypatch.setattr(socket, "getaddrinfo", never_the_made_up_host)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    async with run_gateway(sandbox.env, tmp_path) as gateway:
        monkeypatch.setenv("HTTPS_PROXY", f"http://ann:{PASSWORD}@{gateway.address}")
        monkeypatch.setenv("SSL_CERT_FILE", str(gateway.root))
        yield gateway


async def errors_of(client):
    return [await client.fail(*call) for call in EACH_SERVICE]


async def test_every_service_is_reached_through_the_proxy(gateway, connect, sandbox):
    (Path.home() / ".netrc").write_text("default login ann password for-something-else")
    client = await connect(**gateway.env)

    await client.call("place_order", market())
    for call in EACH_SERVICE:
        await client.call(*call)

    assert await sandbox.position(1) == Decimal("0.5")
    credential = base64.b64encode(f"ann:{PASSWORD}".encode()).decode()
    assert all(head.startswith(f"CONNECT {HOST}:443") for head in gateway.asked)
    assert all(credential in head for head in gateway.asked)
    assert any(request.path.endswith(".zip") for request in gateway.arrived)
    assert not [n for sent in gateway.arrived for n in sent.headers if "authorization" in n.lower()]


async def test_loopback_is_never_proxied(gateway, connect, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://{gateway.address}")

    await (await connect()).call("place_order", market())

    assert not gateway.asked


async def test_a_host_in_no_proxy_is_not_proxied(gateway, connect, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "example.invalid, .boros.invalid")

    error = await (await connect(**gateway.env)).fail("get_tvl")

    assert ("name was not found" in error["message"], gateway.asked) == (True, [])


async def test_an_untrusted_certificate_is_named(gateway, connect, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")

    for error in await errors_of(await connect(**gateway.env)):
        assert "certificate is not trusted" in error["message"]
        assert "trust store" in error["hint"]
    assert not gateway.arrived


async def test_a_certificate_for_another_host_is_named(gateway, connect):
    client = await connect(BOROS_API_URL="https://other.invalid/apis")

    assert "certificate is for another host" in (await client.fail("get_tvl"))["message"]


@pytest.mark.parametrize(
    ("proxy", "said"),
    [
        (407, "password"),
        (403, "firewall"),
        (NOWHERE.replace("//", f"//ann:{PASSWORD}@"), "could not be reached"),
        (NOWHERE.replace("http://", f"socks5://ann:{PASSWORD}@"), "http://"),
        (f"http://ann:{PASSWORD}@127.0.0.1:port", "valid"),
    ],
    ids=["407", "403", "down", "socks", "malformed"],
)
async def test_a_proxy_s_failure_is_named_without_its_password(
    gateway, connect, monkeypatch, caplog, proxy, said
):
    caplog.set_level("DEBUG")
    if isinstance(proxy, int):
        gateway.refusal = proxy
    else:
        monkeypatch.setenv("HTTPS_PROXY", proxy)

    errors = await errors_of(await connect(**gateway.env))

    for error in errors:
        assert ("the proxy" in error["message"], said in error["message"]) == (True, True)
        assert "HTTPS_PROXY" in error["hint"]
    assert PASSWORD not in json.dumps(errors) + caplog.text


@pytest.mark.parametrize("status", [403, 451])
async def test_a_block_page_is_named(client, sandbox, status):
    await client.call("place_order", market(mode="simulate"))
    sandbox.api.fail("", status, "<html><head><title>Attention Required!</title></head></html>")

    read = await client.fail("get_tvl")
    order = await client.fail("place_order", market())

    assert (read["details"]["upstream"], read["retryable"]) == ("Attention Required!", False)
    for error in (read, order):
        assert "firewall or regional block" in error["message"]


@pytest.mark.parametrize("status", [403, 451])
async def test_a_blocked_rpc_is_named(client, sandbox, status):
    sandbox.rpc.down(status)

    assert "firewall or regional block" in (await client.fail("get_positions"))["message"]
