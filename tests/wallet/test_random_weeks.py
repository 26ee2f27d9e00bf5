"""The books of random weeks. BOROS_TEST_SEED picks them, and BOROS_TEST_STEPS adds to them."""

import os
import re
from decimal import Decimal
from itertools import pairwise

from boros_mcp.protocol.units import DAY, time_text
from tests.support.books import TOKENS, TRANSFERS, Life, by_token, moment, rows_of

SEED = int(os.environ.get("BOROS_TEST_SEED", "1"))
STEPS = int(os.environ.get("BOROS_TEST_STEPS", "0"))
ROUNDING = Decimal("1e-7")
PNL = ("carry", "realisedTrades", "unrealisedPnl", "entranceFees", "vaultPnl")
FLOWS = (*TRANSFERS, *PNL, "totalPnl", "tradingFees", "settlementFees", "vaultFees", "trades")
REALISED = ("trade", "settlement", "entrance_fee", "vault_pnl")


def total(row, names):
    return sum(Decimal(row[name]) for name in names)


def column(rows, name, token, kinds=None):
    chosen = (r for r in rows if r["token"] == token and (kinds is None or r["type"] in kinds))
    return sum(Decimal(row[name]) for row in chosen)


def assert_near(figure, expected, within=ROUNDING):
    assert abs(Decimal(figure) - Decimal(expected)) <= within


async def checked_period(client, start, end, *, until_now=False):
    period = {"since": start.text} | ({} if until_now else {"before": end.text})
    explained = await client.call("explain_pnl", period)
    statement = await client.call("get_statement", period)
    lines, events = rows_of(statement), rows_of(await client.call("export_history", period))
    for token in TOKENS:
        row, stated = by_token(explained)[token], by_token(statement)[token]
        assert_near(row["openingBalance"], start.values[token])
        assert_near(row["closingBalance"], end.values[token])
        assert_near(total(row, (*TRANSFERS, "totalPnl")), end.values[token] - start.values[token])
        assert_near(total(row, PNL), row["totalPnl"])
        assert row["remainder"] == "0"
        markets = [each for each in explained["byMarket"] if each["collateral"] == token]
        assert_near(sum(Decimal(each["totalPnl"]) for each in markets), row["totalPnl"])

        assert [stated[name] for name in FLOWS] == [row[name] for name in FLOWS]
        assert_near(stated["openingBalance"], start.values[token])
        for name, closing in (("amount", stated), ("amount_usd", stated["usd"])):
            last = column(lines, name, token, ["closing_balance"])
            assert_near(column(lines, name, token) - last, last, Decimal("1e-4"))
            assert_near(last, closing["closingBalance"], Decimal("0.005"))
        for file in (lines, events):
            assert_near(column(file, "amount", token, ["settlement"]), row["carry"])
            assert_near(column(file, "amount", token, ["trade"]), row["realisedTrades"])
            fees = total(row, ("tradingFees", "settlementFees", "vaultFees"))
            fees += Decimal(row.get("liquidationPenalties", 0))
            assert_near(column(file, "fee", token), fees - Decimal(row["entranceFees"]))
        vaults = column(lines, "amount", token, ["vault_pnl", "vault_unrealised_pnl"])
        assert_near(vaults, row["vaultPnl"])
    return by_token(explained)


async def test_the_books_balance_for_any_period(client, sandbox, browser, monkeypatch):
    monkeypatch.setattr("boros_mcp.venue.best_effort._PATIENCE_SECONDS", 60)
    # On Boros, a page of events ends long before the market's history does.
    monkeypatch.setattr("boros_mcp.portfolio.history.marks._PAGE", 30)
    monkeypatch.setattr("boros_mcp.portfolio.history.marks._MOST_PAGES", 100)
    life = Life(sandbox, client, SEED)
    moments = await life.play(STEPS)
    chosen = sorted(
        life.random.sample(range(1, len(moments) - 1), min(3 + STEPS, len(moments) - 2))
    )
    ends = [moments[0], *(moments[n] for n in chosen), moments[-1]]

    parts = [await checked_period(client, start, end) for start, end in pairwise(ends)]
    whole = await checked_period(client, ends[0], ends[-1])

    for token in TOKENS:
        for name in FLOWS:
            added = sum(Decimal(part[token][name]) for part in parts)
            assert_near(added, whole[token][name], ROUNDING * len(parts))
    await sandbox.advance(hours=1)
    await checked_period(client, ends[1], await moment(sandbox), until_now=True)

    since = time_text(await sandbox.now() - 30 * DAY)
    events = rows_of(await client.call("export_history", {"since": since}))
    realised = sum(
        column(events, "amount", token, REALISED) * Decimal(str(sandbox.world.token_price(id_)))
        for token, id_ in TOKENS.items()
    )
    tab = await browser.open((await client.call("open_dashboard"))["url"])
    shown = await tab.page.locator("svg[aria-label^=Realised]").get_attribute("aria-label")
    assert_near(re.sub(r"[$,]", "", shown.split()[-1]), realised, Decimal("0.01"))
