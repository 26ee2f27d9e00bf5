"""An account's orders: resting, finished and stop orders."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from boros_mcp.portfolio.orders import RestingOrder
from boros_mcp.portfolio.picture import StopState
from boros_mcp.portfolio.positions import HeldIn
from boros_mcp.protocol.ids import order_tick
from boros_mcp.tools.framework.paging import Page
from boros_mcp.tools.framework.results import (
    Amount,
    Apr,
    Estimate,
    Hex,
    Id,
    IfGiven,
    Named,
    Part,
    SideWord,
    Time,
    Word,
)
from boros_mcp.tools.results.account import DecodedAccount, account_key
from boros_mcp.tools.results.standing import Standing
from boros_mcp.venue.api.indexer import PastOrder
from boros_mcp.venue.api.stops import Stop


class Order(Part):
    """A stop order's `side` is the one that closes. Times come from Boros's indexer."""

    order_id: Id
    market_id: int
    market_symbol: str
    is_spread_market: bool | None
    side: SideWord
    size: Literal["all"] | Amount
    unfilled: Amount | None = None
    collateral: str
    limit_apr: Apr | None = None
    stop_apr: Apr | None = None
    order_type: Named[Literal["limit", "market", "take_profit", "stop_loss"]]
    status: Word
    state: StopState | None = None  # Of an active stop order: whether it can fire.
    is_cross: bool
    placed_at: Time | None = None
    updated_at: Time | None = None
    placed_tx_hash: str | None = None
    margin_required: Estimate | None = None
    tick: int | None
    market_name: str | None
    market_acc: Hex
    market_acc_decoded: DecodedAccount
    root: str | None = None
    placed_timestamp: int | None = None
    block_timestamp: int | None = None
    event_index: int | None = None
    placed_event_index: int | None = None
    metadata: IfGiven[Mapping[str, Any]] = None

    @classmethod
    def past(cls, held_in: HeldIn, order: PastOrder | None, **fields: Any) -> Self:
        if order:
            fields = {
                "size": order.placed_size,
                "unfilled": order.unfilled_size,
                "limit_apr": order.implied_apr,
                "placed_at": order.placed_timestamp,
                "updated_at": order.block_timestamp,
            } | fields
        key = account_key(held_in.market_acc)
        fields |= {"root": key.market_acc_decoded.root, "stop_apr": None, **vars(key)}
        return cls.of(held_in, order, **fields)

    @classmethod
    def resting(cls, order: RestingOrder) -> Self:
        """Where the chain and the indexer differ, the chain is right."""
        held_in, state, margin, indexed = order
        return cls.past(
            held_in,
            indexed,
            order_id=state.id,
            side=state.side,
            size=indexed.placed_size if indexed else state.size,
            unfilled=state.size,
            limit_apr=state.rate,
            order_type="limit",
            status="open",
            margin_required=margin,
            tick=order_tick(state.id),
        )

    @classmethod
    def stop(cls, held_in: HeldIn, stop: Stop, state: StopState | None) -> Self:
        sources = (held_in, account_key(held_in.market_acc), stop)
        return cls.of(
            *sources,
            size="all" if stop.is_close_position else stop.placed_size,
            status="void" if state == "void" else stop.status,
            state=state,
            updated_at=stop.block_timestamp,
            block_timestamp=None,
        )


class Orders(Standing, Page[Order]):
    pass
