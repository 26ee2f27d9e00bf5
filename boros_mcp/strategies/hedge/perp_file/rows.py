"""A table's cells, each with its column's role."""

import re
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.text import clean
from boros_mcp.strategies.hedge.instruments import obstacle_in
from boros_mcp.strategies.hedge.perp_file import amounts
from boros_mcp.strategies.hedge.perp_file.headings import Role, letters, name_of, role_of
from boros_mcp.strategies.hedge.perp_file.table import OR_LIST, Table, bad

_BLANK = ("", "-", "--", "n/a", "nan", "none", "null", "[]", "{}")
_NUMERIC = ("size", "count", "value", "multiplier", "mark", "entry", "liquidation", "pnl")
_SIGNS = {"long": 1, "buy": 1, "l": 1, "short": -1, "sell": -1, "s": -1}


def side_word(text: str) -> str:
    return letters(re.sub(r"(?i)\d+x|open|cross|isolated|position", "", text))


def sign_in(text: str) -> int | None:
    return _SIGNS.get(side_word(text))


class Column(NamedTuple):
    place: str
    heading: str
    role: Role
    rank: int = 0
    decimal_mark: str | None = None
    has_negatives: bool = False

    @property
    def name(self) -> str:
        return name_of(self.heading)


class Cell(NamedTuple):
    column: Column
    text: str

    @property
    def amount(self) -> amounts.Amount | None:
        return amounts.amount(self.text, self.column.decimal_mark)

    @property
    def number(self) -> Fraction | None:
        """Without a remark behind it, as in "+$200 (8%)"."""
        found = amounts.amount(self.text.split(" (")[0], self.column.decimal_mark)
        return found.number if found else None

    @property
    def shown(self) -> str:
        return clean(f"{self.column.heading}: {self.text}".removeprefix(": "))


class Row(NamedTuple):
    place: str
    cells: Sequence[Cell]  # The filled ones, by rank.
    columns: Sequence[Column]
    notes: Sequence[Cell]

    def all(self, *roles: Role) -> list[Cell]:
        return [cell for role in roles for cell in self.cells if cell.column.role == role]

    def first(self, *roles: Role) -> Cell | None:
        return next(iter(self.all(*roles)), None)

    def figure(self, *roles: Role) -> Fraction | None:
        return next(filter(None, (cell.number for cell in self.all(*roles))), None)

    @property
    def others(self) -> list[Cell]:
        """Those whose heading does not settle what they say."""
        return [*self.all("symbol")[1:], *self.all("unknown", "account")]

    def refusal(self, problem: str, hint: str, *cells: Cell) -> InvalidParams:
        shown = {"value": "; ".join(cell.shown for cell in cells)} if cells else {}
        return bad(f"{problem}.", f"{hint} {OR_LIST}", **shown)

    def doubt(self, what: str, cell: Cell, hint: str) -> InvalidParams:
        problem = f"{self.place} does not state its {what}, and {cell.column.place} may"
        return self.refusal(f"{problem} do so in a way that is not understood", hint, cell)


def rows_of(table: Table) -> list[Row]:
    def texts(index: int) -> list[str]:
        cells = ("".join(line.cells[index : index + 1]) for line in table.rows)
        return ["" if cell.lower() in _BLANK else cell for cell in cells]

    by_column = [texts(index) for index in range(len(table.header))]
    columns = [
        _column(index, heading, list(filter(None, by_column[index])), table.delimiter)
        for index, heading in enumerate(table.header)
    ]
    # A column of numbers such as 2.500 takes its decimal mark from the other columns.
    numbers = [
        t for c, ts in zip(columns, by_column, strict=True) if c.role in _NUMERIC for t in ts
    ]
    usual = amounts.decimal_mark(numbers, table.delimiter)
    columns = [column._replace(decimal_mark=column.decimal_mark or usual) for column in columns]
    notes = [
        Cell(Column(line.place, "", "note"), clean(" ".join(line.cells).strip(), 300))
        for line in table.notes
    ]
    ranked = sorted(zip(columns, by_column, strict=True), key=lambda pair: pair[0].rank)
    return [
        Row(line.place, [Cell(c, cells[n]) for c, cells in ranked if cells[n]], columns, notes)
        for n, line in enumerate(table.rows)
    ]


def _column(index: int, heading: str, cells: Sequence[str], delimiter: str) -> Column:
    """Some headings mean one thing in one export and another in the next, so the cells decide."""
    (role, rank), name = role_of(heading), name_of(heading)
    mark = amounts.decimal_mark(cells, delimiter)
    numbers = [amounts.amount(cell, mark) for cell in cells]
    says_more = any(sign_in(c) or obstacle_in(c) or not (heading or c.isdigit()) for c in cells)
    if name in ("type", "position", "positiontype", "pos") and any(map(sign_in, cells)):
        role = "side"
    elif name == "contracts" and not any(re.search("(?i)[a-z]{3}", cell) for cell in cells):
        role = "count"
    elif name == "units" and all(numbers):
        role, rank = "size", 99
    elif name == "collateral" and not any(numbers):
        role = "settlement"
    elif role == "figure" and says_more:
        role = "unknown"
    has_negatives = any(found.number < 0 for found in numbers if found)
    return Column(f"column {index + 1}", heading, role, rank, mark, has_negatives)
