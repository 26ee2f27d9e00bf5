"""From a file's rows to perps."""

import re
from collections.abc import Collection

from boros_mcp.protocol.text import clean, plain_symbol
from boros_mcp.protocol.units import Usd, to_raw
from boros_mcp.strategies.coins import is_venue
from boros_mcp.strategies.hedge import instruments
from boros_mcp.strategies.hedge.perp_file import sizes
from boros_mcp.strategies.hedge.perp_file.histories import refuse_history
from boros_mcp.strategies.hedge.perp_file.rows import Cell, Row, rows_of
from boros_mcp.strategies.hedge.perp_file.sides import side_of
from boros_mcp.strategies.hedge.perp_file.table import LAYOUT, bad, read_table
from boros_mcp.strategies.hedge.position import Perp

_VENUES = "Binance Bitget Bybit Deribit Gate Hyperliquid KuCoin Lighter MEXC OKX"
_DOLLAR_COINS = ("USDT", "USDC")


def read_perps(text: str, default_venue: str | None) -> list[Perp]:
    """One for each row with a size, in the file's order."""
    rows = rows_of(read_table(text))
    refuse_history(rows)
    symbols = {_symbol_at_venue(row) for row in rows}
    perps = [perp for row in rows if (perp := _perp(row, default_venue, symbols))]
    if not perps:
        raise bad("it holds no position with a size.", LAYOUT)
    return perps


def _symbol_at_venue(row: Row) -> tuple[str, str]:
    venue, symbol = row.first("venue"), row.first("symbol")
    return venue.text.upper() if venue else "", symbol.text.upper() if symbol else ""


def _is_spot(row: Row, symbols: Collection[tuple[str, str]]) -> bool:
    """People write ETH/USDT for the perp, but not where the perps are written ETH/USDT:USDT."""
    venue, symbol = _symbol_at_venue(row)
    beside = [other for there, other in symbols if there == venue]
    if re.fullmatch(r"\w+-USD[TC]", symbol):
        is_okx = row.all("symbol")[0].column.name == "instid"
        return is_okx or any(other.endswith("-SWAP") for other in beside)
    is_pair = re.fullmatch(r"\w+/USD[TC]", symbol)
    return bool(is_pair) and any("/" in other and ":" in other for other in beside)


def _perp(row: Row, default_venue: str | None, symbols: Collection[tuple[str, str]]) -> Perp | None:
    symbol, size = row.first("symbol"), row.first("size", "count", "value")
    # A second bare size may be a value, so it does not stand in for an empty first one.
    first = min((column.rank for column in row.columns if column.role == "size"), default=0)
    if not symbol or not size or (size.column.role == "size" and size.column.rank != first):
        raise row.refusal(f"{row.place} lacks a symbol or a size", "Fill it in, or delete it.")
    if not sizes.number_in(row, size):
        return None
    perp, cells = _instrument(row, _venue(row, default_venue), symbol)
    if _is_spot(row, symbols):
        perp = perp._replace(obstacle=instruments.SPOT)
    if not perp.obstacle:
        (sign, sides), held = side_of(row), sizes.held(row, perp.contract.coin)
        if held.size >= 10**15:
            raise row.refusal(f"the size on {row.place} is too large", "Check its multiplier.")
        perp = perp.holding(sign * to_raw(round(held.size, 18)), in_dollars=held.in_dollars)
        perp = perp._replace(stated_value=Usd(to_raw(held.unchecked_value)))
        cells += [*sides, *held.cells]
    shown = dict.fromkeys(cell.shown for cell in cells)
    return perp._replace(place=row.place, read_from="; ".join(shown))


def _venue(row: Row, default: str | None) -> str:
    if cell := row.first("venue"):
        return clean(cell.text)
    if not default:
        raise bad(f"{row.place} names no venue.", "Pass venue, such as Binance.")
    for cell in (*row.others, *row.notes):
        words = re.findall("[a-z]+", cell.text.lower())
        named = [venue for venue in _VENUES.split() if venue.lower() in words]
        if named and not any(is_venue(default, venue) for venue in named):
            raise row.doubt("venue", cell, "Give each row its venue, in a column headed venue.")
    return clean(default)


def _instrument(row: Row, venue: str, symbol: Cell) -> tuple[Perp, list[Cell]]:
    """Another column may name it more fully, or say that it is no ordinary perp."""
    perp, cells = instruments.named(venue, clean(symbol.text)), [symbol]
    coin = perp.contract.coin
    settled = row.all("settlement")
    for cell in (*row.others, *settled, *row.all("expiry")):
        word, quote = plain_symbol(cell.text), perp.contract.quote
        if cell.column.role == "expiry":
            is_dated = cell.number != 0 and "PERP" not in word
            told = perp._replace(obstacle=instruments.DATED) if is_dated else perp
        elif obstacle := instruments.obstacle_in(cell.text):
            told = perp._replace(obstacle=obstacle)
        elif cell in settled and word == coin and quote not in _DOLLAR_COINS:
            told = perp._replace(obstacle=instruments.COIN_MARGINED)
        elif word in _DOLLAR_COINS and (quote is None or (cell in settled and quote != "USD")):
            told = perp._replace(contract=perp.contract._replace(quote=word))
        elif re.fullmatch(rf"(\w+:)?{re.escape(coin)}(USD|PERP|[-_/])\S*", word):
            told = instruments.named(venue, clean(cell.text))
            told = told if told.contract.quote or told.obstacle else perp
        else:
            continue
        if told == perp or perp.obstacle:
            continue
        if quote and not told.obstacle and told.contract != perp.contract:
            problem = f"{row.place} names two instruments"
            raise row.refusal(problem, "Keep only the perp's own symbol.", symbol, cell)
        perp = told
        cells.append(cell)
    return perp, cells
