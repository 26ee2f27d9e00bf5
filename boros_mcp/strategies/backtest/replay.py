"""The arithmetic of a backtest, for many markets in one pass over their rows."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import NamedTuple

import polars as pl

from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import DAY, HOUR, YEAR
from boros_mcp.strategies.backtest.question import MARGIN_MULTIPLE, Question, Terms
from boros_mcp.strategies.backtest.tables import Tables
from boros_mcp.venue.archive import ArchivedMarket

_PERIODS = (HOUR, 2 * HOUR, 4 * HOUR, 8 * HOUR)
# A longer silence is a missing monthly file, and not periods that were paid together.
_LONGEST_MERGE = 27 * DAY
# An unknown term is null, and so is every figure that depends on it.
_MAYBE_UNKNOWN = {
    "collateral": pl.String,
    "period": pl.Int64,
    "taker_fee": pl.Float64,
    "settle_fee": pl.Float64,
    "initial_factor": pl.Float64,
    "maintenance_factor": pl.Float64,
    "shortest_horizon": pl.Int64,
    "rate_floor": pl.Float64,
}

c = pl.col
_MARKET, _TIME = c("market"), c("timestamp")
_OPENS_MARKET = _MARKET.ne_missing(_MARKET.shift())
# How the moments of a day add up, and likewise the days of a market.
_OVER_TIME = (
    c("carry", "unrealised", "fees", "pnl").last(),
    c("health", "liquidated").min(),
    c("worst_drawdown", "shortfall").max(),
    c("marks").sum(),
)


class Case(NamedTuple):
    market: ArchivedMarket
    terms: Terms
    tables: Tables


class Replay(NamedTuple):
    """Both have a `marketId`. A market that could not be entered is in neither."""

    markets: pl.DataFrame
    days: pl.DataFrame


def replay(question: Question, cases: Sequence[Case]) -> Replay:
    markets = pl.DataFrame(
        [
            asdict(terms)
            | {"marketId": market.market_id, "maturity": terms.maturity or market.maturity}
            | {"is_spread": bool(market.kind.is_spread)}
            for market, terms, _ in cases
        ],
        schema_overrides=_MAYBE_UNKNOWN,
    ).with_row_index("market")
    settlements = _stacked([case.tables.settlements for case in cases])
    quotes = _stacked([case.tables.quotes for case in cases])
    markets = _with_periods(markets, settlements)
    periods = _periods(markets, settlements)
    markets = _with_entries(question, markets, periods, quotes)
    paid = periods.filter(c("end") > _of(markets, "entered"))
    markets = _with_holding(question, markets, paid)
    return _summed(markets, _timeline(question, markets, paid, quotes))


def _stacked(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """`market` is a row number of the table of markets."""
    numbers = [
        pl.Series("market", [number], pl.UInt32).new_from_index(0, table.height)
        for number, table in enumerate(tables)
    ]
    rows = pl.concat(tables, rechunk=True)
    return rows.with_columns(pl.concat(numbers, rechunk=True).set_sorted())


def _of(markets: pl.DataFrame, name: str) -> pl.Expr:
    """For each row, a fact about its market."""
    return pl.lit(markets[name]).gather(_MARKET)


def _joined(markets: pl.DataFrame, facts: pl.DataFrame) -> pl.DataFrame:
    return markets.join(facts, on="market", how="left", maintain_order="left")


def _with_periods(markets: pl.DataFrame, settlements: pl.DataFrame) -> pl.DataFrame:
    """Adds each market's period, and the `grain` that its settlements are rounded down to."""
    usual = settlements.group_by("market").agg(gap=_TIME.diff().median())
    seen = pl.max_horizontal(pl.when(c("gap") * 1.2 >= each).then(each) for each in _PERIODS)
    markets = _joined(markets, usual).with_columns(period=pl.coalesce("period", seen, HOUR))
    # Venues change their period. Where two rows share one of today's, it once was shorter.
    step = (_TIME // _of(markets, "period")).diff()
    sharing = settlements.filter(~_OPENS_MARKET & (step == 0) & (_TIME.diff() >= HOUR // 2))
    shorter = _MARKET.is_in(sharing["market"].unique().implode())
    return markets.with_columns(grain=pl.when(shorter).then(HOUR).otherwise("period"))


def _periods(markets: pl.DataFrame, settlements: pl.DataFrame) -> pl.DataFrame:
    """A row is stamped just after its period's end, and covers the time since the row before."""
    period, since = _of(markets, "period"), c("end").diff()
    boundary = _TIME - _TIME % _of(markets, "grain")
    is_creation = _OPENS_MARKET & (c("settlementApr") == 0)
    follows_hole = ~_OPENS_MARKET & (since > _LONGEST_MERGE)
    return (
        settlements.lazy()
        .with_columns(end=pl.min_horizontal(boundary, _of(markets, "maturity")))
        .filter(_OPENS_MARKET | (since > 0))
        .select(
            "market",
            "end",
            "settlementApr",
            seconds=pl.when(_OPENS_MARKET | follows_hole).then(period).otherwise(since),
            is_creation=is_creation,
        )
        .filter(~c("is_creation"))
        .collect()
    )


def _with_entries(
    question: Question, markets: pl.DataFrame, periods: pl.DataFrame, quotes: pl.DataFrame
) -> pl.DataFrame:
    covered = periods.group_by("market").agg(
        covered_from=c("end").first() - c("seconds").first(), covered_to=c("end").last()
    )
    before = question.seconds_before_maturity
    wanted = pl.max_horizontal(c("maturity") - before if before else 0, question.not_before)
    markets = _joined(markets, covered).with_columns(
        wanted=wanted, earliest=pl.max_horizontal(wanted, "covered_from")
    )
    price = c("bestAsk" if question.side is Side.LONG else "bestBid")
    usable = _TIME.is_between(_of(markets, "earliest"), _of(markets, "covered_to"), closed="left")
    if question.fixed_apr is None:
        # Boros writes 0 for an empty side, but a spread trades at 0.
        usable &= price.is_not_null() & ((price != 0) | _of(markets, "is_spread"))
    first_quotes = (
        quotes.filter(usable)
        .filter(_OPENS_MARKET)
        .select("market", "markApr", "notionalOI", entered=_TIME, entryApr=price)
    )
    markets = _joined(markets, first_quotes)
    if question.fixed_apr is None:
        return markets
    return markets.with_columns(entered="earliest", entryApr=pl.lit(question.fixed_apr, pl.Float64))


def _with_holding(question: Question, markets: pl.DataFrame, paid: pl.DataFrame) -> pl.DataFrame:
    """Time to maturity counts from the boundary before the entry, whose period is paid whole."""
    holding = paid.group_by("market").agg(
        held_from=c("end").first() - c("seconds").first(),
        held=c("seconds").sum(),
        mean_funding_apr=(c("settlementApr") * c("seconds")).sum() / c("seconds").sum(),
    )
    longer = paid.filter(c("seconds") > _of(markets, "period"))
    merged = longer.group_by("market").agg(merged=pl.len(), longest=c("seconds").max())
    # Where the entry falls among missing settlements, the first one paid starts later.
    start = pl.min_horizontal("held_from", c("entered") - c("entered") % c("grain"))
    markets = _joined(_joined(markets, holding), merged).with_columns(held_from=start)
    term = c("maturity") - c("held_from")
    rate = pl.max_horizontal(pl.coalesce("markApr", "entryApr").abs(), "rate_floor")
    horizon = pl.max_horizontal(term, "shortest_horizon")
    markets = markets.with_columns(
        entry_fee=question.size * c("taker_fee") * term / YEAR,
        initialMargin=question.size * c("initial_factor") * rate * horizon / YEAR,
        missing=c("covered_to") - c("held_from") - c("held"),
    )
    given = pl.lit(question.margin, pl.Float64)
    return markets.with_columns(margin=given.fill_null(MARGIN_MULTIPLE * c("initialMargin")))


def _timeline(
    question: Question, markets: pl.DataFrame, paid: pl.DataFrame, quotes: pl.DataFrame
) -> pl.LazyFrame:
    """The position after every settlement and at every mark."""
    fact = partial(_of, markets)
    size, signed = question.size, question.size * question.side.sign
    years, nothing = c("seconds") / YEAR, pl.lit(None, pl.Float64)
    order = (_MARKET.cast(pl.Int64) * 2**34 + _TIME * 2).alias("order")
    payments = paid.lazy().select(
        "market",
        timestamp="end",
        settled="end",
        mark=nothing,
        carry=(signed * (c("settlementApr") - fact("entryApr")) * years).cum_sum().over("market"),
        fees=(size * fact("settle_fee") * years).cum_sum().over("market"),
    )
    while_held = _TIME.is_between(fact("entered"), fact("covered_to"))
    marks = (
        quotes.lazy()
        .filter(while_held & fact("held").is_not_null())
        .select(
            "market",
            "timestamp",
            settled=pl.lit(None, pl.Int64),
            mark="markApr",
            carry=nothing,
            fees=nothing,
        )
    )
    events = payments.with_columns(order).merge_sorted(marks.with_columns(order + 1), "order")

    def carried(name: str, opening: pl.Expr | float) -> pl.Expr:
        first = pl.when(_OPENS_MARKET).then(opening)
        return pl.coalesce(name, first).forward_fill().alias(name)

    left = fact("maturity") - c("settled")
    health = (fact("margin") + c("pnl")) / c("required")
    return (
        events.select(
            "market",
            "timestamp",
            carried("settled", fact("held_from")),
            carried("mark", fact("entryApr")),
            carried("carry", 0.0),
            carried("fees", 0.0),
            marks=c("mark").is_not_null(),
        )
        .with_columns(
            fees=c("fees") + fact("entry_fee"),
            unrealised=signed * (c("mark") - fact("entryApr")) * left / YEAR,
            required=_maintenance_margin(signed, left, markets),
        )
        .with_columns(pnl=c("carry") + c("unrealised") - c("fees"))
        .with_columns(health=health, peak=c("pnl").cum_max().over("market").clip(0))
    )


def _maintenance_margin(signed: float, left: pl.Expr, markets: pl.DataFrame) -> pl.Expr:
    """protocol.margin.maintenance_margin for a column of marks, and null at maturity."""
    factor, floor = _of(markets, "maintenance_factor"), _of(markets, "rate_floor")
    horizon, mark = _of(markets, "shortest_horizon"), c("mark")
    last_stretch = horizon * factor
    usual = pl.max_horizontal(mark.abs(), floor) * factor * pl.max_horizontal(left, horizon)
    late = mark.abs() * left + floor * (last_stretch - left)
    is_late = (left < last_stretch) & (mark.abs() > floor) & (signed * mark > 0)
    return pl.when(left > 0).then(pl.when(is_late).then(late).otherwise(usual)) * abs(signed) / YEAR


def _summed(markets: pl.DataFrame, timeline: pl.LazyFrame) -> Replay:
    # A settlement at midnight pays for the day before.
    day = (_TIME - 1) // DAY * DAY
    opens_day = _OPENS_MARKET | day.ne_missing(day.shift())
    daily = (
        timeline.with_columns(
            day=day,
            market_day=opens_day.cum_sum().set_sorted(),
            worst_drawdown=c("peak") - c("pnl"),
            shortfall=c("required") - c("pnl"),
            liquidated=pl.when(c("health") < 1).then(_TIME),
        )
        .group_by("market_day", maintain_order=True)
        .agg(c("market", "day", "mark").last(), *_OVER_TIME)
        .collect(engine="in-memory")
    )
    outcomes = daily.group_by("market").agg(*_OVER_TIME)
    return Replay(
        markets.join(outcomes, on="market", maintain_order="left"),
        daily.with_columns(marketId=_of(markets, "marketId")),
    )
