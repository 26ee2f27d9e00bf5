"""What can be traded: markets, tokens and funding feeds, and the terms for them."""

import asyncio
from typing import Annotated

from pydantic import Field

from boros_mcp.notices import warn
from boros_mcp.protocol.ids import CROSS
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.listing import Columns, Filter, Include, Sort, arranged
from boros_mcp.tools.framework.paging import Limit, Offset, Page, ResumeToken
from boros_mcp.tools.framework.params import MarketId, Params
from boros_mcp.tools.guidance.glossary import LINKS, TERMS
from boros_mcp.tools.results.markets import Asset, Constants, FundingFeed, Glossary, Market, Markets
from boros_mcp.venue.api.directory import LIVE_SECONDS, PRICE_SECONDS, Labels
from boros_mcp.venue.api.overview import funding_feeds
from boros_mcp.wiring import App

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
    filter: Annotated[Filter, *MARKETS.filter]
    sort: Annotated[Sort | None, *MARKETS.sort] = None
    limit: Limit = 20
    skip: Offset = 0
    resume_token: ResumeToken = None
    include_matured: bool = False
    include: Annotated[Include, *MARKETS.include]
    full_detail: bool = False


@tool("market", core=True, public=True, example={"sort": {"field": "volume24hUsd"}})
async def get_markets(app: App, args: GetMarkets) -> Markets:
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
        rows = [Market.listed(market, Labels({}, assets)) for market in listings]
        rows = MARKETS.narrow(arranged(rows, args.filter, args.sort), include)
        return Markets.cut(rows, args.limit, args.resume_token, args.skip)

    found, assets = await asyncio.gather(
        app.venue.directory.by_ids(args.market_ids, LIVE_SECONDS), app.venue.directory.collaterals()
    )
    if missing := sorted(set(args.market_ids) - found.keys()):
        warn("Some of these markets do not exist: see data.missing.")
    rows = [Market.listed(market, Labels({}, assets)) for market in found.values()]
    return Markets.cut(MARKETS.narrow(rows, include), len(rows), args.resume_token, missing=missing)


ASSETS = Columns(shown="tokenId symbol name decimals usdPrice isCollateral address")


class GetAssets(Params):
    include_non_collateral: bool = False
    filter: Annotated[Filter, *ASSETS.filter]
    sort: Annotated[Sort | None, *ASSETS.sort] = None
    resume_token: ResumeToken = None


@tool("market", core=True, public=True)
async def get_assets(app: App, args: GetAssets) -> Page[Asset]:
    """List the tokens that can be deposited as collateral, with tokenId and usdPrice."""
    rows = [
        Asset.of(asset, usd_price=asset.price)
        for asset in await app.venue.directory.all_assets(PRICE_SECONDS)
        if asset.is_collateral or args.include_non_collateral
    ]
    return Page[Asset].cut(arranged(rows, args.filter, args.sort), 50, args.resume_token)


FEEDS = Columns(shown="fundingRateSymbol assetSymbol exchange")


class GetFundingRateSymbols(Params):
    filter: Annotated[Filter, *FEEDS.filter]
    resume_token: ResumeToken = None


@tool("market", public=True)
async def get_funding_rate_symbols(app: App, args: GetFundingRateSymbols) -> Page[FundingFeed]:
    """List the perp funding feeds (fundingRateSymbol, assetSymbol, exchange). A feed is not a
    market: filter get_markets by fundingRateSymbol for its maturities.
    """
    rows = map(FundingFeed.of, await funding_feeds(app.venue.api))
    return Page[FundingFeed].cut(arranged(rows, args.filter), 100, args.resume_token)


# A tool too, for clients that show a model no resources.
@tool("market", core=True, public=True)
async def boros_glossary(app: App, args: Params) -> Glossary:
    """What Boros's terms mean (YU, implied APR, health, margin), with links to its docs."""
    network = app.venue.network
    constants = Constants(
        cross_market_id=CROSS, router_address=network.router, chain_id=network.chain_id
    )
    return Glossary(glossary=TERMS, docs=LINKS, constants=constants)
