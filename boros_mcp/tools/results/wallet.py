"""Previews and outcomes of what the owner's wallet signs."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field

from boros_mcp.execution.outcomes import Outcome
from boros_mcp.protocol.units import expiry_text
from boros_mcp.risk.limits import LIMITS, Limits
from boros_mcp.tools.framework.results import (
    SHOWN_IF_GIVEN,
    Amount,
    Apr,
    IfGiven,
    Json,
    Part,
    Result,
    Time,
)
from boros_mcp.tools.results.actions import ActionResult, ActionSummary, AgentAction, StopOrder
from boros_mcp.wallet.outcomes import WalletOutcome, WalletPreview

_ADVICE = "Give the owner this link, then call get_action with waitSeconds."

_Expiry = Annotated[
    datetime | None, BeforeValidator(lambda at: at and expiry_text(at)), SHOWN_IF_GIVEN
]
_Figures = Annotated[
    Mapping[str, Amount],
    BeforeValidator(lambda figures: {LIMITS[name].wire_name: x for name, x in figures.items()}),
]


class WalletResult(ActionResult):
    """While it waits for the wallet, `url` is the page on which the owner signs."""

    tool: str | None = None
    at: Time | None = None
    user_address: str | None = None
    url: str | None = None
    expires_at: Time | None = None
    progress: str | None = None
    message: str | None = None
    next_tool: str | None = None

    @classmethod
    def of_wallet(cls, action: WalletPreview | WalletOutcome, **more: Any) -> Self:
        fields = {**action.facts.given, **more}
        if isinstance(action, WalletPreview):
            fields["status"] = "previewed"
        elif action.url and action.trail is None:
            fields["message"] = _ADVICE
        return cls.of(action, **fields)


class Balances(Part):
    wallet_balance: Amount
    collateral_balance: Amount
    pending_withdrawal: Amount
    health: Apr | None


class BalanceChange(Part):
    pre_user_state: Balances
    post_user_state: Balances


class _Transfer(WalletResult):
    token_id: int | None = None
    symbol: str | None = None
    human_amount: Amount | None = None
    from_safe: bool | None = None
    margin_type: Literal["cross", "isolated"] | None = None
    market_id: IfGiven[int] = None


class Transfer(_Transfer):
    simulation: BalanceChange | None = None


class _OfAgent(WalletResult):
    expiry_days: int | None = None
    agent_address: str | None = None
    root_address: str | None = None
    replaces: IfGiven[str] = None
    module_address: str | None = None
    proposed_cap_usd: Amount | None = None
    stolen_key_day_usd: Amount | None = None  # The most that a guard's stolen key can lose.
    stolen_key_total_usd: Amount | None = None
    expiry_date: _Expiry = None
    all_agents_found: bool | None = None
    stops_ended: IfGiven[tuple[StopOrder, ...]] = None  # Null where they could not be read.
    stops_moved: tuple[StopOrder, ...] | None = None
    stops_not_moved: tuple[StopOrder, ...] | None = None


class AgentSetup(_OfAgent):
    markets: tuple[int, ...] | None = None  # A guard's.
    limits: Annotated[tuple[str, ...] | None, BeforeValidator(Limits.lines)] = Field(
        None, validation_alias="offer"
    )


class Revocation(_OfAgent):
    agents: tuple[str, ...] | None = None
    remaining_agents: tuple[str, ...] | None = None


class OpenInMarket(Part):
    market_id: int | None = None
    is_cross: bool | None = None
    side: str | None = None
    size: Amount | None = None
    open_orders: int | None = None


class ExitCall(OpenInMarket):
    call: Literal["revoke", "cancel", "close"]
    filled_size: Amount | None = None
    amm_id: int | None = None
    worst_apr: Apr | None = None
    refusal: str | None = None


class InVault(Part):
    market_id: int
    collateral: str
    value: Amount


class Funds(Part):
    token_id: int
    symbol: str
    amount: Amount
    market_id: int | None = None
    available_at: Time | None = None


class _Remains(WalletResult):
    remaining_vaults: tuple[InVault, ...] | None = None
    remaining_collateral: tuple[Funds, ...] | None = None
    pending_withdrawals: tuple[Funds, ...] | None = None


class Exit(_Remains):
    stops_ended: IfGiven[tuple[StopOrder, ...]] = None
    calls: (
        tuple[Annotated[ExitCall, BeforeValidator(lambda c: ExitCall.of(c, c.held))], ...] | None
    ) = None
    agents: tuple[str, ...] | None = None
    all_agents_found: bool | None = None


class LimitChange(WalletResult):
    tightened: _Figures | None = None
    loosened: _Figures | None = None
    markets: tuple[int, ...] | Literal["all"] | None = None  # As asked for.
    needs_owner_signature: bool | None = None


class ToolCall(Part):
    tool: str
    arguments: Mapping[str, Any]


class TrailEntry(Part):
    at: Time
    event: str


class Action(_Transfer, _OfAgent, _Remains, LimitChange, AgentAction):
    """Any action, of the agent or of the wallet. A trade that the owner approved is both."""

    collateral_balance: Amount | None = None
    pending_withdrawal: Amount | None = None
    cooldown_seconds: int | None = None
    available_at: Time | None = None
    cancelled_amount: Amount | None = None
    moved_amount: Amount | None = None
    tx_hashes: tuple[str, ...] | None = None
    locked: bool | None = None
    revoked: tuple[str, ...] | None = None
    is_current_mcp_agent: bool | None = None
    local_key_cleared: bool | None = None
    remaining: tuple[OpenInMarket, ...] | None = None
    remaining_agents: tuple[str, ...] | None = None
    api_key_revoked: bool | None = None
    limits: _Figures | None = None
    trade_action_id: str | None = None
    asked: ToolCall | None = None
    trail: tuple[TrailEntry, ...] | None = None
    as_stored: Mapping[str, Any] = Field({}, exclude=True)  # By the first release.

    @classmethod
    def of_any(cls, action: Outcome | WalletOutcome, trade: object = None) -> Self:
        if isinstance(action, Outcome):
            return cls.of_action(action)
        own = cls.of_wallet(action)
        if not isinstance(trade, Outcome):
            return own
        fields = {name: getattr(own, name) for name in own.model_fields_set}
        return cls.of_action(replace(trade, error=None, audit=None, warnings=())).model_copy(
            update=fields
        )

    def to_json(self) -> Json:
        return super().to_json() | dict(self.as_stored)


class RecentAction(ActionSummary):
    url: str | None = None


class RecentActions(Result):
    """Newest first."""

    items: tuple[RecentAction, ...]
    has_more: bool


class DashboardLink(Result):
    url: str
    user_address: str
