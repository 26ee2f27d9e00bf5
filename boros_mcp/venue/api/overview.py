"""Boros's own lists and rankings."""

from pydantic import Field

from boros_mcp.venue.api.client import Api
from boros_mcp.venue.api.directory import NAMES_SECONDS
from boros_mcp.venue.api.records import Number, Raw, RawCash, RawSize, Record, Time, parsed

MOST_STANDINGS = 1000


class FundingFeed(Record):
    funding_rate_symbol: str
    asset_symbol: str
    exchange: str


async def funding_feeds(api: Api) -> list[FundingFeed]:
    answer = await api.get("funding-rate/all-funding-rate-symbols", max_age=NAMES_SECONDS)
    return parsed(list[FundingFeed], answer, "fundingRateSymbols")


class StrategyLeg(Record):
    market_id: int
    token_id: int
    name: str
    asset_symbol: str
    platform_name: str | None = None
    implied_apr: Number


class Strategy(Record):
    long_market: StrategyLeg
    short_market: StrategyLeg
    days_to_maturity: Number
    implied_apr_spread: Number
    max_perp_leverage: int | Number
    apr_times_max_leverage: Number

    @property
    def market_ids(self) -> tuple[int, int]:
        return self.long_market.market_id, self.short_market.market_id


async def strategies(api: Api, max_age: float) -> list[Strategy]:
    return parsed(
        list[Strategy], await api.get("strategies", cost=3, max_age=max_age), "strategies"
    )


class LockedToken(Record):
    symbol: str
    decimals: int = Field(ge=0, lt=256)
    balance: Raw  # In the token's own decimals.
    usd_price: Number
    token_in_usd: Number = Field(alias="tokenInUSD")


class LockedValue(Record):
    total_in_usd: Number = Field(alias="totalInUSD")
    breakdown: list[LockedToken]


async def locked_value(api: Api) -> LockedValue:
    return parsed(LockedValue, await api.get("total-value-locked"))


class Standing(Record):
    rank: int | None = None
    roi: Number | None = None
    pnl: RawCash
    net_balance: RawCash
    trading_volume: RawSize


class Ranked(Standing):
    root: str
    account_id: int


class Ranking(Record):
    snapshot_timestamp: Time
    entries: list[Ranked]
    total_entries: int


async def leaderboard(api: Api, period: str, token_id: int, limit: int, offset: int) -> Ranking:
    query = {"period": period, "tokenId": token_id, "limit": limit, "offset": offset}
    return parsed(Ranking, await api.get("leaderboard", query, cost=2))


async def standing(api: Api, period: str, token_id: int, root: str, account_id: int) -> Standing:
    query = {"period": period, "tokenId": token_id, "userAddress": root, "accountId": account_id}
    return parsed(Standing, await api.get("leaderboard/search", query))
