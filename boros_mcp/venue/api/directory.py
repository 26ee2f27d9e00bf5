"""What the API lists: markets and assets. Names and prices only; nothing here gets signed."""

import asyncio
import math
import re
from collections.abc import Awaitable, Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

from pydantic import AliasPath, BaseModel, Field, ValidationError

from boros_mcp.protocol.clock import Moment
from boros_mcp.protocol.errors import BorosError, InvalidParams, MarketNotFound
from boros_mcp.protocol.ids import CROSS, MarketStatus
from boros_mcp.protocol.text import plain_symbol, words_in
from boros_mcp.protocol.units import WAD, Usd, time_text
from boros_mcp.venue.api.client import Api, ApiUnavailable
from boros_mcp.venue.api.kinds import Kind, Outright, Spread, is_meant, kind_of_row
from boros_mcp.venue.api.records import Number, Raw, RawRate, Record, Time, parsed
from boros_mcp.venue.cache import Cache

LIVE_SECONDS = 5  # For rates that are shown as current.
PRICE_SECONDS = 60
NAMES_SECONDS = 3600  # For what does not change: symbols, maturities and AMM ids.
_IDS_PER_REQUEST = 100
_FILLERS = {"market", "the", "on", "funding", "minus"}


class Asset(Record):
    token_id: int
    symbol: str
    name: str
    address: str
    decimals: int
    usd_price: Decimal = Field(ge=0, lt=10**15)
    is_collateral: bool

    @cached_property
    def price(self) -> Usd:
        """Of one whole token."""
        return Usd(int(self.usd_price * WAD))


Section = Mapping[str, Any] | None


class Sections(Record):
    """The parts of a market as Boros sent them."""

    im_data: Section = None
    config: Section = None
    metadata: Section = None
    ext_config: Section = None
    data: Section = None


class Config(Record):
    status: MarketStatus
    taker_fee: RawRate
    initial_factor: Raw = Field(alias="kIM")
    maintenance_factor: Raw = Field(alias="kMM")
    shortest_horizon: Time = Field(alias="tThresh")
    soft_oi_cap: Number | None = Field(None, alias="softOICap")


class _RateFloor(Record):
    tick: int = Field(alias="iTickThresh", ge=0, lt=2**15)


class MarketStats(Record):
    """How a market trades now. Sizes are in YU."""

    mark_apr: Number | None = None
    floating_apr: Number | None = None
    last_traded_apr: Number | None = None
    mid_apr: Number | None = None
    best_bid: Number | None = None
    best_ask: Number | None = None
    amm_implied_apr: Number | None = None
    long_yield_apr: Number | None = None
    volume24h: Number | None = Field(None, alias="volume24h")
    notional_oi: Number | None = Field(None, alias="notionalOI")
    asset_mark_price: Number | None = None
    rate_sensitivity: Number | None = None
    daily_volatility: Number | None = None
    daily_volatility_state: str | None = None
    next_settlement_time: Time | None = None
    time_to_maturity: int | Number | None = None
    settlements_to_maturity: int | Number | None = None


class Listing(BaseModel, frozen=True):
    """`config` and `figures` are parsed on first use, so that a fault in them stops no order."""

    market_id: int = Field(alias="marketId")
    token_id: int = Field(alias="tokenId")
    address: str
    name: str = Field(validation_alias=AliasPath("imData", "name"))
    symbol: str = Field(validation_alias=AliasPath("imData", "symbol"))
    maturity: Time = Field(validation_alias=AliasPath("imData", "maturity"))
    tick_step: int = Field(validation_alias=AliasPath("imData", "tickStep"))
    isolated_only: bool = Field(validation_alias=AliasPath("imData", "isIsolatedOnly"))
    amm_id: int | None = Field(None, validation_alias=AliasPath("extConfig", "ammId"))
    amm_address: str | None = Field(None, validation_alias=AliasPath("extConfig", "ammAddress"))
    amm_is_positive: bool | None = Field(
        True, validation_alias=AliasPath("extConfig", "isPositiveAMM")
    )
    period: int = Field(gt=0, validation_alias=AliasPath("extConfig", "paymentPeriod"))
    settle_fee_rate: RawRate = Field(validation_alias=AliasPath("extConfig", "settleFeeRate"))
    venue: str = Field("", validation_alias=AliasPath("platform", "name"))
    platform_id: str = Field("", validation_alias=AliasPath("platform", "platformId"))
    spread_flag: object = Field(None, validation_alias=AliasPath("metadata", "isSpreadMarket"))
    short_name: str | None = Field(None, validation_alias=AliasPath("metadata", "name"))
    underlying: str | None = Field(None, validation_alias=AliasPath("metadata", "underlyingSymbol"))
    feed: str | None = Field(None, validation_alias=AliasPath("metadata", "fundingRateSymbol"))
    max_perp_leverage: int | Number | None = Field(
        None, validation_alias=AliasPath("metadata", "maxPerpLeverage")
    )
    mark_apr: float | None = Field(None, validation_alias=AliasPath("data", "markApr"))
    floating_apr: float | None = Field(None, validation_alias=AliasPath("data", "floatingApr"))
    sections: Sections
    fetched: Moment

    @cached_property
    def kind(self) -> Kind:
        return kind_of_row(self.symbol, self.spread_flag, self.venue, self.platform_id)

    @cached_property
    def config(self) -> Config:
        return parsed(Config, self.sections.config)

    @property
    def floor_tick(self) -> int:
        return parsed(_RateFloor, self.sections.im_data).tick

    @cached_property
    def figures(self) -> MarketStats:
        """Boros sends 0 for an empty book, but a spread trades at 0."""
        figures = parsed(MarketStats, self.sections.data or {})
        blank = [name for name in ("best_bid", "best_ask", "mid_apr") if not getattr(figures, name)]
        is_outright = isinstance(self.kind, Outright)
        return figures.model_copy(update=dict.fromkeys(blank)) if is_outright else figures

    def words(self, collateral: str) -> set[str]:
        maturity = datetime.fromtimestamp(self.maturity, UTC)
        names = [self.name, self.symbol, self.venue, self.underlying, self.short_name, collateral]
        names += [plain_symbol(collateral), "spread" if isinstance(self.kind, Spread) else None]
        text = " ".join(name for name in names if name)
        return set(words_in(f"{text} {maturity:%B %b %Y %d} {maturity.day}"))


@dataclass(frozen=True)
class Labels:
    """Names and prices for a reply. What the API could not give is missing, never invented."""

    markets: Mapping[int, Listing]
    assets: Mapping[int, Asset]

    def market(self, market_id: int) -> str:
        found = self.markets.get(market_id)
        return found.symbol if found else f"market {market_id}"

    def named(self, market_id: int) -> str:
        found = self.markets.get(market_id)
        return f"{found.symbol} (market {market_id})" if found else f"market {market_id}"

    def token(self, token_id: int) -> str:
        return asset.symbol if (asset := self.assets.get(token_id)) else f"token {token_id}"

    def is_spread(self, market_id: int) -> bool | None:
        return found.kind.is_spread if (found := self.markets.get(market_id)) else None

    def usd(self, token_id: int, amount: int) -> Usd | None:
        return Usd(amount * asset.price // WAD) if (asset := self.assets.get(token_id)) else None


def _unless_failed[T](outcome: T | BaseException) -> T:
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


class Directory:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._seen: dict[int, Listing] = {}
        self._last_collaterals: dict[int, Asset] = {}
        self._lists = Cache[list[Listing]]()
        self._assets = Cache[list[Asset]]()

    async def markets(
        self, *, matured: bool = False, max_age: float = LIVE_SECONDS
    ) -> list[Listing]:
        """The live markets of Boros's own app, or with `matured` all that it ever had."""

        async def fetch() -> list[Listing]:
            query = {"isMatured": None if matured else False, "isUiWhitelisted": True, "limit": 200}
            listings, token, seen = list[Listing](), None, set[str | None]()
            while token not in seen:
                seen.add(token)
                page = await self._api.get("markets", {**query, "resumeToken": token}, cost=2)
                listings += self._remember(page)
                if not (token := page.get("resumeToken")):
                    return listings
            raise ApiUnavailable("its pages repeat")

        return await self._lists.get(matured, max_age, fetch)

    async def by_ids(
        self, market_ids: Iterable[int], max_age: float = NAMES_SECONDS
    ) -> dict[int, Listing]:
        """Unknown ids are left out."""
        ids = list(dict.fromkeys(market_ids))
        due = [i for i in ids if i not in self._seen or self._seen[i].fetched.age >= max_age]
        chunks = [due[i : i + _IDS_PER_REQUEST] for i in range(0, len(due), _IDS_PER_REQUEST)]
        requests = (
            self._api.get("markets/by-ids", {"marketIds": chunk}, cost=min(2, len(chunk)))
            for chunk in chunks
        )
        for page in await asyncio.gather(*requests):
            self._remember(page)
        return {i: self._seen[i] for i in ids if i in self._seen}

    async def market(self, market_id: int, max_age: float = NAMES_SECONDS) -> Listing:
        if found := (await self.by_ids([market_id], max_age)).get(market_id):
            return found
        raise MarketNotFound(market_id)

    async def all_assets(self, max_age: float = PRICE_SECONDS) -> list[Asset]:
        async def fetch() -> list[Asset]:
            try:
                return [Asset(**row) for row in (await self._api.get("assets"))["results"]]
            except KeyError, TypeError, ValidationError:
                raise ApiUnavailable("its list of assets is malformed") from None

        return await self._assets.get(None, max_age, fetch)

    async def collaterals(self, max_age: float = PRICE_SECONDS) -> dict[int, Asset]:
        assets = await self.all_assets(max_age)
        self._last_collaterals = {
            a.token_id: a for a in assets if a.is_collateral and 0 < a.token_id < 2**16
        }
        return self._last_collaterals

    async def labels(self, market_ids: Iterable[int] = (), price_age: float = 600) -> Labels:
        """Never fails: an answer from the chain is worth having without its names."""

        async def markets() -> dict[int, Listing]:
            try:
                return await self.by_ids(market_ids)
            except BorosError:
                return self._seen

        async def assets() -> dict[int, Asset]:
            try:
                return await self.collaterals(price_age)
            except BorosError:
                return {}

        return Labels(*await asyncio.gather(markets(), assets()))

    async def labelling[T](self, market_id: int, read: Awaitable[T]) -> tuple[Labels, T]:
        """Looks the market up during the read. An unknown market outranks the read's own error."""
        market, labels, answer = await asyncio.gather(
            self.market(market_id), self.labels(), read, return_exceptions=True
        )
        markets = {market_id: _unless_failed(market)}
        return Labels(markets, _unless_failed(labels).assets), _unless_failed(answer)

    @property
    def known(self) -> Labels:
        """What has been fetched so far, however old."""
        return Labels(self._seen, self._last_collaterals)

    @property
    def recent_prices(self) -> dict[int, Usd]:
        """Of the collaterals, if they were fetched lately. It asks for nothing."""
        assets = self._assets.kept(None, PRICE_SECONDS) or ()
        return {a.token_id: a.price for a in assets if a.is_collateral and a.price}

    async def find_markets(self, names: Iterable[str]) -> tuple[int, ...]:
        """Each is an id or words. An id is taken on trust while the API is down."""
        ids = {
            int(n) if re.fullmatch("[0-9]{1,8}", n) else await self.find_market(n) for n in names
        }
        listed: Container[int] = range(1, CROSS)
        with suppress(BorosError):
            listed = await self.by_ids(i for i in ids if i in listed)
        if unknown := [market_id for market_id in ids if market_id not in listed]:
            raise MarketNotFound(min(unknown))
        return tuple(sorted(ids))

    async def find_market(self, text: str) -> int:
        """The one live market that all the words of `text` fit."""
        listings, assets = await asyncio.gather(
            self.markets(max_age=PRICE_SECONDS), self.collaterals(math.inf)
        )
        labels = Labels({}, assets)
        wanted = [word for word in words_in(text) if word not in _FILLERS]
        alike = [m for m in listings if wanted and {*wanted} <= m.words(labels.token(m.token_id))]
        fitting = [m for m in listings if m.symbol.casefold() == text.strip().casefold()] or [
            m for m in alike if is_meant(m.kind, wanted)
        ]
        if len(fitting) == 1:
            return fitting[0].market_id
        if not fitting and not alike:
            raise MarketNotFound(text)
        raise InvalidParams(
            "market",
            f"{text!r} fits {len(fitting)} markets."
            if fitting
            else f"{text!r} is like no market of one perp's funding. A spread pays the first "
            "venue of its symbol minus the second, and is named by both, in that order.",
            hint="Choose a marketId from details.candidates, or ask the user which is meant.",
            candidates=[
                {
                    "marketId": m.market_id,
                    "symbol": m.symbol,
                    "isSpreadMarket": m.kind.is_spread,
                    "collateral": labels.token(m.token_id),
                    "maturity": time_text(m.maturity),
                }
                for m in (fitting or alike)[:20]
            ],
        )

    def _remember(self, page: Any) -> list[Listing]:
        now = Moment.now()
        try:
            listings = [
                Listing.model_validate({**row, "sections": row, "fetched": now})
                for row in page["results"]
            ]
        except KeyError, TypeError, ValidationError:
            raise ApiUnavailable("its list of markets is malformed") from None
        self._seen.update((listing.market_id, listing) for listing in listings)
        return listings
