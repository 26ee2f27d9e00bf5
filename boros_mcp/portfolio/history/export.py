"""Writes entries as a CSV file for a spreadsheet."""

import asyncio
import csv
import io
import re
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from boros_mcp.files import replacing
from boros_mcp.portfolio.history.cache import Entry
from boros_mcp.portfolio.history.entries import DOLLARS
from boros_mcp.portfolio.history.ledger import Ledger, open_ledger, wait_for_indexer
from boros_mcp.portfolio.history.prices import DailyPrices, collateral_prices
from boros_mcp.protocol.text import clean
from boros_mcp.protocol.units import DAY, amount_text, time_text
from boros_mcp.settings import Settings
from boros_mcp.venue.api.directory import Labels
from boros_mcp.venue.venue import Venue

COLUMNS = (
    "time_utc",
    "type",
    "token",
    "amount",
    "fee",
    "market_id",
    "market",
    "margin",
    "size",
    "rate",
    "status",
    "usd_price",
    "price_source",
    "tx_hash",
    "event_id",
)
MARGIN = {None: "", True: "cross", False: "isolated"}
_HEX = re.compile("0x[0-9a-fA-F]{64}[0-9a-fx-]*")


class Export(NamedTuple):
    path: Path
    rows_by_type: Mapping[str, int]
    since: int | None  # The time of the first row.
    before: int
    tokens_without_price: tuple[str, ...]


async def export(
    venue: Venue, settings: Settings, owner: str, account_id: int, since: int, before: int
) -> Export:
    head = await wait_for_indexer(venue, owner, before)
    async with open_ledger(venue, settings, owner, account_id, since) as ledger:
        labels = await exact_labels(venue, ledger)
        first = next(ledger.entries(since, before), None)
        end = min(before, ledger.now, ledger.warn_if_behind(head, before))
        prices = await collateral_prices(venue, labels, first.time, end) if first else {}
        counts, unpriced = Counter[str](), set[int]()

        def counted() -> Iterator[Entry]:
            for entry in ledger.entries(since, before):
                counts[entry.kind] += 1
                if entry.token_id not in prices:
                    unpriced.add(entry.token_id)
                yield entry

        path = new_path(settings, f"{owner[:8]}-{time_text(ledger.now)[:10]}")
        await asyncio.to_thread(write_csv, path, COLUMNS, _lines(counted(), labels, prices))
    tokens = tuple(labels.token(i) for i in sorted(unpriced - {DOLLARS}))
    return Export(path, counts, first.time if first else None, end, tokens)


async def exact_labels(venue: Venue, ledger: Ledger) -> Labels:
    """A file must not carry stand-ins for names, so these may fail."""
    directory = venue.directory
    return Labels(
        *await asyncio.gather(directory.by_ids(ledger.market_ids), directory.collaterals())
    )


def new_path(settings: Settings, name: str) -> Path:
    return settings.home / "exports" / f"boros-{name}-{secrets.token_hex(5)}.csv"


def text_cell(text: str) -> str:
    """A spreadsheet reads what starts with anything but a letter as a formula, number or date."""
    text = clean(text, 200)
    return text if not text or text[0].isalpha() else f"'{text}"


def quoted(*cells: object) -> str:
    csv.writer(line := io.StringIO()).writerow(cells)
    return line.getvalue().removesuffix("\r\n")


def id_cell(text: str | None) -> str:
    if not text:
        return ""
    return text if _HEX.fullmatch(text) else quoted(text_cell(text))


def time_cell(seconds: int) -> str:
    """Spreadsheets take ISO 8601 for a time only without its T and zone."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(" ")[:19]


def number_cell(number: float | None) -> str:
    text = "" if number is None else repr(number)
    return f"{Decimal(text):f}" if "e" in text else text


def write_csv(path: Path, columns: Iterable[str], lines: Iterable[str]) -> None:
    """The file appears only once it is whole."""
    # Without the byte order mark, Excel reads UTF-8 as the local code page.
    with replacing(path) as raw, io.TextIOWrapper(raw, "utf-8-sig", newline="") as file:
        file.write(f"{quoted(*columns)}\r\n")
        file.writelines(lines)


def _lines(
    entries: Iterable[Entry], labels: Labels, prices: Mapping[int, DailyPrices]
) -> Iterator[str]:
    """The csv module takes half of an export's time if it sees every cell. Numbers need no
    quoting, and neighbouring rows share their text, so it quotes each text once.
    """
    recent = lru_cache(maxsize=256)

    @recent
    def what(kind: str, token_id: int) -> str:
        token = "USD" if token_id == DOLLARS else labels.token(token_id)
        return quoted(text_cell(kind), text_cell(token))

    @recent
    def where(fee: int, market_id: int | None, cross: bool | None, size: int | None) -> str:
        market = text_cell(labels.market(market_id) if market_id else "")
        held = "" if size is None else amount_text(size)
        return quoted(amount_text(fee), market_id, market, MARGIN[cross], held)

    @recent
    def priced(status: str | None, token_id: int, day: int) -> str:
        daily = prices.get(token_id)
        price = daily.by_day.get(day) if daily else None
        return quoted(status, number_cell(price), daily.source if daily and price else "")

    moment = recent(time_cell)
    for entry in entries:
        yield (
            f"{moment(entry.time)},{what(entry.kind, entry.token_id)},{amount_text(entry.amount)},"
            f"{where(entry.fee, entry.market_id, entry.is_cross, entry.size)},"
            f"{number_cell(entry.rate)},{priced(entry.status, entry.token_id, entry.time // DAY)},"
            f"{id_cell(entry.tx_hash)},{id_cell(entry.id)}\r\n"
        )
