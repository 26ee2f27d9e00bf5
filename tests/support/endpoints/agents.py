"""agents/expiry-time."""

from boros_mcp.protocol.ids import MAIN_ACCOUNT
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.params import AccountId, Address, Params
from boros_mcp.sandbox.api.routes import Json, Routes

routes = Routes()


class AgentQuery(Params):
    root: Address
    account_id: AccountId = MAIN_ACCOUNT
    agent_address: Address


@routes.get("/v1/agents/expiry-time")
async def expiry_time(ctx: Context, params: AgentQuery) -> Json:
    (expiry,) = await ctx.chain.read(
        ctx.contracts.agent_expiry(params.root, params.agent_address, params.account_id)
    )
    return {"expiryTime": expiry}
