"""Boros's own rankings and programmes: strategies, locked value, leaderboard and incentives."""

from decimal import Decimal

from pydantic import Field

from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.ids import MAIN_ACCOUNT
from boros_mcp.protocol.units import amount_text
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.paging import (
    Limit,
    Offset,
    Page,
    ResumeToken,
    first_row,
    leading,
    page_size,
)
from boros_mcp.tools.framework.params import AccountId, Address, MarketId, Params, TokenId
from boros_mcp.tools.results.markets import heading
from boros_mcp.tools.results.overview import (
    FeeRebate,
    FillIncentive,
    Leaderboard,
    LockedToken,
    LockedValue,
    MakerIncentives,
    Period,
    RestingIncentive,
    RestingIncentives,
    Standing,
    Strategy,
    StrategyLeg,
)
from boros_mcp.venue.api import overview
from boros_mcp.venue.api.directory import LIVE_SECONDS, PRICE_SECONDS, Labels
from boros_mcp.venue.api.incentives import maker_incentives
from boros_mcp.venue.api.kinds import Outright
from boros_mcp.wiring import App

_STRATEGIES_SHOWN = 15


class GetStrategies(Params):
    resume_token: ResumeToken = None


def _strategy(pair: overview.Strategy, labels: Labels) -> Strategy:
    long, short = (
        StrategyLeg.of(leg, is_spread_market=labels.is_spread(leg.market_id))
        for leg in (pair.long_market, pair.short_market)
    )
    token = labels.token(pair.long_market.token_id)
    return Strategy.of(
        pair, pair.long_market, collateral=token, long_market=long, short_market=short
    )


@tool("market", public=True)
async def get_strategies(app: App, args: GetStrategies) -> Page[Strategy]:
    """Boros's own list of rate spreads between venues. They assume mid rates and up to 10x
    leverage, so they overstate the return: find_arbitrage nets every cost at a size.
    """
    age = PRICE_SECONDS if args.resume_token else LIVE_SECONDS
    pairs = await overview.strategies(app.venue.api, age)
    labels = await app.venue.directory.labels(each for pair in pairs for each in pair.market_ids)
    # Two legs hedge two perps only if each leg is one perp's funding.
    others = {i for i, market in labels.markets.items() if not isinstance(market.kind, Outright)}
    rows = [_strategy(pair, labels) for pair in pairs if others.isdisjoint(pair.market_ids)]
    return Page[Strategy].cut(rows, _STRATEGIES_SHOWN, args.resume_token)


@tool("market", public=True)
async def get_tvl(app: App, args: Params) -> LockedValue:
    """The collateral that Boros holds, in USD and by token."""
    locked = await overview.locked_value(app.venue.api)
    rows = [
        LockedToken.of(token, balance=Decimal(amount_text(token.balance, token.decimals)))
        for token in locked.breakdown
    ]
    return LockedValue.of(locked, items=rows)


class GetLeaderboard(Params):
    token_id: TokenId
    period: Period = "7d"
    user_address: Address | None = Field(None, description="Look up this wallet only")
    account_id: AccountId = MAIN_ACCOUNT
    limit: Limit = 20
    offset: Offset = 0
    resume_token: ResumeToken = None


@tool("market", public=True, example={"tokenId": 2, "limit": 3})
async def get_leaderboard(app: App, args: GetLeaderboard) -> Leaderboard:
    """Traders of one collateral token ranked by return, from a daily snapshot."""
    assets = await app.venue.directory.collaterals()
    if args.token_id not in assets:
        raise InvalidParams(
            "tokenId", f"{args.token_id} is not a collateral.", hint="List them with get_assets."
        )
    api, period, token_id = app.venue.api, args.period, args.token_id
    board = {"period": period, "token_id": token_id, "amount_symbol": assets[token_id].symbol}
    if user := args.user_address:
        own = await overview.standing(api, period, token_id, user, args.account_id)
        who = {"user_address": user, "account_id": args.account_id}
        return Leaderboard.of(own, **board, **who, user_in_leaderboard=own.rank is not None)
    first = first_row(args.resume_token, args.offset)
    limit = page_size(args.limit, overview.MOST_STANDINGS)
    found = await overview.leaderboard(api, period, token_id, limit, first)
    rows = leading([Standing.of(entry) for entry in found.entries], limit)
    return Leaderboard.at(
        rows, first, found.total_entries, **board, snapshot=found.snapshot_timestamp
    )


class GetMakerIncentives(Params):
    market_id: MarketId
    maker: Address | None = Field(None, description="Default: the owner")


@tool("market", public=True, example={"marketId": 1})
async def get_maker_incentives(app: App, args: GetMakerIncentives) -> MakerIncentives:
    """A market's maker rewards this epoch: hourly PENDLE for orders within incentiveRange of mid
    (the capped figure is what is paid), PENDLE for fills, and a fee rebate in the collateral.
    quote_ladder plans the orders.
    """
    maker = app.known_owner(args.maker)
    read = maker_incentives(app.venue.api, args.market_id, maker)
    labels, found = await app.venue.directory.labelling(args.market_id, read)

    def own(*names: str) -> dict[str, None]:
        """Boros sends 0 for a maker's figures when none is named."""
        return {} if maker else dict.fromkeys(names)

    long, short = (
        RestingIncentive.of(side, **own("accumulated_reward", "current_eligible_share"))
        for side in (found.long, found.short)
    )
    fills, rebate = found.filled_volume_incentive, found.maker_fee_rebate
    return MakerIncentives.of(
        **heading(labels, args.market_id),
        maker=maker,
        epoch=found.epoch,
        add_liquidity_incentive=RestingIncentives(long=long, short=short),
        filled_volume_incentive=FillIncentive.of(fills, **own("user_maker_volume")),
        maker_fee_rebate=FeeRebate.of(
            rebate, **own("current_epoch_rebate", "taker_fee_contribution")
        ),
    )
