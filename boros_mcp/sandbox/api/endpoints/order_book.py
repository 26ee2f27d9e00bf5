"""The order book in buckets of a chosen width, with or without the AMM's liquidity."""

from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

from pydantic import field_validator

from boros_mcp.protocol.abi import AMM
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.state import Level
from boros_mcp.protocol.units import WAD, Rate, Size, to_raw
from boros_mcp.sandbox.api.amms import AmmState, read_amms
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.params import Params
from boros_mcp.sandbox.api.quotes import sync_status
from boros_mcp.sandbox.api.routes import Json, Routes

routes = Routes()
_LEVELS = 50
_TICKS_READ = 1000


class BookQuery(Params):
    market_id: int
    tick_size: Decimal
    include_amm: bool = False

    @field_validator("tick_size")
    @classmethod
    def _offered(cls, value: Decimal) -> Decimal:
        if str(value) not in ("0.0001", "0.001", "0.01", "0.1"):
            raise ValueError("tickSize must be one of 0.0001, 0.001, 0.01, 0.1")
        return value


@routes.get("/v1/markets/order-book", cost=2)
async def order_book(ctx: Context, params: BookQuery) -> Json:
    market, width = ctx.market(params.market_id), to_raw(params.tick_size)
    snapshot = await ctx.chain.snapshot([market.market_id], depth=_TICKS_READ)
    state = snapshot.markets[market.market_id]
    amm = (await read_amms(ctx, [market] if params.include_amm else [])).get(market.market_id)
    book: Json = {}
    for side, resting in ((Side.LONG, state.bids), (Side.SHORT, state.asks)):
        from_amm = await _amm_levels(ctx, amm, side, width) if amm and amm.quotes else []
        book[side.word] = _bucketed([*resting, *from_amm], side, width)

    return book | {"syncStatus": sync_status(snapshot.head)}


def _bucket(rate: int, side: Side, width: int) -> int:
    """Away from the middle, so that a bucket never looks better than the orders in it."""
    return rate * side.sign // width * side.sign


def _bucketed(levels: Sequence[Level], side: Side, width: int) -> Json:
    sizes = Counter[int]()
    for rate, size in levels:
        sizes[_bucket(rate, side, width)] += size
    best = sorted(+sizes, reverse=side is Side.LONG)[:_LEVELS]
    return {"ia": best, "sz": [str(sizes[bucket]) for bucket in best]}


async def _amm_levels(ctx: Context, amm: AmmState, side: Side, width: int) -> list[Level]:
    """What the AMM trades between one bucket's rate and the next, its own fee included."""
    fee = amm.fee_rate * side.sign
    first = _bucket(int(amm.rate * WAD) - fee, side, width)
    rates = [(first - step * side.sign) * width for step in range(_LEVELS)]
    sizes = await ctx.chain.read(
        *(AMM.call(amm.listing.address, "calcSwapSize", rate + fee) for rate in rates)
    )
    depths = [max(0, -size * side.sign) for size in sizes]
    steps = zip(rates, depths, [0, *depths], strict=False)
    return [Level(Rate(rate), Size(depth - before)) for rate, depth, before in steps]
