"""Explains an account's balance from its history."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple, Self

from boros_mcp.portfolio import positions
from boros_mcp.portfolio.history.cache import Entry
from boros_mcp.portfolio.history.entries import DOLLARS
from boros_mcp.portfolio.history.ledger import open_ledger
from boros_mcp.portfolio.positions import HeldIn, HeldPosition, Portfolio, total_or_none
from boros_mcp.protocol.ids import CROSS, MarketAcc
from boros_mcp.protocol.units import WAD, Cash, Usd
from boros_mcp.settings import Settings
from boros_mcp.venue.venue import Venue

_NOTABLE_REMAINDER = WAD // 10**6
_ITEMISED = ("deposit", "withdraw", "gas_top_up", "trade", "settlement", "entrance_fee")
_UNEXPLAINED = (
    "History does not explain all of the balance: see remainder. The indexer may lag, or "
    "cash may have moved between sub-accounts, which Boros lists without a direction."
)
_BEHIND = "Boros's history lacks the latest trade, which is in the remainder. Ask again shortly."


class Sum(NamedTuple):
    amount: Cash = Cash(0)
    fees: Cash = Cash(0)
    entries: int = 0


ByKind = defaultdict[str, Sum]
Place = tuple[int, int, bool]  # A token, a market, and whether in cross margin.


class Totals(NamedTuple):
    opening: Counter[int]  # By token, all that came before the period.
    tokens: defaultdict[int, ByKind]
    markets: defaultdict[Place, ByKind]
    sizes: Counter[Place]  # What all trades add up to, which shows whether any is missing.


def add_up(entries: Iterable[tuple[Entry, int]], since: int = 0) -> Totals:
    no_sums = partial(ByKind, Sum)
    totals = Totals(Counter(), defaultdict(no_sums), defaultdict(no_sums), Counter())
    for (time, kind, token_id, amount, fee, market_id, is_cross, size, *_), count in entries:
        key = (token_id, market_id or 0, bool(is_cross))
        if kind == "trade":
            totals.sizes[key] += size or 0
        if time < since:
            totals.opening[token_id] += amount
            continue
        sums = [totals.tokens[token_id]]
        if kind in ("trade", "settlement", "entrance_fee"):
            sums.append(totals.markets[key])
        for by_kind in sums:
            was = by_kind[kind]
            by_kind[kind] = Sum(
                Cash(was.amount + amount), Cash(was.fees + fee), was.entries + count
            )
    return totals


class Pnl(NamedTuple):
    total_pnl: Cash | None
    unrealised_pnl: Cash | None
    carry: Cash
    settlement_fees: Cash
    settlements: int
    realised_trades: Cash
    trading_fees: Cash
    trades: int
    entrance_fees: Cash

    @classmethod
    def of(cls, sums: ByKind, unrealised: Cash | None) -> Self:
        carry, trades, entrance = sums["settlement"], sums["trade"], sums["entrance_fee"].amount
        total = total_or_none([carry.amount, trades.amount, entrance, unrealised])
        return cls(total, unrealised, *carry, *trades, entrance)


class TokenPnl(NamedTuple):
    collateral: str
    pnl: Pnl
    total_pnl_usd: Usd | None
    opening_balance: Cash
    deposits: Cash
    withdrawals: Cash
    other_transfers: Cash
    gas_top_ups: Cash
    remainder: Cash
    net_balance: Cash
    pending_withdrawal: Cash


class MarketPnl(NamedTuple):
    held_in: HeldIn
    pnl: Pnl
    position: HeldPosition | None  # While it is open.


class Explanation(NamedTuple):
    as_of: int
    by_token: tuple[TokenPnl, ...]
    by_market: tuple[MarketPnl, ...]  # The largest gain or loss first.
    relay_gas_usd: Usd
    warnings: tuple[str, ...]


async def explain(
    venue: Venue, settings: Settings, owner: str, account_id: int, since: int
) -> Explanation:
    async with open_ledger(venue, settings, owner, account_id) as ledger:
        now, labels, totals = await asyncio.gather(
            positions.load(venue, owner, account_id),
            venue.directory.labels(id_ for _, id_ in ledger.markets),
            asyncio.to_thread(lambda: add_up(ledger.sums(since), since)),
        )
    held = {
        (p.market.token_id, p.market.market_id, p.account.acc.is_cross): p for p in now.positions
    }
    token_ids = {*totals.tokens, *totals.opening, *(acc.token_id for acc in now.held.accounts)}
    tokens = tuple(_of_token(now, totals, i) for i in sorted(token_ids - {DOLLARS}))
    markets = []
    for key in sorted({*totals.markets, *(k for k, p in held.items() if p.unrealised_pnl != 0)}):
        (token_id, id_, is_cross), position = key, held.get(key)
        acc = MarketAcc.of(owner, token_id, CROSS if is_cross else id_, account_id)
        listed = HeldIn.listed(labels, acc, id_)._replace(collateral=now.token(token_id))
        pnl = Pnl.of(totals.markets[key], position.unrealised_pnl if position else Cash(0))
        live = position if position and position.is_open else None
        markets.append(MarketPnl(position.held_in if position else listed, pnl, live))

    def weight(market: MarketPnl) -> int:
        total = market.pnl.total_pnl or 0
        return abs(now.usd(market.held_in.market_acc.token_id, total) or total)

    warnings = [*now.warnings]
    if any(abs(token.remainder) > _NOTABLE_REMAINDER for token in tokens):
        warnings.append(_UNEXPLAINED)
    if any(totals.sizes[key] != position.state.size for key, position in held.items()):
        warnings.append(_BEHIND)
    by_market = tuple(sorted(markets, key=weight, reverse=True))
    gas = Usd(totals.tokens[DOLLARS]["gas_fee"].fees)
    return Explanation(now.held.head.time, tokens, by_market, gas, tuple(warnings))


def _of_token(now: Portfolio, totals: Totals, token_id: int) -> TokenPnl:
    sums, balance = totals.tokens[token_id], now.balance(token_id)
    pnl = Pnl.of(sums, balance.unrealised_pnl)
    pending = balance.withdrawal.amount if balance.withdrawal else Cash(0)
    booked = totals.opening[token_id] + sum(each.amount for each in sums.values())
    return TokenPnl(
        balance.collateral,
        pnl,
        now.usd(token_id, pnl.total_pnl),
        opening_balance=Cash(totals.opening[token_id]),
        deposits=sums["deposit"].amount,
        withdrawals=sums["withdraw"].amount,
        other_transfers=Cash(sum(s.amount for kind, s in sums.items() if kind not in _ITEMISED)),
        gas_top_ups=sums["gas_top_up"].amount,
        remainder=Cash(balance.net_balance + pending - booked - (pnl.unrealised_pnl or 0)),
        net_balance=balance.net_balance,
        pending_withdrawal=pending,
    )
