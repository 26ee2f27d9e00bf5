"""What a page says. Everything here is plain text, which the templates escape."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple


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
    kind: Literal["number", "text", "password", "new-password", "checkbox", "select"] = "number"
    unit: str = ""
    note: str = ""
    options: Sequence[tuple[str, str]] = ()


class Fieldset(NamedTuple):
    title: str
    fields: Sequence[Field]
    note: str = ""
    folded: bool = False
    has_consequence: bool = False
    inner: Sequence[Fieldset] = ()  # Of a folded one.


class NetworkFee(NamedTuple):
    """Of the next transaction, in wei, and what the wallet holds. None where it is not known."""

    wei: int | None = None
    balance: int | None = None


@dataclass(frozen=True)
class Screen:
    lead: str = ""
    figure: Figure | None = None
    sections: Sequence[Section] = ()
    warnings: Sequence[str] = ()
    form: Sequence[Fieldset] = ()
    consequence: str = ""  # Of the form's figures. The page asks anew as they are edited.
    steps: Sequence[str] = ()
    # Why the action cannot go ahead as things stand.
    obstacle: str | None = None
    fee: NetworkFee | None = None  # None if the wallet only signs a message.
    other_costs: Sequence[Row] = ()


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
    has_next: bool = False  # The page leads on, though there is nothing to fill in.

    @property
    def leads_on(self) -> bool:
        return bool(self.fields) or self.has_next
