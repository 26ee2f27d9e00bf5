"""The owner's limits as a page shows them and takes them in."""

import re
from collections.abc import Callable, Container

from boros_mcp.protocol import parsing
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import WAD, amount_text, to_raw, usd_text
from boros_mcp.risk.limits import LIMITS, MARKETS_LABEL, Limit, Limits
from boros_mcp.risk.markets import markets_text
from boros_mcp.venue.api.directory import Directory
from boros_mcp.wallet.screen import Field, Fieldset, Row
from boros_mcp.wallet.task import Form

# Those that every owner should look at.
_MAIN = (
    "order_margin",
    "order_notional",
    "daily_margin",
    "daily_notional",
    "daily_cost",
    "daily_loss",
    "max_exposure",
)
_WORDS = "The foot of this page explains the words."
_UNITS = {"usd": "$", "rate": "%"}


def _scale(limit: Limit) -> int:
    return 100 if limit.unit == "rate" else 1


def figure_text(limit: Limit, figure: int) -> str:
    return usd_text(figure) if limit.unit == "usd" else limit.text(figure)


def rows(before: Limits, after: Limits) -> list[Row]:
    """Every limit, with `after` where it differs."""
    old, new = _in_words(before), _in_words(after)
    return [
        Row(label, text, new[label] if new[label] != text else None) for label, text in old.items()
    ]


def changes(before: Limits, after: Limits) -> list[Row]:
    return [row for row in rows(before, after) if row.after]


def _in_words(limits: Limits) -> dict[str, str]:
    texts = {LIMITS[n].label: figure_text(LIMITS[n], f) for n, f in limits.figures.items()}
    return texts | {MARKETS_LABEL: markets_text(limits.markets)}


def fieldsets(limits: Limits, directory: Directory) -> list[Fieldset]:
    fields = {
        name: Field(
            limit.wire_name,
            limit.label,
            amount_text(limits.figures[name] * _scale(limit)),
            unit=_UNITS.get(limit.unit, ""),
        )
        for name, limit in LIMITS.items()
    }
    listed = "all" if limits.markets is None else ", ".join(map(str, limits.markets))
    how = " ".join(["Write “all”, or ids or names with commas between.", *names(limits, directory)])
    markets = Field("markets", MARKETS_LABEL, listed, "text", note=how)
    main = [*map(fields.pop, _MAIN), markets]
    note = (
        "Anything beyond them needs your signature. At 0, every trade does. They hold back new "
        "trades and close nothing, so an open position can lose more."
    )
    return [
        Fieldset(
            "Limits",
            main,
            " ".join([note, *notes(limits), prices(limits), _WORDS]),
            has_consequence=True,
        ),
        Fieldset("More limits", list(fields.values()), folded=True),
    ]


def notes(limits: Limits) -> list[str]:
    """What follows from the limits taken together."""
    return reached_first(limits, LIMITS)


def reached_first(limits: Limits, raised: Container[str]) -> list[str]:
    """A limit that began as a multiple of another does not rise with it."""
    return [
        f"“{limit.label}” is {usd_text(limits.figures[name])}, which is less than "
        f"“{LIMITS[base].label}” and may be reached first."
        for name, limit in LIMITS.items()
        if limit.starts_at and limits.figures[name] < limits.figures[base := limit.starts_at[1]]
        if base in raised
    ]


def names(limits: Limits, directory: Directory) -> list[str]:
    known = directory.known.markets
    return [f"Market {i} is {known[i].symbol}." for i in limits.markets or () if i in known]


def prices(limits: Limits) -> str:
    each = ", ".join(f"{usd_text(p.usd)} for 1 {p.symbol}" for p in limits.prices.values())
    return f"Tokens count at {each}, or at their market price if that is higher."


def invalid(label: str, wanted: str) -> BorosError:
    return BorosError(
        "INVALID_PARAMS", f"“{label}” needs {wanted}.", hint="Correct it, then try again."
    )


def number(form: Form, name: str, label: str) -> int:
    """A browser sends a number field in this one form, whatever its language."""
    if not re.fullmatch(r"\d{0,14}\.?\d{1,16}", text := form.get(name, "").strip(), re.ASCII):
        raise invalid(label, "a plain number, 0 or more")
    return to_raw(text)


async def read(form: Form, directory: Directory) -> Callable[[Limits], Limits]:
    """The owner's edits. A field that the form lacks keeps its figure."""
    figures = {
        name: number(form, limit.wire_name, limit.label) // _scale(limit)
        for name, limit in LIMITS.items()
        if limit.wire_name in form
    }
    if not 0 < figures.get("amm_min_output", WAD) <= WAD:
        raise invalid(LIMITS["amm_min_output"].label, "a share above 0% and at most 100%")
    if "markets" not in form:
        return lambda limits: limits.changed(figures)
    try:
        markets = await directory.find_markets(parsing.market_names(form["markets"])) or None
    except (ValueError, BorosError) as error:
        reason = f" ({error.message.rstrip('.')})" if isinstance(error, BorosError) else ""
        raise invalid(MARKETS_LABEL, f"“all”, or markets with commas between{reason}") from None
    return lambda limits: limits.changed(figures).in_markets(markets)
