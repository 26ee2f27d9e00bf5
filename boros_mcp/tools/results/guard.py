"""The limits that the chain enforces for a guarded account."""

from typing import Literal, Self

from boros_mcp.execution.figures import MarginMode
from boros_mcp.risk.stolen_key import Loss
from boros_mcp.tools.framework.results import Amount, Apr, Dollars, Part
from boros_mcp.venue.guard import Guarded


class GuardedMarket(Part):
    """Sizes are in YU. A close at market may use the wider corridor, and takes no daily size."""

    market_id: int
    margin_mode: MarginMode
    mark_apr: Apr
    low_apr: Apr
    high_apr: Apr
    close_low_apr: Apr
    close_high_apr: Apr
    is_drifting: bool
    daily_size: Amount
    daily_size_left: Amount
    cap: Amount
    long_room: Amount
    short_room: Amount


class OnChainLimits(Part):
    """The stolen key's figures are null if the key has no power, or prices cannot be read."""

    stolen_key_day_usd: Dollars | None
    stolen_key_total_usd: Dollars | None
    markets: tuple[GuardedMarket, ...]
    module_address: str
    hot_key: str
    hot_key_eth: Amount
    hot_key_usd: Dollars | None
    expiry_time: int

    @classmethod
    def of_guard(cls, guard: Guarded, loss: Loss | None) -> Self:
        return cls.of(
            stolen_key_day_usd=loss and loss.in_a_day,
            stolen_key_total_usd=loss and loss.until_expiry,
            module_address=guard.key.module,
            hot_key=guard.key.agent,
            hot_key_eth=guard.balance,
            hot_key_usd=guard.balance_usd,
            expiry_time=guard.expiry,
            markets=[_market(guard, market_id) for market_id in guard.markets],
        )


class FundsElsewhere(Part):
    """Of a guarded account's owner, and in none of the account's totals."""

    where: Literal["safe", "wallets_own_account"]
    address: str
    token_id: int
    collateral: str
    amount: Amount
    message: str


def _market(guard: Guarded, market_id: int) -> GuardedMarket:
    limit, allowance, long_room, short_room = guard.status.markets[market_id]
    corridor, mark = guard.corridor(market_id), guard.markets[market_id].mark
    return GuardedMarket.of(
        limit,
        margin_mode="cross" if limit.cross else "isolated",
        mark_apr=mark,
        **{f"{name}_apr": rate for name, rate in corridor._asdict().items()},
        is_drifting=corridor.is_drifting(mark),
        daily_size_left=allowance,
        long_room=max(0, long_room),
        short_room=max(0, short_room),
    )
