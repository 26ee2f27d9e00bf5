"""Explains an account's balance from its history, and exports that history."""

import asyncio
import sqlite3
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing
from typing import Any

from boros_mcp.notices import warn
from boros_mcp.portfolio import positions
from boros_mcp.portfolio.history.cache import Entry, HistoryCache
from boros_mcp.portfolio.history.entries import DOLLARS
from boros_mcp.portfolio.history.export import COLUMNS, write_csv
from boros_mcp.portfolio.history.ledger import Ledger
from boros_mcp.portfolio.history.prices import DailyPrices, daily_prices
from boros_mcp.portfolio.history.sync import Syncer
from boros_mcp.portfolio.history.totals import ByKind, Totals, add_up
from boros_mcp.portfolio.positions import Portfolio, total_or_none
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import WAD, rounded_or_none, rounded_text, time_text
from boros_mcp.venue.api.directory import NAMES_SECONDS, Labels
from boros_mcp.wiring import App

Row = dict[str, Any]
_Key = tuple[int, int, bool]

_MOST_MARKETS = 15
_NOTABLE_REMAINDER = WAD // 10**6
_ITEMISED = ("deposit", "withdraw", "gas_top_up", "trade", "settlement", "entrance_fee")


@asynccontextmanager
async def open_ledger(
    app: App, owner: str, account_id: int, since: int = 0
) -> AsyncIterator[Ledger]:
    folder = app.settings.network_dir / "cache"
    try:
        with closing(HistoryCache(folder)) as copy:
            ledger = Ledger(app.venue.chain, copy, owner, account_id)
            syncer = Syncer(app.venue.api, copy, units=app.settings.cu_per_minute // 2)
            await ledger.update(app.venue.holdings, syncer, since)
            yield ledger
    except (OSError, sqlite3.Error) as error:
        raise BorosError(
            "STORAGE_FAILED",
            f"The history could not be stored under {app.settings.home}.",
            hint=f"Check that the disk has room and is writable. {folder} may be deleted.",
            cause=str(error),
        ) from None


async def explain(app: App, owner: str, account_id: int, since: int, market_id: int | None) -> Row:
    async with open_ledger(app, owner, account_id) as ledger:
        now, labels, totals = await asyncio.gather(
            positions.load(app, owner, account_id),
            app.venue.directory.labels(id_ for _, id_ in ledger.markets),
            asyncio.to_thread(lambda: add_up(ledger.sums(since), since)),
        )
    held = {(a.acc.token_id, p.market_id, a.acc.is_cross): (a, p) for a, p in now.held.positions()}
    unrealised = {key: now.unrealised(*pair) for key, pair in held.items()}
    token_ids = {*totals.tokens, *totals.opening, *(acc.token_id for acc in now.held.accounts)}
    tokens = [_token_row(now, totals, unrealised, i, since) for i in sorted(token_ids - {DOLLARS})]

    def market_row(key: _Key) -> tuple[int, Row]:
        token_id, id_, is_cross = key
        total, figures = _pnl(totals.markets[key], unrealised.get(key, 0))
        position = now.position_row(*held[key]) if key in held else {}
        live = ("signedSize", "fixedApr", "markApr") if position.get("isMatured") is False else ()
        return abs(now.usd(token_id, total or 0) or total or 0), {
            "marketId": id_,
            "marketSymbol": position.get("marketSymbol") or labels.market(id_),
            "isSpreadMarket": position.get("isSpreadMarket", labels.is_spread(id_)),
            "collateral": now.token(token_id),
            "isCross": is_cross,
            **{name: position[name] for name in live},
            **figures,
        }

    keys = {*totals.markets, *(key for key, value in unrealised.items() if value != 0)}
    weighed = [market_row(key) for key in sorted(keys) if market_id in (None, key[1])]
    markets = [row for _, row in sorted(weighed, key=lambda pair: -pair[0])]
    if any(totals.sizes[key] != position.size for key, (_, position) in held.items()):
        warn(
            "Boros's history lacks the latest trade, which is in the remainder. Ask again shortly."
        )
    data: Row = {
        "userAddress": owner,
        "since": time_text(since) if since else None,
        "asOf": time_text(now.held.head.time),
        "byToken": tokens,
        "byMarket": markets[:_MOST_MARKETS],
        "relayGasUsd": rounded_text(totals.tokens[DOLLARS]["gas_fee"].fees, 4),
        "rewards": None,
        "assumptions": [
            "carry and realisedTrades are net of their fees, which are repeated for information.",
            "Entrance fees are counted at today's fee. Rewards are outside margin, and unknown.",
            *(
                ["openingBalance is at cost, so unrealisedPnl runs from each entry."]
                if since
                else []
            ),
        ],
    }
    if len(markets) > _MOST_MARKETS:
        left = len(markets) - _MOST_MARKETS
        data["omitted"] = {"markets": left, "hint": "byToken covers them. Pass marketId for one."}
    return data


def _pnl(sums: ByKind, unrealised: int | None) -> tuple[int | None, Row]:
    carry, trades, entrance = sums["settlement"], sums["trade"], sums["entrance_fee"]
    total = total_or_none([carry.amount, trades.amount, entrance.amount, unrealised])
    return total, {
        "totalPnl": rounded_or_none(total),
        "carry": rounded_text(carry.amount),
        "unrealisedPnl": rounded_or_none(unrealised),
        "realisedTrades": rounded_text(trades.amount),
        "entranceFees": rounded_text(entrance.amount),
        "settlementFees": rounded_text(carry.fees),
        "tradingFees": rounded_text(trades.fees),
        "settlements": carry.count,
        "trades": trades.count,
    }


def _token_row(
    now: Portfolio, totals: Totals, unrealised: dict[_Key, int | None], token_id: int, since: int
) -> Row:
    sums, held = totals.tokens[token_id], now.held
    open_pnl = total_or_none(value for key, value in unrealised.items() if key[0] == token_id)
    total, figures = _pnl(sums, open_pnl)
    balance = sum(a.equity for a in held.accounts.values() if a.acc.token_id == token_id)
    pending = held.withdrawals[token_id].amount if token_id in held.withdrawals else 0
    booked = totals.opening[token_id] + sum(each.amount for each in sums.values())
    remainder = balance + pending - booked - (open_pnl or 0)
    if abs(remainder) > _NOTABLE_REMAINDER:
        warn(
            "History does not explain all of the balance: see remainder. The indexer may lag, or "
            "cash may have moved between sub-accounts, which Boros lists without a direction."
        )
    others = sum(each.amount for kind, each in sums.items() if kind not in _ITEMISED)
    return {
        "collateral": now.token(token_id),
        **figures,
        "totalPnlUsd": rounded_or_none(None if total is None else now.usd(token_id, total), 2),
        **({"openingBalance": rounded_text(totals.opening[token_id])} if since else {}),
        "deposits": rounded_text(sums["deposit"].amount),
        "withdrawals": rounded_text(sums["withdraw"].amount),
        "otherTransfers": rounded_text(others),
        "gasTopUps": rounded_text(sums["gas_top_up"].amount),
        "remainder": rounded_text(remainder),
        "netBalance": rounded_text(balance),
        "pendingWithdrawal": rounded_text(pending),
    }


async def export(app: App, owner: str, account_id: int, since: int, before: int) -> Row:
    async with open_ledger(app, owner, account_id, since) as ledger:
        # A file must not carry stand-ins for names, so these may fail the export.
        labels = Labels(
            *await asyncio.gather(
                app.venue.directory.by_ids(id_ for _, id_ in ledger.markets),
                app.venue.directory.collaterals(),
            )
        )
        first = next(ledger.entries(since, before), None)
        prices = await _prices(app, labels, first.time, min(before, ledger.now)) if first else {}
        counts, unpriced = Counter[str](), set[int]()

        def counted() -> Iterator[Entry]:
            for entry in ledger.entries(since, before):
                counts[entry.kind] += 1
                if entry.token_id not in prices:
                    unpriced.add(entry.token_id)
                yield entry

        name = f"boros-{owner[:8]}-{time_text(ledger.now)[:10]}"
        folder = app.settings.home / "exports"
        path = await asyncio.to_thread(write_csv, folder, name, counted(), labels, prices)
    return {
        "path": str(path),
        "rows": counts.total(),
        "rowsByType": dict(counts),
        "since": first and time_text(first.time),
        "before": time_text(min(before, ledger.now)),
        "columns": " ".join(COLUMNS),
        "tokensWithoutPrice": [labels.token(i) for i in sorted(unpriced - {DOLLARS})],
        "note": "amount is the effect on the balance, net of fee. Unrealised PnL and rewards are "
        "not events, and are left out. This is no tax advice.",
    }


async def _prices(app: App, labels: Labels, first: int, last: int) -> dict[int, DailyPrices]:
    try:
        listings = [
            *labels.markets.values(),
            *await app.venue.directory.markets(max_age=NAMES_SECONDS),
        ]
        found = await asyncio.gather(
            *(
                daily_prices(app.venue.api, a.symbol, listings, first, last)
                for a in labels.assets.values()
            )
        )
    except BorosError:
        warn("Boros's API gave no past prices, so usd_price is empty. Export again to fill it.")
        return {}
    return {id_: prices for id_, prices in zip(labels.assets, found, strict=True) if prices}
