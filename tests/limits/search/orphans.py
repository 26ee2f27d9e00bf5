"""Follows whether each resting close and each stop still stands on its own position."""

from collections import Counter
from dataclasses import dataclass

from tests.limits.search.sheet import Book


@dataclass
class _WayOut:
    book: Book
    position: int  # Which of the book's positions it was placed on.
    is_overdue: bool = False


class Orphans:
    """Another trader's fill can end a position and reach its close before anyone sees it.

    So acting on another position is a fault only once the product could have prevented it: it
    has acted in that market since, or a stop of its own ended the position under a close.
    """

    def __init__(self):
        self._positions = Counter()
        self._closes: dict[tuple[int, int], _WayOut] = {}  # By market and order id.
        self._stops: dict[str, _WayOut] = {}

    def position_ended(self, book: Book) -> None:
        self._positions[book] += 1

    def close_placed(self, book: Book, order_id: int) -> None:
        self._closes[book[1], order_id] = _WayOut(book, self._positions[book])

    def stop_placed(self, book: Book, order_hash: str) -> None:
        self._stops[order_hash] = _WayOut(book, self._positions[book])

    def acted(self, market_id: int) -> None:
        for each in (*self._closes.values(), *self._stops.values()):
            each.is_overdue |= each.book[1] == market_id and self._is_orphan(each)

    def stop_fired(self, book: Book, order_hash: str) -> bool:
        """Whether that was a fault. Call it before the position changes."""
        for close in self._closes.values():
            close.is_overdue |= close.book == book
        return self._stops.pop(order_hash).is_overdue

    def order_filled(self, market_id: int, order_id: int, *, opens: bool) -> bool:
        close = self._closes.get((market_id, order_id))
        return bool(close and close.is_overdue and (opens or self._is_orphan(close)))

    def _is_orphan(self, way_out: _WayOut) -> bool:
        return way_out.position != self._positions[way_out.book]
