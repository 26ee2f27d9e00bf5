"""What a backtest found. Amounts are in the question's unit, and None where a term is unknown."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel


@dataclass
class Progress:
    """In markets."""

    done: int = 0
    total: int | None = None


class Margining(BaseModel, frozen=True):
    margin: float
    lowest_health: float | None
    liquidated_at: int | None
    margin_to_survive: float
    margin_to_open: float | None  # Only where `margin` is less.


class Replayed(BaseModel, frozen=True):
    """One market, from the entry to the end of its data."""

    market_id: int
    symbol: str
    unit: str | None
    entered: int
    entry_apr: float
    mean_funding_apr: float
    pnl_before_fees: float
    fees: float | None
    pnl: float | None
    worst_drawdown: float | None
    margining: Margining | None  # It takes the terms and the marks.
    terms_assumed: bool
    # How good the data was.
    wanted: int  # The time of entry that was asked for, if any.
    merged: int | None  # Settlements that paid for several periods, the `longest` in seconds.
    longest: int | None
    missing: int  # Seconds without a settlement.
    covered_to: int
    maturity: int
    marks: int
    open_interest: float | None


class Total(BaseModel, frozen=True):
    """All markets of one unit. What is unknown for one of them is unknown for all together."""

    unit: str | None
    markets: int
    pnl_before_fees: float
    curve: tuple[tuple[float, float], ...]  # The PnL by day; before fees, if those are unknown.
    profitable: int | None = None
    fees: float | None = None
    pnl: float | None = None
    worst_daily_drawdown: float | None = None
    lowest_health: float | None = None
    liquidated: int | None = None


class Findings(BaseModel, frozen=True):
    rows: tuple[Replayed, ...]
    totals: tuple[Total, ...]
    skipped: tuple[int, ...]
    file: Path
    terms: str  # A digest of the markets' terms, as they were read at `terms_read_at`.
    terms_read_at: float
    is_stale: bool = False
