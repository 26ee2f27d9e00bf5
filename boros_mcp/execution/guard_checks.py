"""Why a guarded account's hot key cannot send an action: the guard's verdict, or too little ETH."""

from collections.abc import Iterable

from eth_abi.exceptions import DecodingError

from boros_mcp.execution.assessment import Assessment
from boros_mcp.execution.gas_reserve import gas_need
from boros_mcp.execution.simulator import Simulation
from boros_mcp.execution.snapshot import Unread
from boros_mcp.execution.steps.amm import AddLiquidity, RemoveLiquidity
from boros_mcp.execution.steps.cash import GasTopUp, Transfer
from boros_mcp.protocol.abi import GUARD
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.signing import AgentIdentity
from boros_mcp.protocol.ticks import tick_to_rate
from boros_mcp.protocol.units import about, amount_text, cents_text, percent_text, rate_number

_NO_VAULTS = (
    "A guarded account cannot use vaults, because a pool's trades have no limit rate that the "
    "guard could check.",
    "Use a plain agent for that, in another profile.",
)
_BARRED: dict[type, tuple[str, str]] = {
    AddLiquidity: _NO_VAULTS,
    RemoveLiquidity: _NO_VAULTS,
    Transfer: (
        "A guarded account's key cannot move cash, because that could bring a position closer "
        "to liquidation.",
        "The owner can deposit straight into an isolated market: call deposit with its marketId.",
    ),
    GasTopUp: (
        "A guarded account has no gas balance at Boros. Its hot key pays for its own transactions.",
        "Send a little ETH on Arbitrum One to the hot key, {key}.",
    ),
}


def refuse_barred(key: AgentIdentity, kinds: Iterable[type]) -> None:
    for kind in kinds if key.module else ():
        if barred := _BARRED.get(kind):
            reason, hint = barred
            message = f"{reason} Nothing was signed."
            raise BorosError("GUARD_REFUSED", message, hint=hint.format(key=key.agent))


def refuse_stops(key: AgentIdentity) -> None:
    if key.module:
        raise BorosError(
            "GUARD_REFUSED",
            "Boros's stop orders need an agent, and an agent would get past the guard's limits.",
            hint="place_stop_order has the runner hold one instead.",
        )


def guard_refusal(simulation: Simulation, assessment: Assessment) -> BorosError | None:
    """No approval of the owner's lifts it, and it stops a way out too."""
    key, state, bid = simulation.key, simulation.hot_key, simulation.bid
    if not (key and state and bid):
        return None
    if isinstance(state.gas, Revert):
        refusal = explained(state.gas, simulation)
        refusal.message += " Nothing was signed."
        if assessment.closes and refusal.code == "GUARD_REFUSED":
            refusal.hint += (
                " To get out at once, use emergency_exit, which the guard does not bind."
            )
        return refusal
    held = f"The hot key has {about(state.balance, 'ETH')}"
    if state.balance < bid.most_paid:
        return no_eth(key.agent, f"{held}, and this needs {about(bid.most_paid, 'ETH')} for gas.")
    left = simulation.snapshot.limits.ether(state.balance - bid.most_paid)
    reserve = gas_need(simulation, assessment).reserve
    if left is not None and left < reserve and not assessment.exposure.reduces_risk:
        kept = f"{cents_text(reserve)} of it is kept for closing positions and cancelling orders"
        return no_eth(key.agent, f"{held}, and {kept}.")
    return None


def no_eth(key: str, message: str) -> BorosError:
    return BorosError(
        "INSUFFICIENT_GAS",
        message,
        hint=f"Send a little ETH on Arbitrum One to the hot key, {key}. To get out without it, "
        "use emergency_exit.",
        hotKey=key,
    )


def explained(revert: Revert, simulation: Simulation) -> BorosError:
    """With the guard's own figures."""
    entry = GUARD.by_selector.get(revert.data[:4])
    if not (entry and entry.inputs and entry.inputs[0]["name"] == "marketId"):
        return revert
    try:
        market_id, *figures = entry.decode_input(revert.data)
        market = simulation.snapshot.market(market_id)
    except DecodingError, Unread:
        return revert
    revert.details["marketId"], unit = market_id, simulation.snapshot.labels.token(market.token_id)
    if revert.name == "GuardOutsideCorridor":
        asked, edge = (tick_to_rate(tick, market.tick_step) for tick in figures)
        revert.details |= {"limitApr": rate_number(asked), "corridorEdgeApr": rate_number(edge)}
        revert.message += (
            f" In market {market_id} it is {percent_text(asked)}, the edge is "
            f"{percent_text(edge)} and the mark rate is {percent_text(market.mark)}."
        )
        if (asked - edge) * (market.mark - edge) > 0:
            revert.hint = (
                "The market itself is beyond the edge, so do not count on a fill inside it. The "
                "owner can move the corridor in one transaction: call setup_agent with "
                f"marketIds [{market_id}]."
            )
    elif revert.name == "GuardAllowanceExceeded":
        revert.details["dailySizeLeft"] = amount_text(figures[1])
        revert.message += f" Market {market_id} has {about(figures[1], unit)} left."
    elif revert.name == "GuardCapExceeded":
        revert.details["beyondCap"] = amount_text(figures[0])
        revert.message += f" In market {market_id} it is {about(figures[0], unit)} too much."
    elif len(simulation.plan.steps) > 1:
        revert.message += f" That is market {market_id}."
    return revert
