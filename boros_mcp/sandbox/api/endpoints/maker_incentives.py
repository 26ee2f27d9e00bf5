"""A made-up reward programme, measured against the real book and fills. Nothing is paid out."""

from boros_mcp.protocol.ids import CROSS, MarketAcc, Side, pack_account
from boros_mcp.protocol.units import DAY, POINT, WAD, Size
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.index import indexed
from boros_mcp.sandbox.api.params import Address, Params
from boros_mcp.sandbox.api.routes import Json, Routes

routes = Routes()
_RANGE = POINT // 4
_PENDLE_PER_HOUR = 2.0
_CAPPED_PENDLE_PER_HOUR = 1.5
_PENDLE_PER_EPOCH = 500
_FEE_SHARE = 0.2
_EPOCH = 7 * DAY
_FIRST_FRIDAY = DAY
_TICKS_READ = 500


class CampaignQuery(Params):
    market_id: int
    maker: Address | None = None


@routes.get(
    "/v1/incentives/maker-incentives/campaigns/{marketId}",
    cost=lambda params: 2 if params.maker else 1,
)
async def campaign(ctx: Context, params: CampaignQuery) -> Json:
    market_id, token_id = params.market_id, ctx.market(params.market_id).token_id
    makers = [params.maker] if params.maker else []
    accs = [MarketAcc.of(who, token_id, where) for who in makers for where in (CROSS, market_id)]
    index = await indexed(ctx)
    snapshot = await ctx.chain.snapshot([market_id], accs, depth=_TICKS_READ)
    book = snapshot.markets[market_id]
    mid = (book.bids[0].rate + book.asks[0].rate) // 2 if book.bids and book.asks else book.mark
    orders = [o for each in snapshot.accounts.values() for o in each.position(market_id).orders]

    def resting(side: Side) -> Json:
        levels = book.bids if side is Side.LONG else book.asks
        total = sum(level.size for level in levels if abs(level.rate - mid) <= _RANGE)
        own = sum(o.size for o in orders if o.side is side and abs(o.rate - mid) <= _RANGE)
        return {
            "incentiveRange": _RANGE / WAD,
            "budgetPerHour": _PENDLE_PER_HOUR,
            "currentInRangeLiquidity": str(total),
            "currentCappedDistributionPerHour": _CAPPED_PENDLE_PER_HOUR,
            "currentEligibleShare": own / total if total else 0,
            "accumulatedReward": 0,
        }

    epoch = index.time - (index.time - _FIRST_FRIDAY) % _EPOCH
    trades = index.markets[market_id].trades
    volume = sum(abs(t.size) for t in trades if t.on_book and t.at.time >= epoch) / WAD
    own_volume = sum(
        abs(fill.trade.size)
        for who in makers
        for (_, id_), position in index.account(pack_account(who)).positions.items()
        if id_ == market_id
        for fill in position.fills
        if fill.order_id is not None and fill.at.time >= epoch
    )
    taker_fees = book.fee(Size(own_volume), book.config.taker_fee) / WAD
    return {
        "epochTimestamp": epoch,
        "addLiquidityIncentive": {side.word: resting(side) for side in Side},
        "filledVolumeIncentive": {
            "userMakerVolume": own_volume / WAD,
            "totalMakerVolume": volume,
            "totalEpochReward": _PENDLE_PER_EPOCH,
            "avgRewardPerYu": _PENDLE_PER_EPOCH / max(volume, 1),
        },
        "makerFeeRebate": {
            "feeShareRate": _FEE_SHARE,
            "currentEpochRebate": taker_fees * _FEE_SHARE,
            "takerFeeContribution": taker_fees,
        },
    }
