"""Reads perp positions from a CSV, as exchanges export it and spreadsheets save it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from boros_mcp.protocol import parsing
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.text import clean, plain_symbol
from boros_mcp.protocol.units import WAD, to_raw
from boros_mcp.strategies.coins import Contract
from boros_mcp.strategies.hedge.position import Perp

MAX_BYTES = 1024 * 1024
MAX_ROWS = 1000
_TITLE_ROWS = 30
_LAYOUT = "The header needs a symbol and a size column, as in: venue,symbol,side,size."

# Each role's headings, without case or punctuation. Of several, the earliest here is used.
_HEADINGS = {
    "symbol": "symbol instid instrument instrumentname ticker pair tradingpair contract market "
    "perp coin asset contracts name",
    "size": "positionamt szi size positionsize qty quantity positionamount amount position coins",
    "usd": "notionalusd sizeusd notional notionalvalue positionvalue valueusd",
    "side": "positionside posside side direction longshort",
    "count": "pos contracts",  # In contracts, whose size varies. Only its sign is of use.
    "venue": "venue exchange platform",
}
_SIGNS = {"long": 1, "buy": 1, "l": 1, "short": -1, "sell": -1, "s": -1}
_NO_SIDE = ("", "both", "net", "none", "oneway")
_NOT_A_POSITION = re.compile(r"(#|(sub|grand )?totals?\b|sum\b)", re.IGNORECASE)
_AMOUNT = re.compile(r"([-+(]?) ?(\$?) ?(-?)([\d.,][\d.,' ]*(?:e[-+]?\d+)?)(-?)\)? ?(\S*)")
_DOLLARS = ("$", "USD", "USDT", "USDC")
_ONE_GROUP = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


class _Row(NamedTuple):
    line: int
    cells: list[str]


class _Table(NamedTuple):
    header: list[str]
    columns: dict[str, list[int]]
    rows: list[_Row]
    delimiter: str

    def cells(self, row: _Row, role: str) -> list[str]:
        return [row.cells[i] if i < len(row.cells) else "" for i in self.columns.get(role, ())]

    def cell(self, row: _Row, role: str) -> str:
        return next(iter(self.cells(row, role)), "")


def _bad(problem: str, hint: str, **details: object) -> InvalidParams:
    return InvalidParams("csv", problem, hint=hint, **details)


def read_text(path: str) -> str:
    from charset_normalizer import from_bytes

    try:
        file = Path(path).expanduser()
        # A pipe or a device could block, or never end.
        if not file.is_file() or file.stat().st_size > MAX_BYTES:
            raise OSError
        return str(from_bytes(file.read_bytes()).best() or "")
    except (OSError, RuntimeError, ValueError):
        raise InvalidParams(
            "csvPath",
            "it is not a readable file of at most 1 MiB.",
            hint="Give the CSV's full path, or its text as csv.",
        ) from None


def read_perps(text: str, default_venue: str | None) -> list[Perp]:
    """One for each row with a size, in the file's order."""
    table = _table(unicodedata.normalize("NFKC", text.removeprefix("\ufeff")))
    size_role = "size" if "size" in table.columns else "usd"
    unit = "$" if size_role == "usd" else _unit_in(table.header[table.columns["size"][0]])
    rows = list(_position_rows(table, size_role))
    decimal_mark = _decimal_mark([table.cell(row, size_role) for row in rows], table.delimiter)
    perps = []
    for row in rows:
        contract = Contract.named(clean(table.cell(row, "symbol")))
        size, in_dollars = _size(row.line, table.cell(row, size_role), unit, contract, decimal_mark)
        if not size:
            continue
        if not (venue := clean(table.cell(row, "venue")) or default_venue):
            raise _bad(f"line {row.line} names no venue.", "Pass venue, such as Binance.")
        count = _plain(table.cell(row, "count"))
        size = -abs(size) if count.startswith("-") else size
        # Exchanges sign a size, but seldom a value.
        has_sign = size_role == "size" or size < 0 or count[:1].isdigit()
        size = _signed(row.line, size, table.cells(row, "side"), has_sign=has_sign)
        perps.append(Perp.of(venue, contract, size, in_dollars=in_dollars))
    if not perps:
        raise _bad("it holds no position with a size.", _LAYOUT)
    return perps


def _letters(text: str) -> str:
    return re.sub("[^a-z]", "", text.lower())


def _unit_in(heading: str) -> str:
    """As in "Size (USDT)"."""
    found = re.search(r"[(\[](.*)[)\]]", heading)
    unit = found[1].strip() if found else ""
    return "" if _letters(unit) in ("coin", "coins", "base", "signed", "units") else unit


def _columns(header: Sequence[str]) -> dict[str, list[int]]:
    names = [_letters(re.sub(r"[(\[].*", "", cell)) for cell in header]
    found = {
        role: [i for wanted in headings.split() for i, name in enumerate(names) if name == wanted]
        for role, headings in _HEADINGS.items()
    }
    return {role: indexes for role, indexes in found.items() if indexes}


def _rows(text: str, delimiter: str) -> Iterator[_Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(tidy := [" ".join(cell.split()) for cell in cells]):
                yield _Row(reader.line_num, tidy)
    except csv.Error:
        raise _bad(f"line {reader.line_num} is not CSV.", "Save the sheet as CSV.") from None


def _table(text: str) -> _Table:
    """The header is the first row that, split by some delimiter, names a symbol and a size."""
    for delimiter in ",;\t|":
        rows = _rows(text, delimiter)
        for _, header in islice(rows, _TITLE_ROWS):
            columns = _columns(header)
            if "symbol" in columns and columns.keys() & {"size", "usd"}:
                if len(body := list(islice(rows, MAX_ROWS + 1))) > MAX_ROWS:
                    raise _bad(f"it has over {MAX_ROWS:,} rows.", "Export open positions only.")
                return _Table(header, columns, body, delimiter)
    raise _bad("no header row was found.", f"{_LAYOUT} Save a spreadsheet as CSV first.")


def _position_rows(table: _Table, size_role: str) -> Iterator[_Row]:
    for row in table.rows:
        filled = [cell for cell in row.cells if cell]
        is_rule = not any(char.isalnum() for cell in filled for char in cell)
        if is_rule or row.cells == table.header or _NOT_A_POSITION.match(filled[0]):
            continue
        if any(row.cells[len(table.header) :]):
            raise _bad(
                f"line {row.line} has more cells than the header.",
                "Put quotes around a number that holds a comma.",
            )
        if table.cell(row, "symbol") and table.cell(row, size_role):
            yield row
        # A lone cell is a footnote, unless it is a bare symbol.
        elif len(filled) > 1 or " " not in filled[0]:
            raise _bad(f"line {row.line} lacks a symbol or a size.", "Fill it in, or delete it.")


def _decimal_mark(cells: Sequence[str], delimiter: str) -> str | None:
    """What the column's unambiguous numbers use. None if they do not settle it."""
    marks = set()
    for cell in cells:
        digits = found[4].strip() if (found := _AMOUNT.fullmatch(_plain(cell))) else ""
        if (separators := re.findall("[.,]", digits)) and not _ONE_GROUP.fullmatch(digits):
            last = separators[-1]
            marks.add(last if separators.count(last) == 1 else {".": ",", ",": "."}[last])
    if not marks and delimiter == "," and not any("," in cell for cell in cells):
        return "."
    return marks.pop() if len(marks) == 1 else None


def _plain(cell: str) -> str:
    return cell.lower().replace("\N{MINUS SIGN}", "-").replace("\u2019", "'").lstrip("'")


def _size(
    line: int, cell: str, column_unit: str, contract: Contract, decimal_mark: str | None
) -> tuple[int, bool]:
    """The signed size, and whether it is in dollars."""

    def bad(problem: str, hint: str) -> InvalidParams:
        return _bad(f"the size on line {line} {problem}.", hint, value=clean(cell))

    if not (found := _AMOUNT.fullmatch(_plain(cell))):
        raise bad("is not a number", "Write it as 1234.5, and negative for a short.")
    before, dollar_sign, between, digits, after, unit = found.groups()
    digits, unit = digits.strip(), plain_symbol(dollar_sign or unit or column_unit)
    if unit and unit != contract.coin and unit not in _DOLLARS:
        raise bad("is neither in its coin nor in dollars", "Contracts differ by venue: give coins.")
    if decimal_mark is None and _ONE_GROUP.fullmatch(digits):
        raise bad("could have decimals or thousands", "Write it as 1500 or as 1.5.")
    if (decimal_mark or next(reversed(re.findall("[.,]", digits)), ".")) == ",":
        digits = digits.replace(".", " ").replace(",", ".")
    try:
        # Spreadsheets save binary noise beyond the 15th digit.
        scaled = to_raw(round(parsing.number(digits, commas_group=True), 12))
    except ValueError:
        raise bad("is not a number", "Write it as 1234.5, and negative for a short.") from None
    if scaled >= 10**15 * WAD:
        raise bad("is too large", "Sizes must be below 10^15.")
    return -scaled if before in ("-", "(") or between or after else scaled, unit in _DOLLARS


def _signed(line: int, size: int, sides: Sequence[str], *, has_sign: bool) -> int:
    """Without a side, the size's own sign decides."""
    words = (_letters(re.sub(r"(?i)\d+x|open|cross|isolated", "", side)) for side in sides)
    if (word := next((word for word in words if word not in _NO_SIDE), None)) is None:
        if any(side.lstrip("+-").isdigit() for side in sides):
            raise _bad(f"the side on line {line} is a number.", "Write long or short.")
        if not has_sign:
            raise _bad(f"line {line} has a value but no side.", "Add a side: long or short.")
        return size
    if word not in _SIGNS:
        raise _bad(f"the side on line {line} is not long or short.", "Write long or short.")
    if size < 0 < _SIGNS[word]:
        raise _bad(f"line {line} is long with a negative size.", "Correct the side or the sign.")
    return _SIGNS[word] * abs(size)
