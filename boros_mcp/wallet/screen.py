"""What a page says. Everything here is plain text, which the templates escape."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, NamedTuple

from boros_mcp.protocol.units import WAD, amount_text, expiry_text, floored_text, rounded_text


class Row(NamedTuple):
    """A fact, or with `after` a change."""

    label: str
    value: str
    after: str | None = None
    note: str = ""


class Section(NamedTuple):
    title: str
    rows: Sequence[Row] = ()
    points: Sequence[str] = ()
    folded: bool = False


class Figure(NamedTuple):
    """The one amount that the page is about."""

    amount: str
    caption: str


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    value: str = ""
    kind: Literal["number", "password", "new-password", "checkbox", "select"] = "number"
    unit: str = ""
    note: str = ""
    options: Sequence[tuple[str, str]] = ()


class Fieldset(NamedTuple):
    title: str
    fields: Sequence[Field]
    note: str = ""
    folded: bool = False


@dataclass(frozen=True)
class Screen:
    lead: str = ""
    figure: Figure | None = None
    sections: Sequence[Section] = ()
    warnings: Sequence[str] = ()
    form: Sequence[Fieldset] = ()
    steps: Sequence[str] = ()
    # Why the action cannot go ahead as things stand.
    obstacle: str | None = None


class Milestone(NamedTuple):
    label: str
    done: bool


@dataclass(frozen=True)
class Guidance:
    """Where a newcomer stands, and the form for the next step if the page can take it."""

    milestones: Sequence[Milestone]
    title: str
    lead: str
    fields: Sequence[Field] = ()
    example: str = ""


def quantity(raw: int, symbol: str, decimals: int = 18) -> str:
    """Every digit, with thousands set apart."""
    return f"{Decimal(amount_text(raw, decimals)):,f} {symbol}".rstrip()


def about(raw: int, symbol: str = "") -> str:
    """A balance, to about seven digits."""
    places = max(2, min(8, 7 - len(str(abs(raw) // WAD))))
    return f"{Decimal(rounded_text(raw, places)):,f} {symbol}".rstrip()


def rate_text(raw: int) -> str:
    return f"{Decimal(rounded_text(raw * 100, 2)):,.2f}%"


def health_text(health: int | None) -> str:
    if health is None:
        return "No positions"
    return "Over 1,000" if health > 1000 * WAD else f"{Decimal(floored_text(health, 2)):.2f}"


def date_text(seconds: float) -> str:
    text = expiry_text(int(seconds))
    return text[:16].replace("T", " ") + " UTC" if text else "further notice"
