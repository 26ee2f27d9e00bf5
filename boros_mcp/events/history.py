"""Reads Boros's history from a stored cursor, for the books that have changed on the chain."""

import asyncio
import hashlib
from collections.abc import Awaitable, Collection
from typing import NamedTuple, Self

from pydantic import BaseModel

from boros_mcp.events.event import Urgency
from boros_mcp.events.log import EventLog
from boros_mcp.events.own_actions import book_prefix, last_rested, log_actions
from boros_mcp.events.trades import Book, Trades, read_trades
from boros_mcp.events.transfers import log_transfers
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import MAIN_ACCOUNT, MarketAcc, Side, from_hex, to_hex
from boros_mcp.protocol.state import Position
from boros_mcp.protocol.units import DAY, HOUR, Size, about
from boros_mcp.venue.api import indexer
from boros_mcp.venue.api.indexer import Transfer
from boros_mcp.venue.api.records import Page
from boros_mcp.venue.holdings import Holdings
from boros_mcp.venue.venue import Venue

_FIRST_LOOK_SECONDS = 7 * DAY
_REREAD_SECONDS = HOUR  # A reorganisation reaches back no further: Arbitrum finalizes sooner.
_UNEXPLAINED_SECONDS = 60


class _Awaited(NamedTuple):
    """When the chain first showed a change that Boros does not list yet."""

    block: int
    at: int
    is_unexplained: bool


class _Seen(BaseModel, frozen=True):
    """A book, or the transfers, as the chain had them when Boros was last asked."""

    until: int  # The log is whole up to this time.
    size: Size = Size(0)
    standing: str = ""  # A digest of the resting orders, or of the pending withdrawals.
    cash: str = ""
    block: int = 0  # Of `standing`.
    awaited: _Awaited | None = None

    def changed(self, **fields: object) -> Self:
        return self.model_copy(update=fields)


class _Cursor(BaseModel):
    start: int
    books: dict[str, _Seen] = {}
    transfers: _Seen


def only_cash_moved(old: Holdings, new: Holdings) -> bool:
    """Whether cash changed though no position, order or settlement did."""

    def rest(held: Holdings) -> object:
        entered = [(account.acc, p) for account, p in held.entered() if p.size or p.orders]
        return [
            (acc, p.market_id, p.size, p.orders, held.markets[p.market_id].settled_at)
            for acc, p in entered
        ]

    return _cash(old) != _cash(new) and rest(old) == rest(new)


def _cash(held: Holdings) -> list[tuple[bytes, int]]:
    return sorted((acc, account.cash) for acc, account in held.accounts.items() if account.cash)


def _digest(items: Collection[object]) -> str:
    return hashlib.sha256(repr(items).encode()).hexdigest()[:16] if items else ""


async def _if_answered[T](reading: Awaitable[T]) -> T | None:
    try:
        return await reading
    except BorosError:
        return None


class History:
    """For one look, at one reading of the chain."""

    def __init__(
        self, venue: Venue, log: EventLog, owner: str, held: Holdings, *, is_guarded: bool
    ) -> None:
        self._venue, self._log, self._owner = venue, log, owner
        self._payee = "the Safe" if is_guarded else "the wallet"
        self._held, self._head = held, held.head
        self._rested = last_rested(log)
        self.is_late = False
        """Whether Boros gave no answer, or does not list a trade that the chain shows."""

    async def read(self, thorough: bool, busy: Collection[int]) -> bool:
        """Whether nothing is awaited. An action of ours is on its way to the `busy` markets.

        Two trades that cancel out change only the cash, and so does every settlement. So only a
        `thorough` look asks Boros about a change of cash alone.
        """
        journal, fact = self._log.journal, f"eventsReadFor:{self._owner}"
        stored = journal.checked_fact(fact, _Cursor.model_validate)
        cursor = stored.model_copy(update={"books": {**stored.books}}) if stored else self._first()
        due = [name for name in await self._names(cursor, thorough) if _pair(name)[1] not in busy]
        due = [name for name in due if self._is_due(cursor, name, thorough)]
        old, money = cursor.transfers, self._money()
        moved = (
            old.awaited or old.standing != money.standing or (thorough and old.cash != money.cash)
        )
        since = old.until - _REREAD_SECONDS
        await self._learn_names([*due, *self._matured(cursor)])
        found, transfers = await asyncio.gather(
            asyncio.gather(*(_if_answered(self._trades(n, cursor.books[n])) for n in due)),
            self._transfers(since) if moved else asyncio.sleep(0),
        )
        if not (due or moved or self._matured(cursor)) and cursor == stored:
            return True
        with journal.transaction(durable=True):
            # A fill of ours that has landed meanwhile must not be taken for somebody else's.
            now = max(self._head.time, self._head.local_time)
            busy = {i for action in log_actions(self._log, now) for i in action.markets}
            for name, trades in zip(due, found, strict=True):
                if _pair(name)[1] not in busy:
                    cursor.books[name] = self._record(name, cursor.books[name], trades)
            if moved:
                cursor.transfers = self._record_transfers(old, money, since, transfers)
            for name in self._matured(cursor):
                cursor.books[name] = self._record_maturity(name, cursor.books[name])
            journal.set_fact(fact, cursor.model_dump(mode="json"))
        unlisted = (seen.awaited and seen.awaited.is_unexplained for seen in cursor.books.values())
        self.is_late = None in found or bool(moved and not transfers) or any(unlisted)
        return not any(seen.awaited for seen in (*cursor.books.values(), cursor.transfers))

    def _first(self) -> _Cursor:
        """The log begins a week ago, or with the oldest action that it has."""
        start = min(self._head.time - _FIRST_LOOK_SECONDS, self._log.began(self._owner) or 2**62)
        return _Cursor(start=start, transfers=_Seen(until=start))

    async def _names(self, cursor: _Cursor, thorough: bool) -> list[str]:
        holdings = self._venue.holdings
        pairs = [(account.acc, position.market_id) for account, position in self._held.entered()]
        pairs += await holdings.ever_entered(self._owner) if thorough else []
        for acc, market_id in pairs:
            if holdings.markets[market_id].maturity >= cursor.start:
                cursor.books.setdefault(f"{to_hex(acc)}:{market_id}", _Seen(until=cursor.start))
        return [name for name, seen in cursor.books.items() if seen.until <= self._maturity(name)]

    def _is_due(self, cursor: _Cursor, name: str, thorough: bool) -> bool:
        old, now = cursor.books[name], self._book_now(name)
        # A bid and an ask can both come and fill between two looks, which changes only the cash.
        stirred = old.standing != now.standing or self._rested.get(_pair(name)[1], 0) > old.block
        if old.awaited or (old.cash != now.cash and (thorough or stirred)):
            return True
        if old.size == now.size:
            if stirred:
                cursor.books[name] = old.changed(standing=now.standing, block=now.block)
            return False
        # A receipt tells all of a trade of ours, except what a close realised.
        if old.size * (now.size - old.size) < 0 or not self._is_our_doing(name, old, now):
            return True
        cursor.books[name] = old.changed(size=now.size)
        return False

    def _is_our_doing(self, name: str, old: _Seen, now: _Seen) -> bool:
        logged = self._log.of_source(self._owner, book_prefix(*_pair(name)), old.until - HOUR)
        last = max(logged, key=lambda event: event.block or 0, default=None)
        return bool(last and last.position_after == now.size == old.size + (last.size or 0))

    def _book_now(self, name: str) -> _Seen:
        acc, market_id = _pair(name)
        account = self._held.accounts.get(acc)
        position = account.position(market_id) if account else Position(market_id)
        orders, cash = _digest(sorted(position.orders)), str(account.cash if account else 0)
        seen = _Seen(until=self._head.time, size=position.size, standing=orders, cash=cash)
        return seen.changed(block=self._head.number)

    def _money(self) -> _Seen:
        pending, cash = _digest(sorted(self._held.withdrawals.items())), _digest(_cash(self._held))
        return _Seen(until=self._head.time, standing=pending, cash=cash)

    def _maturity(self, name: str) -> int:
        market = self._venue.holdings.markets.get(_pair(name)[1])
        return market.maturity if market else 0

    def _book(self, name: str) -> Book:
        (acc, market_id), held = _pair(name), self._held
        symbol = held.market_name(market_id)
        return Book(acc, market_id, symbol, held.token_symbols.get(acc.token_id, "YU"))

    async def _learn_names(self, names: Collection[str]) -> None:
        """A market that the account has left is not in the picture."""
        if ids := {_pair(name)[1] for name in names} - self._held.names.keys():
            await self._venue.holdings.read(self._owner, market_ids=ids)

    async def _trades(self, name: str, seen: _Seen) -> Trades:
        since = seen.until - _REREAD_SECONDS
        return await read_trades(self._venue, self._log, self._book(name), since, self._head)

    async def _transfers(self, since: int) -> Page[Transfer] | None:
        feed = indexer.transfers(self._owner, MAIN_ACCOUNT)
        return await _if_answered(feed.since(self._venue.api, since, lambda t: t.block_timestamp))

    def _record(self, name: str, old: _Seen, trades: Trades | None) -> _Seen:
        head, now, book = self._head, self._book_now(name), self._book(name)
        is_over = self._maturity(name) <= head.time
        is_news = old.size != now.size and not is_over and not self._is_our_doing(name, old, now)
        awaited = old.awaited or _Awaited(head.number, head.time, is_news)
        # What the chain showed at first is kept, so a change that follows it is a change still.
        waiting = old if old.awaited else now.changed(until=old.until, awaited=awaited)
        warning = book.event(f"unexplained:{name}:{awaited.block}", awaited.at)
        if trades:
            trades.record(self._log)
            is_current = trades.indexed.block_number >= head.number
            is_explained = trades.size == now.size and (old.size != now.size or is_news)
            if is_current or is_explained or trades.indexed.block_number >= awaited.block:
                if told := self._log.get(self._owner, warning.key):
                    self._log.remove(told)
                seen = now if is_current else waiting
                # Leaving a market after its maturity hides the position that matured.
                size = trades.size if is_over and trades.size is not None else seen.size
                until = min(trades.indexed.timestamp, head.time)
                return seen.changed(until=until, size=size, awaited=None)
        if awaited.is_unexplained and head.time - awaited.at >= _UNEXPLAINED_SECONDS:
            held = f"a {Side.of(now.size).word} of {about(abs(now.size), book.collateral)}"
            self._log.add(
                warning.changed(
                    kind="warning",
                    urgency=Urgency.URGENT,
                    code="unexplained_change",
                    text=f"The position in {book.symbol} has changed, and is now "
                    f"{held if now.size else 'closed'}. Boros's history does not yet say whether "
                    "by a fill, a stop order or a liquidation.",
                    next_step="Check the account's health.",
                    position_after=now.size,
                )
            )
        return waiting

    def _record_transfers(
        self, old: _Seen, now: _Seen, since: int, page: Page[Transfer] | None
    ) -> _Seen:
        head = self._head
        awaited = old.awaited or _Awaited(head.number, head.time, False)
        waiting = old if old.awaited else now.changed(until=old.until, awaited=awaited)
        if page is None:
            return waiting
        log_transfers(
            self._log, self._owner, page, since, self._held.token_symbols, head, self._payee
        )
        if not (indexed := page.sync_status) or indexed.block_number >= head.number:
            return now
        is_listed = indexed.block_number >= awaited.block
        return waiting.changed(until=indexed.timestamp, awaited=None) if is_listed else waiting

    def _matured(self, cursor: _Cursor) -> list[str]:
        return [
            name
            for name, seen in cursor.books.items()
            if seen.size and not seen.awaited and 0 < self._maturity(name) <= self._head.time
        ]

    def _record_maturity(self, name: str, seen: _Seen) -> _Seen:
        book, size = self._book(name), seen.size
        self._log.add(
            book.event(f"maturity:{name}", self._maturity(name)).changed(
                kind="maturity",
                urgency=Urgency.NOTICE,
                text=f"The {Side.of(size).word} of {about(abs(size), book.collateral)} in "
                f"{book.symbol} matured, and has ended. If it was a hedge, its cover has lapsed.",
                next_step="To go on, roll it to a later market.",
                position_after=0,
            )
        )
        return _Seen(until=self._head.time + 1)


def _pair(name: str) -> tuple[MarketAcc, int]:
    acc, _, market_id = name.partition(":")
    return MarketAcc(from_hex(acc)), int(market_id)
