"""Finds the table in a CSV or in an exchange's JSON reply."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.strategies.hedge.perp_file.headings import role_of

MAX_BYTES = 1024 * 1024
MAX_ROWS = 1000
LAYOUT = "The header needs a symbol and a size column, as in: venue,symbol,side,size."
OR_LIST = "Or read the file yourself, and pass perps."
_TITLE_ROWS = 30
_MOST_COLUMNS = 300
_FENCE = re.compile(r"^```\w*(?= *\r?$)", re.MULTILINE)  # Around what was pasted from a chat.
_TOTAL = re.compile(r"((sub|grand )?totals?|sum)\b", re.IGNORECASE)


class Line(NamedTuple):
    place: str  # "line 3", or in JSON "row 3".
    cells: list[str]


class Table(NamedTuple):
    header: list[str]
    rows: list[Line]
    notes: list[Line]  # Titles, footnotes and comments, which may speak of every row.
    delimiter: str = ","


def bad(problem: str, hint: str, **details: object) -> InvalidParams:
    return InvalidParams("csv", problem, hint=hint, **details)


def read_text(path: str) -> str:
    from charset_normalizer import from_bytes

    try:
        file = Path(path).expanduser()
        # A pipe or a device could block, or never end.
        if not file.is_file() or file.stat().st_size > MAX_BYTES:
            raise OSError
        return str(from_bytes(file.read_bytes()).best() or "")
    except OSError, RuntimeError, ValueError:
        raise InvalidParams(
            "csvPath",
            "it is not a readable file of at most 1 MiB.",
            hint="Give the CSV's full path, or its text as csv.",
        ) from None


def read_table(text: str) -> Table:
    text = unicodedata.normalize("NFKC", text.removeprefix("\ufeff"))
    text = _FENCE.sub("", text)
    return _from_json(text) if re.match(r"\s*(\{|\[\s*[]{])", text) else _from_csv(text)


def _is_header(cells: Sequence[str]) -> bool:
    """A history's counts too, so that it is refused for what it is."""
    roles = [role_of(cell)[0] for cell in cells]
    # Contracts is the symbol at Bybit, and a count where there is another.
    has_count = roles.count("symbol") > 1 and "contracts" in map(str.lower, cells)
    has_size = has_count or any(role in ("size", "count", "value", "history") for role in roles)
    return has_size and "symbol" in roles


def _narrow(header: list[str]) -> list[str]:
    if len(header) > _MOST_COLUMNS:
        raise bad(f"it has over {_MOST_COLUMNS} columns.", "Keep only those of the positions.")
    return header


def _few(rows: Iterator[Any]) -> list[Any]:
    if len(found := list(islice(rows, MAX_ROWS + 1))) > MAX_ROWS:
        raise bad(f"it has over {MAX_ROWS:,} rows.", "Export open positions only, not a history.")
    return found


def _lines(text: str, delimiter: str) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(tidy := [" ".join(cell.split()) for cell in cells]):
                yield Line(f"line {reader.line_num}", tidy)
    except csv.Error:
        raise bad(f"line {reader.line_num} is not CSV.", "Save the sheet as CSV.") from None


def _from_csv(text: str) -> Table:
    """The header is the first row that, split by some delimiter, names a symbol and a size."""
    for delimiter in ",;\t|":
        lines, titles = _lines(text, delimiter), list[Line]()
        for line in islice(lines, _TITLE_ROWS):
            if _is_header(line.cells):
                return _with_body(Table(_narrow(line.cells), [], titles, delimiter), _few(lines))
            titles.append(line)
    raise bad("no header row was found.", f"{LAYOUT} Save a spreadsheet as CSV first. {OR_LIST}")


def _with_body(table: Table, lines: Sequence[Line]) -> Table:
    for line in lines:
        filled = [cell for cell in line.cells if cell]
        is_rule = not any(char.isalnum() for cell in filled for char in cell)
        if is_rule or line.cells == table.header or _TOTAL.match(filled[0]):
            continue
        # A lone cell is a footnote, unless it is a bare symbol.
        if filled[0].startswith("#") or (len(filled) == 1 and " " in filled[0]):
            table.notes.append(line)
        elif any(line.cells[len(table.header) :]):
            hint = "Put quotes around a number that holds a comma."
            raise bad(f"{line.place} has more cells than the header.", hint)
        else:
            table.rows.append(line)
    return table


def _from_json(text: str) -> Table:
    try:
        found = list(_lists(json.loads(text, parse_float=str, parse_int=str), "", {}))
    except ValueError, RecursionError:
        raise bad("it is not whole JSON.", "Give the exchange's reply as it came.") from None
    # Binance's account lists its assets beside its positions.
    found = [each for each in found if each[0] != " assets"]
    if len(found) != 1:
        problem = "it holds several lists." if found else "it holds no position with a size."
        raise bad(problem, f"Give one list of open positions. {OR_LIST}")
    ((path, records),) = found
    header = _narrow(list(dict.fromkeys(name for record in records for name in record)))
    rows = [
        Line(f"row {number}", [record.get(name, "") for name in header])
        for number, record in enumerate(records, 1)
    ]
    return Table(header, rows, [Line("the list's name", [path])])


def _lists(
    value: Any, path: str, shared: dict[str, str]
) -> Iterator[tuple[str, list[dict[str, str]]]]:
    """Each list of rows in a reply, with the keys that lead to it."""
    if isinstance(value, list):
        records = [shared | dict(_fields(each)) for each in _few(iter(value))]
        if any(_is_header(list(record)) for record in records):
            yield path, records
    elif isinstance(value, dict):
        if _is_header(list(value)):
            yield from _lists([value], path, shared)
            return
        # Bybit says beside the list what kind of instrument it holds.
        shared = {"category": str(value["category"])} if "category" in value else shared
        for key, inner in value.items():
            yield from _lists(inner, f"{path} {key}", shared)


def _fields(record: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in record.items() if isinstance(record, dict) else ():
        if isinstance(value, dict):
            yield from _fields(value, f"{prefix}{name}.")
        else:
            yield prefix + name, "" if value is None else " ".join(str(value).split())
