"""A replay as an answer, and as a file of daily rows."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from boros_mcp.files import replacing
from boros_mcp.portfolio.history.export import text_cell
from boros_mcp.protocol.units import DAY, HOUR, WAD, health_number, rounded_text, time_text
from boros_mcp.strategies.backtest.question import Question
from boros_mcp.strategies.backtest.replay import MARGIN_MULTIPLE, Replay
from boros_mcp.venue.api.kinds import kind_of_symbol
from boros_mcp.venue.archive import ArchivedMarket

Json = dict[str, Any]
c = pl.col

_AMOUNTS = ("carry", "unrealised", "fees", "pnl")
_MOST_CURVE_POINTS = 2000
_UNKNOWN = "unknown"
_SPREADS = 'A spread market is replayed only if markets says "spread" or names both its venues.'


def report(
    question: Question, markets: Sequence[ArchivedMarket], replay: Replay, file: Path
) -> Json:
    symbols = {market.market_id: market.symbol for market in markets}
    unit = pl.lit("USD") if question.unit == "usd" else c("collateral")
    outcomes = replay.markets.with_columns(
        unit=unit, symbol=c("marketId").replace_strict(symbols, return_dtype=pl.String)
    )
    rows = [_market_row(question, outcome) for outcome in outcomes.iter_rows(named=True)]
    days = replay.days.join(
        outcomes.select("marketId", "symbol", "unit", has_marks=c("marks") > 0),
        on="marketId",
        maintain_order="left",
    )
    _write(days, file)
    # Amounts of an unknown token cannot be added to any others.
    addable = outcomes.filter(c("unit").is_not_null() | (pl.len() == 1))["unit"]
    curves = {
        unit: _curve(days.filter(c("unit").eq_missing(unit)))
        for unit in addable.unique(maintain_order=True)
    }
    return {
        "rows": rows,
        "totals": [
            _total(unit, outcomes.filter(c("unit").eq_missing(unit)), curve)
            for unit, curve in curves.items()
        ],
        "skipped": sorted(symbols.keys() - set(outcomes["marketId"])),
        "curves": {_label(unit, curve): _points(curve) for unit, curve in curves.items()},
        "assumptions": _assumptions(question),
    }


def _label(unit: str | None, curve: pl.DataFrame) -> str:
    return f"PnL {'after' if 'pnl' in curve else 'before'} fees ({unit or 'collateral'})"


def _points(curve: pl.DataFrame) -> list[tuple[Any, ...]]:
    return curve.gather_every(curve.height // _MOST_CURVE_POINTS + 1).rows()


def _health(ratio: float | None) -> float | None:
    return None if ratio is None else health_number(round(ratio * WAD), 3)


def _text(amount: float | None) -> str:
    """Small amounts are of coins, where cents are too coarse."""
    if amount is None:
        return _UNKNOWN
    return rounded_text(round(amount * WAD), 2 if abs(amount) >= 10 else 6)


def _market_row(question: Question, outcome: Mapping[str, Any]) -> Json:
    row = {
        "marketId": outcome["marketId"],
        "symbol": outcome["symbol"],
        "isSpreadMarket": kind_of_symbol(outcome["symbol"]).is_spread,
        "unit": outcome["unit"] or _UNKNOWN,
        "entered": time_text(outcome["entered"]),
        "entryApr": round(outcome["entryApr"], 6),
        "meanFundingApr": round(outcome["mean_funding"], 6),
        "pnlBeforeFees": _text(outcome["carry"] + outcome["unrealised"]),
        "fees": _text(outcome["fees"]),
        "pnl": _text(outcome["pnl"]),
        "worstDrawdown": _text(outcome["drawdown"]),
    }
    if outcome["fees"] is None:
        row["termsUnknown"] = True
    elif outcome["marks"]:
        to_open = outcome["initialMargin"] + outcome["entry_fee"]
        row |= {
            "margin": _text(outcome["margin"]),
            "lowestHealth": _health(outcome["health"]),
            "liquidatedAt": outcome["liquidated"] and time_text(outcome["liquidated"]),
            "marginToSurvive": _text(max(to_open, outcome["shortfall"] or 0)),
        }
        if outcome["margin"] < to_open:
            row["marginToOpen"] = _text(to_open)
    if outcome["is_borrowed"]:
        row["termsAssumed"] = True
    return row | ({"gaps": gaps} if (gaps := _gaps(question, outcome)) else {})


def _gaps(question: Question, outcome: Mapping[str, Any]) -> list[str]:
    gaps = []
    if outcome["wanted"] and (late := outcome["entered"] - outcome["wanted"]) >= 2 * HOUR:
        gaps.append(f"entered {late / DAY:.1f} days late, for want of earlier data or a quote")
    if outcome["merged"]:
        longest = outcome["longest"] // HOUR
        gaps.append(f"merged settlements: {outcome['merged']}, up to {longest} h, counted in full")
    if outcome["missing"]:
        gaps.append(f"{outcome['missing'] / DAY:.1f} days of settlements missing, and left out")
    if outcome["covered_to"] < outcome["maturity"]:
        end = "valued at the last mark" if outcome["marks"] else "with no value for the rest"
        gaps.append(f"still open when the data ends, {time_text(outcome['covered_to'])}: {end}")
    unmarked = (outcome["covered_to"] - outcome["entered"]) // HOUR - outcome["marks"]
    if not outcome["marks"]:
        gaps.append("no marks, so health is unknown")
    elif unmarked > 1:
        gaps.append(f"{unmarked} hours without a mark")
    if question.unit != "usd" and question.size > (outcome["notionalOI"] or question.size):
        gaps.append("the size exceeds the market's open interest at entry")
    return gaps


def _curve(days: pl.DataFrame) -> pl.DataFrame:
    """The PnL of all markets together, at the end of each day. Before fees, if any is unknown."""
    name = "before_fees" if days["fees"].has_nulls() else "pnl"
    change = c(name) - c(name).shift(fill_value=0).over("marketId")
    days = days.with_columns(before_fees=c("carry") + c("unrealised"))
    by_day = days.select("day", change).group_by("day").sum().sort("day")
    return by_day.select(c("day") + DAY, c(name).cum_sum())


def _total(unit: str | None, outcomes: pl.DataFrame, curve: pl.DataFrame) -> Json:
    """What is unknown for one market is unknown for all together."""
    sums = outcomes.select(c(*_AMOUNTS).sum(), wins=(c("pnl") > 0).sum()).row(0, named=True)
    marked = outcomes.filter(c("marks") > 0)
    if "pnl" in curve:
        drawdown = curve.select((c("pnl").cum_max().clip(0) - c("pnl")).max()).item()
    else:
        sums |= dict.fromkeys(("fees", "pnl", "wins"))
        drawdown, marked = None, marked.clear()
    return {
        "unit": unit or _UNKNOWN,
        "markets": outcomes.height,
        "profitable": sums["wins"],
        "pnlBeforeFees": _text(sums["carry"] + sums["unrealised"]),
        "fees": _text(sums["fees"]),
        "pnl": _text(sums["pnl"]),
        "worstDailyDrawdown": _text(drawdown),
        "lowestHealth": _health(marked.select(c("health").min()).item()),
        "liquidated": marked["liquidated"].count() if marked.height else None,
    }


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
