"""An account's settlements, fills and transfers."""

from typing import Literal, Self

from boros_mcp.portfolio.positions import HeldIn
from boros_mcp.protocol.text import clean
from boros_mcp.tools.framework.paging import Page
from boros_mcp.tools.framework.results import Amount, Apr, Estimate, Hex, Part, SideWord, Time
from boros_mcp.venue.api import indexer, payments
from boros_mcp.venue.api.directory import Labels


class History[R: Part](Page[R]):
    """Newest first. What happened after `indexed_until` is not listed yet."""

    indexed_until: Time | None = None


class Settlement(Part):
    settled_at: Time
    market_id: int
    market_symbol: str
    is_spread_market: bool | None
    side: SideWord
    position_size: Amount
    settlement_rate: Apr
    settlement: Amount
    collateral: str
    cumulative_settlement_pnl: Estimate
    yield_paid: Amount
    yield_received: Amount
    fee: Amount
    since_open_settlement_pnl: Estimate
    position_value: Estimate
    id: str
    market_name: str | None
    market_acc: Hex
    timestamp: int

    @classmethod
    def read(cls, held_in: HeldIn, row: payments.Settlement) -> Self:
        return cls.of(held_in, row, settled_at=row.timestamp, position_size=abs(row.position_size))


class Fill(Part):
    traded_at: Time
    market_id: int
    market_symbol: str
    is_spread_market: bool | None
    side: SideWord
    trade_size: Amount
    trade_rate: Apr
    trade_value: Estimate
    pnl: Amount
    fee: Amount
    collateral: str
    is_liquidation: bool = False
    liquidation_penalty: Estimate | None = None  # `pnl` is net of it.
    tx_hash: str
    order_id: str | None
    is_limit_order_trade: bool
    prev_position_s: Amount
    post_position_s: Amount
    id: str
    market_name: str | None
    market_acc: Hex
    block_number: int
    timestamp: int
    prev_position_f: Apr
    post_position_f: Apr

    @classmethod
    def read(cls, held_in: HeldIn, row: indexer.Fill, penalty: int | None) -> Self:
        return cls.of(
            held_in,
            row,
            traded_at=row.timestamp,
            order_id=row.order_id or None,
            is_liquidation=penalty is not None,
            liquidation_penalty=penalty,
        )


class TransferLog(Part):
    at: Time
    transfer_type: str
    amount: Amount
    amount_symbol: str
    status: Literal["pending", "success", "failed"]
    from_type: str
    to_type: str
    from_market_id: int | None
    to_market_id: int | None
    token_id: int
    transfer_log_id: str
    block_timestamp: int

    @classmethod
    def read(cls, row: indexer.Transfer, labels: Labels) -> Self:
        return cls.of(
            row,
            at=row.block_timestamp,
            transfer_type=clean(row.kind),
            amount_symbol=labels.token(row.token_id),
            from_type=clean(row.source.fund_type),
            to_type=clean(row.target.fund_type),
            from_market_id=row.source.market_id,
            to_market_id=row.target.market_id,
        )
