"""How the agent and its limits stand. These only read, so they load no engine and no wallet."""

from pydantic import Field

from boros_mcp.agent import readiness
from boros_mcp.agent.status import status
from boros_mcp.execution.last_known import LastKnown
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.params import AccountId, Address, Params, UserAddress
from boros_mcp.tools.results.agent import AgentStatus, OwnerLimits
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
    return AgentStatus.of_profile(app.profile, await status(app.profile))


@tool("wallet", core=True)
async def get_limits(app: App, args: Params) -> OwnerLimits:
    """The owner's limits on what the agent signs, and what is left of each budget."""
    return OwnerLimits.of(await app.profile.policy.report(LastKnown(app.profile.journal).picture))
