"""Cancelling resting orders."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from boros_mcp.execution.figures import Cancellation
from boros_mcp.execution.snapshot import ChainSnapshot
from boros_mcp.execution.steps.step import After, Forecast, MarketStep
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import MarketAcc


@dataclass(frozen=True)
class Cancel(MarketStep, kind="Cancel"):
    order_ids: tuple[int, ...] = ()
    everything: bool = False
    cross: bool | None = None
    not_open: tuple[int, ...] = ()  # Fixed by `fix_bounds`.

    def margin_accounts(self, snapshot: ChainSnapshot) -> Sequence[MarketAcc]:
        return [snapshot.acc(self.market_id, self.cross)]

    def fix_bounds(self, snapshot: ChainSnapshot) -> Self:
        """One id that is not the account's own would revert the cancel of all the others."""
        (acc,) = self.margin_accounts(snapshot)
        account = snapshot.account(acc)
        open_ids = {order.id for order in account.position(self.market_id).orders}
        kept = tuple(i for i in dict.fromkeys(self.order_ids) if i in open_ids)
        if (self.order_ids and not kept) or self.market_id not in account.positions:
            raise BorosError(
                "ORDER_NOT_FOUND",
                f"{'None of these orders is' if self.order_ids else 'No order is'} open in market "
                f"{self.market_id} under {'cross' if acc.is_cross else 'isolated'} margin, so "
                "nothing was cancelled.",
                hint="See get_orders: an order may have filled, or be under the other marginMode.",
            )
        gone = tuple(i for i in self.order_ids if i not in open_ids)
        return replace(self, order_ids=kept, not_open=self.not_open + gone)

    def calls(self, snapshot: ChainSnapshot) -> list[Call]:
        (acc,) = self.margin_accounts(snapshot)
        request = (
            acc.is_cross,
            self.market_id,
            self.everything,
            () if self.everything else self.order_ids,
        )
        return [snapshot.call("bulkCancels", request)]

    def forecast(self, snapshot: ChainSnapshot, returns: Sequence[Any], after: After) -> Forecast:
        details = Cancellation(
            market_id=self.market_id,
            symbol=snapshot.labels.market(self.market_id),
            is_spread_market=snapshot.labels.is_spread(self.market_id),
            skipped_stale_ids=self.not_open,
        )
        return Forecast(
            details=details, line=f"Cancel orders in {snapshot.labels.named(self.market_id)}"
        )
