"""The books of a period: opening value, transfers, PnL and closing value.

A value is what the entries add up to, plus what open holdings had gained at that moment. Today's
value comes from the chain instead, and what the two differ by is the remainder.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple, Self

from boros_mcp.portfolio import positions
from boros_mcp.portfolio.history.cache import NEVER, Entry
from boros_mcp.portfolio.history.entries import DOLLARS, PENALTY
from boros_mcp.portfolio.history.ledger import Ledger, open_ledger
from boros_mcp.portfolio.history.valuation import Gains, Place, gains_before, gains_now
from boros_mcp.portfolio.history.vaults import MOVES
from boros_mcp.portfolio.positions import HeldIn, HeldPosition, Portfolio, total_or_none
from boros_mcp.protocol.ids import AMM_ACCOUNT, CROSS, MarketAcc
from boros_mcp.protocol.units import WAD, Cash, Usd, about, time_text
from boros_mcp.settings import Settings
from boros_mcp.venue.api.directory import Labels
from boros_mcp.venue.venue import Venue

EARNINGS = ("trade", "settlement", "entrance_fee", "vault_pnl")
_NOTABLE_REMAINDER = WAD // 10**6
_ITEMISED = ("deposit", "withdraw", "gas_top_up", *EARNINGS, *MOVES)
_CAUSES = (
    "The indexer may lag, or cash may have moved between sub-accounts, which Boros lists "
    "without a direction."
)
_BEHIND = "Boros's history lacks the latest trade, which is in the remainder. Ask again shortly."


class Sum(NamedTuple):
    amount: Cash = Cash(0)
    fees: Cash = Cash(0)
    entries: int = 0


ByKind = defaultdict[str, Sum]


class Totals(NamedTuple):
    opening: Counter[int]  # By token, all that came before the period, with vaults at cost.
    later: Counter[int]  # And all that came after it.
    tokens: defaultdict[int, ByKind]
    markets: defaultdict[Place, ByKind]
    sizes: Counter[Place]  # What all trades add up to, which shows whether any is missing.
    settled_from: dict[int, set[Place]]  # By end of the period, what was settled from then on.


def add_up(entries: Iterable[tuple[Entry, int]], since: int = 0, before: int = NEVER) -> Totals:
    no_sums = partial(ByKind, Sum)
    ends = {since: set[Place](), before: set[Place]()}
    totals = Totals(
        Counter(), Counter(), defaultdict(no_sums), defaultdict(no_sums), Counter(), ends
    )
    # Most are alike, so they are added up before anything else is asked of them.
    alike = defaultdict[tuple[int, str, int, int | None, bool | None], list[int]](lambda: [0] * 4)
    for entry, count in entries:
        part = (entry.time >= since) + (entry.time >= before)
        total = alike[part, entry.kind, entry.token_id, entry.market_id, entry.is_cross]
        cash, fees, number, size = total
        total[:] = cash + entry.amount, fees + entry.fee, number + count, size + (entry.size or 0)
    for (part, kind, token_id, market_id, is_cross), (cash, fees, count, size) in alike.items():
        place = Place(token_id, market_id or 0, is_cross)
        if kind == "trade":
            totals.sizes[place] += size
        for end in (since, before)[:part] if kind == "settlement" else ():
            ends[end].add(place)
        if part != 1:
            (totals.later if part else totals.opening)[token_id] += 0 if kind in MOVES else cash
            continue
        sums = [totals.tokens[token_id]]
        if kind in EARNINGS or kind in MOVES or kind == PENALTY:
            sums.append(totals.markets[place])
        for by_kind in sums:
            was = by_kind[kind]
            by_kind[kind] = Sum(Cash(was.amount + cash), Cash(was.fees + fees), was.entries + count)
    return totals


def _change(opening: Cash | None, closing: Cash | None) -> Cash | None:
    return None if opening is None or closing is None else Cash(closing - opening)


class Pnl(NamedTuple):
    total_pnl: Cash | None
    unrealised_pnl: Cash | None  # Its change over the period.
    carry: Cash
    settlement_fees: Cash
    settlements: int
    realised_trades: Cash
    trading_fees: Cash
    trades: int
    entrance_fees: Cash
    vault_pnl: Cash | None
    vault_fees: Cash
    vault_unrealised: Cash | None  # The part of `vault_pnl` that is a change of value.
    liquidations: int  # They are among the trades.
    liquidation_penalties: Cash

    @classmethod
    def of(cls, sums: ByKind, unrealised: Cash | None, in_vaults: Cash | None) -> Self:
        carry, trades, entrance = sums["settlement"], sums["trade"], sums["entrance_fee"].amount
        vaults = total_or_none([sums["vault_pnl"].amount, in_vaults])
        fees = Cash(sum(sums[kind].fees for kind in MOVES))
        total = total_or_none([carry.amount, trades.amount, entrance, unrealised, vaults])
        forced = sums[PENALTY].entries, sums[PENALTY].fees
        return cls(total, unrealised, *carry, *trades, entrance, vaults, fees, in_vaults, *forced)


class TokenPnl(NamedTuple):
    token_id: int
    collateral: str
    pnl: Pnl
    total_pnl_usd: Usd | None
    opening_balance: Cash | None
    deposits: Cash
    withdrawals: Cash
    other_transfers: Cash
    gas_top_ups: Cash
    remainder: Cash
    closing_balance: Cash | None
    net_balance: Cash | None
    pending_withdrawal: Cash


class MarketPnl(NamedTuple):
    held_in: HeldIn
    pnl: Pnl
    position: HeldPosition | None  # While it is open, in a period that runs until now.
    is_vault: bool


class Explanation(NamedTuple):
    as_of: int
    is_over: bool  # Whether the period has ended.
    by_token: tuple[TokenPnl, ...]
    by_market: tuple[MarketPnl, ...]  # The largest gain or loss first.
    relay_gas_usd: Usd
    warnings: tuple[str, ...]


async def explain(
    venue: Venue, settings: Settings, owner: str, account_id: int, since: int, before: int
) -> Explanation:
    async with open_ledger(venue, settings, owner, account_id) as ledger:
        return await close_books(venue, ledger, since, before)


async def close_books(venue: Venue, ledger: Ledger, since: int, before: int) -> Explanation:
    is_over = before <= ledger.now
    before = before if is_over else NEVER
    now, labels, totals = await asyncio.gather(
        positions.load(venue, ledger.owner, ledger.account_id),
        venue.directory.labels(ledger.market_ids),
        asyncio.to_thread(lambda: add_up(ledger.sums(since, before), since, before)),
    )
    today, warnings = gains_now(now, ledger), [*now.warnings]

    async def gains_at(time: int) -> Gains:
        if not time or time > ledger.now:
            return today if time else Gains()
        if time > ledger.warn_if_behind(now.held.head, time):
            return Gains(dict.fromkeys([*totals.sizes, *today]))
        gains = await gains_before(venue, ledger, time, totals.settled_from[time])
        if unknown := sorted({place.market_id for place, gain in gains.items() if gain is None}):
            warnings.append(
                f"Boros's events do not tell what the holdings in markets {unknown} were worth "
                f"at {time_text(time)}. The figures that need it are null, and the rest are right."
            )
        return gains

    books = _Books(ledger, now, totals, await gains_at(since), await gains_at(before), today)
    token_ids = {*totals.tokens, *totals.opening, *(() if is_over else now.held.value)}
    tokens = tuple(books.of_token(i, is_over=is_over) for i in sorted(token_ids - {DOLLARS}))
    for token in tokens:
        if abs(remainder := books.remainder(token.token_id)) > _NOTABLE_REMAINDER:
            warnings.append(
                f"History does not explain {about(remainder, token.collateral)} of today's "
                f"balance, so this period's values may be off by as much. {_CAUSES}"
                if is_over
                else f"History does not explain all of the balance: see remainder. {_CAUSES}"
            )
    if not is_over and any(totals.sizes[key] != p.state.size for key, p in books.held.items()):
        warnings.append(_BEHIND)
    return Explanation(
        now.held.head.time,
        is_over,
        tokens,
        books.by_market(labels, is_over=is_over),
        Usd(totals.tokens[DOLLARS]["gas_fee"].fees),
        tuple(dict.fromkeys(warnings)),
    )


class _Books(NamedTuple):
    ledger: Ledger
    now: Portfolio
    totals: Totals
    opening: Gains
    closing: Gains
    today: Gains

    @property
    def held(self) -> dict[Place, HeldPosition]:
        return {
            Place(p.market.token_id, p.market.market_id, p.account.acc.is_cross): p
            for p in self.now.positions
        }

    def _booked(self, token_id: int) -> Cash:
        """Until the end of the period. Cash in a vault is still the account's."""
        sums = self.totals.tokens[token_id]
        during = sum(each.amount for kind, each in sums.items() if kind not in MOVES)
        return Cash(self.totals.opening[token_id] + during)

    def remainder(self, token_id: int) -> Cash:
        gains = sum(gain or 0 for place, gain in self.today.items() if place.token_id == token_id)
        booked = self._booked(token_id) + self.totals.later[token_id]
        return Cash(self.now.held.value.get(token_id, 0) - booked - gains)

    def of_token(self, token_id: int, *, is_over: bool) -> TokenPnl:
        sums, held = self.totals.tokens[token_id], self.now.held
        opening, closing = (
            [gains.of_token(token_id, in_vaults=each) for each in (False, True)]
            for gains in (self.opening, self.closing)
        )
        pnl = Pnl.of(sums, *map(_change, opening, closing, strict=True))
        value: Cash | None = held.value.get(token_id, Cash(0))
        waiting = None if is_over else held.withdrawals.get(token_id)
        pending = waiting.amount if waiting else Cash(0)
        if is_over:
            value = total_or_none([self._booked(token_id), *closing])
        return TokenPnl(
            token_id,
            self.now.token(token_id),
            pnl,
            self.now.usd(token_id, pnl.total_pnl),
            opening_balance=total_or_none([Cash(self.totals.opening[token_id]), *opening]),
            deposits=sums["deposit"].amount,
            withdrawals=sums["withdraw"].amount,
            other_transfers=Cash(sum(s.amount for k, s in sums.items() if k not in _ITEMISED)),
            gas_top_ups=sums["gas_top_up"].amount,
            remainder=Cash(0) if is_over else self.remainder(token_id),
            closing_balance=value,
            net_balance=_change(pending, value),
            pending_withdrawal=pending,
        )

    def by_market(self, labels: Labels, *, is_over: bool) -> tuple[MarketPnl, ...]:
        ledger, now, markets = self.ledger, self.now, []
        held = {} if is_over else self.held
        for place in dict.fromkeys([*self.totals.markets, *self.opening, *self.closing]):
            change = _change(self.opening.get(place, Cash(0)), self.closing.get(place, Cash(0)))
            if change == 0 and place not in self.totals.markets:
                continue
            (token_id, id_, is_cross), position = place, held.get(place)
            is_vault = is_cross is None
            account_id = AMM_ACCOUNT if is_vault else ledger.account_id
            acc = MarketAcc.of(ledger.owner, token_id, CROSS if is_cross else id_, account_id)
            listed = HeldIn.listed(labels, acc, id_)._replace(collateral=now.token(token_id))
            changes = (Cash(0), change) if is_vault else (change, Cash(0))
            pnl = Pnl.of(self.totals.markets[place], *changes)
            live = position if position and position.is_open else None
            markets.append(MarketPnl(position.held_in if position else listed, pnl, live, is_vault))

        def weight(market: MarketPnl) -> tuple[int, int]:
            total, where = market.pnl.total_pnl or 0, market.held_in
            return -abs(now.usd(where.market_acc.token_id, total) or total), where.market_id

        return tuple(sorted(markets, key=weight))
