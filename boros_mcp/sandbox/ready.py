"""Takes the sandbox's owner through the set-up, for those who want to trade at once."""

from collections.abc import Mapping, Sequence

from boros_mcp.agent import enrolment
from boros_mcp.agent.key import AgentKey
from boros_mcp.protocol.guard import GuardLimit, GuardRecipe
from boros_mcp.protocol.guard_risk import propose
from boros_mcp.protocol.ids import CROSS, MAIN_ACCOUNT
from boros_mcp.protocol.units import DAY, WAD, Cash, to_raw
from boros_mcp.sandbox.node import Contract
from boros_mcp.sandbox.runtime import Sandbox
from boros_mcp.sandbox.safe import LocalSafe
from boros_mcp.settings import Settings
from boros_mcp.wiring import App

CROSS_USD = 50_000
ISOLATED_USD = 10_000
GAS_USD = 20
HOT_KEY_WEI = WAD // 10
_DAY_AT_RISK_USD = 4_000  # In each market.
_AGENT_LIFETIME = 30 * DAY


async def fund_and_approve(sandbox: Sandbox, agent: str) -> None:
    """The part that is on the chain: collateral, a gas balance and the agent's approval."""
    world, owner = sandbox.ctx.world, sandbox.owner
    calls = []
    for token_id in world.tokens:
        calls += owner.deposit_calls(token_id, _worth(sandbox, CROSS_USD, token_id))
    cheapest = min(world.tokens, key=world.token_price)
    calls += owner.gas_calls(cheapest, _worth(sandbox, GAS_USD, cheapest))
    calls.append(owner.approval_call(agent, await sandbox.node.mine() + _AGENT_LIFETIME))
    await owner.send_together(*calls)


async def fund_and_guard(
    sandbox: Sandbox, safe: LocalSafe | None = None, limits: Sequence[GuardLimit] | None = None
) -> AgentKey:
    """The same for a guarded account, whose hot key is returned.

    By default the Safe is a new one of the owner's, and the guard lists every live market.
    """
    ctx, owner = sandbox.ctx, sandbox.owner
    safe = safe or await LocalSafe.create(ctx.rpc, [owner.address])
    recipe = GuardRecipe(ctx.network, safe.address)
    key = AgentKey(safe.address, module=recipe.guard.address)
    limits = await _proposed(sandbox) if limits is None else limits
    deposits = [(token_id, CROSS, CROSS_USD) for token_id in ctx.world.tokens]
    for limit in limits:
        if not limit.cross:
            token_id = ctx.world.markets[limit.market_id].token_id
            deposits.append((token_id, limit.market_id, ISOLATED_USD))
    calls = []
    for token_id, market_id, usd in deposits:
        listed = ctx.world.tokens[token_id]
        token = Contract("token", listed.address)
        amount = to_raw(_worth(sandbox, usd, token_id), listed.decimals)
        await owner.send(token("transfer", safe.address, amount))
        calls.append(token("approve", ctx.network.router, amount))
        calls.append(ctx.router("vaultDeposit", MAIN_ACCOUNT, token_id, market_id, amount))
    expiry = await sandbox.node.mine() + _AGENT_LIFETIME
    await safe.execute(*recipe.calls(key.identity.agent, expiry, limits, None), *calls)
    await ctx.rpc.call("anvil_setBalance", key.identity.agent, hex(HOT_KEY_WEI))
    return key


async def _proposed(sandbox: Sandbox) -> list[GuardLimit]:
    world = sandbox.ctx.world
    markets = (await sandbox.ctx.chain.snapshot(world.markets)).markets.values()
    return [
        propose(market, Cash(to_raw(_worth(sandbox, _DAY_AT_RISK_USD, market.token_id))))
        for market in markets
        if market.time_to_maturity
    ]


def _worth(sandbox: Sandbox, usd: int, token_id: int) -> str:
    return f"{usd / sandbox.ctx.world.token_price(token_id):.6f}"


async def enrol(env: Mapping[str, str], key: AgentKey) -> None:
    """The part that is in the home folder: the key and its default limits."""
    async with App(Settings.load(env)) as app:
        await enrolment.enrol(app.profile, key)


async def make_ready(sandbox: Sandbox, env: Mapping[str, str], guarded: bool = False) -> None:
    if guarded:
        key = await fund_and_guard(sandbox)
    else:
        key = AgentKey(sandbox.owner.address)
        await fund_and_approve(sandbox, key.identity.agent)
    await enrol(env, key)
