"""Boros's own rankings and programmes: strategies, locked value, leaderboard and incentives."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.ids import MAIN_ACCOUNT, Side
from boros_mcp.protocol.units import amount_text, rounded_text, time_text
from boros_mcp.tools.framework.definition import Data, tool
from boros_mcp.tools.framework.listing import Row
from boros_mcp.tools.framework.paging import Limit, Offset, ResumeToken, first_row, page, paged
from boros_mcp.tools.framework.params import AccountId, Address, MarketId, Params, TokenId
from boros_mcp.tools.market_rows import apr, from_api, heading, present, units, with_market
from boros_mcp.venue.api.directory import LIVE_SECONDS, PRICE_SECONDS, Labels
from boros_mcp.venue.api.kinds import Outright
from boros_mcp.wiring import App

_STRATEGIES_SHOWN = 15


class GetStrategies(Params):
    resume_token: ResumeToken = None


def _leg(market: Mapping[str, Any], labels: Labels) -> Row:
    fields = {name: market.get(name) for name in ("marketId", "name", "platformName")}
    fields["isSpreadMarket"] = labels.is_spread(market["marketId"])
    return present(fields | {"impliedApr": apr(market["impliedApr"])})


@tool("market", public=True)
@from_api
async def get_strategies(app: App, args: GetStrategies) -> Data:
    """Boros's own list of rate spreads between venues. They assume mid rates and up to 10x
    leverage, so they overstate the return: find_arbitrage nets every cost at a size.
    """
    age = PRICE_SECONDS if args.resume_token else LIVE_SECONDS
    pairs = (await app.venue.api.get("strategies", cost=3, max_age=age))["strategies"]
    ids = [(pair["longMarket"]["marketId"], pair["shortMarket"]["marketId"]) for pair in pairs]
    labels = await app.venue.directory.labels([market_id for both in ids for market_id in both])
    # Two legs hedge two perps only if each leg is one perp's funding.
    others = {i for i, market in labels.markets.items() if not isinstance(market.kind, Outright)}
    rows = [
        {
            "assetSymbol": pair["longMarket"]["assetSymbol"],
            "collateral": labels.token(pair["longMarket"]["tokenId"]),
            "daysToMaturity": round(pair["daysToMaturity"], 1),
            "longMarket": _leg(pair["longMarket"], labels),
            "shortMarket": _leg(pair["shortMarket"], labels),
            "impliedAprSpread": apr(pair["impliedAprSpread"]),
            "maxPerpLeverage": pair["maxPerpLeverage"],
            "aprTimesMaxLeverage": apr(pair["aprTimesMaxLeverage"]),
        }
        for pair, both in zip(pairs, ids, strict=True)
        if others.isdisjoint(both)
    ]
    return page(rows, _STRATEGIES_SHOWN, args.resume_token)


@tool("market", public=True)
@from_api
async def get_tvl(app: App, args: Params) -> Data:
    """The collateral that Boros holds, in USD and by token."""
    answer = await app.venue.api.get("total-value-locked")
    rows = [
        {
            "symbol": token["symbol"],
            "balance": amount_text(int(token["balance"]), token["decimals"]),
            "usdPrice": units(token["usdPrice"]),
            "tokenInUSD": units(token["tokenInUSD"], 2),
        }
        for token in answer["breakdown"]
    ]
    return {"totalInUSD": units(answer["totalInUSD"], 2), "items": rows}


class GetLeaderboard(Params):
    token_id: TokenId
    period: Literal["7d", "30d", "all_time"] = "7d"
    user_address: Address | None = Field(None, description="Look up this wallet only")
    account_id: AccountId = MAIN_ACCOUNT
    limit: Limit = 20
    offset: Offset = 0
    resume_token: ResumeToken = None


def _standing(entry: Mapping[str, Any]) -> Row:
    return present(
        {name: entry.get(name) for name in ("rank", "root", "accountId")}
        | {"roi": apr(entry.get("roi"))}
        | {name: rounded_text(int(entry[name])) for name in ("pnl", "netBalance", "tradingVolume")}
    )


@tool("market", public=True, example={"tokenId": 2, "limit": 3})
@from_api
async def get_leaderboard(app: App, args: GetLeaderboard) -> Data:
    """Traders of one collateral token ranked by return, from a daily snapshot."""
    assets = await app.venue.directory.collaterals()
    if args.token_id not in assets:
        raise InvalidParams(
            "tokenId", f"{args.token_id} is not a collateral.", hint="List them with get_assets."
        )
    board = {"period": args.period, "tokenId": args.token_id}
    data: Data = board | {"amountSymbol": assets[args.token_id].symbol}
    if args.user_address:
        who = {"userAddress": args.user_address, "accountId": args.account_id}
        entry = await app.venue.api.get("leaderboard/search", board | who)
        return data | who | {"userInLeaderboard": entry.get("rank") is not None} | _standing(entry)
    first = first_row(args.resume_token, args.offset)
    answer = await app.venue.api.get(
        "leaderboard", board | {"limit": args.limit, "offset": first}, cost=2
    )
    rows = [_standing(entry) for entry in answer["entries"]]
    data["snapshot"] = time_text(answer["snapshotTimestamp"])
    return data | paged(rows, first, answer["totalEntries"])


class GetMakerIncentives(Params):
    market_id: MarketId
    maker: Address | None = Field(None, description="A wallet whose share to show")


@tool("market", public=True, example={"marketId": 1})
@from_api
async def get_maker_incentives(app: App, args: GetMakerIncentives) -> Data:
    """A market's maker rewards this epoch: hourly PENDLE for orders within incentiveRange of mid
    (the capped figure is what is paid), PENDLE for fills, and a fee rebate in the collateral.
    quote_ladder plans the orders.
    """
    path = f"incentives/maker-incentives/campaigns/{args.market_id}"
    read = app.venue.api.get(path, {"maker": args.maker}, cost=2 if args.maker else 1)
    market, labels, answer = await with_market(app, args.market_id, read)

    def amounts(source: Mapping[str, Any], everyones: str, makers: str) -> Row:
        """Boros sends 0 for a maker's figures when none is named."""
        names = f"{everyones} {makers if args.maker else ''}".split()
        return {name: units(source[name]) for name in names}

    def resting(side: Mapping[str, Any]) -> Row:
        return (
            {"incentiveRange": apr(side["incentiveRange"])}
            | {"currentInRangeLiquidity": rounded_text(int(side["currentInRangeLiquidity"]))}
            | amounts(side, "budgetPerHour currentCappedDistributionPerHour", "accumulatedReward")
            | ({"currentEligibleShare": apr(side["currentEligibleShare"])} if args.maker else {})
        )

    rebate = answer["makerFeeRebate"]
    return heading(market, labels) | {
        **present({"maker": args.maker}),
        "epoch": time_text(answer["epochTimestamp"]),
        "addLiquidityIncentive": {
            side.word: resting(answer["addLiquidityIncentive"][side.word]) for side in Side
        },
        "filledVolumeIncentive": amounts(
            answer["filledVolumeIncentive"],
            "totalMakerVolume totalEpochReward avgRewardPerYu",
            "userMakerVolume",
        ),
        "makerFeeRebate": {"feeShareRate": rebate["feeShareRate"]}
        | amounts(rebate, "", "currentEpochRebate takerFeeContribution"),
    }
