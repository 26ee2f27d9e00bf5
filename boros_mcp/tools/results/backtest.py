"""The result of backtest."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated

from pydantic import BeforeValidator

from boros_mcp.notices import wants_whole
from boros_mcp.protocol.units import HOUR, WAD, days_text, floored_text, rounded_text, time_text
from boros_mcp.strategies.backtest.findings import Findings, Progress, Replayed
from boros_mcp.strategies.backtest.question import MARGIN_MULTIPLE, Question
from boros_mcp.tools import charts
from boros_mcp.tools.framework.paging import Page
from boros_mcp.tools.framework.results import (
    SHOWN_IF_GIVEN,
    Health,
    IfGiven,
    OrUnknown,
    Part,
    Result,
    RoughApr,
    Time,
    as_text,
)
from boros_mcp.tools.results.answers import Notes
from boros_mcp.venue.api.kinds import kind_of_symbol

_MARKETS_SHOWN = 12
_SKIPPED_SHOWN = 50
_SPREADS = 'A spread market is replayed only if markets says "spread" or names both its venues.'


def _rounded(raw: int, places: int) -> str:
    """Small amounts are of coins, where cents are too coarse."""
    return rounded_text(raw, 2 if abs(raw) >= 10 * WAD else places)


Money = Annotated[Decimal, *as_text(6, _rounded)]
RoughHealth = Annotated[Health, BeforeValidator(lambda x: Decimal(floored_text(round(x * WAD), 3)))]


class BacktestedMarket(Part):
    market_id: int
    symbol: str
    is_spread_market: bool | None
    unit: OrUnknown[str]
    entered: Time
    entry_apr: RoughApr
    mean_funding_apr: RoughApr
    pnl_before_fees: Money
    fees: OrUnknown[Money]
    pnl: OrUnknown[Money]
    worst_drawdown: OrUnknown[Money]
    terms_unknown: bool = False
    margin: Money | None = None
    lowest_health: IfGiven[RoughHealth] = None
    liquidated_at: IfGiven[Time] = None
    margin_to_survive: Money | None = None
    margin_to_open: Money | None = None
    terms_assumed: bool = False
    gaps: Notes = ()


class BacktestTotal(Part):
    unit: OrUnknown[str]
    markets: int
    profitable: int | None
    pnl_before_fees: Money
    fees: OrUnknown[Money]
    pnl: OrUnknown[Money]
    worst_daily_drawdown: OrUnknown[Money]
    lowest_health: RoughHealth | None
    liquidated: int | None


class _Summary(Result):
    finished: bool
    totals: Annotated[tuple[BacktestTotal, ...], SHOWN_IF_GIVEN] = ()


class BacktestReport(Page[BacktestedMarket], _Summary):
    """Until it has finished, it holds only `markets_done` of `markets`."""

    items: Annotated[tuple[BacktestedMarket, ...], SHOWN_IF_GIVEN] = ()
    skipped: tuple[int, ...] = ()
    file: str | None = None
    assumptions: Notes = ()
    markets_done: int | None = None
    markets: IfGiven[int] = None


async def backtest_report(
    question: Question, found: Findings | Progress, resume_token: str | None, *, chart: bool
) -> BacktestReport:
    if isinstance(found, Progress):
        again = ["The backtest has not finished. Repeat the same call: the work so far is kept."]
        return BacktestReport.of(
            finished=False, markets_done=found.done, markets=found.total, warnings=again
        )
    for total in found.totals if chart else ():
        title = f"Backtest: {question.side.word}, held to maturity"
        fees, unit = "before" if total.pnl is None else "after", total.unit or "collateral"
        line, label = charts.Series("", total.curve), f"PnL {fees} fees ({unit})"
        await charts.attach("equity", charts.Chart(title, [line], y_label=label))
    rows = [_row(question, row) for row in found.rows]
    return BacktestReport.cut(
        rows,
        _MARKETS_SHOWN,
        resume_token,
        finished=True,
        totals=found.totals,
        skipped=found.skipped[: None if wants_whole() else _SKIPPED_SHOWN],
        file=str(found.file),
        assumptions=_assumptions(question),
        warnings=_doubts(found, rows),
    )


def _row(question: Question, row: Replayed) -> BacktestedMarket:
    return BacktestedMarket.of(
        row,
        row.margining,
        is_spread_market=kind_of_symbol(row.symbol).is_spread,
        terms_unknown=row.fees is None,
        gaps=_gaps(question, row),
    )


def _gaps(question: Question, row: Replayed) -> Iterator[str]:
    if row.wanted and (late := row.entered - row.wanted) >= 2 * HOUR:
        yield f"entered {days_text(late)} late, for want of earlier data or a quote"
    if row.longest:
        yield f"merged settlements: {row.merged}, up to {row.longest // HOUR} h, counted in full"
    if row.missing:
        yield f"{days_text(row.missing)} of settlements missing, and left out"
    if row.covered_to < row.maturity:
        end = "valued at the last mark" if row.marks else "with no value for the rest"
        yield f"still open when the data ends, {time_text(row.covered_to)}: {end}"
    if not row.marks:
        yield "no marks, so health is unknown"
    elif (unmarked := (row.covered_to - row.entered) // HOUR - row.marks) > 1:
        yield f"{unmarked} hours without a mark"
    if question.unit != "usd" and question.size > (row.open_interest or question.size):
        yield "the size exceeds the market's open interest at entry"


def _doubts(found: Findings, rows: list[BacktestedMarket]) -> Iterator[str]:
    if found.is_stale:
        yield "The archive cannot be reached, so this uses what was downloaded before."
    if any(row.terms_unknown for row in rows):
        yield (
            "Boros's API did not describe the rows with termsUnknown, so their fees, margin and "
            "liquidation are unknown. For an estimate, give a similar market's id as termsLike."
        )
    if len(rows) > sum(total.markets for total in found.totals):
        yield "Markets of unknown collateral are in no total or chart. Give size in dollars."
    if any(row.margin_to_open is not None for row in rows):
        yield "The margin is too small to open the rows that have marginToOpen."
    if found.skipped:
        yield "The markets in data.skipped have no quote or no settlement after the entry time."


def _assumptions(question: Question) -> list[str]:
    quote = "ask" if question.side.sign > 0 else "bid"
    like = question.terms_like
    return [
        "Entered as a taker at fixedApr, and held to maturity."
        if question.fixed_apr is not None
        else f"Entered at the hourly best {quote} and held to maturity. Depth is unknown, so a "
        "large size would have filled worse.",
        "Each market has its own margin"
        + ("." if question.margin else f", {MARGIN_MULTIPLE} times the initial margin.")
        + " Health is hourly, and below 1 is liquidation. PnL runs on past it, without a penalty.",
        *([] if question.market_ids else [_SPREADS]),
        "Fee and margin parameters are today's. Entrance fees and gas are left out.",
        *([f"Rows with termsAssumed use those of market {like}."] if like is not None else []),
        *(["The collateral's dollar price is held still."] if question.unit == "usd" else []),
    ]
