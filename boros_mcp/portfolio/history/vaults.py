"""What an account put into AMM vaults, what it paid and gained there, and what it held when."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from operator import attrgetter

from msgspec import structs

from boros_mcp.portfolio.history import pool_events
from boros_mcp.portfolio.history.cache import NEVER, Entry, HistoryCache
from boros_mcp.portfolio.history.entries import fills_stream
from boros_mcp.portfolio.history.pool_events import Share
from boros_mcp.portfolio.history.sync import Stream, Syncer
from boros_mcp.protocol.ids import AMM_ACCOUNT, MarketAcc
from boros_mcp.protocol.units import DAY, Cash
from boros_mcp.venue.api.client import ApiRefused, ApiUnavailable
from boros_mcp.venue.api.directory import Listing
from boros_mcp.venue.venue import Venue

MOVES = ("vault_deposit", "vault_withdraw")
_time = attrgetter("time")


class VaultBooks:
    """Cash goes in and out through sub-account 255, whose trades carry the fees."""

    def __init__(self, venue: Venue, cache: HistoryCache, syncer: Syncer, owner: str) -> None:
        self.tokens: dict[int, int] = {}
        """The collateral of each market whose vault was ever used."""
        self._venue, self._cache, self._syncer, self._owner = venue, cache, syncer, owner.lower()
        self._listings: Mapping[int, Listing] = {}
        self._moves: dict[int, list[Entry]] = {}
        self._lp: dict[int, Counter[int]] = {}  # By market and time, where Boros lists it.

    async def book(self, transfers: Sequence[Entry], entrance: Mapping[int, int]) -> list[Entry]:
        """Gives moves their fees, and parts a withdrawal into its cost and a `vault_pnl`."""
        others, listed = [], dict[int, list[Entry]]()
        for entry in transfers:
            if entry.kind in MOVES and entry.market_id:
                listed.setdefault(entry.market_id, []).append(entry)
                self.tokens[entry.market_id] = entry.token_id
            else:
                others.append(entry)
        if not listed:
            return others
        self._listings = await self._venue.directory.by_ids(listed)
        for market_id, moves in listed.items():
            fees = await self._read(market_id, moves[-1].time)
            fees[moves[0].time] += entrance.get(self.tokens[market_id], 0)
            self._moves[market_id] = list(_booked(moves, fees, self._lp.get(market_id, Counter())))
            others += self._moves[market_id]
        return sorted(others, key=_time)

    def cost(self, market_id: int, before: int = NEVER) -> Cash:
        """Of what is still in the vault."""
        moves = (move for move in self._moves[market_id] if move.time < before)
        return Cash(-sum(move.amount for move in moves if move.kind in MOVES))

    def lp(self, market_id: int, before: int = NEVER) -> int | None:
        if (changes := self._lp.get(market_id)) is None:
            return None
        return sum(change for time, change in changes.items() if time < before)

    async def share(self, market_id: int, before: int) -> Share | None:
        """None where it cannot be known."""
        moves = [move for move in self._moves[market_id] if move.time < before]
        if not moves:
            return Share()
        if (lp := self.lp(market_id, before)) is None:
            return None
        changed = max((time for time in self._lp[market_id] if time < before), default=0)
        last = moves[-1]
        if changed > last.time or (changed < last.time and last.kind == "vault_deposit"):
            return None  # Cash lay in sub-account 255, and nothing lists how much.
        if not lp:
            return Share()
        listing = self._listings[market_id]
        pool = pool_events.stream(str(listing.amm_address), listing.maturity)
        updates = pool_events.stream(listing.address, listing.maturity, "FIndexUpdated")
        first = moves[0].time
        with suppress(ApiUnavailable, ApiRefused):
            await self._update([pool, replace(updates, since=first - DAY)], before)
            events = (self._cache.entries(each.name, 0, before) for each in (pool, updates))
            share = pool_events.replay(next(events), next(events), self._owner, listing.maturity)
            return None if await self._was_seized(listing) else share
        return None

    async def _was_seized(self, listing: Listing) -> bool:
        """A liquidation or a deleveraging changes the pool's account with no event of its own."""
        chain, id_ = self._venue.chain, listing.market_id
        pool = MarketAcc.of(str(listing.amm_address), listing.token_id, id_, AMM_ACCOUNT)
        return bool((await chain.read(chain.contracts.market(id_, "getDelevLiqNonce", pool)))[0])

    async def _read(self, market_id: int, last_move: int) -> Counter[int]:
        """Notes the changes of LP tokens, and gives the fees, both by time."""
        fees, listing = Counter[int](), self._listings.get(market_id)
        if not listing or not listing.amm_address:
            return fees
        passage = MarketAcc.of(self._owner, listing.token_id, market_id, AMM_ACCOUNT)
        trades = fills_stream(self._venue, passage, market_id, listing.maturity)
        await self._update([trades], last_move)
        for trade in self._cache.entries(trades.name):
            fees[trade.time] += trade.fee
        tokens = pool_events.stream(listing.amm_address, listing.maturity, pool_events.LP)
        with suppress(ApiUnavailable, ApiRefused):
            await self._update([tokens], last_move)
            changes = Counter[int]()
            for event in self._cache.entries(tokens.name):
                if event.status == self._owner:
                    changes[event.time] += event.fee
            if changes:
                self._lp[market_id] = changes
        return fees

    async def _update(self, streams: Sequence[Stream], until: int) -> None:
        """Leaves alone a stream whose copy already reaches that far."""

        def reaches(stream: Stream) -> bool:
            known = self._cache.progress(stream.name)
            whole = all(gap.reached < stream.since for gap in known.gaps)
            return whole and known.newest is not None and known.newest.time >= until

        await self._syncer.update([stream for stream in streams if not reaches(stream)])


def _booked(moves: Sequence[Entry], fees: Counter[int], lp: Counter[int]) -> Iterator[Entry]:
    """LP tokens go at their average cost. Without `lp`, cash that returns only lowers the cost."""
    changes = sorted(lp.items(), reverse=True)
    held = cost = 0
    for time, group in groupby(moves, _time):
        rows = list(group)
        burnt = 0
        while changes and changes[-1][0] <= time:
            change = changes.pop()[1]
            held, burnt = held + change, burnt + max(0, -change)
        if lp[time] > 0 and not burnt and rows[0].kind == "vault_deposit":
            # What a deposit did not use comes back at once, and is no withdrawal.
            used = Cash(sum(row.amount for row in rows))
            rows = [structs.replace(rows[0], amount=used, size=-used)]
        rows[0] = structs.replace(rows[0], fee=Cash(fees[time]))
        last = rows[-1]
        cost -= sum(row.amount for row in rows[:-1])
        if burnt and held >= 0 and last.kind == "vault_withdraw":
            released = Cash(cost * burnt // (held + burnt))
            gain = Cash(last.amount - released)
            rows[-1] = last = structs.replace(last, amount=released)
            figures = (time, "vault_pnl", last.token_id, gain, Cash(0), last.market_id)
            rows.append(Entry(*figures, id=f"{last.id}-pnl"))
        cost -= last.amount
        yield from rows
