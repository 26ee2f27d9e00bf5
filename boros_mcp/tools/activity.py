"""What has happened on Boros as a whole: settlements, liquidations and raw events."""

from statistics import fmean
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from boros_mcp.notices import wants_whole, warn
from boros_mcp.protocol.abi import AMM, MARKET, MARKET_HUB, ROUTER
from boros_mcp.protocol.errors import InvalidParams, MarketNotFound
from boros_mcp.protocol.text import clean
from boros_mcp.protocol.units import to_raw
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.listing import Columns, Filter, Sort, arranged
from boros_mcp.tools.framework.paging import Limit, Page, ResumeToken, page_size
from boros_mcp.tools.framework.params import Address, MarketId, Params, Time, folded
from boros_mcp.tools.results.markets import heading
from boros_mcp.tools.results.overview import (
    ContractEvent,
    Liquidation,
    Liquidations,
    MarketSettlement,
    SettlementSummary,
    SettlementTotal,
)
from boros_mcp.venue.api import activity
from boros_mcp.venue.api.activity import MOST_SETTLEMENTS, SettlementQuery
from boros_mcp.venue.api.directory import PRICE_SECONDS, Labels, Listing
from boros_mcp.venue.api.records import LARGEST_PAGE
from boros_mcp.wiring import App

_SETTLEMENTS_SHOWN = 20
_LONGEST_LIST = 3


class _Window(Params):
    from_timestamp: Time | None
    to_timestamp: Time | None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.to_timestamp is not None and self.to_timestamp < (self.from_timestamp or 0):
            raise ValueError("toTimestamp: it is before fromTimestamp")
        return self


SETTLEMENTS = Columns(
    shown="marketId periodTimestamp settlementApr totalNotionalSize totalSettledValue totalFee"
)


class GetSettlementSummary(_Window):
    from_timestamp: Time
    to_timestamp: Time
    market_ids: list[MarketId] | None = Field(None, min_length=1, max_length=100)
    filter: Annotated[Filter, *SETTLEMENTS.filter]
    sort: Annotated[Sort | None, *SETTLEMENTS.sort] = None
    resume_token: ResumeToken = None


async def _settling_markets(app: App, args: GetSettlementSummary) -> list[Listing]:
    if args.market_ids is None:
        return await app.venue.directory.markets(matured=True, max_age=PRICE_SECONDS)
    found = await app.venue.directory.by_ids(args.market_ids)
    if missing := set(args.market_ids) - found.keys():
        raise MarketNotFound(min(missing))
    return list(found.values())


def _totals(rows: list[MarketSettlement], labels: Labels) -> list[SettlementTotal]:
    by_market: dict[int, list[MarketSettlement]] = {}
    for row in rows:
        by_market.setdefault(row.market_id, []).append(row)
    return [
        SettlementTotal.of(
            **heading(labels, market_id),
            count=len(own),
            mean_apr=fmean(row.settlement_apr for row in own),
            total_fee=sum(to_raw(row.total_fee) for row in own),
        )
        for market_id, own in sorted(by_market.items())
    ]


@tool(
    "market",
    public=True,
    example={"marketIds": [1], "fromTimestamp": "2026-12-01", "toTimestamp": "2026-12-02"},
)
async def get_settlement_summary(app: App, args: GetSettlementSummary) -> SettlementSummary:
    """Market-wide funding settlements whose period starts in a window, newest first, with totals
    by market. Amounts are in each market's collateral. For an account's own: get_pnl_history.
    """
    markets = await _settling_markets(app, args)
    query = SettlementQuery(markets, args.market_ids, args.from_timestamp, args.to_timestamp)
    if (expected := query.most_rows) > MOST_SETTLEMENTS and not wants_whole():
        raise InvalidParams(
            "fromTimestamp",
            f"this window can hold {expected:,} settlements, and {MOST_SETTLEMENTS:,} take half "
            "of a minute's API budget.",
            hint="Narrow the window or marketIds. For long funding history, use "
            "get_market_indicators with select u and timeFrame 1d.",
        )
    # Later pages are cut from the answer that the first page paid for.
    found = await activity.settlements(
        app.venue.api, query, PRICE_SECONDS if args.resume_token else 1
    )
    rows, totals = arranged(map(MarketSettlement.of, found), args.filter, args.sort), None
    if args.resume_token is None:
        totals = _totals(rows, await app.venue.directory.labels({row.market_id for row in rows}))
    return SettlementSummary.cut(rows, _SETTLEMENTS_SHOWN, args.resume_token, by_market=totals)


class GetLiquidationEvents(_Window):
    market_id: MarketId | None = None
    from_timestamp: Time | None = None
    to_timestamp: Time | None = None
    limit: Limit = 20


def _liquidation(event: activity.Liquidation, labels: Labels) -> Liquidation:
    return Liquidation.of(
        event,
        **heading(labels, event.market_id),
        occurred_at=event.timestamp,
        size=abs(event.size),
        side="long" if event.violator.prev_position_size > 0 else "short",
        size_left=abs(event.violator.post_position_size),
        violator=event.violator.root,
        liquidator=event.liquidator.root,
    )


@tool("market", public=True, example={"limit": 5})
async def get_liquidation_events(app: App, args: GetLiquidationEvents) -> Liquidations:
    """Anyone's liquidations, newest first. side is the lost position's, size is in YU, and rate
    was the mark. To go further back, lower toTimestamp.
    """
    directory, limit = app.venue.directory, None if wants_whole() else args.limit
    start, end = args.from_timestamp or 0, args.to_timestamp
    read = activity.liquidations(app.venue.api, args.market_id, start, end, limit and limit + 1)
    events = (await directory.labelling(args.market_id, read))[1] if args.market_id else await read
    labels = await directory.labels({event.market_id for event in events})
    rows = tuple(_liquidation(event, labels) for event in events[:limit])
    older = events[len(rows) :]
    left_out = f"Older ones: set toTimestamp to {older[0].timestamp}." if older else ""
    return Liquidations(items=rows, left_out=left_out)


class GetOnChainEvents(Params):
    event_name: str | None = Field(None, description="Such as Liquidate")
    source_address: Address | None = Field(None, description="The contract, not a user")
    from_block_number: int | None = Field(None, ge=0)
    to_block_number: int | None = Field(None, ge=0)
    limit: Limit = 20
    resume_token: ResumeToken = None


def _brief(value: Any) -> Any:
    """Decoded fields, with long lists cut, text made safe, and large integers kept exact."""
    if isinstance(value, dict):
        return {clean(name): _brief(each) for name, each in value.items()}
    if isinstance(value, list):
        kept = value if wants_whole() else value[:_LONGEST_LIST]
        rest = [f"and {len(value) - len(kept)} more"] if len(value) > len(kept) else []
        return [*map(_brief, kept), *rest]
    if isinstance(value, str) or (isinstance(value, int) and abs(value) > 2**53):
        return clean(str(value))
    return value


@tool("market", public=True, example={"eventName": "FIndexUpdated", "limit": 3})
async def get_on_chain_events(app: App, args: GetOnChainEvents) -> Page[ContractEvent]:
    """Raw events of Boros's contracts, newest first, for debugging. Their numbers are unscaled."""
    entries = (entry for abi in (ROUTER, MARKET_HUB, MARKET, AMM) for entry in abi.entries)
    known = {folded(entry.name): entry.name for entry in entries if entry.kind == "event"}
    known["settlement"] = "PaymentFromSettlement"
    name = args.event_name and known.get(folded(args.event_name), args.event_name)
    blocks = args.from_block_number, args.to_block_number
    limit = page_size(args.limit, LARGEST_PAGE)
    page = await activity.contract_events(
        app.venue.api, name, args.source_address, blocks, limit, args.resume_token
    )
    if name and not page.events and name not in known.values():
        warn("No event of that name is known here. Check the spelling of eventName.")
    rows = tuple(ContractEvent(**_brief(dict(event))) for event in page.events)
    return Page[ContractEvent](items=rows, resume_token=page.resume_token or None)
