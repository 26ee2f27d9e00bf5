"""How far an account can go with no further action, in any order of fills and firings."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from boros_mcp.portfolio.picture import KnownStop, Picture, UnlandedOrder
from boros_mcp.protocol.ids import MarketAcc, Side
from boros_mcp.protocol.margin import as_charged, liquidation_rate, maintenance_margin
from boros_mcp.protocol.state import OpenOrder
from boros_mcp.protocol.units import WAD, Cash, Rate, Size

Book = tuple[MarketAcc, int]


class Reach(NamedTuple):
    """The lowest and the highest signed position."""

    low: Size
    high: Size

    @property
    def largest(self) -> Size:
        return Size(max(-self.low, self.high))


class Flank(NamedTuple):
    """All that can move one position towards one side."""

    held: int  # Negative where the position is on the other side.
    resting: int
    stopped: int | None  # How much of such a position stops can close. None is all of it.

    @property
    def furthest(self) -> int:
        """A stop ends at zero and an order does not, so it is worst when the stops fire first."""
        if self.held >= 0:
            return self.held + self.resting
        return self.resting + (0 if self.stopped is None else min(0, self.held + self.stopped))

    def opened_beyond(self, before: Flank) -> Size:
        return Size(max(0, self.furthest - max(0, before.furthest)))


def flank(size: int, side: Side, resting: int, stops: Iterable[KnownStop] | None) -> Flank:
    """`stops` are those of this position. Where they are unknown, one may close all of it."""
    sizes = [None] if stops is None else [stop.size for stop in stops if stop.side is side]
    return Flank(size * side.sign, resting, None if None in sizes else sum(filter(None, sizes)))


def stops_on(stops: Iterable[KnownStop] | None, book: Book) -> list[KnownStop] | None:
    if stops is None:
        return None
    return [s for s in stops if (s.acc, s.market_id) == book and s.state != "void"]


def open_orders(picture: Picture, book: Book) -> list[OpenOrder | UnlandedOrder]:
    unlanded = (
        order for order in _unlanded_orders(picture) if (order.acc, order.market_id) == book
    )
    return [*picture.position(*book).orders, *unlanded]


def flanks(picture: Picture, book: Book) -> dict[Side, Flank]:
    size, stops = picture.position(*book).size, stops_on(picture.stops, book)
    resting = {Side.LONG: 0, Side.SHORT: 0}
    for order in open_orders(picture, book):
        resting[order.side] += order.size
    return {side: flank(size, side, total, stops) for side, total in resting.items()}


def reaches(picture: Picture) -> dict[Book, Reach]:
    """Of every market that has not matured."""
    return {book: _reach(picture, book) for book in _books(picture)}


def largest_sizes(picture: Picture) -> dict[int, Size]:
    """By token: the far end of every reach, and the shares of the AMMs' positions."""
    sizes = defaultdict[int, int](int)
    for (acc, _), reach in reaches(picture).items():
        sizes[acc.token_id] += reach.largest
    for market_id, share in picture.held.amms.items():
        if picture.held.markets[market_id].time_to_maturity:
            sizes[share.token_id] += abs(share.size)
    return {token_id: Size(size) for token_id, size in sizes.items()}


def health_if_filled(picture: Picture, acc: MarketAcc) -> int | None:
    """At today's marks, no fills leave it lower. None where no position can arise.

    An order that beats the mark earns nothing here, because the mark moves to it as it fills.
    """
    account = picture.held.accounts.get(acc)
    leaving = sum(action.outflows.get(acc, 0) for action in picture.unlanded)
    equity, required = (account.equity if account else 0) - leaving, 0
    for book in (book for book in _books(picture) if book[0] == acc):
        position, orders = picture.position(*book), open_orders(picture, book)
        if not orders:
            required += position.maintenance_margin
            continue
        market = as_charged(picture.held.markets[book[1]], position)
        required += max(maintenance_margin(market, end) for end in _reach(picture, book))
        for order in orders:
            if (beyond_mark := (order.rate - market.mark) * order.side.sign) > 0:
                equity -= market.value(order.size, Rate(beyond_mark))
    return equity * WAD // required if required else None


class Filled(NamedTuple):
    """A position once all the orders on one side of its market have filled."""

    acc: MarketAcc
    market_id: int
    side: Side
    size: Size  # Signed.
    health: int | None  # By `health_if_filled`.
    liquidation_apr: Rate | None


def if_filled(picture: Picture, only: Collection[Book] | None = None) -> list[Filled]:
    """For each market with orders, the side that brings liquidation nearer. The weakest first."""
    books = [
        book
        for book in _books(picture)
        if (only is None or book in only) and picture.position(*book).orders
    ]
    health = {acc: health_if_filled(picture, acc) for acc in {acc for acc, _ in books}}
    found = []
    for book in books:
        mark = picture.held.markets[book[1]].mark
        sides = sorted({order.side for order in picture.position(*book).orders})
        ranked = (
            (math.inf if rate is None else abs(rate - mark), -abs(size), side, size, rate)
            for side in sides
            for size, rate in [_after_fills(picture, book, side)]
        )
        *_, side, size, rate = min(ranked)
        found.append(Filled(*book, side, size, health[book[0]], rate))
    return sorted(found, key=lambda each: (each.health is None, each.health))


def _after_fills(picture: Picture, book: Book, side: Side) -> tuple[Size, Rate | None]:
    """The signed position and its liquidation rate, with each order filled at its own rate."""
    position = picture.position(*book)
    fills = [(Size(side.sign * o.size), o.rate) for o in position.orders if o.side is side]
    size = Size(position.size + sum(size for size, _ in fills))
    return size, liquidation_after(picture, book, fills)


def liquidation_after(picture: Picture, book: Book, fills: list[tuple[Size, Rate]]) -> Rate | None:
    """The liquidation rate once these signed sizes have filled at these rates."""
    if not (account := picture.held.accounts.get(book[0])):
        return None
    position = picture.position(*book)
    market = as_charged(picture.held.markets[book[1]], position)
    size = Size(position.size + sum(size for size, _ in fills))
    after = replace(
        position,
        size=size,
        value=market.value(size, market.mark),
        maintenance_margin=maintenance_margin(market, size),
    )
    cash = Cash(account.cash - sum(market.value(*fill) for fill in fills))
    filled = replace(account, cash=cash, positions={**account.positions, book[1]: after})
    return liquidation_rate(filled, market)


def _reach(picture: Picture, book: Book) -> Reach:
    both = flanks(picture, book)
    return Reach(Size(-both[Side.SHORT].furthest), Size(both[Side.LONG].furthest))


def _unlanded_orders(picture: Picture) -> Iterator[UnlandedOrder]:
    return (order for action in picture.unlanded for order in action.orders)


def _books(picture: Picture) -> Iterator[Book]:
    entered = [(account.acc, position.market_id) for account, position in picture.held.entered()]
    for book in dict.fromkeys(
        [*entered, *((o.acc, o.market_id) for o in _unlanded_orders(picture))]
    ):
        if picture.held.markets[book[1]].time_to_maturity:
            yield book
