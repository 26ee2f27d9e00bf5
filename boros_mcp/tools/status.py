"""How the agent and its limits stand. These only read, so they load no engine and no wallet."""

import asyncio

from pydantic import Field

from boros_mcp.agent import readiness
from boros_mcp.agent.status import status
from boros_mcp.execution.last_known import LastKnown
from boros_mcp.notices import warn
from boros_mcp.portfolio.positions import priced
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.risk.worst_cost import read_cost_terms, worst_cost_sentence, worst_daily_cost
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.params import AccountId, Address, Params, UserAddress
from boros_mcp.tools.results.agent import AgentStatus, OwnerLimits, WorstCostParts
from boros_mcp.tools.results.guard import OnChainLimits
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
    state = await status(app.profile, lambda owner: priced(app.venue, app.pictures.read(owner)))
    return AgentStatus.of_profile(app.profile, state)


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
    worst = worst_daily_cost(report.limits, terms) if terms else None
    return OwnerLimits.of(
        report,
        on_chain=OnChainLimits.of_guard(guard) if guard else None,
        worst_daily_cost=worst.total if worst else None,
        worst_daily_cost_parts=WorstCostParts.of(worst) if worst else None,
    )
