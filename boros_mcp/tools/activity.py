"""What has happened on Boros as a whole: settlements, liquidations and raw events."""

import time
from collections.abc import Mapping
from itertools import groupby
from statistics import fmean
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from boros_mcp.notices import warn
from boros_mcp.protocol.abi import AMM, MARKET, MARKET_HUB, ROUTER
from boros_mcp.protocol.errors import InvalidParams, MarketNotFound
from boros_mcp.protocol.text import clean
from boros_mcp.protocol.units import ceil_div, rounded_text, time_text, to_wad
from boros_mcp.tools.framework.definition import Data, tool
from boros_mcp.tools.framework.listing import Columns, Filter, Row, Sort, arrange
from boros_mcp.tools.framework.paging import Limit, ResumeToken, page, upstream_page
from boros_mcp.tools.framework.params import Address, MarketId, Params, Time, folded
from boros_mcp.tools.market_rows import apr, from_api, market_fields, units, with_market
from boros_mcp.venue.api.directory import PRICE_SECONDS, Labels, Listing
from boros_mcp.wiring import App

_GENESIS = 1_753_334_471
_ROWS_PER_UNIT = 10
_MOST_SETTLEMENTS = 1000  # Half of a minute's API budget.
_SETTLEMENTS_SHOWN = 20
_LONGEST_LIST = 3
_EVENT_FIELDS = ("eventName", "sourceAddress", "blockNumber", "logIndex", "txHash", "data")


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
    filter: Annotated[Filter, SETTLEMENTS.filter]
    sort: Annotated[Sort | None, SETTLEMENTS.sort] = None
    resume_token: ResumeToken = None


async def _settling_markets(app: App, args: GetSettlementSummary) -> list[Listing]:
    if args.market_ids is None:
        return await app.venue.directory.markets(matured=True, max_age=PRICE_SECONDS)
    found = await app.venue.directory.by_ids(args.market_ids)
    if missing := set(args.market_ids) - found.keys():
        raise MarketNotFound(min(missing))
    return list(found.values())


def _settlement_totals(rows: list[Row], labels: Labels) -> list[Row]:
    totals = []
    ordered = sorted(rows, key=lambda row: row["marketId"])
    for market_id, group in groupby(ordered, key=lambda row: row["marketId"]):
        own = list(group)
        totals.append(
            market_fields(labels, market_id)
            | {"count": len(own), "meanApr": apr(fmean(row["settlementApr"] for row in own))}
            | {"totalFee": rounded_text(sum(to_wad(row["totalFee"]) for row in own))}
        )
    return totals


@tool(
    "market",
    public=True,
    example={"marketIds": [1], "fromTimestamp": "2026-12-01", "toTimestamp": "2026-12-02"},
)
@from_api
async def get_settlement_summary(app: App, args: GetSettlementSummary) -> Data:
    """Market-wide funding settlements whose period starts in a window, newest first, with totals
    by market. Amounts are in each market's collateral. For an account's own: get_pnl_history.
    """
    markets = await _settling_markets(app, args)
    # Boros charges by the rows that it returns, so their number is bounded before asking.
    start, end = max(args.from_timestamp, _GENESIS), args.to_timestamp
    now = int(time.time())
    spans = ((min(end, market.maturity, now) - start, market.period) for market in markets)
    expected = sum(span // period + 1 for span, period in spans if span >= 0)
    if expected > _MOST_SETTLEMENTS:
        raise InvalidParams(
            "fromTimestamp",
            f"this window can hold {expected:,} settlements, and {_MOST_SETTLEMENTS:,} take half "
            "of a minute's API budget.",
            hint="Narrow the window or marketIds. For long funding history, use "
            "get_market_indicators with select u and timeFrame 1d.",
        )
    body: Data = {"fromTimestamp": args.from_timestamp, "toTimestamp": end}
    answer = await app.venue.api.get(
        "funding-rate/settlement-summary",
        body=body | ({"marketIds": args.market_ids} if args.market_ids else {}),
        cost=max(1, ceil_div(expected, _ROWS_PER_UNIT)),
        # Later pages are cut from the answer that the first page paid for.
        max_age=PRICE_SECONDS if args.resume_token else 1,
    )
    rows = [
        {
            "marketId": row["marketId"],
            "periodTimestamp": time_text(row["periodTimestamp"]),
            "settlementApr": apr(row["settlementApr"]),
        }
        | {
            name: units(row[name])
            for name in ("totalNotionalSize", "totalSettledValue", "totalFee")
        }
        for row in answer["settlementMarketSummaries"]
    ]
    rows = arrange(rows, args.filter, args.sort)
    data = page(rows, _SETTLEMENTS_SHOWN, args.resume_token)
    if args.resume_token is None:
        labels = await app.venue.directory.labels({row["marketId"] for row in rows})
        data["byMarket"] = _settlement_totals(rows, labels)
    return data


class GetLiquidationEvents(_Window):
    market_id: MarketId | None = None
    from_timestamp: Time | None = None
    to_timestamp: Time | None = None
    limit: Limit = 20


def _liquidation_row(event: Mapping[str, Any], labels: Labels) -> Row:
    violator = event["violator"]
    return market_fields(labels, event["marketId"]) | {
        "occurredAt": time_text(event["timestamp"]),
        "size": units(abs(event["size"])),
        "side": "long" if violator["prevPositionSize"] > 0 else "short",
        "rate": apr(event["rate"]),
        "tradeRate": apr(event["tradeRate"]),
        "sizeLeft": units(abs(violator["postPositionSize"])),
        "violator": violator["marketAcc"][:42],
        "liquidator": event["liquidator"]["marketAcc"][:42],
        "txHash": event["txHash"],
    }


@tool("market", public=True, example={"limit": 5})
@from_api
async def get_liquidation_events(app: App, args: GetLiquidationEvents) -> Data:
    """Anyone's liquidations, newest first. side is the lost position's, size is in YU, and rate
    was the mark. To go further back, lower toTimestamp.
    """
    query = {
        "marketId": args.market_id,
        "fromTimestamp": max(args.from_timestamp or 0, _GENESIS),
        "toTimestamp": args.to_timestamp,
        "limit": args.limit + 1,
    }
    read = app.venue.api.get("events/liquidation-events", query)
    answer = (await with_market(app, args.market_id, read))[2] if args.market_id else await read
    events = answer["liquidationEvents"]
    labels = await app.venue.directory.labels({event["marketId"] for event in events})
    data: Data = {"items": [_liquidation_row(event, labels) for event in events[: args.limit]]}
    if older := events[args.limit :]:
        data["leftOut"] = f"Older ones: set toTimestamp to {older[0]['timestamp']}."
    return data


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
        rest = [f"and {len(value) - _LONGEST_LIST} more"] if len(value) > _LONGEST_LIST else []
        return [*map(_brief, value[:_LONGEST_LIST]), *rest]
    if isinstance(value, str) or (isinstance(value, int) and abs(value) > 2**53):
        return clean(str(value))
    return value


@tool("market", public=True, example={"eventName": "FIndexUpdated", "limit": 3})
@from_api
async def get_on_chain_events(app: App, args: GetOnChainEvents) -> Data:
    """Raw events of Boros's contracts, newest first, for debugging. Their numbers are unscaled."""
    entries = (entry for abi in (ROUTER, MARKET_HUB, MARKET, AMM) for entry in abi.entries)
    known = {folded(entry.name): entry.name for entry in entries if entry.kind == "event"}
    known["settlement"] = "PaymentFromSettlement"
    name = args.event_name and known.get(folded(args.event_name), args.event_name)
    query = args.model_dump(by_alias=True) | {"eventName": name}
    answer = await app.venue.api.get("on-chain-events", query, cost=3)
    if name and not answer["events"] and name not in known.values():
        warn("No event of that name is known here. Check the spelling of eventName.")
    rows = [
        {"time": time_text(event["blockTimestamp"])}
        | _brief({key: event.get(key) for key in _EVENT_FIELDS})
        for event in answer["events"]
    ]
    return upstream_page(rows, answer.get("resumeToken"))
