"""What can be traded: markets, tokens and funding feeds."""

import asyncio
import time
from typing import Annotated

from pydantic import Field

from boros_mcp.notices import warn
from boros_mcp.protocol.ids import MarketStatus
from boros_mcp.protocol.units import DAY, amount_text, time_text, to_wad
from boros_mcp.tools.framework.definition import Data, tool
from boros_mcp.tools.framework.listing import Columns, Filter, Include, Row, Sort, arrange
from boros_mcp.tools.framework.paging import Limit, Offset, ResumeToken, page
from boros_mcp.tools.framework.params import MarketId, Params
from boros_mcp.tools.market_rows import apr, from_api, present, units, usd
from boros_mcp.venue.api.directory import (
    LIVE_SECONDS,
    NAMES_SECONDS,
    PRICE_SECONDS,
    Labels,
    Listing,
)
from boros_mcp.wiring import App

_RATES = "markApr floatingApr lastTradedApr midApr bestBid bestAsk ammImpliedApr longYieldApr"
_SECTIONS = "imData config metadata extConfig data"

MARKETS = Columns(
    shown="marketId symbol isSpreadMarket underlyingSymbol collateral tokenId maturity status "
    "isMatured isIsolatedOnly markApr floatingApr volume24h",
    optional="platform fundingRateSymbol midApr bestBid bestAsk ammId notionalOI notionalOIUsd "
    "volume24hUsd timeToMaturity paymentPeriod nextSettlementTime rateSensitivity "
    "dailyVolatility assetMarkPrice config",
    unlisted="name address shortName maxPerpLeverage lastTradedApr ammImpliedApr longYieldApr "
    "timeToMaturityLabel settlementsToMaturity dailyVolatilityState softOICap imData metadata "
    "extConfig data",
    aliases={
        "maturityIso": "maturity",
        "nextSettlementIso": "nextSettlementTime",
        "state": "status",
    },
)


class GetMarkets(Params):
    market_ids: list[MarketId] | None = Field(None, min_length=1, max_length=100)
    filter: Annotated[Filter, MARKETS.filter]
    sort: Annotated[Sort | None, MARKETS.sort] = None
    limit: Limit = 20
    skip: Offset = 0
    resume_token: ResumeToken = None
    include_matured: bool = False
    include: Annotated[Include, MARKETS.include]
    full_detail: bool = False


def _market_row(market: Listing, labels: Labels) -> Row:
    row, data, about = market.row, market.row.get("data") or {}, market.row.get("metadata") or {}
    left = data.get("timeToMaturity", max(0, market.maturity - int(time.time())))
    matured = left <= 0 or market.maturity <= time.time()
    upcoming = None if matured else data.get("nextSettlementTime")
    sizes = {name: data[name] for name in ("volume24h", "notionalOI") if name in data}
    return present(
        {
            "marketId": market.market_id,
            "name": market.name,
            "symbol": market.symbol,
            "isSpreadMarket": market.kind.is_spread,
            "shortName": about.get("name"),
            "address": row.get("address"),
            "platform": market.venue,
            "underlyingSymbol": market.underlying,
            "fundingRateSymbol": market.feed,
            "collateral": labels.token(market.token_id),
            "tokenId": market.token_id,
            "maturity": time_text(market.maturity),
            "status": MarketStatus(row["config"]["status"]).name,
            "isMatured": matured,
            "isIsolatedOnly": market.isolated_only,
            "ammId": market.amm_id,
            "maxPerpLeverage": about.get("maxPerpLeverage"),
            "paymentPeriod": market.period,
            "nextSettlementTime": upcoming and time_text(upcoming),
            "timeToMaturity": left,
            "timeToMaturityLabel": f"{left / DAY:.1f} days",
            "settlementsToMaturity": data.get("settlementsToMaturity"),
            "assetMarkPrice": units(data.get("assetMarkPrice")),
            "rateSensitivity": units(data.get("rateSensitivity")),
            "dailyVolatility": apr(data.get("dailyVolatility")),
            "dailyVolatilityState": data.get("dailyVolatilityState"),
            "softOICap": units(row["config"].get("softOICap")),
        }
        | {name: apr(market.figure(name)) for name in _RATES.split()}
        | {name: units(size, 4) for name, size in sizes.items()}
        | {f"{name}Usd": usd(labels, market.token_id, to_wad(size)) for name, size in sizes.items()}
        | {name: row.get(name) for name in _SECTIONS.split()}
    )


@tool("market", core=True, public=True, example={"sort": {"field": "volume24hUsd"}})
@from_api
async def get_markets(app: App, args: GetMarkets) -> Data:
    """List markets, or fetch marketIds (matured ones too). markApr is the fixed rate that the
    market trades at; floatingApr is the venue's latest funding. A spread market pays its symbol's
    first venue minus its second.

    Sizes are in YU, units of each market's collateral: compare markets by the Usd fields.
    """
    include = MARKETS.everything if args.full_detail else args.include
    if args.market_ids is None:
        listings, assets = await asyncio.gather(
            app.venue.directory.markets(matured=args.include_matured),
            app.venue.directory.collaterals(),
        )
        rows = [_market_row(market, Labels({}, assets)) for market in listings]
        rows = arrange(rows, args.filter, args.sort)
        return page(MARKETS.select(rows, include), args.limit, args.resume_token, skip=args.skip)

    found, assets = await asyncio.gather(
        app.venue.directory.by_ids(args.market_ids, LIVE_SECONDS), app.venue.directory.collaterals()
    )
    if missing := sorted(set(args.market_ids) - found.keys()):
        warn("Some of these markets do not exist: see data.missing.")
    rows = [_market_row(market, Labels({}, assets)) for market in found.values()]
    data = page(MARKETS.select(rows, include), len(rows), args.resume_token)
    return data | ({"missing": missing} if missing else {})


ASSETS = Columns(shown="tokenId symbol name decimals usdPrice isCollateral address")


class GetAssets(Params):
    include_non_collateral: bool = False
    filter: Annotated[Filter, ASSETS.filter]
    sort: Annotated[Sort | None, ASSETS.sort] = None
    resume_token: ResumeToken = None


@tool("market", core=True, public=True)
async def get_assets(app: App, args: GetAssets) -> Data:
    """List the tokens that can be deposited as collateral, with tokenId and usdPrice."""
    rows = [
        asset.model_dump(by_alias=True) | {"usdPrice": amount_text(asset.price)}
        for asset in await app.venue.directory.all_assets(PRICE_SECONDS)
        if asset.is_collateral or args.include_non_collateral
    ]
    return page(ASSETS.select(arrange(rows, args.filter, args.sort)), 50, args.resume_token)


FEEDS = Columns(shown="fundingRateSymbol assetSymbol exchange")


class GetFundingRateSymbols(Params):
    filter: Annotated[Filter, FEEDS.filter]
    resume_token: ResumeToken = None


@tool("market", public=True)
@from_api
async def get_funding_rate_symbols(app: App, args: GetFundingRateSymbols) -> Data:
    """List the perp funding feeds (fundingRateSymbol, assetSymbol, exchange). A feed is not a
    market: filter get_markets by fundingRateSymbol for its maturities.
    """
    answer = await app.venue.api.get("funding-rate/all-funding-rate-symbols", max_age=NAMES_SECONDS)
    rows = arrange(FEEDS.select(answer["fundingRateSymbols"]), args.filter)
    return page(rows, 100, args.resume_token)
