"""How the agent and its limits stand. These only read, so they load no engine and no wallet."""

import asyncio

from pydantic import Field

from boros_mcp.agent import readiness
from boros_mcp.agent.elsewhere import funds_elsewhere
from boros_mcp.agent.status import status
from boros_mcp.execution.last_known import LastKnown
from boros_mcp.notices import warn
from boros_mcp.portfolio.positions import priced
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.units import usd_text
from boros_mcp.risk.markets import narrowed
from boros_mcp.risk.report import LimitsReport
from boros_mcp.risk.stolen_key import loss_now
from boros_mcp.risk.worst_cost import (
    CostTerms,
    read_cost_terms,
    worst_cost_sentence,
    worst_daily_cost,
)
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.params import AccountId, Address, Params, UserAddress
from boros_mcp.tools.results.agent import AgentStatus, OwnerLimits, WorstCostParts
from boros_mcp.tools.results.guard import OnChainLimits
from boros_mcp.venue.best_effort import if_available
from boros_mcp.venue.guard import Guarded
from boros_mcp.wiring import App


class GetAgentStatus(Params):
    agent_address: Address | None = Field(None, description="Look up this agent instead")
    user_address: UserAddress = None
    account_id: AccountId = 0


@tool("wallet", core=True)
async def agent_status(app: App, args: GetAgentStatus) -> AgentStatus:
    """Start here. A checklist of agent, collateral, gas balance and expiry, with the next step."""
    if args.agent_address:
        owner = app.owner(args.user_address)
        found = await readiness.approval(
            app.venue.chain, owner, args.agent_address, args.account_id
        )
        return AgentStatus.of_approval(found, mode="lookup", user_address=owner)
    if args.user_address not in (None, app.profile.keystore.owner()):
        raise InvalidParams(
            "agentAddress",
            "it is needed to look up another wallet's agent.",
            hint="Give agentAddress too, or leave out userAddress for the local agent.",
        )
    state, elsewhere = await asyncio.gather(
        status(app.profile, lambda owner: priced(app.venue, app.pictures.read(owner))),
        funds_elsewhere(app.profile, app.known_owner()),
    )
    return AgentStatus.of_profile(app.profile, state, elsewhere)


@tool("wallet", core=True)
async def get_limits(app: App, args: Params) -> OwnerLimits:
    """The owner's limits on what the agent signs, what is left of each, and the worst day."""
    report, terms, guard = await asyncio.gather(
        app.profile.policy.report(LastKnown(app.profile.journal).picture),
        read_cost_terms(app.venue, app.known_owner()),
        app.profile.read_guard(),
    )
    if terms is None:
        warn(worst_cost_sentence(report.limits, None))
    if guard:
        return await _guarded(app, report, terms, guard)
    worst = worst_daily_cost(report.limits, terms) if terms else None
    return OwnerLimits.of(
        report,
        worst_daily_cost=worst.total if worst else None,
        worst_daily_cost_parts=WorstCostParts.of(worst) if worst else None,
    )


async def _guarded(
    app: App, report: LimitsReport, terms: CostTerms | None, guard: Guarded
) -> OwnerLimits:
    """The assistant can do no more than a thief with its key, so the lower figure holds."""
    loss = await if_available(loss_now(app.venue, guard), "what a stolen key can lose is unknown")
    markets = narrowed(report.limits.markets, guard.markets) or ()
    if terms:
        terms = terms._replace(markets=[m for m in terms.markets if m.market.market_id in markets])
    worst = worst_daily_cost(report.limits, terms) if terms else None
    is_lower = worst is not None and not (loss and loss.in_a_day < worst.total)
    message = (
        "The chain keeps the key to onChain.markets, in YU; setup_agent with marketIds and capUsd "
        "changes those. This computer's limits, in items and prices, apply too: the lower binds."
    )
    if loss:
        message += (
            f" While rates stay in the closing corridors, a stolen key can lose at most "
            f"{usd_text(loss.in_a_day)} in a day and {usd_text(loss.until_expiry)} until "
            "it expires. These come from the limits alone: no more can go than the account holds."
        )
    return OwnerLimits.of(
        report,
        message=message,
        on_chain=OnChainLimits.of_guard(guard, loss),
        markets=markets,
        worst_daily_cost=worst.total if worst and is_lower else loss and loss.in_a_day,
        worst_daily_cost_parts=WorstCostParts.of(worst) if worst and is_lower else None,
    )
