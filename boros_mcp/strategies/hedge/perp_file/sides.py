"""Whether a row is long or short."""

import re

from boros_mcp.strategies.hedge.perp_file.headings import SIGNED, letters, unit_in
from boros_mcp.strategies.hedge.perp_file.rows import Cell, Row, side_word, sign_in

_NETTED = ("both", "net", "oneway")  # One position a perp, whose size has the sign.
_BYBIT_CODES = {"1": 1, "2": -1}
_ADD_SIDE = "Give each row long or short, in a column headed side."


def side_of(row: Row) -> tuple[int, list[Cell]]:
    """The sign, and the cells that state it. Everything in the row must agree."""
    stated = [(sign, cell) for cell in row.all("side") if (sign := _stated(row, cell))]
    stated += [(_BYBIT_CODES[c.text], c) for c in row.all("side code") if c.text in _BYBIT_CODES]
    sizes = row.all("size", "count", "value")
    negative = [cell for cell in sizes if (cell.number or 0) < 0]
    cells, signs = [cell for _, cell in stated], {sign for sign, _ in stated}
    if 1 in signs and negative:
        problem = f"{row.place} is long with a negative size"
        raise row.refusal(problem, "Correct the side or the sign.", *cells, *negative)
    if not (signs := signs or ({-1} if negative else set())):
        _require_long(row, sizes[0])
    sign = max(signs, default=1)
    against = [cell for cell in row.others if len(cell.text) > 1 and sign_in(cell.text) == -sign]
    if len(signs) > 1 or against:
        problem = f"{row.place} says both long and short"
        raise row.refusal(problem, "Keep only the perp's own side.", *cells, *against)
    return sign, cells or negative[:1]


def _stated(row: Row, cell: Cell) -> int | None:
    if (sign := sign_in(cell.text)) or side_word(cell.text) in _NETTED:
        return sign
    what = "a number" if cell.amount else "not long or short"
    raise row.refusal(f"the side on {row.place} is {what}", "Write long or short.", cell)


def _require_long(row: Row, size: Cell) -> None:
    """A positive size is a long only where a short would have been negative."""
    column = size.column
    if column.name in SIGNED or letters(unit_in(column.heading)) == "signed":
        return
    # Exchanges sign a size, but seldom a value or a count of contracts.
    if column.role != "size":
        raise row.refusal(f"{row.place} has a value but no side", _ADD_SIDE)
    if not row.all("side") and any(each.role == "side" for each in row.columns):
        raise row.refusal(f"{row.place} has no side", _ADD_SIDE)
    for cell in (*row.all("unknown"), *row.notes):
        is_spoken = re.search(r"(?i)short|\bs(ell|old)\b", f"{cell.column.heading} {cell.text}")
        is_code = cell.number in (None, -1, 0, 1, 2) and cell.column.role != "note"
        if is_spoken or (is_code and not column.has_negatives and sign_in(cell.text) != 1):
            raise row.doubt("side", cell, _ADD_SIDE)
    # Hyperliquid's screen, for one, tells the side by colour.
    mark, entry, pnl = row.figure("mark"), row.figure("entry"), row.figure("pnl")
    liquidation, price = row.figure("liquidation"), mark or entry
    gains_in_a_fall = mark and entry and pnl and pnl * (mark - entry) < 0
    if gains_in_a_fall or (liquidation and price and liquidation > price):
        problem = f"{row.place} has no side, and its figures are those of a short"
        raise row.refusal(problem, _ADD_SIDE, *row.all("mark", "entry", "liquidation", "pnl"))
