"""A period's books in tokens and in dollars, and as a file for an accountant."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from boros_mcp.notices import warn
from boros_mcp.portfolio.history import export
from boros_mcp.portfolio.history.cache import NEVER, Entry
from boros_mcp.portfolio.history.entries import DOLLARS, PENALTY
from boros_mcp.portfolio.history.ledger import Ledger, open_ledger, wait_for_indexer
from boros_mcp.portfolio.history.pnl import Explanation, TokenPnl, close_books
from boros_mcp.portfolio.history.prices import DailyPrices, collateral_prices
from boros_mcp.portfolio.history.vaults import MOVES
from boros_mcp.portfolio.positions import total_or_none
from boros_mcp.protocol.units import (
    DAY,
    WAD,
    Cash,
    Usd,
    amount_text,
    rounded_text,
    time_text,
    to_wad,
)
from boros_mcp.settings import Settings
from boros_mcp.venue.api.directory import Labels
from boros_mcp.venue.venue import Venue

COLUMNS = (
    *("time_utc", "type", "token", "amount", "fee", "amount_usd", "fee_usd", "usd_price"),
    *("price_source", "market_id", "market", "margin", "size", "status", "tx_hash"),
    *("rate", "funding_received", "fixed_paid"),
)
# The line of the statement that each kind's amount counts in, and the one for its fee.
_LINES: Mapping[str, tuple[str | None, str | None]] = {
    "opening_balance": ("opening_balance", None),
    "deposit": ("deposits", None),
    "withdraw": ("withdrawals", None),
    "gas_top_up": ("gas_top_ups", None),
    "settlement": ("carry", "settlement_fees"),
    "trade": ("realised_trades", "trading_fees"),
    PENALTY: (None, "liquidation_penalties"),
    "entrance_fee": ("entrance_fees", None),
    "unrealised_pnl": ("unrealised_pnl", None),
    "vault_pnl": ("vault_pnl", None),
    "vault_unrealised_pnl": ("vault_pnl", None),
    **dict.fromkeys(MOVES, (None, "vault_fees")),
    "remainder": ("remainder", None),
    "closing_balance": ("closing_balance", None),
}
_REALISED = ("carry", "realised_trades", "entrance_fees")
_PNL = (*_REALISED, "unrealised_pnl", "vault_pnl")
_TRANSFERS = ("deposits", "withdrawals", "other_transfers", "gas_top_ups")
_LEGS = ("funding_received", "fixed_paid")
_NAMES = (
    *filter(None, (name for pair in _LINES.values() for name in pair)),
    "other_transfers",
    *_LEGS,
)

Figures = dict[str, Usd | None]
_exact_price = lru_cache(to_wad)  # A day's rows share it.


class Row(NamedTuple):
    entry: Entry
    price: float | None
    is_known: bool = True

    @property
    def legs(self) -> tuple[Cash, ...]:
        """Of a settlement: the funding received and the fixed rate paid. A short's are negative."""
        entry = self.entry
        if entry.funding is None:
            return ()
        return entry.funding, Cash(entry.funding - entry.amount - entry.fee)

    def usd(self, amount: int) -> Usd | None:
        if not self.is_known or (amount and self.price is None):
            return None
        return Usd(amount * _exact_price(self.price or 0) // WAD)


class TokenStatement(NamedTuple):
    books: TokenPnl
    usd: Figures
    price_source: str | None
    rows: Sequence[Row]

    @property
    def legs(self) -> dict[str, Cash]:
        settled = [legs for row in self.rows if (legs := row.legs)]
        return {name: Cash(sum(legs[i] for legs in settled)) for i, name in enumerate(_LEGS)}

    @property
    def realised_pnl(self) -> Cash:
        return Cash(sum(getattr(self.books.pnl, name) for name in _REALISED))


class Statement(NamedTuple):
    since: int
    before: int
    explanation: Explanation
    by_token: tuple[TokenStatement, ...]
    total_usd: Figures
    path: Path


async def draw_up(
    venue: Venue, settings: Settings, owner: str, account_id: int, since: int, before: int
) -> Statement:
    head = await wait_for_indexer(venue, owner, before)
    async with open_ledger(venue, settings, owner, account_id) as ledger:
        ledger.warn_if_behind(head, before)
        labels = await export.exact_labels(venue, ledger)
        books = await close_books(venue, ledger, since, before)
        end = before if books.is_over else max(since, books.as_of) + 1
        entries = await asyncio.to_thread(_by_token, ledger, since, end if books.is_over else NEVER)
        # Nothing before the account's first entry needs a price.
        oldest = next(ledger.entries(), None)
    first = min(end, max(since, oldest.time if oldest else end)) - 1
    prices = await collateral_prices(venue, labels, first, end - 1)
    tokens = tuple(
        _of_token(each, entries[each.token_id], prices.get(each.token_id), since, end)
        for each in books.by_token
    )
    for token in tokens:
        if any(row.price is None and row.entry.amount for row in token.rows):
            warn(f"Boros lacks a past price of {token.books.collateral}, so some dollars are null.")
    names = (*_NAMES, "realised_pnl", "total_pnl", "price_change")
    total = {name: total_or_none(token.usd[name] for token in tokens) for name in names}
    days = f"{time_text(since)[:10]}-to-{time_text(end - 1)[:10]}"
    path = export.new_path(settings, f"statement-{owner[:8]}-{days}")
    gas = [Row(entry, 1.0) for entry in entries[DOLLARS] if entry.kind == "gas_fee"]
    await asyncio.to_thread(export.write_csv, path, COLUMNS, _lines(tokens, gas, labels))
    return Statement(since, end, books, tokens, total, path)


def _by_token(ledger: Ledger, since: int, before: int) -> defaultdict[int, list[Entry]]:
    by_token = defaultdict[int, list[Entry]](list)
    for entry in ledger.entries(since, before, daily=True):
        # Cash that moves to or from a vault is still the account's.
        kept = replace(entry, amount=Cash(0)) if entry.kind in MOVES else entry
        by_token[entry.token_id].append(kept)
    return by_token


def _of_token(
    books: TokenPnl, entries: Sequence[Entry], prices: DailyPrices | None, since: int, end: int
) -> TokenStatement:
    by_day = prices.by_day if prices else {}

    def value(kind: str, amount: Cash | None, time: int = end) -> Row:
        """At the price of the day that has just ended, so one period opens as the last closed."""
        entry = Entry(time, kind, books.token_id, amount or Cash(0))
        return Row(entry, by_day.get((time - 1) // DAY), amount is not None)

    changes = {
        "unrealised_pnl": books.pnl.unrealised_pnl,
        "vault_unrealised_pnl": books.pnl.vault_unrealised,
        "remainder": books.remainder,
    }
    rows = [
        value("opening_balance", books.opening_balance, since),
        *(Row(entry, by_day.get(entry.time // DAY)) for entry in entries),
        *(value(kind, amount) for kind, amount in changes.items() if amount != 0),
        value("closing_balance", books.closing_balance),
    ]
    parts: dict[str | None, list[Usd | None]] = defaultdict(list)
    for row in rows:
        line, fee_line = _LINES.get(row.entry.kind, ("other_transfers", None))
        parts[line].append(row.usd(row.entry.amount))
        parts[fee_line].append(row.usd(row.entry.fee))
        for name, leg in zip(_LEGS, row.legs, strict=False):
            parts[name].append(row.usd(leg))
    usd = {name: total_or_none(parts[name]) for name in _NAMES}
    usd["realised_pnl"] = total_or_none(usd[name] for name in _REALISED)
    usd["total_pnl"] = total_or_none(usd[name] for name in _PNL)
    moved = total_or_none(
        usd[n] for n in ("opening_balance", *_TRANSFERS, "total_pnl", "remainder")
    )
    closing = usd["closing_balance"]
    usd["price_change"] = None if moved is None or closing is None else Usd(closing - moved)
    return TokenStatement(books, usd, prices.source if prices else None, rows)


def _lines(tokens: Iterable[TokenStatement], gas: Sequence[Row], labels: Labels) -> Iterator[str]:
    """For each token, the amounts above its closing value add up to it, in dollars too."""

    def line(row: Row, token: str, source: str | None, usd: Usd | None) -> str:
        entry, fee_usd = row.entry, row.usd(row.entry.fee)
        cells = export.quoted(
            export.time_cell(entry.time),
            export.text_cell(entry.kind),
            export.text_cell(token),
            amount_text(entry.amount) if row.is_known else "",
            amount_text(entry.fee),
            *("" if each is None else rounded_text(each, 6) for each in (usd, fee_usd)),
            export.number_cell(row.price),
            source if row.price else "",
            entry.market_id,
            export.text_cell(labels.market(entry.market_id) if entry.market_id else ""),
            export.MARGIN[entry.is_cross],
            "" if entry.size is None else amount_text(entry.size),
            entry.status if row.is_known else "unknown",
        )
        legs = ",".join(map(amount_text, row.legs)) or ","
        rate = export.number_cell(entry.rate)
        return f"{cells},{export.id_cell(entry.tx_hash)},{rate},{legs}\r\n"

    for books, usd, source, rows in tokens:
        *during, closing = rows
        for row in during:
            yield line(row, books.collateral, source, row.usd(row.entry.amount))
        revalued = Row(replace(closing.entry, kind="price_change", amount=Cash(0)), None)
        yield line(revalued, books.collateral, None, usd["price_change"])
        yield line(closing, books.collateral, source, usd["closing_balance"])
    yield from (line(row, "USD", None, Usd(row.entry.amount)) for row in gas)
