"""Takes the sandbox's owner through the set-up, for those who want to trade at once."""

from collections.abc import Mapping

from boros_mcp.agent import enrolment
from boros_mcp.agent.key import AgentKey
from boros_mcp.protocol.units import DAY
from boros_mcp.sandbox.runtime import Sandbox
from boros_mcp.settings import Settings
from boros_mcp.wiring import App

CROSS_USD = 50_000
GAS_USD = 20
_AGENT_LIFETIME = 30 * DAY


async def fund_and_approve(sandbox: Sandbox, agent: str) -> None:
    """The part that is on the chain: collateral, a gas balance and the agent's approval."""
    world, owner = sandbox.ctx.world, sandbox.owner

    def worth(usd: int, token_id: int) -> str:
        return f"{usd / world.token_price(token_id):.6f}"

    for token_id in world.tokens:
        await owner.deposit(token_id, worth(CROSS_USD, token_id))
    cheapest = min(world.tokens, key=world.token_price)
    await owner.pay_gas(cheapest, worth(GAS_USD, cheapest))
    await owner.approve_agent(agent, await sandbox.node.mine() + _AGENT_LIFETIME)


async def enrol(env: Mapping[str, str], key: AgentKey) -> None:
    """The part that is in the home folder: the key and its default limits."""
    async with App(Settings.load(env)) as app:
        await enrolment.enrol(app.profile, key)


async def make_ready(sandbox: Sandbox, env: Mapping[str, str]) -> None:
    key = AgentKey(sandbox.owner.address)
    await fund_and_approve(sandbox, key.identity.agent)
    await enrol(env, key)
