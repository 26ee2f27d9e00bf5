"""Why an account is up or down, its statements, and the export of its history."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from types import SimpleNamespace
from typing import Annotated, Self

from boros_mcp.notices import wants_whole
from boros_mcp.portfolio.history import pnl, statement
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
_ZERO = Decimal(0)
_ASSUMPTIONS = (
    "carry, realisedTrades and vaultPnl are net of their fees, which are repeated for information.",
    "Entrance fees are counted at today's fee. Rewards are outside margin, and unknown.",
)
_IN_PERIOD = "Holdings are valued at the mark at both ends, and unrealisedPnl is the change."
_LEGS = (
    "carry = fundingReceived - fixedPaid - settlementFees, and a short's two are negative. "
    "realisedPnl = carry + realisedTrades + entranceFees. For a hedge, that is its gain over "
    "leaving the perp's funding floating."
)
_FORCED = (
    "Boros liquidated this account. Those trades are in realisedTrades, which is net of "
    "liquidationPenalties: what their rates lay off the mark."
)
_IN_DOLLARS = (
    "Each entry is in dollars at its day's price. priceChange is what the collateral's own price "
    "added. relayGasUsd was paid from the gas balance, outside these values. The file has one row "
    "for a position's settlements of a day. This is no tax advice."
)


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
    vault_pnl: Estimate | None
    vault_fees: Estimate
    liquidations: int = 0  # Among `trades`.
    liquidation_penalties: Estimate = _ZERO  # `realised_trades` is net of them.


def _in_use(rows: Iterable[Pnl]) -> list[Pnl]:
    """Without the tokens that were neither held nor moved in the period."""
    words = ("collateral", "usd", "price_source")
    return [row for row in rows if any(x != 0 for name, x in row if name not in words)]


def _assumptions(found: pnl.Explanation) -> tuple[str, ...]:
    was_liquidated = any(token.pnl.liquidations for token in found.by_token)
    return (_FORCED, *_ASSUMPTIONS) if was_liquidated else _ASSUMPTIONS


class TokenPnl(Pnl):
    total_pnl_usd: Dollars | None
    opening_balance: IfGiven[Estimate] = None
    deposits: Estimate
    withdrawals: Estimate
    other_transfers: Estimate
    gas_top_ups: Estimate
    remainder: Estimate
    closing_balance: Estimate | None
    net_balance: Estimate | None
    pending_withdrawal: Estimate

    @classmethod
    def read(cls, token: pnl.TokenPnl, *, has_opening: bool) -> Self:
        figures = token._asdict()
        if not has_opening:
            del figures["opening_balance"]
        return cls.of(SimpleNamespace(**figures), token.pnl)


class _Held(InMarket):
    collateral: str
    is_cross: bool
    is_vault: bool = False
    signed_size: Amount | None = None
    fixed_apr: IfGiven[Apr] = None
    mark_apr: Apr | None = None


class MarketPnl(Pnl, _Held):
    """It has a size and rates only while the position is open."""

    vault_pnl: Estimate | None = _ZERO
    vault_fees: Estimate = _ZERO

    @classmethod
    def read(cls, market: pnl.MarketPnl) -> Self:
        held_in, figures, held, is_vault = market
        live = {"signed_size": held.state.size, "mark_apr": held.market.mark} if held else {}
        return cls.of(figures, held_in, held_in.market_acc, held, is_vault=is_vault, **live)


class OmittedMarkets(Part):
    markets: int
    hint: str


class PnlExplanation(Result):
    user_address: str
    since: Time | None
    before: Time | None = None
    as_of: Time
    by_token: tuple[TokenPnl, ...]
    by_market: tuple[MarketPnl, ...]
    relay_gas_usd: Annotated[Decimal, *as_text(4)]
    rewards: None
    assumptions: tuple[str, ...]
    omitted: OmittedMarkets | None = None

    @classmethod
    def read(
        cls, found: pnl.Explanation, owner: str, since: int, before: int, only: int | None
    ) -> Self:
        markets = [each for each in found.by_market if only in (None, each.held_in.market_id)]
        most = len(markets) if wants_whole() else _MOST_MARKETS
        hint = "byToken covers them. Pass marketId for one."
        left = OmittedMarkets(markets=len(markets[most:]), hint=hint)
        return cls.of(
            found,
            user_address=owner,
            since=since or None,
            before=before if found.is_over else None,
            by_token=_in_use(TokenPnl.read(t, has_opening=bool(since)) for t in found.by_token),
            by_market=[MarketPnl.read(each) for each in markets[:most]],
            rewards=None,
            assumptions=_assumptions(found) + (_IN_PERIOD,) * bool(since or found.is_over),
            omitted=left if left.markets else None,
        )


class InDollars(Part):
    """JSON leaves out the flows and the parts of PnL that are zero."""

    opening_balance: Dollars | None
    deposits: Dollars | None = _ZERO
    withdrawals: Dollars | None = _ZERO
    other_transfers: Dollars | None = _ZERO
    gas_top_ups: Dollars | None = _ZERO
    total_pnl: Dollars | None
    remainder: Dollars | None = _ZERO
    price_change: Dollars | None = _ZERO
    closing_balance: Dollars | None
    realised_pnl: Dollars | None = _ZERO
    carry: Dollars | None = _ZERO
    realised_trades: Dollars | None = _ZERO
    unrealised_pnl: Dollars | None = _ZERO
    vault_pnl: Dollars | None = _ZERO
    entrance_fees: Dollars | None = _ZERO
    trading_fees: Dollars | None = _ZERO
    settlement_fees: Dollars | None = _ZERO
    vault_fees: Dollars | None = _ZERO
    liquidation_penalties: Dollars | None = _ZERO
    funding_received: Dollars | None = _ZERO
    fixed_paid: Dollars | None = _ZERO


class _Flows(Part):
    collateral: str
    opening_balance: Estimate | None
    deposits: Estimate
    withdrawals: Estimate
    other_transfers: Estimate
    gas_top_ups: Estimate
    remainder: Estimate
    closing_balance: Estimate | None


class TokenStatement(Pnl, _Flows):
    realised_pnl: Estimate
    funding_received: Estimate = _ZERO
    fixed_paid: Estimate = _ZERO
    usd: InDollars
    price_source: str | None

    @classmethod
    def read(cls, token: statement.TokenStatement) -> Self:
        books = token.books
        return cls.of(token, books, books.pnl, **token.legs)


class Statement(Result):
    user_address: str
    since: Time
    before: Time
    is_over: bool
    by_token: tuple[TokenStatement, ...]
    total_usd: InDollars
    relay_gas_usd: Annotated[Decimal, *as_text(4)]
    path: str
    assumptions: tuple[str, ...]

    @classmethod
    def read(cls, found: statement.Statement, owner: str) -> Self:
        return cls.of(
            found,
            found.explanation,
            user_address=owner,
            by_token=_in_use(map(TokenStatement.read, found.by_token)),
            path=str(found.path),
            assumptions=(*_assumptions(found.explanation), _IN_PERIOD, _LEGS, _IN_DOLLARS),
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
