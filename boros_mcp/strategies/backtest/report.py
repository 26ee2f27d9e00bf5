"""A replay as findings, and as a file of daily rows."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from boros_mcp.files import replacing
from boros_mcp.portfolio.history.export import text_cell
from boros_mcp.protocol.units import DAY
from boros_mcp.strategies.backtest.findings import Findings, Margining, Replayed, Total
from boros_mcp.strategies.backtest.question import Question
from boros_mcp.strategies.backtest.replay import Replay
from boros_mcp.venue.archive import ArchivedMarket

c = pl.col

_AMOUNTS = ("carry", "unrealised", "fees", "pnl")
_MOST_CURVE_POINTS = 2000
# The columns that `Replayed` has under another name.
_FIELDS = {"marketId": "market_id", "entryApr": "entry_apr", "notionalOI": "open_interest"}


def report(
    question: Question, markets: Sequence[ArchivedMarket], replay: Replay, file: Path, terms: str
) -> Findings:
    symbols = {market.market_id: market.symbol for market in markets}
    unit = pl.lit("USD") if question.unit == "usd" else c("collateral")
    outcomes = replay.markets.with_columns(
        unit=unit, symbol=c("marketId").replace_strict(symbols, return_dtype=pl.String)
    )
    days = replay.days.join(
        outcomes.select("marketId", "symbol", "unit", has_marks=c("marks") > 0),
        on="marketId",
        maintain_order="left",
    )
    _write(days, file)
    # Amounts of an unknown token cannot be added to any others.
    addable = outcomes.filter(c("unit").is_not_null() | (pl.len() == 1))["unit"]
    return Findings(
        rows=tuple(map(_replayed, outcomes.iter_rows(named=True))),
        totals=tuple(_total(unit, outcomes, days) for unit in addable.unique(maintain_order=True)),
        skipped=tuple(sorted(symbols.keys() - set(outcomes["marketId"]))),
        file=file,
        terms=terms,
        terms_read_at=time.time(),
    )


def _replayed(row: Mapping[str, Any]) -> Replayed:
    margining = None
    if row["fees"] is not None and row["marks"]:
        to_open = row["initialMargin"] + row["entry_fee"]
        margining = Margining(
            margin=row["margin"],
            lowest_health=row["health"],
            liquidated_at=row["liquidated"],
            margin_to_survive=max(to_open, row["shortfall"] or 0),
            margin_to_open=to_open if row["margin"] < to_open else None,
        )
    named = {_FIELDS.get(column, column): cell for column, cell in row.items()}
    return Replayed(**named, pnl_before_fees=row["carry"] + row["unrealised"], margining=margining)


def _curve(days: pl.DataFrame) -> pl.DataFrame:
    """The PnL of all markets together, at the end of each day. Before fees, if any is unknown."""
    name = "before_fees" if days["fees"].has_nulls() else "pnl"
    change = c(name) - c(name).shift(fill_value=0).over("marketId")
    days = days.with_columns(before_fees=c("carry") + c("unrealised"))
    by_day = days.select("day", change).group_by("day").sum().sort("day")
    return by_day.select(c("day") + DAY, c(name).cum_sum())


def _total(unit: str | None, outcomes: pl.DataFrame, days: pl.DataFrame) -> Total:
    outcomes, days = (rows.filter(c("unit").eq_missing(unit)) for rows in (outcomes, days))
    sums = outcomes.select(c(*_AMOUNTS).sum(), wins=(c("pnl") > 0).sum()).row(0, named=True)
    curve, marked = _curve(days), outcomes.filter(c("marks") > 0)
    points = tuple(curve.gather_every(curve.height // _MOST_CURVE_POINTS + 1).rows())
    before_fees = sums["carry"] + sums["unrealised"]
    total = partial(Total, unit=unit, markets=outcomes.height, pnl_before_fees=before_fees)
    if "pnl" not in curve:
        return total(curve=points)
    return total(
        curve=points,
        profitable=sums["wins"],
        fees=sums["fees"],
        pnl=sums["pnl"],
        worst_daily_drawdown=curve.select((c("pnl").cum_max().clip(0) - c("pnl")).max()).item(),
        lowest_health=marked.select(c("health").min()).item(),
        liquidated=marked["liquidated"].count() if marked.height else None,
    )


def _write(days: pl.DataFrame, file: Path) -> None:
    def as_text(name: str) -> pl.Expr:
        return c(name).replace({text: text_cell(text) for text in days[name].unique() if text})

    rows = days.select(
        "marketId",
        as_text("symbol"),
        pl.from_epoch("day").dt.date().alias("date"),
        as_text("unit"),
        pl.when("has_marks").then("mark").alias("markApr"),
        *_AMOUNTS,
        pl.when("has_marks").then("health").alias("lowestHealth"),
    )
    with replacing(file) as opened:
        rows.write_csv(opened, include_bom=True, float_precision=8)
