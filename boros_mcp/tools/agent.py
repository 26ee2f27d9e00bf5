"""The agent: approving it, revoking it, and getting out without it."""

from typing import Literal

from pydantic import Field

from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.units import WAD
from boros_mcp.tools.framework.catalog import Effect
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.params import Address, Dollars, MarketId, UserAddress
from boros_mcp.tools.results.wallet import AgentSetup, Exit, Revocation
from boros_mcp.tools.wallet import to_wallet
from boros_mcp.tools.writes import Write
from boros_mcp.wallet.actions.emergency_exit import ExitStep
from boros_mcp.wallet.actions.new_key import DEFAULT_DAYS, MOST_DAYS
from boros_mcp.wallet.actions.revocation import RevokeStep
from boros_mcp.wallet.actions.setup import SetupStep
from boros_mcp.wiring import App


class SetupAgent(Write):
    expiry_days: int = Field(DEFAULT_DAYS, ge=1, le=MOST_DAYS, description="A later expiry renews")
    force: bool = Field(False, description="Replace an agent that is still approved")
    guarded: bool | None = Field(
        None, description="Funds in a Safe, with limits that the chain enforces; or renew its key"
    )
    market_ids: list[MarketId] | None = Field(
        None, max_length=20, description="Guarded: markets to add, or whose corridor to move"
    )
    cap_usd: Dollars | None = Field(None, description="Guarded: position cap to propose")


@tool("wallet", Effect.ASKS_WALLET, core=True)
async def setup_agent(app: App, args: SetupAgent) -> AgentSetup:
    """Connect the owner's account, renew its agent key, or unlock it. Returns a link.

    There the owner sets limits and signs; a first approval takes no gas. Never ask for a password
    or a key.
    Use one --profile per strategy.
    """
    if args.cap_usd is not None and not WAD <= args.cap_usd <= 10**9 * WAD:
        raise InvalidParams(
            "capUsd", "it must be from $1 to $1 billion.", hint="Give it in dollars."
        )
    step = SetupStep(
        days=args.expiry_days,
        asks_for_days="expiry_days" in args.model_fields_set,
        force=args.force,
        guarded=args.guarded,
        market_ids=tuple(args.market_ids or ()),
        cap_usd=args.cap_usd,
    )
    return await to_wallet(app, args, step, AgentSetup)


class RevokeAgent(Write):
    agent_address: Address | None = Field(None, description="Default: the local agent")
    account_id: Literal[0] = 0


@tool("wallet", Effect.ASKS_WALLET, core=True, way_out=True)
async def revoke_agent(app: App, args: RevokeAgent) -> Revocation:
    """End an agent's approval and its stop orders. Returns a link; the wallet pays gas in ETH.

    Positions and resting orders stay.
    """
    return await to_wallet(app, args, RevokeStep(agent=args.agent_address), Revocation)


class EmergencyExit(Write):
    user_address: UserAddress = None


@tool("wallet", Effect.ASKS_WALLET, core=True, way_out=True)
async def emergency_exit(app: App, args: EmergencyExit) -> Exit:
    """Revoke every agent, cancel every order and close every position. Returns a link.

    The owner's wallet sends it, so it works with Boros's API down or the key lost.
    """
    return await to_wallet(app, args, ExitStep(owner=args.user_address), Exit)
