"""What agent_status and get_limits return."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator

from boros_mcp.agent.elsewhere import Elsewhere
from boros_mcp.agent.keystore import Protection
from boros_mcp.agent.profile import Profile
from boros_mcp.agent.readiness import Approval, gas_level, has_collateral
from boros_mcp.agent.status import Readiness
from boros_mcp.protocol.units import DAY, Usd, about, cents_text, expiry_text, span_text
from boros_mcp.risk.limits import Unit
from boros_mcp.risk.signed_limits import Grantor
from boros_mcp.tools.framework.results import Amount, Dollars, Failure, IfGiven, Part, Result, Time
from boros_mcp.tools.results.guard import FundsElsewhere, OnChainLimits
from boros_mcp.tools.results.standing import Standing, standing
from boros_mcp.venue.guard import Guarded

_UNPROTECTED = (
    "The original server's agent.enc has no password, so whoever can read it has the key. "
    "setup_agent with force=true replaces and revokes it."
)


class Check(Part):
    step: Literal["agent", "collateral", "gas", "expiry"]
    ok: bool | None  # None where it could not be checked.
    detail: str


class AgentStatus(Standing, Result):
    """A lookup has only the approval. The local agent also has the checklist, in order."""

    mode: Literal["local", "guarded", "lookup"]
    user_address: str | None = None
    ready: bool | None = None
    message: str | None = None
    next_tool: IfGiven[str] = None
    checklist: tuple[Check, ...] = ()
    funds_elsewhere: tuple[FundsElsewhere, ...] = ()
    configured: bool | None = None
    chain_id: int | None = None
    network: str | None = None
    profile: str | None = None
    root_address: IfGiven[str] = None
    module_address: str | None = None
    agent_address: str | None = None
    account_id: int | None = None
    is_approved: bool | None = None
    is_expired: bool | None = None
    expiry_time: int | None = None
    expiry_date: IfGiven[Time] = None
    seconds_remaining: int | None = None
    days_remaining: int | None = None
    locked: bool | None = None
    key_protection: Protection | None = None
    password_protected: bool | None = None
    security_warning: str | None = None

    @classmethod
    def of_approval(cls, approval: Approval, **more: object) -> Self:
        date = approval.expiry_time if expiry_text(approval.expiry_time) else None
        days = approval.seconds_remaining // DAY
        return cls.of(approval, expiry_date=date, days_remaining=days, **more)

    @classmethod
    def of_profile(
        cls, profile: Profile, state: Readiness, elsewhere: Sequence[Elsewhere] = ()
    ) -> Self:
        agent, read_only = state.agent, profile.settings.read_only
        now = state.portfolio
        guard, usd = (now.picture.guard, now.picture.gas) if now else (None, Usd(0))
        module = profile.keystore.module()
        gas = _ether(guard) if guard else _NO_HOT_KEY if module else _gas(usd)
        items = [_agent(state), _collateral(state), gas, _expiry(agent.approval)]
        missing = next((item for item in items if item.ok is False), None)
        ready = all(item.ok is not False for item in items[:3]) and not read_only
        fields: dict[str, Any] = {
            "mode": "guarded" if module else "local",
            "ready": ready,
            "message": missing.detail if missing else "Ready to trade." if ready else "Read-only.",
            "next_tool": missing.next_tool if missing else None,
            "checklist": [Check.of(item) for item in items],
            "configured": agent.approval is not None,
            "chain_id": profile.venue.network.chain_id,
            "network": profile.venue.network.name,
            "profile": profile.settings.profile,
            "root_address": state.owner,
            "module_address": module,
        }
        fields |= standing(now) if now else {}
        urgent = (each for each in fields.get("attention", ()) if each.urgency == "urgent")
        if not missing and (first := next(urgent, None)):
            fields["message"] += f" {first.message} {first.next_step}"
            fields["next_tool"] = first.next_tool
        fields["funds_elsewhere"] = tuple(map(FundsElsewhere.of, elsewhere))
        if missing:
            fields["message"] += "".join(f" {each.message}" for each in elsewhere)
        if not agent.approval:
            return cls.of(**fields)
        if agent.has_unprotected_original:
            fields |= {"security_warning": _UNPROTECTED, "warnings": [_UNPROTECTED]}
        return cls.of_approval(
            agent.approval,
            locked=agent.key_problem is not None or read_only,
            key_protection=agent.protection,
            password_protected=agent.protection and agent.protection == "password",
            **fields,
        )


class Limit(Part):
    limit: str
    label: str
    unit: Unit
    value: Amount
    used: Dollars | None = None  # Only budgets and counts have these two.
    left: Dollars | None = None


class SignedPrice(Part):
    token_id: int
    collateral: str
    usd_price: Amount  # As it counts: the higher of the signed price and the high of 24 hours.
    signed_usd_price: Amount
    max_order_size: Amount


class WorstCostParts(Part):
    budget: Dollars
    closes: Dollars
    stops: Dollars  # How much more it is if stop orders do the closing.
    gas: Dollars


class OwnerLimits(Result):
    message: str | None = None
    on_chain: OnChainLimits | None = None  # Of a guarded account.
    items: tuple[Limit, ...]
    markets: Annotated[
        tuple[int, ...] | Literal["all"], BeforeValidator(lambda ids: "all" if ids is None else ids)
    ]
    prices: tuple[SignedPrice, ...]
    granted_by: Grantor | None
    reduce_only: Failure | Literal[False]
    worst_daily_cost: Dollars | None
    worst_daily_cost_parts: WorstCostParts | None  # Null too where the guard's figure is lower.


class _Item(NamedTuple):
    step: str
    ok: bool | None
    detail: str
    next_tool: str = "setup_agent"


_NO_HOT_KEY = _Item("gas", None, "There is no hot key yet. Its set-up gives it ETH for gas.")


def _agent(state: Readiness) -> _Item:
    approval, problem = state.agent.approval, state.agent.key_problem
    if state.awaits_password:
        detail = "A new agent is approved, and needs its password to finish the set-up."
    elif approval and not approval.is_approved:
        stops = state.portfolio.picture.stops_to_show if state.portfolio else ()
        live = any(stop.state == "live" for stop in stops)
        expired = "has expired" + ", but its stop orders are live" * live
        detail = f"The agent {expired if approval.is_expired else 'is revoked'}. Approve a new one."
    elif problem and problem.code != "AGENT_NOT_SETUP":
        detail = f"{problem.message} {problem.hint}"
    elif not approval:
        detail = "No agent is set up."
    elif halt := state.agent.halt:
        return _Item("agent", False, f"{halt.message} {halt.hint}", "change_limits")
    else:
        return _Item("agent", True, "Approved on-chain.")
    return _Item("agent", False, detail)


def _collateral(state: Readiness) -> _Item:
    if state.portfolio and has_collateral(state.portfolio.held, state.portfolio.assets):
        return _Item("collateral", True, "There is collateral on Boros.")
    return _Item("collateral", False, "There is no collateral on Boros yet.", "deposit")


def _gas(usd: Usd | None) -> _Item:
    if usd is None:
        return _Item("gas", None, "Boros's API gave no answer, so the gas balance is unknown.")
    level = gas_level(usd)
    advice = "" if level == "enough" else " Top it up with pay_gas."
    detail = f"The gas balance is {cents_text(usd)}.{advice}"
    return _Item("gas", level != "empty", detail, "pay_gas")


def _ether(guard: Guarded) -> _Item:
    is_low = not guard.balance or (guard.balance_usd and gas_level(guard.balance_usd) != "enough")
    advice = f" Send a few dollars of ETH on Arbitrum One to {guard.key.agent}." if is_low else ""
    detail = f"The hot key has {about(guard.balance, 'ETH')} for gas.{advice}"
    return _Item("gas", guard.balance > 0, detail)


def _expiry(approval: Approval | None) -> _Item:
    if not approval:
        return _Item("expiry", None, "No agent.")
    if not approval.is_approved:
        return _Item("expiry", False, "Not approved.")
    advice = " Renew it with setup_agent." if approval.needs_renewal else ""
    days, rest = divmod(approval.seconds_remaining, DAY)  # Whole days, as in daysRemaining.
    left = f"{days} days" if days > 1 else span_text(days * DAY + rest)
    return _Item("expiry", not advice, f"Approved for {left}.{advice}")
