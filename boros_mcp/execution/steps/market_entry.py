"""Entering and leaving markets."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from boros_mcp.execution.records import Json
from boros_mcp.execution.snapshot import View
from boros_mcp.execution.steps.step import After, Forecast, Step
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import MarketAcc
from boros_mcp.protocol.units import amount_text
from boros_mcp.risk.commitments import Commitment


@dataclass(frozen=True)
class Membership(Step):
    market_ids: tuple[int, ...]
    enter: bool
    cross: bool | None = None

    @property
    def markets(self) -> Sequence[int]:
        return self.market_ids

    def accs(self, view: View) -> Sequence[MarketAcc]:
        return [view.acc(market_id, self.cross) for market_id in self.market_ids]

    def calls(self, view: View) -> list[Call]:
        """One for each margin account, as Boros's builder makes them."""
        due = defaultdict[MarketAcc, list[int]](list)
        for market_id, acc in zip(self.market_ids, self.accs(view), strict=True):
            if view.is_entered(acc, market_id) != self.enter:
                view.entrance_fee(acc, market_id)
                due[acc].append(market_id)
        if not due:
            raise BorosError(
                "NOTHING_TO_DO",
                f"The account {'is already in' if self.enter else 'is in none of'} these markets.",
                hint="See get_entered_markets.",
            )
        change = entering if self.enter else leaving
        return [call for acc, market_ids in due.items() for call in change(view, acc, market_ids)]

    def fees(self, view: View) -> list[Commitment]:
        pairs = zip(self.market_ids, self.accs(view), strict=True) if self.enter else ()
        return [Commitment(acc.token_id, cost=view.entrance_fee(acc, id_)) for id_, acc in pairs]

    def forecast(self, view: View, returns: Sequence[Any], after: After) -> Forecast:
        fees = self.fees(view)
        details: dict[str, Any] = {"entered" if self.enter else "exited": list(self.market_ids)}
        if paid := [fee for fee in fees if fee.cost]:
            details["entranceFees"] = [
                f"{amount_text(fee.cost)} {view.labels.token(fee.token_id)}" for fee in paid
            ]
        if self.enter:
            details |= left_matured(view, self.accs(view), after)
        line = f"{'Enter' if self.enter else 'Leave'} markets {list(self.market_ids)}"
        return Forecast([], fees, details if self.market_ids else {}, line)


def entering(view: View, acc: MarketAcc, market_ids: Sequence[int]) -> list[Call]:
    if not market_ids:
        return []
    return making_room(view, acc) + _change(view, acc, market_ids, enter=True)


def leaving(view: View, acc: MarketAcc, market_ids: Sequence[int]) -> list[Call]:
    return _change(view, acc, market_ids, enter=False) if market_ids else []


def making_room(view: View, acc: MarketAcc) -> list[Call]:
    """Goes before a market is entered: a matured one holds one of ten slots until it is left."""
    return leaving(view, acc, [i for i in view.matured(acc) if (acc, i) not in view.membership])


def left_matured(view: View, accs: Sequence[MarketAcc], after: After) -> Json:
    left = {
        market_id
        for acc in accs
        if (gone := view.account(acc).positions.keys() - after[acc].positions)
        for market_id in gone.intersection(view.matured(acc))
    }
    return {"leftMaturedMarkets": sorted(left)} if left else {}


def _change(view: View, acc: MarketAcc, market_ids: Sequence[int], *, enter: bool) -> list[Call]:
    view.membership.update({(acc, market_id): enter for market_id in market_ids})
    return [view.call("enterExitMarkets", (acc.is_cross, enter, market_ids))]
