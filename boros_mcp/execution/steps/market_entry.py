"""Entering and leaving markets."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from boros_mcp.execution.figures import MarketChanges
from boros_mcp.execution.snapshot import ChainSnapshot
from boros_mcp.execution.steps.step import After, Forecast, Step
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import MarketAcc
from boros_mcp.risk.commitments import Commitment


@dataclass(frozen=True)
class MarketEntry(Step, kind="Membership"):
    market_ids: tuple[int, ...]
    enter: bool
    cross: bool | None = None

    @property
    def markets(self) -> Sequence[int]:
        return self.market_ids

    def margin_accounts(self, snapshot: ChainSnapshot) -> Sequence[MarketAcc]:
        return [snapshot.acc(market_id, self.cross) for market_id in self.market_ids]

    def calls(self, snapshot: ChainSnapshot) -> list[Call]:
        """One for each margin account, as Boros's builder makes them."""
        due = defaultdict[MarketAcc, list[int]](list)
        for market_id, acc in zip(self.market_ids, self.margin_accounts(snapshot), strict=True):
            if snapshot.is_entered(acc, market_id) != self.enter:
                snapshot.entrance_fee(acc, market_id)
                due[acc].append(market_id)
        if not due:
            raise BorosError(
                "NOTHING_TO_DO",
                f"The account {'is already in' if self.enter else 'is in none of'} these markets.",
                hint="See get_entered_markets.",
            )
        change = entering if self.enter else leaving
        return [
            call for acc, market_ids in due.items() for call in change(snapshot, acc, market_ids)
        ]

    def fees(self, snapshot: ChainSnapshot) -> list[Commitment]:
        pairs = (
            zip(self.market_ids, self.margin_accounts(snapshot), strict=True) if self.enter else ()
        )
        return [
            Commitment(acc.token_id, cost=snapshot.entrance_fee(acc, id_)) for id_, acc in pairs
        ]

    def forecast(self, snapshot: ChainSnapshot, returns: Sequence[Any], after: After) -> Forecast:
        fees = self.fees(snapshot)
        details = MarketChanges(
            entered=self.market_ids if self.enter else (),
            exited=() if self.enter else self.market_ids,
            entrance_fees=[(x.cost, snapshot.labels.token(x.token_id)) for x in fees if x.cost],
            left_matured_markets=left_matured(snapshot, self.margin_accounts(snapshot), after)
            if self.enter
            else (),
        )
        names = ", ".join(map(snapshot.labels.named, self.market_ids)) or "no market"
        line = f"{'Enter' if self.enter else 'Leave'} {names}"
        return Forecast([], fees, details if self.market_ids else None, line)


def entering(snapshot: ChainSnapshot, acc: MarketAcc, market_ids: Sequence[int]) -> list[Call]:
    if not market_ids:
        return []
    return making_room(snapshot, acc) + _change(snapshot, acc, market_ids, enter=True)


def leaving(snapshot: ChainSnapshot, acc: MarketAcc, market_ids: Sequence[int]) -> list[Call]:
    return _change(snapshot, acc, market_ids, enter=False) if market_ids else []


def making_room(snapshot: ChainSnapshot, acc: MarketAcc) -> list[Call]:
    """Goes before a market is entered: a matured one holds one of ten slots until it is left."""
    return leaving(
        snapshot, acc, [i for i in snapshot.matured(acc) if (acc, i) not in snapshot.entered]
    )


def left_matured(snapshot: ChainSnapshot, accs: Sequence[MarketAcc], after: After) -> list[int]:
    left = {
        market_id
        for acc in accs
        if (gone := snapshot.account(acc).positions.keys() - after[acc].positions)
        for market_id in gone.intersection(snapshot.matured(acc))
    }
    return sorted(left)


def _change(
    snapshot: ChainSnapshot, acc: MarketAcc, market_ids: Sequence[int], *, enter: bool
) -> list[Call]:
    snapshot.entered.update({(acc, market_id): enter for market_id in market_ids})
    return [snapshot.call("enterExitMarkets", (acc.is_cross, enter, market_ids))]
