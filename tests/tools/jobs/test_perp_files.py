"""A file of perps is understood or refused. ETH is $2,500, BTC $100,000 and SOL $150."""

import json

import pytest

from tests.tools.jobs.conftest import confirm
from tests.tools.jobs.perp_layouts import HISTORIES, POSITIONS, as_csv

ETH = "Binance,ETHUSDT,Long,1"


async def hedge(client, text, venue="Binance"):
    return await client.call("plan_hedge", {"csv": text.replace(" / ", "\n"), "venue": venue})


async def refusal(client, text, venue="Binance"):
    error = await client.fail("plan_hedge", {"csv": text.replace(" / ", "\n"), "venue": venue})
    assert (error["code"], error["details"]["field"]) == ("INVALID_PARAMS", "csv")
    return f"{error['message']} {error['hint']}"


def trades(plan):
    return [(row["marketId"], row["side"], row["size"]) for row in plan["items"]]


@pytest.mark.parametrize(
    "text",
    [
        "Symbol,Type,Size / ETHUSDT,Short,2",
        "Symbol,Position,Qty / ETHUSDT,Short 10x,2",
        "symbol,positionIdx,size / ETHUSDT,2,2",
        "symbol,size,notional / ETHUSDT,2,-5000",
    ],
)
async def test_a_short_is_never_hedged_as_a_long(client, text):
    assert trades(await hedge(client, text)) == [(1, "short", "2")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Symbol,Richtung,Size / ETHUSDT,Verkauf,2", "column 2 may"),
        ("Symbol,isLong,Size / ETHUSDT,false,2", "column 2 may"),
        ("Symbol,Flag,Size / ETHUSDT,-1,2", "column 2 may"),
        ("Symbol,Size,Notes / ETHUSDT,2,my short from May", "column 3 may"),
        ("Symbol,Size,Leverage / ETHUSDT,2,Short 10x", "column 3 may"),
        ("Short positions / Symbol,Size / ETHUSDT,2", "line 1 may"),
        ("Symbol,Side,Size / BTCUSDT,Short,1 / ETHUSDT,,2", "line 3 has no side"),
        ("Symbol,Side,Direction,Size / ETHUSDT,Long,Short,2", "both long and short"),
        ("Coin,Size,Mark Price,Liq. Price / ETH,2,2500,3100", "those of a short"),
        ("Coin,Size,Entry Price,Mark Price,PNL (ROE %) / ETH,2,2600,2500,+$200 (8%)", "of a short"),
    ],
)
async def test_a_side_in_doubt_is_refused(client, text, cause):
    assert cause in await refusal(client, text)


@pytest.mark.parametrize(
    "text",
    [
        "symbol,side,contracts,contractSize / BTC/USDT:USDT,long,5,0.01",
        "symbol,side,size,unit / BTCUSDT,long,5000,USDT",
        "symbol,side,size,unit,ctVal / BTCUSDT,long,5,contracts,0.01",
        "symbol,side,amount,contractSize,notional,markPrice / BTCUSDT,long,5,0.01,5000,100000",
        "symbol,side,size,value / BTCUSDT,long,5000,5000",
    ],
)
async def test_a_size_is_read_in_its_own_unit(client, text):
    assert trades(await hedge(client, text, "OKX")) == [(5, "long", "5000")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("symbol,side,amount,contractSize / BTC/USDT:USDT,long,5,0.01", "coins or contracts"),
        ("symbol,side,size,unit / BTCUSDT,long,5,Cont", "Contracts differ"),
        ("symbol,side,size,Faktor / BTCUSDT,long,5,0.01", "column 4 may"),
        ("symbol,side,size,Einheit / BTCUSDT,long,5,Kontrakte", "column 4 may"),
        ("symbol,side,size,currency / BTCUSDT,long,5000,USDT", "column 4 may"),
        ("Sizes in contracts / symbol,side,size / BTCUSDT,long,5", "line 1 may"),
        ("symbol,side,size,value,markPrice / BTCUSDT,long,5,5000,100000", "does not match"),
        ("symbol,side,size,notionalUsd / BTCUSDT,long,5,5000", "does not match"),
        ("symbol,side,size,Exposure USDT / BTCUSDT,long,5,5000", "does not match"),
        ("symbol,side,size,qty / BTCUSDT,long,5000,0.05", "does not match"),
    ],
)
async def test_a_unit_in_doubt_is_refused(client, text, cause):
    assert cause in await refusal(client, text, "OKX")


@pytest.mark.parametrize("layout", HISTORIES)
async def test_a_history_is_refused(client, layout):
    header, row = (line.split(",") for line in HISTORIES[layout].split(" / ")[:2])
    as_json = json.dumps({"data": [dict(zip(header, row, strict=True))]})
    for text in [HISTORIES[layout], *[as_json] * (HISTORIES[layout].count(" / ") == 1)]:
        said = await refusal(client, text, "Bybit")
        assert "history" in said
        assert "open positions" in said


@pytest.mark.parametrize(
    ("row", "perp", "reason"),
    [
        ("Bybit,SOLPERP,Buy,40,", "SOLUSDC", "no market"),
        ("Bybit,SOL-PERP,Buy,40,", "SOLUSDC", "no market"),
        ("Bybit,SOLUSDT,Buy,40,Spot", "SOLUSDT", "spot"),
        ("Bybit,SOL,Buy,40,inverse", "SOL", "coin-margined"),
        ("Binance COIN-M,ETH,Buy,40,", "ETH", "coin-margined"),
        ("Binance,ETHUSDT,Buy,40,Quarterly", "ETHUSDT", "dated"),
        ("Binance,ETH,Buy,40,ETHUSDC", "ETHUSDC", "no market"),
        ("Hyperliquid,hyna:ETH,Buy,40,", "hyna:ETH", "no market"),
        ("Hyperliquid,HYPE/USDC,Buy,40,", "HYPEUSDC", "spot"),
    ],
)
async def test_another_instrument_of_the_coin_is_left_unhedged(client, row, perp, reason):
    plan = await hedge(client, f"venue,symbol,side,size,contract type / {ETH}, / {row}")
    assert trades(plan) == [(1, "long", "1")]
    (left,) = plan["unhedged"]
    assert (left["perp"], reason in left["reason"]) == (perp, True)


@pytest.mark.parametrize(
    "text",
    [
        "coin,settleCoin,size / ETH,USDT,1 / ETH,USDC,40",
        "coin,Collateral,size / ETH,USDT,1 / ETH,ETH,40",
        "symbol,expiry,size / ETHUSDT,,1 / ETHUSDT,2027-03-26,40",
        "symbol,size / ETH/USDT:USDT,1 / ETH/USDT,40",
        "symbol,size / ETH-USDT-SWAP,1 / ETH-USDT,40",
    ],
)
async def test_the_rest_of_the_file_may_tell_the_instrument(client, text):
    plan = await hedge(client, text)
    assert (trades(plan), len(plan["unhedged"])) == ([(1, "long", "1")], 1)


async def test_bybits_usdc_perp_alone_has_no_market(client):
    in_a_file = {"csv": "symbol,side,size\nSOLPERP,Buy,40", "venue": "Bybit"}
    in_words = {"venue": "Bybit", "coin": "SOLPERP", "side": "long", "size": 40}
    for asked in (in_a_file, in_words):
        error = await client.fail("plan_hedge", asked)
        assert error["code"] == "MARKET_NOT_FOUND"
        assert error["details"]["unhedged"][0]["perp"] == "SOLUSDC"


async def test_a_venue_named_in_another_column_is_not_overruled(client):
    assert "column 1 may" in await refusal(client, "Account,Symbol,Side,Size / Bybit,ETH,Long,2")


@pytest.mark.parametrize("layout", POSITIONS)
async def test_an_exchanges_positions_give_the_right_hedge(client, layout):
    venue, reply, rows, expected, unhedged = POSITIONS[layout]
    for text in (json.dumps(reply), as_csv(rows)):
        plan = await hedge(client, text, venue)
        assert trades(plan) == expected
        assert len(plan.get("unhedged", ())) == unhedged


async def test_the_rows_are_shown_as_they_were_read(client):
    text = "My perps / instId,posSide,pos,notionalUsd / BTC-USDT-SWAP,net,-5,5000"
    assert (await hedge(client, text, "OKX"))["perps"] == [
        {
            "place": "line 3",
            "venue": "OKX",
            "perp": "BTCUSDT",
            "side": "short",
            "size": "5000",
            "unit": "USD",
            "readFrom": "instId: BTC-USDT-SWAP; pos: -5; notionalUsd: 5000",
        }
    ]


async def test_a_long_list_is_shown_in_part_and_hedged_whole(client):
    plan = await hedge(client, "symbol,side,size" + " / ETHUSDT,long,0.1" * 50)
    assert (trades(plan), len(plan["perps"])) == ([(1, "long", "5")], 20)
    assert "first 20 of 50" in plan["gaps"][-1]


async def test_a_plain_list_is_hedged_in_one_action(client, sandbox):
    perps = [
        {"coin": "ETH", "side": "long", "size": "12 ETH"},
        {"coin": "ETHUSDT", "side": "short", "size": 2},
        {"venue": "Bybit", "coin": "SOLUSDT", "side": "short", "size": "$3k"},
        {"venue": "Bybit", "coin": "SOLPERP", "side": "long", "size": 40},
    ]
    plan = await client.call("plan_hedge", {"perps": perps, "venue": "Binance"})
    await confirm(client, plan)
    assert (await sandbox.position(1), await sandbox.position(7)) == (10, -3000)
    assert [(row["perp"], row["side"], row["size"], row["unit"]) for row in plan["perps"]] == [
        ("ETH", "long", "12", "ETH"),
        ("ETHUSDT", "short", "2", "ETH"),
        ("SOLUSDT", "short", "3000", "USD"),
        ("SOLUSDC", "long", "40", "SOL"),
    ]


@pytest.mark.parametrize(
    ("change", "field"),
    [({"side": None}, "side"), ({"venue": None}, "venue"), ({"size": "5 contracts"}, "size")],
)
async def test_a_listed_perp_has_its_venue_side_and_unit(client, change, field):
    perp = {"venue": "Binance", "coin": "ETH", "side": "long", "size": 1}
    error = await client.fail("plan_hedge", {"perps": [perp, perp | change]})
    assert error["details"]["field"] == f"perps.1.{field}"


async def test_contracts_of_a_coin_margined_perp_are_not_taken_for_coins(client):
    perp = {"venue": "Binance", "coin": "ETHUSD", "side": "long", "size": "5 contracts"}
    assert (await client.fail("plan_hedge", perp | {"marketId": 1}))["details"]["field"] == "size"
