"""The owner's server with a static token: transport, guards, pages and operations."""

import asyncio
import json
import re
import signal
import socket
from decimal import Decimal

import pytest

from boros_mcp.tools.framework.catalog import catalog
from tests.server.http.served import ORDER, TOKEN, bearer, envelope, message, tool_names

PUBLIC_URL = "https://boros.example.com"


@pytest.fixture
async def served(serve):
    return await serve(BOROS_HTTP_TOKEN=TOKEN)


async def test_clients_of_both_protocol_eras_get_every_tool_and_trade(served, sandbox):
    for mode, size in (("auto", "0.5"), ("legacy", "0.25")):
        async with served.client(TOKEN, mode) as client:
            assert await tool_names(client) == set(catalog())
            outcome = await client.call("place_order", ORDER | {"size": size, "mode": "execute"})
            assert outcome["status"] == "succeeded"

    assert await sandbox.position(1) == Decimal("0.75")
    assert "mcp-session-id" not in (await served.post(TOKEN)).headers


async def test_a_missing_or_wrong_token_is_refused_even_on_loopback(served, sandbox):
    order = ORDER | {"mode": "execute"}

    for token in (None, "wrong", TOKEN[:-1], TOKEN + "x"):
        for reply in (await served.call("place_order", order, token), await served.post(token)):
            assert reply.status_code == 401
            assert "resource_metadata=" in reply.headers["WWW-Authenticate"]
    assert (await served.http.post(f"/mcp?access_token={TOKEN}", json={})).status_code == 401

    assert sandbox.relay.submissions == []


@pytest.mark.fault("F32")
async def test_a_foreign_host_or_origin_is_refused_and_a_listed_origin_is_served(serve):
    served = await serve(BOROS_HTTP_TOKEN=TOKEN, BOROS_ALLOWED_ORIGINS="https://App.example.com/")
    expected = [
        ({"Host": "rebound.example.com"}, 421),
        ({"Host": f"localhost:{served.port}"}, 200),
        ({"Origin": "https://other.example.com"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": served.origin}, 200),
    ]

    for headers, status in expected:
        assert (await served.post(TOKEN, headers=headers)).status_code == status, headers
    for path in ("/authorize", "/sign-in", "/.well-known/oauth-authorization-server", "/page"):
        reply = await served.http.get(path, headers={"Host": "rebound.example.com"})
        assert reply.status_code == 421
    listed = {"Origin": "https://app.example.com", "Access-Control-Request-Method": "POST"}
    preflight = await served.http.options("/mcp", headers=listed)
    assert preflight.headers["Access-Control-Allow-Origin"] == "https://app.example.com"
    assert (await served.post(None, headers=listed)).status_code == 401


@pytest.mark.fault("F34")
async def test_oversized_and_malformed_bodies_are_refused_and_the_next_is_served(served):
    headers = bearer(TOKEN) | {
        "Accept": "application/json, text/event-stream",
        "Content-Type": "application/json",
    }

    for path, body, status in [
        ("/mcp", b" " * 300_000, 413),
        ("/mcp", b"{", 400),
        ("/mcp", b"[" * 100_000, 400),
        ("/register", b" " * 20_000, 413),
        ("/sign-in", b" " * 20_000, 413),
        ("/page", b" " * 20_000, 413),
    ]:
        assert (await served.http.post(path, content=body, headers=headers)).status_code == status

    assert message(await served.post(TOKEN))["result"]["tools"]


async def test_probes_are_open_and_metrics_need_the_token(served, sandbox):
    sandbox.rpc.down()
    by_address = {"Host": "192.0.2.7:8750"}
    assert (await served.http.get("/healthz", headers=by_address)).json() == {"ok": True}
    unready = await served.http.get("/readyz", headers=by_address)
    assert (unready.status_code, unready.json()["chain"]) == (503, "rpc_unavailable")
    sandbox.rpc.clear()
    await served.call("get_markets", {}, TOKEN)
    await served.call("made_up_by_a_caller", {}, TOKEN)

    assert (await served.http.get("/metrics")).status_code == 401
    metrics = (await served.http.get("/metrics", headers=bearer(TOKEN))).text

    assert 'boros_tool_calls_total{outcome="ok",tool="get_markets"} 1.0' in metrics
    assert 'boros_http_requests_total{route="/metrics",status="401"} 1.0' in metrics
    assert "made_up_by_a_caller" not in metrics


@pytest.mark.fault("F13")
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_an_order_in_flight_finishes_and_is_answered_after_sigterm(served, sandbox, mode):
    async def stop_the_server():
        served.process.send_signal(signal.SIGTERM)
        # Long enough for anything that would cut the reply short.
        await asyncio.sleep(1.5)

    sandbox.relay.before_next_broadcast(stop_the_server)
    async with served.client(TOKEN, mode) as client:
        await client.mcp.list_tools()
        outcome = await client.call("place_order", ORDER | {"mode": "execute"})

    assert outcome["status"] == "succeeded"
    assert await sandbox.position(1) == Decimal("0.5")
    assert await served.process.wait() == 0
    assert served.lines[-1]["message"] == "stopped"


@pytest.mark.fault("F33")
async def test_logs_are_json_and_hold_no_secret(serve, sandbox):
    served = await serve(
        BOROS_HTTP_TOKEN=TOKEN,
        BOROS_LOG_LEVEL="debug",
        ARBITRUM_RPC=sandbox.env["ARBITRUM_RPC"] + "?key=an-rpc-credential",
    )
    link = envelope(await served.call("revoke_agent", {}, TOKEN))["data"]["url"]
    await served.http.get(link)
    await served.post("a-wrong-token")
    # The SDK logs the Host that it refuses.
    await served.post(TOKEN, headers={"Host": f"{TOKEN}.an-rpc-credential"})
    sandbox.rpc.down()
    await served.call("place_order", ORDER, TOKEN)
    await served.stop()

    logged = json.dumps(served.lines)
    for secret in (TOKEN, "a-wrong-token", "an-rpc-credential", link[-20:]):
        assert secret not in logged
    assert "***" in logged
    assert {"route": "/mcp", "status": 200, "client": "static"}.items() <= next(
        line for line in served.lines if line["message"] == "request"
    ).items()


@pytest.mark.fault("F27", "F32")
async def test_wallet_pages_are_at_the_public_origin_with_their_usual_checks(serve):
    served = await serve("--public-url", f"{PUBLIC_URL}/mcp", BOROS_HTTP_TOKEN=TOKEN)
    proxied = {"Host": "boros.example.com"}
    reply = await served.call(
        "deposit", catalog()["deposit"].example | {"mode": "execute"}, TOKEN, proxied
    )
    link = envelope(reply)["data"]["url"]
    assert link.startswith(f"{PUBLIC_URL}/")
    path = link.removeprefix(PUBLIC_URL)

    page = await served.http.get(path, headers=proxied)

    assert page.status_code == 200
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert "no-store" in page.headers["Cache-Control"]
    assert (await served.http.get(path[:-4] + "AAAA", headers=proxied)).status_code == 404
    foreign = proxied | {"Origin": "https://other.example.com"}
    assert (await served.http.post(f"{path}/decline", headers=foreign, json={})).status_code == 403


@pytest.mark.parametrize(
    ("options", "variables", "cause"),
    [
        ([], {}, "BOROS_OWNER"),
        (["--host", "0.0.0.0"], {"BOROS_HTTP_TOKEN": TOKEN}, "BOROS_PUBLIC_URL"),
        (["--public-url", "http://boros.example.com"], {"BOROS_HTTP_TOKEN": TOKEN}, "https"),
        (["--public-url", f"{PUBLIC_URL}/boros"], {}, "scheme, host and port"),
        (["--public-url", PUBLIC_URL], {"BOROS_HTTP_TOKEN": "short"}, "24 characters"),
        ([], {"BOROS_REDIS_URL": "redis://127.0.0.1:1"}, "one host"),
        (["--public"], {"BOROS_TRUSTED_PROXIES": "*"}, "BOROS_TRUSTED_PROXIES"),
    ],
)
@pytest.mark.newcomer
async def test_unsafe_settings_are_refused_with_their_cause(cli, options, variables, cause):
    run = await cli("--json", "serve", "--http", "--port", "0", *options, **variables)

    assert run.code == 2
    assert cause in json.dumps(run.json["error"])


async def test_a_port_in_use_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        run = await cli("serve", "--http", "--public", "--port", port)

    assert run.code == 2
    assert port in run.stderr


async def test_no_path_that_a_caller_names_is_opened(served, tmp_path):
    (path := tmp_path / "positions.csv").write_text("venue,coin,side,size\nBinance,ETH,long,10\n")
    with_paths = {
        "plan_hedge": {"csvPath": str(path)},
        "backtest": catalog()["backtest"].example | {"folder": str(tmp_path)},
    }

    for name, arguments in with_paths.items():
        error = envelope(await served.call(name, arguments, TOKEN))["error"]
        assert "opens no path" in error["message"]

    # A new parameter of this kind has to be added above.
    assert with_paths.keys() == {
        name
        for name, tool in catalog().items()
        for parameter in tool.input_schema["properties"]
        if re.search("(?i:path|folder|dir$|directory)|^file|File|^output", parameter)
    }


async def test_a_slash_at_the_end_of_the_address_changes_nothing(served):
    async def post(token):
        listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        headers = {"Accept": "application/json, text/event-stream"} | bearer(token)
        return await served.http.post("/mcp/", json=listing, headers=headers)

    assert (await post(TOKEN)).text == (await served.post(TOKEN)).text
    assert (await post("wrong")).status_code == 401
