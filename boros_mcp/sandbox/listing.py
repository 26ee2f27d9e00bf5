"""Lists more markets on a running sandbox."""

from collections.abc import Sequence

from pydantic import BaseModel

from boros_mcp.protocol.units import DAY
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.default_world import MARKETS, Blueprint, list_markets
from boros_mcp.sandbox.discovery import discover
from boros_mcp.sandbox.market_makers import MarketMakers
from boros_mcp.sandbox.world import Market


class Successors(BaseModel, title="successors"):
    newest: dict[int, int] = {}
    """For each of the opening markets, the id of the last one listed in its place."""


async def add_markets(ctx: Context, blueprints: Sequence[Blueprint], *, quoted: bool) -> list[int]:
    """They get the next ids."""
    new = dict(enumerate(blueprints, max(ctx.world.markets) + 1))
    # The index would pass over the first events of a market that the world does not have yet.
    async with ctx.locks["index"]:
        try:
            await list_markets(ctx.rpc, ctx.network, new, (await ctx.chain.head()).time)
        finally:
            await discover(ctx.chain, ctx.world)
    ctx.world.bookless |= {id_ for id_, each in new.items() if not (quoted and each.book)}
    if quoted:
        await MarketMakers(ctx).join(new)
        await MarketMakers(ctx).quote(new)
    return list(new)


async def replace_matured(ctx: Context, now: int) -> None:
    """Keeps one live market for each blueprint, also for one that a saved sandbox never had."""
    newest = ctx.state(Successors).newest
    for key, blueprint in MARKETS.items():
        # An id says nothing by itself: an older release gave 8 and up to its replacements.
        current = ctx.world.markets.get(newest.get(key, key))
        if current and current.maturity > now and _is_of(blueprint, current):
            continue
        if partner := blueprint.matures_with:
            maturity = ctx.world.markets[newest.get(partner, partner)].maturity
            blueprint = blueprint._replace(days=maturity // DAY - now // DAY)
        taken = {market.symbol for market in ctx.world.markets.values()}
        while blueprint.spec(key, now).symbol in taken:
            blueprint = blueprint._replace(days=blueprint.days + 7)
        (newest[key],) = await add_markets(ctx, [blueprint], quoted=True)


def _is_of(blueprint: Blueprint, market: Market) -> bool:
    return market.name.rsplit(" ", 3)[0] == blueprint.subject
