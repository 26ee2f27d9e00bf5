"""What can be traded, and how any result names its market."""

import time
from collections.abc import Mapping
from decimal import Decimal
from types import SimpleNamespace
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from boros_mcp.protocol.units import days_text, to_wad
from boros_mcp.tools.framework.paging import Page
from boros_mcp.tools.framework.results import (
    Amount,
    Dollars,
    Estimate,
    IfGiven,
    Part,
    Result,
    RoughApr,
    Time,
    as_number,
    as_text,
)
from boros_mcp.venue.api.directory import Labels, Listing, Section

Volume = Annotated[Decimal, *as_text(4)]
Unrounded = Annotated[Decimal, *as_number(18)]


class OfMarket(Part):
    """Only the id is there when the market's name could not be had."""

    market_id: int
    market_symbol: str | None = None
    is_spread_market: IfGiven[bool] = None
    collateral: str | None = None


def heading(labels: Labels, market_id: int) -> dict[str, Any]:
    """The fields of `OfMarket`."""
    if (market := labels.markets.get(market_id)) is None:
        return {"market_id": market_id}
    return {
        "market_id": market_id,
        "market_symbol": market.symbol,
        "is_spread_market": market.kind.is_spread,
        "collateral": labels.token(market.token_id),
    }


class Market(Part):
    market_id: int
    symbol: str
    is_spread_market: bool | None = None
    underlying_symbol: str | None = None
    collateral: str
    token_id: int
    maturity: Time
    status: Literal["PAUSED", "CLOSE_ONLY", "GOOD"]
    is_matured: bool
    is_isolated_only: bool
    mark_apr: RoughApr | None = None
    floating_apr: RoughApr | None = None
    volume24h: Volume | None = None
    platform: str
    funding_rate_symbol: str | None = None
    mid_apr: RoughApr | None = None
    best_bid: RoughApr | None = None
    best_ask: RoughApr | None = None
    amm_id: int | None = None
    notional_oi: Volume | None = Field(None, serialization_alias="notionalOI")
    notional_oi_usd: Dollars | None = Field(None, serialization_alias="notionalOIUsd")
    volume24h_usd: Dollars | None = None
    time_to_maturity: int | float
    payment_period: int
    next_settlement_time: Time | None = None
    rate_sensitivity: Estimate | None = None
    daily_volatility: RoughApr | None = None
    asset_mark_price: Estimate | None = None
    config: Section = None
    name: str
    address: str | None = None
    short_name: str | None = None
    max_perp_leverage: int | float | None = None
    last_traded_apr: RoughApr | None = None
    amm_implied_apr: RoughApr | None = None
    long_yield_apr: RoughApr | None = None
    time_to_maturity_label: str
    settlements_to_maturity: int | float | None = None
    daily_volatility_state: str | None = None
    soft_oi_cap: Estimate | None = Field(None, serialization_alias="softOICap")
    im_data: Section = None
    metadata: Section = None
    ext_config: Section = None
    data: Section = None

    @classmethod
    def listed(cls, market: Listing, labels: Labels) -> Self:
        figures = market.figures
        if (left := figures.time_to_maturity) is None:
            left = max(0, market.maturity - int(time.time()))
        matured = left <= 0 or market.maturity <= time.time()

        def usd(size: float | None) -> int | None:
            return None if size is None else labels.usd(market.token_id, to_wad(size))

        return cls.of(
            # As one source, because an attribute that a pydantic model lacks is slow to miss.
            SimpleNamespace(**vars(market) | vars(market.sections) | vars(figures)),
            is_spread_market=market.kind.is_spread,
            underlying_symbol=market.underlying,
            collateral=labels.token(market.token_id),
            status=market.config.status.name,
            is_matured=matured,
            is_isolated_only=market.isolated_only,
            platform=market.venue,
            funding_rate_symbol=market.feed,
            notional_oi_usd=usd(figures.notional_oi),
            volume24h_usd=usd(figures.volume24h),
            payment_period=market.period,
            next_settlement_time=None if matured else figures.next_settlement_time or None,
            time_to_maturity=left,
            time_to_maturity_label=days_text(left),
            soft_oi_cap=market.config.soft_oi_cap,
        )


class Markets(Page[Market]):
    missing: tuple[int, ...] = ()


class Asset(Part):
    token_id: int
    symbol: str
    name: str
    decimals: int
    usd_price: Amount
    is_collateral: bool
    address: str


class FundingFeed(Part):
    funding_rate_symbol: str
    asset_symbol: str
    exchange: str


class Constants(Part):
    cross_market_id: int = Field(serialization_alias="CROSS_MARKET_ID")
    router_address: str = Field(serialization_alias="ROUTER_ADDRESS")
    chain_id: int = Field(serialization_alias="CHAIN_ID")


class Glossary(Result):
    glossary: Mapping[str, str]
    docs: Mapping[str, str]
    constants: Constants
