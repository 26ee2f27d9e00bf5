"""The exact figures of a preview and of an outcome. The journal stores them by field name."""

from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from boros_mcp.protocol.errors import Problem
from boros_mcp.protocol.ids import Side, TimeInForce
from boros_mcp.protocol.order_codes import OrderStatus, OrderType
from boros_mcp.protocol.units import Cash, Rate, Size, Usd

MarginMode = Literal["cross", "isolated"]


class Figures(BaseModel):
    # With other names forbidden, its fields alone tell which member of a union was stored.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class _InMarket(Figures):
    market_id: int
    symbol: str
    is_spread_market: bool | None


class Fill(_InMarket):
    """What one leg comes to, or in a large batch all the legs on one side of a market."""

    side: Side
    size: Size
    collateral: str
    size_usd: Usd | None
    margin_mode: MarginMode
    time_in_force: TimeInForce
    mark_apr: Rate
    worst_apr: Rate
    filled_size: Size
    resting_size: Size
    average_apr: Rate | None
    fee: Cash
    cost_against_mark: Cash | None = None  # Of a close.
    cancelled_size: Size | None = None
    order_ids: tuple[int, ...] | None = None  # Only the chain gives them.


class Scenario(NamedTuple):
    mean_funding_apr: Rate
    pnl: Cash


class Payoff(Figures):
    """If all that fills or rests is held to maturity."""

    margin_required: Cash
    break_even_apr: Rate | None = None
    scenarios: tuple[Scenario, ...] = ()


class AccountAfter(Figures):
    health_after: int | None  # Equity over maintenance margin, scaled by 10**18. The lowest.
    free_margin_after: Cash | None = None  # If the action changes only one margin account.
    position_after: Size | None = None  # If it also trades in only one market.
    liquidation_apr: Rate | None = None


class EntranceFee(NamedTuple):
    amount: Cash
    collateral: str


class MarketChanges(Figures):
    entered: tuple[int, ...] = ()
    exited: tuple[int, ...] = ()
    entrance_fees: tuple[EntranceFee, ...] = ()
    left_matured_markets: tuple[int, ...] = ()
    entrance_fee: Cash | None = None  # Of a single order, which names its collateral itself.


class CashMove(Figures):
    market_id: int
    direction: Literal["cross_to_isolated", "isolated_to_cross"]
    amount: Cash
    collateral: str


class GasPayment(Figures):
    paid: Cash
    collateral: str
    credit_usd: Usd | None


class Cancellation(_InMarket):
    skipped_stale_ids: tuple[int, ...] = ()


class Minted(Figures):
    fee: Cash
    cash_in: Cash
    lp_out: int  # LP tokens, scaled by 10**18.


class Redeemed(Figures):
    fee: Cash
    cash_out: Cash


class AmmDeposit(Minted, _InMarket):
    collateral: str
    min_lp_out: int


class AmmWithdrawal(Redeemed, _InMarket):
    collateral: str
    lp_removed: int
    min_cash_out: Cash


StepDetails = MarketChanges | CashMove | GasPayment | Cancellation | AmmDeposit | AmmWithdrawal


class SeveralSteps(Figures):
    steps: tuple[StepDetails, ...]  # Only those that have any.


class StopTerms(_InMarket):
    order_type: OrderType
    position_side: Side
    size: Size
    closes_whole_position: bool
    collateral: str | None
    margin_mode: MarginMode
    stop_apr: Rate
    mark_apr: Rate
    entry_apr: Rate | None
    pnl_at_trigger: Cash | None
    liquidation_apr: Rate | None
    trigger_to_liquidation_apr: Rate | None
    held_by: Literal["boros", "runner"] = "boros"
    expires_at: int | None = None  # Known once Boros has prepared the order.


class StopsNotLive(Figures):
    not_live: tuple[str, ...]


class StopListed(Figures):
    """A stop order as Boros came to hold it."""

    order_id: str
    stop_apr: Rate
    order_status: OrderStatus


class StopsCancelled(Figures):
    cancelled_order_ids: tuple[str, ...]
    cancelled_or_fired_order_ids: tuple[str, ...] = ()


Details = StepDetails | SeveralSteps | StopTerms | StopsNotLive  # What the legs do not say.
Effects = Minted | Redeemed | StopListed | StopsCancelled  # Proved, so they replace the details.


class Expected(Figures):
    """What an action would do, by its simulation."""

    legs: tuple[Fill, ...] = ()
    details: Details | None = None
    payoff: Payoff | None = None
    would_cancel: int = 0
    left_out: dict[int, Problem] = {}  # By entry, from 0.
    after: AccountAfter | None = None
    warnings: tuple[str, ...] = Field((), exclude=True)  # For whoever asks now, so not stored.
