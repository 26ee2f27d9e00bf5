"""Everyone's settlements, liquidations and events, newest first."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from boros_mcp.protocol.units import ceil_div
from boros_mcp.venue.api.client import Api, ApiUnavailable, within_budget
from boros_mcp.venue.api.directory import Listing
from boros_mcp.venue.api.records import LARGEST_PAGE, Number, Record, Time, cost_of, parsed
from boros_mcp.venue.api.series import GENESIS

MOST_SETTLEMENTS = 1000  # Half of a minute's API budget.
_SETTLEMENTS_PER_UNIT = 10

Index = Annotated[int, Field(ge=0, lt=2**53)]


class MarketSettlement(Record):
    market_id: int
    period_timestamp: Time
    settlement_apr: Number
    total_notional_size: Number
    total_settled_value: Number
    total_fee: Number
    block_timestamp: Time = 0
    event_index: Index = 0  # The block times a million, plus the log's index.


class SettlementQuery(NamedTuple):
    markets: Sequence[Listing]
    market_ids: Sequence[int] | None  # None where `markets` are all that there are.
    start: int
    end: int

    @property
    def _past(self) -> tuple[int, int]:
        return max(self.start, GENESIS), min(self.end, int(time.time()))

    @property
    def most_rows(self) -> int:
        """Boros charges by the rows that it returns, so their number is bounded before asking."""
        start, end = self._past
        spans = ((min(end, market.maturity) - start, market.period) for market in self.markets)
        return sum(span // period + 1 for span, period in spans if span >= 0)

    def pieces(self) -> list[SettlementQuery]:
        """Latest first, each with no more rows than one request may cost."""
        start, end = self._past
        if self.most_rows <= MOST_SETTLEMENTS or start >= end:
            return [self]
        middle = (start + end) // 2
        return self._replace(start=middle + 1).pieces() + self._replace(end=middle).pieces()


async def settlements(api: Api, query: SettlementQuery, max_age: float) -> list[MarketSettlement]:
    async def read(piece: SettlementQuery) -> list[MarketSettlement]:
        chosen = {"marketIds": piece.market_ids} if piece.market_ids else {}
        answer = await api.get(
            "funding-rate/settlement-summary",
            body={"fromTimestamp": piece.start, "toTimestamp": piece.end, **chosen},
            cost=max(1, ceil_div(piece.most_rows, _SETTLEMENTS_PER_UNIT)),
            max_age=max_age,
        )
        return parsed(list[MarketSettlement], answer, "settlementMarketSummaries")

    latest, *earlier = query.pieces()
    rows = await read(latest)
    for piece in earlier:
        rows += await within_budget(partial(read, piece))
    return rows


class Party(Record):
    market_acc: str
    prev_position_size: Number
    post_position_size: Number

    @property
    def root(self) -> str:
        return self.market_acc[:42]


class Liquidation(Record):
    market_id: int
    timestamp: Time
    tx_hash: str
    size: Number
    rate: Number
    trade_rate: Number
    violator: Party
    liquidator: Party


async def liquidations(
    api: Api, market_id: int | None, start: int, end: int | None, limit: int | None
) -> list[Liquidation]:
    """The latest `limit` of a window, or with None all of them."""

    async def read(until: int | None) -> list[Liquidation]:
        size = limit or LARGEST_PAGE
        query = {"fromTimestamp": max(start, GENESIS), "toTimestamp": until, "limit": size}
        query |= {"marketId": market_id}
        answer = await api.get("events/liquidation-events", query, cost=cost_of(size))
        return parsed(list[Liquidation], answer, "liquidationEvents")

    found, page = list[Liquidation](), await read(end)
    while limit is None and len(page) >= LARGEST_PAGE:
        # There is no cursor, and the page may end within a second, so that second is read again.
        oldest = page[-1].timestamp
        if not (later := [each for each in page if each.timestamp > oldest]):
            raise ApiUnavailable("its pages repeat")
        found, page = found + later, await within_budget(partial(read, oldest))
        page = [each for each in page if each.timestamp <= oldest]
    return found + page


class ContractEvent(Record):
    time: Time = Field(alias="blockTimestamp")
    event_name: str
    source_address: str
    block_number: Index
    log_index: Index
    tx_hash: str
    data: Mapping[str, Any] | None = None  # As Boros decoded it.


class ContractEvents(Record):
    events: list[ContractEvent]
    resume_token: str | None = None


async def contract_events(
    api: Api,
    name: str | None,
    source: str | None,
    blocks: tuple[int | None, int | None],
    limit: int,
    token: str | None,
) -> ContractEvents:
    query = {"eventName": name, "sourceAddress": source, "limit": limit, "resumeToken": token}
    query |= {"fromBlockNumber": blocks[0], "toBlockNumber": blocks[1]}
    return parsed(ContractEvents, await api.get("on-chain-events", query, cost=3))
