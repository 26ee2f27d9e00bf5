"""explain_pnl and export_history, checked against balances on the chain."""

import asyncio
import csv
import random
from collections import Counter, defaultdict
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import pytest

from boros_mcp.protocol.units import WAD, time_text
from boros_mcp.sandbox.api.app import Meter
from boros_mcp.sandbox.api.index import indexed
from boros_mcp.sandbox.default_world import USDT, WBTC, WETH
from tests.support.faults.index import freeze_index
from tests.support.harness import exact

PARTS = (
    "totalPnl",
    "openingBalance",
    "deposits",
    "withdrawals",
    "otherTransfers",
    "gasTopUps",
    "remainder",
)
ROUNDING = Decimal("1e-7")
UNIT = {1: 1, 2: Decimal("0.03"), 3: 1, 4: 1, 5: 2500, 6: 700, 7: 2500}


@pytest.fixture
def mine(sandbox):
    return {"userAddress": sandbox.owner.address}


def by(field, rows):
    return {row[field]: row for row in rows}


def read(export):
    with Path(export["path"]).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


async def balances(sandbox):
    accounts = [await sandbox.account(token_id) for token_id in (WBTC, WETH, USDT)]
    wbtc, weth, usdt = (exact(account.equity) for account in accounts)
    return {
        "WBTC": wbtc,
        "WETH": weth,
        "USDT0": usdt + exact((await sandbox.account(USDT, 6)).equity),
    }


async def live_at_random(sandbox, seed):
    rng, owner, router = random.Random(seed), sandbox.owner, sandbox.contracts.router

    async def take(market_id, side):
        await owner.order(market_id, side, UNIT[market_id] * rng.randint(1, 999) / Decimal(100))

    async def make(market_id, side):
        market = await sandbox.market(market_id)
        inside = exact((market.bids[0].rate + market.asks[0].rate) // 2)
        await owner.order(market_id, side, UNIT[market_id] * 3, inside)
        other = "short" if side == "long" else "long"
        await sandbox.taker.order(market_id, other, UNIT[market_id] * rng.randint(1, 4))
        await owner.cancel_all(market_id)

    async def swap(_, side):
        await take(3, side)
        await owner.send(owner.swap_call(3, 30, rng.randint(-3 * WAD, 3 * WAD)))

    async def wait(market_id, _):
        await sandbox.set_funding(market_id, Decimal(rng.randint(-20, 60)) / 100)
        await sandbox.advance(hours=rng.randint(1, 9))

    async def move_cash(*_):
        await owner.send(
            rng.choice(
                [
                    router("cashTransfer", (6, rng.randint(-5 * WAD, 50 * WAD))),
                    router("requestVaultWithdrawal", USDT, rng.randint(1, 10**8)),
                    router("cancelVaultWithdrawal", USDT),
                    router("payTreasury", (True, 1, WAD // 1000)),
                ]
            )
        )

    await owner.deposit(USDT, "2000", 6)
    for _ in range(24):
        step = rng.choice([take, take, take, make, make, swap, wait, move_cash, move_cash])
        await step(rng.randint(1, 7), rng.choice(["long", "short"]))
    await sandbox.advance(days=29 if seed == 0 else 0, hours=1)  # Market 4 matures in 28.


@pytest.mark.parametrize("seed", range(4))
async def test_pnl_adds_up_to_the_balance_on_a_random_account(client, sandbox, mine, seed):
    await sandbox.owner.order(4, "short", "2")
    await live_at_random(sandbox, seed)

    data = await client.call("explain_pnl", mine)

    on_chain = await balances(sandbox)
    for row in data["byToken"]:
        explained = sum(Decimal(row.get(part, 0)) for part in PARTS)
        expected = on_chain[row["collateral"]] + Decimal(row["pendingWithdrawal"])
        in_markets = [
            m["totalPnl"] for m in data["byMarket"] if m["collateral"] == row["collateral"]
        ]
        assert row["remainder"] == "0"
        assert abs(explained - expected) < ROUNDING
        assert abs(sum(map(Decimal, in_markets)) - Decimal(row["totalPnl"])) < ROUNDING
    assert len(data["byToken"]) == 3


async def test_right_about_funding_but_down_on_the_rate(client, sandbox, mine):
    await sandbox.settle(1)
    await sandbox.owner.order(1, "long", "10")
    await sandbox.set_funding(1, "0.2")
    await sandbox.settle(1, periods=3)
    await sandbox.move_rate(1, "0.07")

    (row,) = (await client.call("explain_pnl", mine))["byMarket"]

    left = (await sandbox.market(1)).time_to_maturity / 31_536_000
    carry = 10 * (0.2 - row["fixedApr"]) / 365 - float(row["settlementFees"])
    assert float(row["carry"]) == pytest.approx(carry, abs=2e-8)
    assert float(row["unrealisedPnl"]) == pytest.approx(
        10 * (row["markApr"] - row["fixedApr"]) * left, abs=1e-7
    )
    assert Decimal(row["realisedTrades"]) == -Decimal(row["tradingFees"])
    assert (row["settlements"], row["trades"], row["entranceFees"]) == (3, 1, "-0.00004")
    assert Decimal(row["carry"]) > 0 > Decimal(row["totalPnl"])


async def test_only_gas_paid_from_margin_and_finished_withdrawals_leave_it(client, sandbox, mine):
    router, owner = sandbox.contracts.router, sandbox.owner
    await owner.pay_gas(USDT, "7")
    await owner.send(router("payTreasury", (True, 5, 3 * WAD)))
    await owner.send(router("requestVaultWithdrawal", USDT, 100 * 10**6))
    await sandbox.advance(days=1)
    await owner.send(router("requestVaultWithdrawal", USDT, 40 * 10**6))

    async def figures():
        row = by("collateral", (await client.call("explain_pnl", mine))["byToken"])["USDT0"]
        return [row[k] for k in ("gasTopUps", "withdrawals", "pendingWithdrawal", "remainder")]

    assert await figures() == ["-3", "-100", "40", "0"]
    await sandbox.advance(days=1)
    assert await figures() == ["-3", "-140", "0", "0"]


async def test_a_period_starts_from_an_opening_balance(client, sandbox, mine):
    await sandbox.owner.order(3, "long", "5")
    await sandbox.owner.order(3, "short", "5")
    opening = await sandbox.cash()
    since = await sandbox.advance(hours=2)
    await sandbox.owner.order(3, "short", "1")

    data = await client.call("explain_pnl", mine | {"since": time_text(since)})

    row = by("collateral", data["byToken"])["WETH"]
    assert abs(Decimal(row["openingBalance"]) - opening) < ROUNDING
    assert (row["deposits"], row["trades"], row["remainder"]) == ("0", 1, "0")


async def test_what_history_lacks_is_shown_as_the_remainder(client, sandbox, mine):
    await freeze_index(sandbox.ctx)
    await sandbox.owner.deposit(WETH, "1.25")

    envelope = await client.envelope("explain_pnl", mine)

    assert by("collateral", envelope["data"]["byToken"])["WETH"]["remainder"] == "1.25"
    assert any("remainder" in warning for warning in envelope["warnings"])


async def test_rows_that_a_reorg_undid_leave_the_local_copy(client, sandbox, mine):
    await sandbox.owner.order(1, "long", "1")
    before = await sandbox.snapshot()
    await sandbox.owner.order(1, "long", "2")
    await client.call("explain_pnl", mine)
    await sandbox.reorg(before)

    row = by("collateral", (await client.call("explain_pnl", mine))["byToken"])["WETH"]

    assert (row["trades"], row["remainder"]) == (1, "0")


async def test_a_damaged_local_copy_is_fetched_again(client, sandbox, mine):
    first = await client.call("explain_pnl", mine)
    (copy,) = sandbox.home.rglob("history-v5.db")
    copy.write_bytes(b"not a database" * 1000)

    assert (await client.call("explain_pnl", mine))["byToken"] == first["byToken"]


@pytest.fixture
async def long_history(sandbox):
    """Repeats one real settlement in the API's index. Returns a way to add some more."""
    await sandbox.settle(3)  # So that no hour happens to end before the next.
    await sandbox.owner.order(3, "long", "10")
    await sandbox.settle(3)
    fundings = (await indexed(sandbox.ctx)).markets[3].fundings
    real = fundings[-1]

    def add(count):
        for _ in range(count):
            at = fundings[-1].at
            event = replace(at.event, log_index=at.event.log_index + 1)
            fundings.append(real._replace(at=at._replace(event=event, time=at.time + 1)))

    add(4499)
    return add


async def test_a_total_covers_every_page_once_and_is_fetched_once(
    client, sandbox, long_history, mine
):
    """R6."""
    (one,) = (await client.call("get_pnl_history", mine | {"limit": 1}))["items"]

    explained, export = await asyncio.gather(
        client.call("explain_pnl", mine), client.call("export_history", mine)
    )
    spent = sandbox.compute_units
    long_history(3)
    (again,) = (await client.call("explain_pnl", mine))["byMarket"]

    (row,) = explained["byMarket"]
    assert (row["settlements"], again["settlements"]) == (4500, 4503)
    assert abs(Decimal(row["carry"]) - 4500 * Decimal(one["settlement"])) < ROUNDING
    assert len({r["event_id"] for r in read(export) if r["type"] == "settlement"}) == 4500
    assert sandbox.compute_units - spent == 5


@pytest.mark.parametrize("skipped", [0, 1500])
async def test_a_statement_has_one_row_for_a_days_settlements(
    client, sandbox, long_history, mine, skipped
):
    await sandbox.advance(skipped + 1)
    exported = read(await client.call("export_history", mine))
    every = [row for row in exported if row["type"] == "settlement"]
    days = defaultdict(list)
    for row in every[skipped:]:
        days[row["time_utc"][:10]].append(row)

    statement = await client.call("get_statement", mine | {"since": every[skipped]["time_utc"]})

    rows = [row for row in read(statement) if row["type"] == "settlement"]
    for row, day in zip(rows, days.values(), strict=True):
        assert (row["time_utc"], row["size"]) == (day[-1]["time_utc"], "10")
        assert float(row["rate"]) == pytest.approx(float(day[0]["rate"]))
        for name in ("amount", "fee"):
            assert Decimal(row[name]) == sum(Decimal(each[name]) for each in day)


async def test_a_history_beyond_the_budget_gives_no_total_until_it_is_whole(
    connect, sandbox, long_history, mine
):
    async def in_a_new_minute():
        sandbox.running.server.meter = Meter(40)
        client = await connect(BOROS_CU_PER_MINUTE=40)
        envelope = await client.envelope("explain_pnl", mine)
        await connect.close(client)
        for spent in sandbox.home.rglob("budget.db*"):
            spent.unlink()
        assert sandbox.compute_units <= 20
        return envelope

    first = await in_a_new_minute()
    long_history(300)
    answers = [await in_a_new_minute() for _ in range(3)]

    assert (first["error"]["code"], first["error"]["retryable"]) == ("RATE_LIMITED", True)
    assert "data" not in first
    assert answers[-1]["data"]["byMarket"][0]["settlements"] == 4800


async def test_an_export_adds_up_exactly_to_the_cash_on_the_chain(client, sandbox, mine):
    owner = sandbox.owner
    await sandbox.settle(3)
    await owner.order(3, "long", "1.000000000000000001")
    await sandbox.settle(3, periods=2)
    await owner.order(3, "short", "1.000000000000000001")
    await owner.send(sandbox.contracts.router("payTreasury", (True, 1, WAD // 500)))

    export = await client.call("export_history", mine)

    rows = [row for row in read(export) if row["token"] == "WETH"]
    assert Path(export["path"]).parent == sandbox.home / "exports"
    assert Counter(row["type"] for row in rows) == {
        "deposit": 1,
        "entrance_fee": 1,
        "trade": 2,
        "settlement": 2,
        "gas_top_up": 1,
    }
    assert abs(sum(Decimal(r["amount"]) for r in rows) - await sandbox.cash()) < Decimal("1e-16")
    assert [row["time_utc"] for row in rows] == sorted(row["time_utc"] for row in rows)
    trades = [row for row in rows if row["type"] == "trade"]
    assert [row["size"] for row in trades] == ["1.000000000000000001", "-1.000000000000000001"]
    assert [r["tx_hash"] for r in trades] == [
        e.tx_hash for e in await sandbox.events("MarketOrdersFilled")
    ]
    assert float(trades[0]["usd_price"]) == pytest.approx(2500, rel=0.2)
    assert "indicator ap" in trades[0]["price_source"]
    assert export["tokensWithoutPrice"] == []
    stable = [row for row in read(export) if row["token"] == "USDT0"]
    assert {(row["usd_price"], row["price_source"]) for row in stable} == {("1.0", "at par")}
    assert export["rows"] == len(read(export))


async def test_an_export_keeps_to_its_period_and_replaces_no_file(client, sandbox, mine):
    await sandbox.owner.order(3, "long", "1")
    since = await sandbox.settle(3) + 60
    before = await sandbox.settle(3, periods=2) + 60
    await sandbox.settle(3)
    period = mine | {"since": time_text(since), "before": time_text(before)}

    first, second = [await client.call("export_history", period) for _ in range(2)]
    error = await client.fail("export_history", period | {"before": time_text(since)})

    assert first["rowsByType"] == {"settlement": 2}
    assert sorted(Path(each["path"]) for each in (first, second)) == sorted(
        (sandbox.home / "exports").iterdir()
    )
    assert error["details"]["field"] == "before"


@pytest.mark.fault("F26")
@pytest.mark.parametrize("name", ["=1+1", " @SUM(A1)", '-2+3,"x"\r\n=cmd', "\x1b[31m1E5", "3-1"])
async def test_names_stay_text_in_an_export(client, sandbox, mine, name):
    await sandbox.owner.order(1, "long", "1")

    def rename(reply):
        for market in reply["results"]:
            market["imData"]["symbol"] = name

    sandbox.api.rewrite("/v1/markets/by-ids", rename)

    rows = read(await client.call("export_history", mine))

    (cell,) = {row["market"] for row in rows if row["market_id"]}
    assert cell.startswith("'")
    assert cell.isprintable()
    assert all(None not in row for row in rows)
