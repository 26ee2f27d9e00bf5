"""Public mode: no login, no key, no file, and limits for each caller."""

import asyncio

from boros_mcp.server.http import throttle
from boros_mcp.tools.framework.catalog import Effect, catalog
from tests.server.http.served import ORDER, TOKEN, bearer, envelope, tool_names


def coming_from(address):
    return {"X-Forwarded-For": address}


async def test_strangers_read_markets_and_preview_but_get_nothing_of_the_owner(serve, sandbox):
    def files():
        return {path: path.stat().st_mtime_ns for path in sandbox.home.rglob("*")}

    before = files()
    served = await serve("--public", BOROS_HTTP_TOKEN=TOKEN)
    async with served.client() as client:
        names = await tool_names(client)
        assert (await client.call("get_markets"))["items"]
        anyone = {"userAddress": sandbox.owner.address}
        preview = await client.call("simulate_place_order", ORDER | anyone)
        assert preview["filledSize"] == "0.5"
        assert "previewId" not in preview
        assert not {"limits", "agent"} & set(preview)
        # The home holds a key, and the server does not know whose.
        nobody = await client.envelope("simulate_place_order", ORDER)
        assert sandbox.owner.address not in str(nobody).lower()
        for name in set(catalog()) - names:
            assert (await client.fail(name, catalog()[name].example))["code"] == "TOOL_DISABLED"
        for name in names:
            answer = await client.envelope(name, catalog()[name].example)
            assert answer.get("error", {}).get("code") != "INTERNAL_ERROR", name

    assert all(catalog()[name].effect is Effect.READS for name in names)
    assert not names & {"get_action", "get_limits", "open_dashboard", "export_history"}
    # The token opens the metrics and nothing more.
    assert not envelope(await served.call("place_order", ORDER, TOKEN))["ok"]
    assert (await served.http.get("/metrics", headers=bearer(TOKEN))).status_code == 200
    for path in ("/authorize", "/sign-in", "/.well-known/oauth-authorization-server", "/"):
        assert (await served.http.get(path)).status_code == 404
    assert sandbox.relay.submissions == []
    assert files() == before


async def test_a_crowd_asking_at_once_causes_one_upstream_request(serve, proxy):
    served = await serve("--public", **proxy.env)

    replies = await asyncio.gather(*(served.call("get_markets") for _ in range(50)))

    assert all(envelope(reply)["ok"] for reply in replies)
    assert sum(trip.path.endswith("/v1/markets") for trip in proxy.trips) == 1


async def test_a_shared_answer_is_never_an_error_another_questions_or_old(serve, sandbox):
    served = await serve("--public")

    async def trades(market_id):
        return envelope(await served.call("get_market_trades", {"marketId": market_id}))

    sandbox.api.fail("/v1/markets/trades", 400, times=1)
    assert not (await trades(1))["ok"]
    before = await trades(1)
    assert before["ok"]
    assert await trades(2) != before

    await sandbox.taker.order(1, "long", "1")
    await asyncio.sleep(1)

    assert await trades(1) != before


async def test_a_caller_cannot_dodge_the_limit_by_naming_another_address(serve):
    served = await serve("--public", BOROS_REQUESTS_PER_MINUTE="3")

    replies = [await served.post(headers=coming_from(f"192.0.2.{n}")) for n in range(4)]

    assert [reply.status_code for reply in replies] == [200, 200, 200, 429]
    assert 1 <= int(replies[3].headers["Retry-After"]) <= 60
    assert (await served.http.get("/healthz")).status_code == 200


async def test_behind_a_trusted_proxy_each_caller_has_a_limit_of_their_own(serve):
    served = await serve(
        "--public", BOROS_REQUESTS_PER_MINUTE="1", BOROS_TRUSTED_PROXIES="127.0.0.0/8, ::1"
    )
    expected = [
        ("192.0.2.1", 200),
        ("192.0.2.2", 200),
        # The proxy appends the address that it saw to whatever the caller claimed.
        ("192.0.2.9, 192.0.2.1", 429),
        ("::ffff:192.0.2.2", 429),
        ("2001:db8::1", 200),
        ("2001:db8::2", 429),
        ("2001:db8:0:1::1", 200),
    ]

    for address, status in expected:
        assert (await served.post(headers=coming_from(address))).status_code == status, address


async def test_one_caller_cannot_spend_everyones_compute_units(serve):
    served = await serve("--public", BOROS_CU_PER_MINUTE="20", BOROS_TRUSTED_PROXIES="127.0.0.1")

    async def look_up(market_id, caller):
        asked = {"marketIds": [market_id]}
        answer = envelope(await served.call("get_markets", asked, None, coming_from(caller)))
        return "ok" if answer["ok"] else answer["error"]["code"]

    greedy = [await look_up(100 + n, "192.0.2.1") for n in range(12)]

    assert (greedy[0], greedy[-1]) == ("ok", "RATE_LIMITED")
    assert await look_up(200, "192.0.2.2") == "ok"


async def test_counters_start_afresh_each_minute(monkeypatch):
    now, counters = 1000.0, throttle.Counters()
    monkeypatch.setattr("time.time", lambda: now)

    assert await counters.add("a", 2, 2) == 0
    now += 45
    assert await counters.add("a", 1, 2) == 15
    assert await counters.add("asks for more than the limit", 3, 2) == 0
    now += 15
    assert await counters.add("a", 2, 2) == 0
