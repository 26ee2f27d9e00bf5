"""The account's stop orders as last known, so that a verdict costs no request to Boros."""

import time
from collections.abc import Collection, Iterable
from typing import NamedTuple, Self

from pydantic import BaseModel

from boros_mcp.execution.action_log import ActionLog
from boros_mcp.execution.held_stops import HeldStops, HeldTerms
from boros_mcp.portfolio.picture import KnownStop, StopState
from boros_mcp.portfolio.rule import Rule
from boros_mcp.protocol.ids import MarketAcc, Side, from_hex, to_hex
from boros_mcp.protocol.order_codes import OrderStatus, OrderType
from boros_mcp.protocol.stops import extreme_tick
from boros_mcp.protocol.units import WAD, Rate, Size, to_wad
from boros_mcp.store.journal import Journal
from boros_mcp.venue.api.stops import Stop

_STOPS = "knownStops"
# The first release kept only which markets had stop orders. They are unknown until listed.
_UNLISTED = "marketsWithStops"


class LiveStop(NamedTuple):
    order_id: str
    margin_account: str
    market_id: int
    side: Side  # The one that closes.
    size: Size | None  # None is the whole position.
    kind: OrderType
    trigger: Rate
    seen_at: float  # By this computer's clock.

    @classmethod
    def of(cls, stop: Stop, seen_at: float) -> Self:
        size = None if stop.is_close_position else stop.placed_size
        where = (to_hex(stop.market_acc), stop.market_id, stop.side)
        return cls(
            stop.order_id, *where, size, stop.order_type, Rate(to_wad(stop.stop_apr)), seen_at
        )

    @classmethod
    def held(cls, rule: Rule) -> Self:
        return cls(**dict(HeldTerms.of(rule)), seen_at=rule.starts_at)

    def as_known(self, state: StopState = "live") -> KnownStop:
        terms = (self.side, self.size, self.kind, self.trigger)
        return KnownStop(self.order_id, self.acc, self.market_id, *terms, state)

    def as_listed(self, status: OrderStatus = OrderStatus.PENDING) -> Stop:
        return Stop.model_construct(
            order_id=self.order_id,
            market_acc=self.acc,
            market_id=self.market_id,
            side=self.side,
            status=status,
            order_type=self.kind,
            stop_apr=self.trigger / WAD,
            placed_size=self.size or Size(0),
            unfilled_size=self.size or Size(0),
            tick=extreme_tick(self.side),
            is_close_position=self.size is None,
            block_timestamp=int(self.seen_at),
        )

    @property
    def acc(self) -> MarketAcc:
        return MarketAcc(from_hex(self.margin_account))


class _Stored(BaseModel):
    live: dict[str, LiveStop] = {}


class KnownStops:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def live(self, owner: str) -> tuple[LiveStop, ...] | None:
        """With those whose placing is in doubt. None while some market's are unknown."""
        return None if self.unlisted() else self.listed(owner)

    def listed(self, owner: str) -> tuple[LiveStop, ...]:
        """Those that are known, whether or not there are more, with those that the runner holds."""
        held = HeldStops(self._journal).rules(owner)
        return (*self.at_boros(owner), *map(LiveStop.held, reversed(held)))

    def at_boros(self, owner: str) -> tuple[LiveStop, ...]:
        return tuple(s for s in self._read().live.values() if s.acc.root == owner.lower())

    def unlisted(self) -> set[int]:
        return set(self._journal.fact(_UNLISTED) or ())

    def markets(self) -> set[int]:
        return self.unlisted() | {stop.market_id for stop in self._read().live.values()}

    def note_live(self, stops: Iterable[LiveStop]) -> None:
        with self._journal.transaction(durable=True):
            stored = self._read()
            for stop in stops:
                stored.live[stop.order_id] = stop
            self._write(stored)

    def note_ended(self, order_ids: Collection[str]) -> None:
        with self._journal.transaction(durable=True):
            stored = self._read()
            for order_id in order_ids:
                stored.live.pop(order_id, None)
            self._write(stored)

    def note_listing(
        self, stops: Collection[Stop], asked_at: float, market_id: int | None, *, is_whole: bool
    ) -> None:
        """A whole listing has every live stop order of the market, or with None of all markets."""
        with self._journal.transaction(durable=True):
            active = {stop.order_id: stop for stop in stops if stop.status.is_active}
            gone = {stop.order_id for stop in stops} - active.keys()
            if is_whole:
                # It says nothing of an order that was sent meanwhile, or is still on its way.
                doubts = ActionLog(self._journal).in_doubt("stops")
                sent = {a.stop.order_ids[0] for a in doubts if a.stop and a.stop.places}
                gone |= {
                    stop.order_id
                    for stop in self._read().live.values()
                    if market_id in (None, stop.market_id)
                    and not asked_at <= stop.seen_at <= time.time()
                } - {*active, *sent}
                if unlisted := self.unlisted():
                    rest = [i for i in sorted(unlisted) if market_id not in (None, i)]
                    self._journal.set_fact(_UNLISTED, rest)
            self.note_ended(gone)
            self.note_live(LiveStop.of(stop, asked_at) for stop in active.values())

    def _read(self) -> _Stored:
        return self._journal.checked_fact(_STOPS, _Stored.model_validate) or _Stored()

    def _write(self, stored: _Stored) -> None:
        if stored != self._read():
            self._journal.set_fact(_STOPS, stored.model_dump(mode="json"))
