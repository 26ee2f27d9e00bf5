"""What there is to tell of a wallet action. Actions store these, so a change is a new format."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import BaseModel, JsonValue, SerializerFunctionWrapHandler, model_serializer

from boros_mcp.protocol.units import Cash, Rate, Size, Usd, to_wad
from boros_mcp.risk.breaches import Breach
from boros_mcp.risk.limits import Limits
from boros_mcp.venue.api.stops import Stop


class Balances(BaseModel, frozen=True):
    wallet_balance: Cash
    collateral_balance: Cash
    pending_withdrawal: Cash
    health: int | None


class BalanceChange(BaseModel, frozen=True):
    pre_user_state: Balances
    post_user_state: Balances


class StopFacts(BaseModel, frozen=True):
    order_id: str
    market_id: int
    order_type: str
    side: str
    size: Size | Literal["all"]
    stop_apr: Rate
    status: str

    @classmethod
    def of(cls, stop: Stop) -> Self:
        return cls(
            order_id=stop.order_id,
            market_id=stop.market_id,
            order_type=stop.order_type.word,
            side=stop.side.word,
            size="all" if stop.is_close_position else Size(stop.placed_size),
            stop_apr=Rate(to_wad(stop.stop_apr)),
            status=stop.status.word,
        )


class Open(BaseModel, frozen=True):
    """What a margin account has in one market."""

    market_id: int
    is_cross: bool
    side: str | None = None
    size: Size
    open_orders: int


class InVault(BaseModel, frozen=True):
    market_id: int
    collateral: str
    value: Cash


class Funds(BaseModel, frozen=True):
    token_id: int
    symbol: str
    amount: Cash
    market_id: int | None = None  # Of isolated margin.
    available_at: int | None = None  # Of a withdrawal.


class PlannedCall(BaseModel, frozen=True):
    call: Literal["revoke", "cancel", "close"]
    held: Open | None
    refusal: str | None
    filled_size: Size | None = None
    amm_id: int | None = None
    worst_apr: Rate | None = None


class Facts(BaseModel, frozen=True, extra="forbid"):
    """A request, its preview and its ending each give some. A None that is given is a fact too."""

    user_address: str | None = None
    tx_hash: str | None = None
    message: str | None = None
    next_tool: str | None = None
    warnings: tuple[str, ...] = ()
    # Transfers
    token_id: int | None = None
    symbol: str | None = None
    human_amount: Cash | None = None
    margin_type: Literal["cross", "isolated"] | None = None
    market_id: int | None = None
    simulation: BalanceChange | None = None
    collateral_balance: Cash | None = None
    pending_withdrawal: Cash | None = None
    cooldown_seconds: int | None = None
    available_at: int | None = None
    cancelled_amount: Cash | None = None
    moved_amount: Cash | None = None  # With `tx_hashes`, if the wallet sent it more than once.
    tx_hashes: tuple[str, ...] | None = None
    # Approving and unlocking an agent
    expiry_days: int | None = None
    replaces: str | None = None
    offer: Limits | None = None
    agent_address: str | None = None
    root_address: str | None = None
    expiry_date: int | None = None
    locked: bool | None = None
    # A guarded account
    from_safe: bool | None = None
    module_address: str | None = None
    proposed_cap_usd: Usd | None = None
    stolen_key_day_usd: Usd | None = None
    stolen_key_total_usd: Usd | None = None
    # Revoking, and the emergency exit
    calls: tuple[PlannedCall, ...] | None = None
    agents: tuple[str, ...] | None = None
    revoked: tuple[str, ...] | None = None
    is_current_mcp_agent: bool | None = None
    local_key_cleared: bool | None = None
    remaining: tuple[Open, ...] | None = None
    remaining_vaults: tuple[InVault, ...] | None = None
    remaining_collateral: tuple[Funds, ...] | None = None
    pending_withdrawals: tuple[Funds, ...] | None = None
    remaining_agents: tuple[str, ...] | None = None
    all_agents_found: bool | None = None
    stops_ended: tuple[StopFacts, ...] | None = None  # Given as None if they could not be read.
    stops_moved: tuple[StopFacts, ...] | None = None  # As placed again.
    stops_not_moved: tuple[StopFacts, ...] | None = None
    api_key_revoked: bool | None = None
    # Limits, by the names of their rules
    tightened: Mapping[str, int] | None = None
    loosened: Mapping[str, int] | None = None
    markets: tuple[int, ...] | Literal["all"] | None = None
    needs_owner_signature: bool | None = None
    limits: Mapping[str, int] | None = None
    # One action beyond the limits
    preview_id: str | None = None
    breaches: tuple[Breach, ...] | None = None
    trade_action_id: str | None = None  # The journal has its figures.
    stops_left: tuple[StopFacts, ...] = ()
    stops_cancelled: tuple[StopFacts, ...] = ()
    # What format 1 stored of a trade or a stop order, which is shown as it was then.
    as_stored: Mapping[str, JsonValue] | None = None

    @property
    def given(self) -> Mapping[str, object]:
        return {name: getattr(self, name) for name in self.model_fields_set}

    @model_serializer(mode="wrap")
    def _only_given(self, write: SerializerFunctionWrapHandler) -> object:
        return {name: x for name, x in write(self).items() if name in self.model_fields_set}

    def __or__(self, more: Facts) -> Self:
        return self.model_copy(update=more.given)
