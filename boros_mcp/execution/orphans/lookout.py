"""Finds orphans from the chain alone, in one round trip. Where nothing stands, it asks nothing."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from boros_mcp.execution.known_stops import KnownStops, LiveStop
from boros_mcp.execution.legs import Leg
from boros_mcp.execution.orphan_log import Close, OrphanLog
from boros_mcp.execution.outcomes import RestingClose
from boros_mcp.execution.position_history import Seen, replayed
from boros_mcp.protocol.events import Event, decode_logs
from boros_mcp.protocol.ids import MarketAcc, from_hex
from boros_mcp.protocol.state import Position
from boros_mcp.protocol.units import Size
from boros_mcp.store.journal import Journal
from boros_mcp.venue.chain import Chain, Head, account_states, succeeded
from boros_mcp.venue.rpc import RpcForbidden, RpcRefused, RpcThrottled, RpcTimedOut, RpcUnavailable

# About five minutes on Arbitrum. Until then, one request for the same events beats a write.
_BLOCKS_BETWEEN_NOTES = 1_200

Book = tuple[MarketAcc, int]
_Standing = Mapping[str, LiveStop | Close]


@dataclass(frozen=True)
class Sight:
    stops: list[LiveStop] = field(default_factory=list)  # Orphans.
    closes: list[RestingClose] = field(default_factory=list)  # Orphans, and those too large.
    beside_stops: list[RestingClose] = field(default_factory=list)
    # For each position with something on it: its size, and how far it can shrink unharmed.
    room: dict[Book, tuple[Size, int]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.stops or self.closes or self.beside_stops)

    def is_upset_by(self, owner: str, legs: Sequence[Leg]) -> bool:
        """Whether these fills, one after another, leave an orphan."""
        change = defaultdict[Book, int](int)
        for leg in legs:
            book = (leg.acc(owner), leg.market_id)
            change[book] += leg.filled.size
            size, room = self.room.get(book, (0, 0))
            if size * change[book] < 0 and abs(change[book]) > room:
                return True
        return False


class _Reading(NamedTuple):
    head: Head
    positions: Mapping[Book, Position]
    matured: Collection[int]
    fired: Collection[str]
    events: Sequence[Event]


class Lookout:
    def __init__(self, chain: Chain, journal: Journal) -> None:
        self._chain, self._known, self._log = chain, KnownStops(journal), OrphanLog(journal)

    async def look(self, owner: str, markets: Collection[int] | None = None) -> Sight:
        notes = self._log.seen()
        everywhere: dict[str, LiveStop | Close] = {s.order_id: s for s in self._known.listed(owner)}
        everywhere |= {close.action_id: close for close in self._log.closes(owner)}
        standing = {
            k: v for k, v in everywhere.items() if markets is None or v.market_id in markets
        }
        if not standing:
            return Sight()
        before = {key: notes[key] for key in standing if key in notes}
        reading, ended = await self._read_with_history(standing, before)
        block, over, now = reading.head.number, {*reading.fired, *notes.keys() - everywhere}, {}
        for key, each in standing.items():
            position, old = reading.positions[each.acc, each.market_id], before.get(key)
            landed = each.block if isinstance(each, Close) else 0
            # A node that lags may not show the position or the order yet.
            if key in over or landed is None or block < max(landed, old.block if old else 0):
                continue
            # With no block of its own to go by, only a node that is in sync can show it an orphan.
            if not (old or landed) and (reading.head.is_stale or reading.head.is_behind):
                continue
            is_matured = each.market_id in reading.matured
            if isinstance(each, Close) and (is_matured or not any(each.resting(position))):
                over.add(key)
                continue
            is_gone = position.size * each.side.sign >= 0 or is_matured or key in (ended or ())
            now[key] = Seen.of(position, block, has_ended=is_gone or bool(old and old.has_ended))
        between_notes = min(_BLOCKS_BETWEEN_NOTES, self._chain.log_span)
        news = {
            key: seen
            for key, seen in now.items()
            if (old := before.get(key)) is None
            or old.has_ended != seen.has_ended
            or (ended is not None and block - old.block > between_notes)
        }
        if reading.fired:
            self._known.note_ended(reading.fired)
        if news or over:
            self._log.note(news, over)
        return _sight(standing, now, reading.positions)

    async def _read_with_history(
        self, standing: _Standing, before: Mapping[str, Seen]
    ) -> tuple[_Reading, set[str] | None]:
        """Also which positions have ended meanwhile, or None if that has to wait for later."""
        first = min((seen.block for seen in before.values()), default=0) + 1
        addresses = sorted({self._address(standing[key]) for key in before})
        query = {"address": addresses, "fromBlock": hex(first), "toBlock": "latest"}
        with suppress(RpcRefused, RpcForbidden, RpcTimedOut):
            reading = await self._read(standing, [("eth_getLogs", [query])] if before else [])
            if len(proved := self._replays(standing, before, reading)) == len(before):
                return reading, {key for key, seen in proved.items() if seen.has_ended}
        # The range is too wide for one request, or the answers were of different blocks.
        last = (await self._chain.head()).number
        reading = await self._read(standing, [], last)
        reading = reading._replace(head=replace(reading.head, number=last))
        try:
            events = await self._chain.events(addresses, [], first, last) if before else []
        except RpcThrottled, RpcTimedOut:
            return reading, None
        except RpcUnavailable:  # This RPC cannot give them, so the sizes alone decide.
            return reading, set()
        proved = self._replays(standing, before, reading._replace(events=events))
        return reading, {key for key, seen in proved.items() if seen.has_ended}

    def _replays(
        self, standing: _Standing, before: Mapping[str, Seen], reading: _Reading
    ) -> dict[str, Seen]:
        """Only those that arrive at the position which was read: no guess cancels a stop."""
        proved = {}
        for key, old in before.items():
            each, address = standing[key], self._address(standing[key])
            own = (event for event in reading.events if event.emitter == address)
            seen = replayed(old, each.acc, own, reading.head.number)
            if seen.size == reading.positions[each.acc, each.market_id].size:
                proved[key] = seen
        return proved

    async def _read(
        self, standing: _Standing, requests: Sequence[Any], block: int | None = None
    ) -> _Reading:
        contracts, books = self._chain.contracts, {(e.acc, e.market_id) for e in standing.values()}
        accs, markets = sorted({acc for acc, _ in books}), sorted({id_ for _, id_ in books})
        stops = [key for key, each in standing.items() if isinstance(each, LiveStop)]
        groups = [
            [contracts.explorer("getUserInfo", acc) for acc in accs],
            [contracts.market(market_id, "descriptor") for market_id in markets],
            [contracts.router("isActionExecuted", from_hex(order_id)) for order_id in stops],
        ]
        head, results, logs = await self._chain.simulate_and_ask(groups, requests, block)
        infos, descriptors, executed = map(succeeded, results)
        accounts = account_states(accs, infos)
        maturities = (maturity for _, _, _, maturity, *_ in descriptors)
        return _Reading(
            head,
            {(acc, market_id): accounts[acc].position(market_id) for acc, market_id in books},
            {id_ for id_, at in zip(markets, maturities, strict=True) if at <= head.time},
            {order_id for order_id, has in zip(stops, executed, strict=True) if has},
            decode_logs(log for found in logs for log in found or ()),
        )

    def _address(self, each: LiveStop | Close) -> str:
        return self._chain.contracts.market_address(each.market_id)


def _sight(
    standing: _Standing, now: Mapping[str, Seen], positions: Mapping[Book, Position]
) -> Sight:
    """Stop orders come first in `standing`, and then the closes, the oldest first."""
    sight, guarded, taken = Sight(), set[Book](), defaultdict[Book, int](int)
    for key, seen in now.items():
        each = standing[key]
        book = (each.acc, each.market_id)
        if isinstance(each, Close):
            for close in each.resting(positions[book]):
                if seen.has_ended or taken[book] + close.size > abs(seen.size):
                    sight.closes.append(close)
                else:
                    taken[book] += close.size
                    sight.beside_stops.extend([close] if book in guarded else ())
        elif seen.has_ended:
            sight.stops.append(each)
        else:
            guarded.add(book)
        if not seen.has_ended:
            sight.room[book] = (seen.size, abs(seen.size) - max(1, taken[book]))
    return sight
