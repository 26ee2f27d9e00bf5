"""Why an account is up or down, and the export of its history."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Self

from boros_mcp.notices import wants_whole
from boros_mcp.portfolio.history import pnl
from boros_mcp.portfolio.history.export import COLUMNS, Export
from boros_mcp.tools.framework.results import (
    Amount,
    Apr,
    Dollars,
    Estimate,
    IfGiven,
    Part,
    Result,
    Time,
    as_text,
)
from boros_mcp.tools.results.account import InMarket

_MOST_MARKETS = 15
_ASSUMPTIONS = (
    "carry and realisedTrades are net of their fees, which are repeated for information.",
    "Entrance fees are counted at today's fee. Rewards are outside margin, and unknown.",
)
_AT_COST = "openingBalance is at cost, so unrealisedPnl runs from each entry."


class Pnl(Part):
    collateral: str
    total_pnl: Estimate | None
    carry: Estimate
    unrealised_pnl: Estimate | None
    realised_trades: Estimate
    entrance_fees: Estimate
    settlement_fees: Estimate
    trading_fees: Estimate
    settlements: int
    trades: int


class TokenPnl(Pnl):
    total_pnl_usd: Dollars | None
    opening_balance: Estimate | None = None
    deposits: Estimate
    withdrawals: Estimate
    other_transfers: Estimate
    gas_top_ups: Estimate
    remainder: Estimate
    net_balance: Estimate
    pending_withdrawal: Estimate


class _Held(InMarket):
    collateral: str
    is_cross: bool
    signed_size: Amount | None = None
    fixed_apr: IfGiven[Apr] = None
    mark_apr: Apr | None = None


class MarketPnl(Pnl, _Held):
    """It has a size and rates only while the position is open."""

    @classmethod
    def read(cls, market: pnl.MarketPnl) -> Self:
        held_in, figures, held = market
        live = {"signed_size": held.state.size, "mark_apr": held.market.mark} if held else {}
        return cls.of(figures, held_in, held_in.market_acc, held, **live)


class OmittedMarkets(Part):
    markets: int
    hint: str


class PnlExplanation(Result):
    user_address: str
    since: Time | None
    as_of: Time
    by_token: tuple[TokenPnl, ...]
    by_market: tuple[MarketPnl, ...]
    relay_gas_usd: Annotated[Decimal, *as_text(4)]
    rewards: None
    assumptions: tuple[str, ...]
    omitted: OmittedMarkets | None = None

    @classmethod
    def read(cls, found: pnl.Explanation, owner: str, since: int | None, only: int | None) -> Self:
        markets = [each for each in found.by_market if only in (None, each.held_in.market_id)]
        most = len(markets) if wants_whole() else _MOST_MARKETS
        hint = "byToken covers them. Pass marketId for one."
        left = OmittedMarkets(markets=len(markets[most:]), hint=hint)
        return cls.of(
            found,
            user_address=owner,
            since=since,
            by_token=[
                TokenPnl.of(each, each.pnl, opening_balance=since and each.opening_balance)
                for each in found.by_token
            ],
            by_market=[MarketPnl.read(each) for each in markets[:most]],
            rewards=None,
            assumptions=(*_ASSUMPTIONS, _AT_COST) if since else _ASSUMPTIONS,
            omitted=left if left.markets else None,
        )


class ExportedHistory(Result):
    path: str
    rows: int
    rows_by_type: Mapping[str, int]
    since: Time | None
    before: Time
    columns: str
    tokens_without_price: tuple[str, ...]
    note: str

    @classmethod
    def read(cls, export: Export) -> Self:
        return cls.of(
            export,
            path=str(export.path),
            rows=sum(export.rows_by_type.values()),
            columns=" ".join(COLUMNS),
            note="amount is the effect on the balance, net of fee. Unrealised PnL and rewards are "
            "not events, and are left out. This is no tax advice.",
        )
