"""Follows what happens to the account without us: its value, its transfers and its fired stops."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from boros_mcp.notices import warn
from boros_mcp.protocol.abi import MARKET_HUB, ROUTER
from boros_mcp.protocol.clock import Moment
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.events import Event, decode_logs
from boros_mcp.protocol.ids import AMM_ACCOUNT, MAIN_ACCOUNT, MarketAcc, to_hex
from boros_mcp.protocol.rpc_results import Log
from boros_mcp.protocol.units import DAY, HOUR, Cash, Rate, to_wad
from boros_mcp.risk.commitments import Usage
from boros_mcp.risk.daily_loss import READING_SECONDS, Flow, Reading, ValueLog
from boros_mcp.risk.fired_stops import charge_fired
from boros_mcp.risk.limits import Limits
from boros_mcp.risk.usage import Budgets
from boros_mcp.store.journal import Journal
from boros_mcp.venue.api.series import WIDTHS, Window, candles
from boros_mcp.venue.best_effort import if_available
from boros_mcp.venue.chain import LogsAlong, TooManyBlocks, taking_along
from boros_mcp.venue.holdings import Holdings
from boros_mcp.venue.lanes import is_way_out
from boros_mcp.venue.past import block_at
from boros_mcp.venue.venue import Venue

_TRANSFERS = ("VaultDeposit", "VaultWithdrawalFinalized", "CashTransfer")
_FIRING = "ConditionalOrderExecuted"
_OVERLAP_BLOCKS = 8  # Searched again, since a node may have lagged or reorganised them.
_SEARCH_SECONDS = 300  # Between searches that take round trips of their own.
_MOST_LOG_REQUESTS = 110
_MOST_MARKETS = 8


class AccountWatch:
    """MarketHub's events name no account in a topic, so everyone's are fetched and sifted."""

    def __init__(self, journal: Journal, venue: Venue) -> None:
        self._journal, self._venue, self._chain = journal, venue, venue.chain
        self._emitters = (venue.network.market_hub, venue.network.router)
        events = (*(MARKET_HUB[name] for name in _TRANSFERS), ROUTER[_FIRING])
        self._topics = [[to_hex(event.topic) for event in events]]
        self._search_failed: Moment | None = None
        self._last: dict[str, ValueLog] = {}  # The one that was last read or written, by its text.

    @contextmanager
    def looking(self, owner: str) -> Iterator[LogsAlong | None]:
        """Surrounds a read of the account. A long search could hold it up, so it is left out."""
        log, search = self._read(owner), None
        if log and time.time() - log.searched_at < HOUR and not is_way_out():
            search = LogsAlong(self._emitters, self._topics, _resume_at(log))
        with taking_along(search):
            yield search

    def note(self, owner: str, held: Holdings) -> tuple[ValueLog, Reading]:
        """Keeps a reading, which takes no request."""
        with self._journal.transaction():
            log = self._read(owner)
            now = Reading.of(held, log.readings[-1] if log else None)
            if log:
                log.add(now)
            else:
                log = ValueLog(readings=[now], searched_to=now.block, searched_at=now.time)
            self._write(owner, log)
        return log, now

    async def usage(
        self, owner: str, limits: Limits, held: Holdings, along: LogsAlong | None = None
    ) -> Usage:
        """With the day's loss, and with the stops that have fired meanwhile."""
        log, now = self.note(owner, held)
        try:
            if log.has_long_gap(now):
                log = await self._start_anew(owner, limits, log, now)
            if along and along.logs is not None:
                log = await self._learn(owner, limits, along.logs, along.first, along.last, now)
            failed_lately = self._search_failed and self._search_failed.age < _SEARCH_SECONDS
            is_due = now.time - log.searched_at >= _SEARCH_SECONDS and not failed_lately
            if log.searched_to < now.block and (is_due or _may_refuse(log, limits, now)):
                log = await self._catch_up(owner, limits, _resume_at(log), now)
            if log.skipped and failed_lately:
                _warn_of_missed(TooManyBlocks())
            elif log.skipped:
                log = await self._search(owner, limits, log.skipped.first, log.skipped.last, now)
        except BorosError as error:
            self._search_failed = Moment.now()
            _warn_of_missed(error)
        is_rough = now.time - DAY - log.readings[0].time > 2 * READING_SECONDS
        is_searched = log.searched_to >= now.block and not log.skipped
        if is_rough and is_searched and _may_refuse(log, limits, now):
            then = log.day_start(now, await self._rates_at_day_start(log, limits, now))
            log = self._change(owner, lambda log: log.start_with(then))
        return Budgets(self._journal).usage(now.time)._replace(loss=log.loss(limits, now))

    async def _start_anew(
        self, owner: str, limits: Limits, log: ValueLog, now: Reading
    ) -> ValueLog:
        """After a long absence, only the logs of the last 24 hours are searched."""
        first, second = log.around_day_start(now)
        then = log.day_start(now, await self._rates_at_day_start(log, limits, now))
        block = await block_at(self._chain, then.time, first.block, second.block)

        def change(log: ValueLog) -> None:
            log.start_with(then)
            log.searched_to = max(log.searched_to, block)

        return self._change(owner, change)

    async def _rates_at_day_start(
        self, log: ValueLog, limits: Limits, now: Reading
    ) -> dict[int, Rate]:
        """Of the markets that moved the account most. Few nodes keep the marks of a day ago."""
        first, second = log.around_day_start(now)
        moved = {
            market_id: limits.dollars(held.token_id, abs(held.gain_since(was.mark)))
            for market_id, held in second.markets.items()
            if (was := first.markets.get(market_id)) and held.gain_since(was.mark)
        }
        most = sorted(moved, key=moved.__getitem__)[-_MOST_MARKETS:]
        end = now.time - DAY - WIDTHS["5m"]
        reads = (candles(self._venue.api, Window(i, "5m", end - 12 * HOUR, end)) for i in most)
        found = zip(most, await asyncio.gather(*map(if_available, reads)), strict=True)
        return {market_id: Rate(to_wad(rows[-1].close)) for market_id, rows in found if rows}

    async def _catch_up(self, owner: str, limits: Limits, first: int, now: Reading) -> ValueLog:
        try:
            return await self._search(owner, limits, first, now.block, now)
        except TooManyBlocks:
            self._change(owner, lambda log: log.skip(first, now))
            raise

    async def _search(
        self, owner: str, limits: Limits, first: int, last: int, now: Reading
    ) -> ValueLog:
        query = (self._emitters, self._topics, first, last, _MOST_LOG_REQUESTS)
        return await self._learn(owner, limits, await self._chain.logs(*query), first, last, now)

    async def _learn(
        self, owner: str, limits: Limits, logs: Sequence[Log], first: int, last: int, now: Reading
    ) -> ValueLog:
        root = owner.lower()
        events = decode_logs(
            log
            for log in logs
            if first <= log.block <= last and root[2:] in "".join((log.data, *log.topics))
        )
        hub, router = self._emitters
        firings = [e for e in events if (e.emitter, e.name) == (router, _FIRING)]
        own = [event for event in firings if _is_counted(MarketAcc(event.args["user"]), root)]
        await charge_fired(self._chain, self._journal, limits, own, now.time)
        flows = [flow for e in events if e.emitter == hub and (flow := self._flow(e, root))]

        def change(log: ValueLog) -> None:
            log.flows = [flow for flow in log.flows if not first <= flow.block <= last] + flows
            if log.skipped and (first, last) == log.skipped[:2]:
                log.skipped = None
            else:
                log.searched_to, log.searched_at = last, now.time

        return self._change(owner, change)

    def _flow(self, event: Event, root: str) -> Flow | None:
        """A withdrawal is part of the account's value until it is paid out."""
        args, scaled = event.args, self._venue.holdings.scaled
        if event.name == "VaultDeposit" and _is_counted(acc := MarketAcc(args["acc"]), root):
            return Flow(event.block, acc.token_id, scaled(acc.token_id, args["unscaledAmount"]))
        if event.name == "VaultWithdrawalFinalized" and args["root"] == root:
            token_id = args["tokenId"]
            return Flow(event.block, token_id, scaled(token_id, -args["totalUnscaledAmount"]))
        if event.name == "CashTransfer":
            source, target = MarketAcc(args["from"]), MarketAcc(args["to"])
            # Between the wallet's sub-accounts. Cash that goes to an AMM buys a share of it.
            inward = _is_counted(target, root) - _is_counted(source, root)
            if inward and source.root == target.root:
                return Flow(event.block, source.token_id, Cash(inward * args["amount"]))
        return None

    def _change(self, owner: str, change: Callable[[ValueLog], None]) -> ValueLog:
        """Previews hold no lock, so another process may have written meanwhile."""
        with self._journal.transaction():
            log = ValueLog.model_validate(self._read(owner))
            change(log)
            self._write(owner, log)
        return log

    def _read(self, owner: str) -> ValueLog | None:
        return self._journal.parsed_fact(_fact(owner), self._parsed)

    def _parsed(self, text: str) -> ValueLog:
        """An order reads it three times, and it holds a day's readings of every market."""
        if text not in self._last:
            self._last = {text: ValueLog.model_validate_json(text)}
        return self._last[text].model_copy()

    def _write(self, owner: str, log: ValueLog) -> None:
        text = log.model_dump_json()
        self._last = {text: log.model_copy()}
        with self._journal.transaction() as db:
            db.execute("REPLACE INTO journal_facts VALUES (?, ?)", (_fact(owner), text))


def _warn_of_missed(error: BorosError) -> None:
    warn(
        "Deposits, withdrawals and fired stop orders could not be read, so dailyLoss and "
        f"dailyCost may be off. {error.message} Set ARBITRUM_RPC to one that searches logs."
    )


def _fact(owner: str) -> str:
    return f"values:{owner.lower()}"


def _resume_at(log: ValueLog) -> int:
    return max(0, log.searched_to + 1 - _OVERLAP_BLOCKS)


def _is_counted(acc: MarketAcc, root: str) -> bool:
    return acc.root == root and acc.account_id in (MAIN_ACCOUNT, AMM_ACCOUNT)


def _may_refuse(log: ValueLog, limits: Limits, now: Reading) -> bool:
    """By either of the readings between which the 24 hours began."""
    return any(
        log.fall(limits, then, now) > limits.daily_loss for then in log.around_day_start(now)
    )
