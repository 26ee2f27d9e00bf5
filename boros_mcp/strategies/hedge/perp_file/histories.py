"""Refuses a record of the past, whose rows look like positions and are none."""

import re
from collections.abc import Sequence

from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.strategies.hedge.perp_file.headings import tells_of_history
from boros_mcp.strategies.hedge.perp_file.rows import Cell, Row, side_word
from boros_mcp.strategies.hedge.perp_file.table import bad

_ENDED = re.compile(
    r"(?i)closed|(partially.?)?filled|cancell?ed|expired|liquidated|pending|new|limit|"
    r"close (long|short)"
)
_TITLE = re.compile(r"(?i)history|\b(closed (positions|trades|p&?n?l)|open orders|fills)\b")


def refuse_history(rows: Sequence[Row]) -> None:
    for note in rows[0].notes if rows else ():
        if _TITLE.search(note.text):
            raise _history(f"{note.column.place} calls it so", note)
    first_seen: dict[tuple[str, ...], str] = {}
    for row in rows:
        for cell in row.cells:
            if _is_of_the_past(cell):
                raise _history(f"{row.place} shows that in {cell.column.place}", cell)
        if trace := _trace_of_a_trade(row):
            evidence = (
                f"{row.place} has a trade's figure in {trace.column.place}, and no mark price"
            )
            raise _history(evidence, trace)
        if not (time := row.first("time")):
            continue
        perp = tuple(cell.text for cell in row.all("venue", "account", "symbol", "side"))
        if first_seen.setdefault(perp, time.text) != time.text:
            raise _history(f"{row.place} repeats a perp at another time", time)


def _trace_of_a_trade(row: Row) -> Cell | None:
    """Lists of open positions have these columns too, but beside a mark price or the like."""
    if row.all("mark", "liquidation", "pnl"):
        return None
    traces = [cell for cell in row.all("realised") if cell.number]
    if not row.all("entry"):
        if any(side_word(cell.text) in ("buy", "sell") for cell in row.all("side")):
            traces += [cell for cell in row.cells if re.search("time|date|fee", cell.column.name)]
        traces += row.all("time") if row.all("trade") else []
    return next(iter(traces), None)


def _is_of_the_past(cell: Cell) -> bool:
    heading = cell.column.heading
    if heading == "info":  # ccxt's closed positions differ from its open ones only in there.
        return any(map(tells_of_history, re.findall(r"(\w+)['\"]:", cell.text)))
    if tells_of_history(heading):
        # A journal has such columns for open positions too, and leaves them empty.
        return cell.text.lower() not in ("0", "no", "false")
    if cell.column.name == "type" and cell.text.lower() == "market":
        return True
    return cell.column.role in ("side", "unknown") and bool(_ENDED.fullmatch(cell.text))


def _history(evidence: str, cell: Cell) -> InvalidParams:
    return bad(
        f"it is a history of trades, orders or closed positions: {evidence}.",
        "A history does not say what is held now. Give the open positions, from the exchange's "
        "Positions tab or its API, as csv or as perps.",
        value=cell.shown,
    )
