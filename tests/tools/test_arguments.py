"""Arguments as models and people send them, and the limits on input."""

import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from boros_mcp.protocol import parsing
from boros_mcp.protocol.units import WAD, amount_text
from tests.support.client import spawn
from tests.support.trading import entry, limit, market

seeded = settings(derandomize=True, deadline=None, max_examples=300)
CLEAN = limit("1500", 0.07, market_id=5, mode="simulate")
VARYING = ("previewId", "expires")


@pytest.mark.parametrize(
    "typed",
    [
        {"size": 1500},
        {"size": " 1,500.0 "},
        {"size": "1 500 YU"},
        {"size": "1.5k"},
        {"size": "$1,500"},
        {"size": "1500 usdt"},
        {"limitApr": "7%"},
        {"limitApr": "700 bps"},
        {"limitApr": "7e-2"},
        {"side": " Long", "orderType": "LIMIT", "mode": "Simulate", "timeInForce": "gtc"},
        {"marketId": "5", "includeAmm": "true", "slippage": None, "marginMode": ""},
        {"marketId": "okx btc"},
        {"marketId": None, "market": "BTC on OKX"},
    ],
)
async def test_typed_arguments_give_the_clean_result(client, typed):
    clean, messy = [await client.call("place_order", CLEAN | extra) for extra in ({}, typed)]

    assert all(clean[name] == messy[name] for name in clean if name not in VARYING)


async def test_names_and_lists_may_be_spelled_otherwise(client):
    entries = json.dumps([{"market_id": 1, "Side": "long", "size": 1, "time-in-force": "fok"}])

    preview = await client.call("place_orders", {"Entries": entries, "MODE": "simulate"})

    assert preview["filledSize"] == "1"


async def test_an_ambiguous_market_lists_its_candidates(client):
    error = await client.fail("place_order", market(market_id="ETH Binance"))

    assert [row["marketId"] for row in error["details"]["candidates"]] == [1, 4]


def nested(depth):
    return [nested(depth - 1)] if depth else 1


@pytest.mark.fault("F34")
@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("place_order", market(limitAPY=0.07), "did you mean limitApr?"),
        ("place_order", market("1,5"), "ambiguous"),
        ("place_order", market("1,500"), "ambiguous"),
        ("place_order", market("-1"), "above zero"),
        ("place_order", market("0"), "above zero"),
        ("place_order", market("1e15"), "below 10^15"),
        ("place_order", market("0." + "0" * 18 + "1"), "18 decimals"),
        ("place_order", market(0.1234567890123456), "string"),
        ("place_order", market("Infinity"), "not a size"),
        ("place_order", market(market_id=True), "true or false"),
        ("place_order", market(market_id=1.5), "whole number"),
        ("place_order", market(slippage=5), "write 0.05"),
        ("place_order", market(side="buy"), "long, short"),
        ("place_order", market(size=None), "size or margin: exactly one is needed"),
        ("place_order", market("1" * 1025), "1,024 characters"),
        ("place_order", market(size=nested(9)), "deeper than 8"),
        ("place_orders", {"entries": ["x" * 1000] * 70}, "64 KiB"),
        ("place_orders", {"entries": [entry()] * 101}, "100"),
        ("place_orders", {"entries": [entry(market_id=n) for n in range(1, 12)]}, "10 markets"),
        ("cancel_orders", {"marketId": 1, "orderIds": [str(2**63)] * 1001}, "1000"),
        ("cancel_orders", {"marketId": 1}, "exactly one"),
    ],
)
async def test_bad_input_is_named_and_the_next_call_is_served(
    client, sandbox, tool, arguments, said
):
    error = await client.fail(tool, arguments)

    assert error["code"] == "INVALID_PARAMS"
    assert said in error["message"]
    assert not sandbox.relay.submissions
    await client.call("place_order", market(mode="simulate"))


@pytest.mark.fault("F34")
@pytest.mark.parametrize("reply", ["huge", "redirect"])
async def test_an_upstream_reply_is_bounded_and_never_followed(client, sandbox, reply):
    if reply == "huge":
        sandbox.api.fail("/v1/assets", 200, "[" + " " * 9 * 2**20 + "]")
    else:
        sandbox.api.fail("/v1/assets", 302, "", headers={"Location": "/apis/v1/strategies"})

    error = await client.fail("get_assets")

    assert ("8 MiB" if reply == "huge" else "302") in error["message"]


@pytest.mark.fault("F34")
async def test_malformed_json_does_not_end_the_server(sandbox):
    server = await spawn(sandbox.env)
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "t", "version": "1"},
    }
    request = json.dumps({"jsonrpc": "2.0", "id": 7, "method": "initialize", "params": hello})
    server.stdin.write(
        b'{"jsonrpc": \n\xff\xfe\n' + b"[" * 100_000 + b"\n" + request.encode() + b"\n"
    )

    while (answer := json.loads(await server.stdout.readline())).get("id") != 7:
        assert "error" in answer
    await server.communicate(b"")

    assert answer["result"]["serverInfo"]["name"] == "boros-mcp"


@pytest.mark.parametrize(
    "text",
    [
        "2027-03-26",
        "2027-03-26T00:00:00Z",
        "2027-03-26 01:00+01:00",
        "26 March 2027",
        "Mar 26th, 2027",
        "26MAR2027",
        "2027/03/26",
        "20270326",
        1806019200,
        "1806019200000",
    ],
)
def test_spellings_of_a_date(text):
    assert parsing.unix_time(text) == 1806019200


def test_a_date_that_could_be_read_two_ways_is_refused():
    with pytest.raises(ValueError, match="day and month"):
        parsing.unix_time("01/02/2027")


@seeded
@given(st.integers(1, 10**33 - 1))
def test_every_digit_of_a_size_survives(raw):
    assert parsing.size(amount_text(raw)).amount == raw


@seeded
@given(st.integers(-(10**15), 10**15))
def test_a_json_number_is_read_as_it_was_written(thousandths):
    if abs(thousandths) < 10**15:
        assert parsing.amount(thousandths / 1000) == thousandths * WAD // 1000


@seeded
@given(st.text("0123456789.,_' $%kKeE+-ubpsd\u0663", max_size=12) | st.floats() | st.text())
def test_any_text_gives_a_value_or_a_value_error(value):
    for parse in (parsing.size, parsing.rate, parsing.dollars, parsing.unix_time):
        with contextlib.suppress(ValueError):
            assert isinstance(parse(value), int | parsing.Size)


@pytest.mark.parametrize(
    ("named", "token_id"),
    [({"token": "usdt"}, 3), ({"tokenId": " ETH"}, 2), ({"token": "WBTC"}, 1)],
)
async def test_a_collateral_can_be_named_by_its_symbol(client, named, token_id):
    preview = await client.call("deposit", named | {"humanAmount": "0.1"})
    assert preview["tokenId"] == token_id


async def test_a_token_that_is_no_collateral_lists_those_that_are(client):
    error = await client.fail("deposit", {"token": "USDC", "humanAmount": 500})
    assert [row["symbol"] for row in error["details"]["candidates"]] == ["WBTC", "WETH", "USDT0"]
