import json
from decimal import Decimal

import pytest

from boros_mcp.protocol.abi import TOKEN
from boros_mcp.protocol.ids import MarketStatus
from boros_mcp.protocol.units import WAD, time_text
from boros_mcp.sandbox.default_world import USDT, Blueprint
from tests.support.harness import exact


def ids(data):
    return [row["marketId"] for row in data["items"]]


async def test_markets_show_what_the_chain_holds(client, sandbox):
    await sandbox.set_status(5, MarketStatus.CLOSE_ONLY)
    data = await client.call("get_markets", {"fullDetail": True, "limit": 7})

    assert ids(data) == list(range(1, 8))
    for row in data["items"]:
        state = await sandbox.market(row["marketId"])
        interest = await sandbox.read(sandbox.contracts.market(row["marketId"], "getOI"))
        assert row["markApr"] == pytest.approx(state.mark / WAD, abs=1e-6)
        assert row["bestBid"] == pytest.approx(state.bids[0].rate / WAD, abs=1e-6)
        assert row["maturity"] == time_text(state.maturity)
        assert row["timeToMaturity"] == state.time_to_maturity
        assert row["status"] == state.status.name
        assert row["isIsolatedOnly"] is state.isolated_only
        assert row["collateral"] == sandbox.world.tokens[state.token_id].symbol
        assert float(row["notionalOI"]) == pytest.approx(interest / 2 / WAD, abs=1e-4)
        price = sandbox.world.token_price(state.token_id)
        assert float(row["notionalOIUsd"]) == pytest.approx(interest / 2 / WAD * price, abs=0.01)


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ([{"field": "underlyingSymbol", "op": "=", "value": "eth"}], [1, 3, 4, 8, 9]),
        ([{"field": "fundingRateSymbol", "op": "like", "value": "%BTC%"}], [2, 5]),
        ({"field": "markApr", "op": "<", "value": 0}, [7]),
        ('[{"field": "mark_apr", "op": ">=", "value": "10%"}]', [3, 6]),
        ([{"field": "isIsolatedOnly", "value": True}], [6]),
        ([{"field": "ammId", "op": ">", "value": 0}, {"field": "tokenId", "value": 2}], [3, 9]),
        ([{"field": "status", "op": "!=", "value": "GOOD"}], []),
    ],
)
async def test_filters_see_fields_that_are_not_shown(client, conditions, expected):
    assert ids(await client.call("get_markets", {"filter": conditions})) == expected


async def test_maturity_filters_by_date_or_unix_time(client, sandbox):
    soonest = sandbox.world.markets[4].maturity
    for value in (soonest, str(soonest), time_text(soonest)[:10]):
        condition = {"field": "maturity", "op": "<=", "value": value}
        assert ids(await client.call("get_markets", {"filter": [condition]})) == [4]


async def test_amounts_sort_as_numbers_and_absent_fields_come_last(client):
    data = await client.call("get_markets", {"sort": {"field": "volume24h"}})
    volumes = [Decimal(row["volume24h"]) for row in data["items"]]
    assert volumes == sorted(volumes, reverse=True)
    assert ids(await client.call("get_markets", {"sort": "ammId ASC"}))[:5] == [3, 7, 9, 10, 1]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"include": ["midApi"]}, "midApr"),
        ({"sort": {"field": "size"}}, "no field 'size'"),
        ({"filter": [{"field": "markApr", "op": ">", "value": "high"}]}, "not a finite number"),
        ({"filter": [{"field": "markApr", "op": ">", "value": "1,5"}]}, "ambiguous"),
        ({"resumeToken": "next"}, "resumeToken"),
    ],
)
async def test_a_bad_list_argument_names_its_cause(client, arguments, said):
    error = await client.fail("get_markets", arguments)
    assert error["code"] == "INVALID_PARAMS"
    assert said in error["message"]


async def test_pages_cover_every_market_once(client):
    seen, token = [], None
    for omitted in (7, 4, 1, None):
        data = await client.call("get_markets", {"limit": 3, "resumeToken": token})
        assert data.get("omitted") == omitted
        seen, token = seen + ids(data), data.get("resumeToken")
    assert (seen, token) == (list(range(1, 11)), None)
    assert ids(await client.call("get_markets", {"skip": "8"})) == [9, 10]


async def test_lookup_by_id_drops_repeats_and_names_what_is_missing(client):
    reply = await client.envelope("get_markets", {"marketIds": "3, 1, 3, 99"})
    assert (ids(reply["data"]), reply["data"]["missing"]) == ([3, 1], [99])
    assert reply["warnings"]


async def test_a_matured_market_is_listed_only_on_request(client, sandbox):
    await sandbox.advance(days=29)
    assert 4 not in ids(await client.call("get_markets"))
    data = await client.call("get_markets", {"includeMatured": True})
    assert [row["marketId"] for row in data["items"] if row["isMatured"]] == [4]


@pytest.mark.fault("R6", "R13")
async def test_the_last_of_over_200_markets_is_found_in_a_short_answer(client, sandbox):
    blueprints = [Blueprint("OKX", f"C{n}USDT", USDT, days=40, apr="0.05") for n in range(193)]
    added = await sandbox.add_markets(blueprints, quoted=False)

    first = await client.call("get_markets")
    last = await client.call("get_markets", {"sort": "marketId desc", "limit": 1})
    everything = await client.call("get_markets", {"fullDetail": True, "limit": 50})

    assert (first["total"], first["omitted"]) == (203, 183)
    assert len(json.dumps(first)) < 10_000
    assert ids(last) == added[-1:]
    assert len(json.dumps(everything, separators=(",", ":"))) < 21_000
    assert everything["omitted"] == 203 - len(everything["items"])


async def test_assets_have_the_tokens_own_decimals(client, sandbox):
    rows = (await client.call("get_assets", {"sort": {"field": "usdPrice"}}))["items"]
    assert [(r["symbol"], r["usdPrice"]) for r in rows] == [
        ("WBTC", "100000"),
        ("WETH", "2500"),
        ("USDT0", "1"),
    ]
    for row in rows:
        assert row["decimals"] == await sandbox.read(TOKEN.call(row["address"], "decimals"))
    others = {"includeNonCollateral": True, "filter": [{"field": "tokenId", "value": -1}]}
    assert "SOL" in [row["symbol"] for row in (await client.call("get_assets", others))["items"]]


async def test_feeds_can_be_filtered_by_venue(client):
    condition = {"field": "exchange", "op": "=", "value": "hyperliquid"}
    data = await client.call("get_funding_rate_symbols", {"filter": [condition]})
    assert {r["fundingRateSymbol"] for r in data["items"]} == {
        "hyperliquid-eth",
        "hyperliquid-hype",
    }


async def test_locked_value_is_the_hubs_balance(client, sandbox):
    data = await client.call("get_tvl")
    for row, token in zip(data["items"], sandbox.world.tokens.values(), strict=True):
        held = await sandbox.read(
            TOKEN.call(token.address, "balanceOf", sandbox.network.market_hub)
        )
        assert Decimal(row["balance"]) == exact(held * 10 ** (18 - token.decimals))
    dollars = sum(Decimal(row["balance"]) * Decimal(row["usdPrice"]) for row in data["items"])
    assert Decimal(data["totalInUSD"]) == round(dollars, 2)
