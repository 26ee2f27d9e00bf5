"""How much a row holds, and in what unit."""

import re
from fractions import Fraction
from typing import Literal, NamedTuple

from boros_mcp.protocol.text import plain_symbol
from boros_mcp.strategies.hedge.perp_file.headings import IN_COINS, letters, unit_in
from boros_mcp.strategies.hedge.perp_file.rows import Cell, Row
from boros_mcp.strategies.hedge.position import FAR_APART, apart

Unit = Literal["coins", "dollars", "contracts"]
_DOLLARS = ("$", "USD", "USDT", "USDC")
_CONTRACTS = re.compile(r"(?i)\b(cont|cts?|[ck]ontra[ck]?t(s|e|os|ti)|lots?)\b|[张張枚]")
_OF_A_UNIT = re.compile("(?i)size|mult|fa[ck]tor|scale|lot|ct?val")
_GIVE_COINS = "Give the size in coins or dollars, with its unit, as in 0.5 BTC."
_IN_CONTRACTS = "Contracts differ by venue: give coins, or add a contractSize column."


class Held(NamedTuple):
    size: Fraction  # Without its sign.
    in_dollars: bool
    cells: list[Cell]  # That it rests on.
    unchecked_value: Fraction = Fraction()  # In dollars, where the row has no price to check by.


def number_in(row: Row, cell: Cell) -> Fraction:
    """Of a cell that a size rests on, where no doubt is allowed."""
    if (found := cell.amount) is None:
        problem, hint = "is not a number", "Write it as 1234.5, and negative for a short."
    elif found.is_ambiguous:
        problem, hint = "could have decimals or thousands", "Write it as 1500 or as 1.5."
    elif abs(found.number) >= 10**15:
        problem, hint = "is too large", "Sizes must be below 10^15."
    else:
        return found.number
    raise row.refusal(f"the size on {row.place} {problem}", hint, cell)


def unit_of(row: Row, cell: Cell, coin: str) -> Unit | None:
    """What the cell, its heading and a column of units state. None if they are all silent."""
    column, found = cell.column, cell.amount
    words = [found.unit if found else "", unit_in(column.heading)]
    words += [unit.text for unit in row.all("unit") if cell is row.first("size")]
    units: set[Unit] = set()
    for word in words:
        if plain_symbol(word) in _DOLLARS:
            units.add("dollars")
        elif plain_symbol(word) == coin or letters(word) in ("coin", "coins", "base"):
            units.add("coins")
        elif _CONTRACTS.search(word) or letters(word) == "contract":
            units.add("contracts")
        elif word and letters(word) not in ("signed", "units"):
            problem = f"the size on {row.place} is neither in its coin nor in dollars"
            raise row.refusal(problem, _GIVE_COINS, cell)
    if len(units) > 1:
        raise row.refusal(f"the size on {row.place} has two units", _GIVE_COINS, cell)
    if units:
        return units.pop()
    if column.role == "size":
        return "coins" if column.name in IN_COINS else None
    if column.role == "count":
        return "contracts"
    return None if column.name == "value" else "dollars"


def held(row: Row, coin: str) -> Held:
    """The other sizes and values in the row must bear it out."""
    cell, *others = row.all("size", "count", "value")
    size, unit = abs(number_in(row, cell)), unit_of(row, cell, coin)
    if unit is None and cell.column.role == "value":
        raise row.refusal(f"the value on {row.place} has no unit", _GIVE_COINS, cell)
    multiplier = row.first("multiplier")
    readings: dict[Unit, Held] = {
        "coins": Held(size, False, [cell]),
        "dollars": Held(size, True, [cell]),
    }
    if multiplier and (factor := number_in(row, multiplier)) > 0:
        readings["contracts"] = Held(size * factor, False, [cell, multiplier])
    if unit == "contracts" and unit not in readings:
        stated = [other for other in others if unit_of(row, other, coin) in ("coins", "dollars")]
        if not stated:
            problem = f"the size on {row.place} is neither in its coin nor in dollars"
            raise row.refusal(problem, _IN_CONTRACTS, cell)
        in_dollars = unit_of(row, stated[0], coin) == "dollars"
        return Held(abs(number_in(row, stated[0])), in_dollars, [cell, stated[0]])
    # A second bare size is a value unless it repeats the first: Binance's Amount is one.
    values = [
        other
        for other in others
        if other.number
        and (other.column.role == "value" or abs(other.number) != size)
        and other.column.role != "count"
    ]
    if values:
        return _borne_out(row, {unit: readings[unit]} if unit else readings, values[0], coin)
    if unit is None:
        counts = {abs(count.number or Fraction()) for count in row.all("count")}
        if "contracts" in readings and any(count * factor == size for count in counts):
            return readings["coins"]
        if size in counts or readings.get("contracts", readings["coins"]).size != size:
            problem = f"the size on {row.place} could be in coins or contracts"
            raise row.refusal(problem, "Head its column contracts, or coins.", cell)
        _require_no_other_unit(row)
    return readings[unit or "coins"]


def _borne_out(row: Row, readings: dict[Unit, Held], cell: Cell, coin: str) -> Held:
    """The reading that comes nearest to the row's value."""
    value, price = abs(cell.number or Fraction()), row.figure("mark", "entry")
    in_coins = unit_of(row, cell, coin) == "coins"

    def distance(reading: Held) -> Fraction:
        if reading.in_dollars is not in_coins:
            return apart(reading.size, value)
        rate = abs(price or Fraction(1))
        return apart(reading.size / rate if in_coins else reading.size * rate, value)

    if not price:
        for reading in readings.values():
            if reading.in_dollars is not in_coins and distance(reading) < Fraction(101, 100):
                return reading._replace(cells=[*reading.cells, cell])
        reading = readings.get("contracts") or next(iter(readings.values()))
        if not reading.in_dollars and not in_coins:
            return reading._replace(cells=[*reading.cells, cell], unchecked_value=value)
        if reading.in_dollars and in_coins:
            return reading  # Both state their units.
    elif distance(best := min(readings.values(), key=distance)) < FAR_APART:
        return best._replace(cells=[*best.cells, cell])
    problem = f"the size on {row.place} does not match the row's value, so its unit is in doubt"
    raise row.refusal(problem, _IN_CONTRACTS, *row.all("size", "count", "value"))


def _require_no_other_unit(row: Row) -> None:
    for cell in (*row.others, *row.notes):
        in_words = _CONTRACTS.search(cell.text) or re.search(r"(?i)\bin (usd|dollars)", cell.text)
        # Contracts come in powers of ten.
        is_factor = cell.number not in (None, 0, 1) and (
            _OF_A_UNIT.search(cell.column.heading)
            or re.fullmatch(r"(1/)?10+", str(cell.number))
            or _CONTRACTS.search(cell.column.heading)
        )
        if in_words or is_factor or plain_symbol(cell.text) in _DOLLARS:
            raise row.doubt("unit", cell, _GIVE_COINS)
