"""A market's archive files as columns, parsed once and kept."""

import codecs
import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import polars as pl

from boros_mcp.files import replacing
from boros_mcp.venue.archive import QUOTES, SETTLEMENTS, ArchivedMarket, BadArchive, File, Folder
from boros_mcp.version import __version__

MAX_ROWS = 5_000_000  # Of one kind in one market: centuries of hourly rows.
SCHEMAS = {
    SETTLEMENTS: pl.Schema({"timestamp": pl.Int64, "settlementApr": pl.Float64}),
    QUOTES: pl.Schema(
        {"timestamp": pl.Int64}
        | dict.fromkeys(("markApr", "bestBid", "bestAsk", "notionalOI"), pl.Float64)
    ),
}
_LATEST_TIME = 2**32
_PARSE_BYTES = 8 * 2**20


class Tables(NamedTuple):
    settlements: pl.DataFrame
    quotes: pl.DataFrame


def digest(*parts: object) -> str:
    """Names a cached file. No release reads what another has cached."""
    return hashlib.sha256(repr((__version__, parts)).encode()).hexdigest()[:16]


def load(source: Folder, market: ArchivedMarket, cache: Path) -> Tables:
    return Tables(*(_table(source, market, kind, cache) for kind in SCHEMAS))


def _table(source: Folder, market: ArchivedMarket, kind: str, cache: Path) -> pl.DataFrame:
    files, folder = market.files[kind], cache / str(market.market_id)
    kept = folder / f"{kind}-{digest(files)}.arrow"
    with suppress(OSError, pl.exceptions.PolarsError):
        return pl.read_ipc(kept.read_bytes())
    table = _parsed(source, files, kind)
    for outdated in folder.glob(f"{kind}-*.arrow"):
        outdated.unlink(missing_ok=True)
    with replacing(kept) as file:
        table.write_ipc(file)
    return table


def _parsed(source: Folder, files: list[File], kind: str) -> pl.DataFrame:
    parts, count = [], 0
    for pieces in _gathered(source, files):
        try:
            parts.append(_rows(pieces[0][0], b"\n".join(chunk for _, chunk in pieces), kind))
        except BadArchive:
            for file, chunk in pieces:  # To name the file at fault.
                _rows(file, chunk, kind)
            raise
        if (count := count + parts[-1].height) > MAX_ROWS:
            raise BadArchive(pieces[-1][0].path, f"its market has more than {MAX_ROWS:,} rows")
    table = pl.concat(parts or [SCHEMAS[kind].to_frame()], rechunk=True)
    return table if table["timestamp"].is_sorted() else table.sort("timestamp", maintain_order=True)


def _gathered(source: Folder, files: list[File]) -> Iterator[list[tuple[File, bytes]]]:
    """Months are small, and parsing several together takes a quarter less time."""
    pieces, size = [], 0
    for file in files:
        for chunk in source.chunks(file):
            pieces.append((file, chunk.removeprefix(codecs.BOM_UTF8)))
            if (size := size + len(chunk)) >= _PARSE_BYTES:
                yield pieces
                pieces, size = [], 0
    if pieces:
        yield pieces


def _rows(file: File, chunk: bytes, kind: str) -> pl.DataFrame:
    schema = SCHEMAS[kind]
    try:
        rows = schema.to_frame() if chunk.isspace() else pl.read_ndjson(chunk, schema=schema)
    except pl.exceptions.PolarsError:
        raise BadArchive(file.path, "it is not one JSON object of numbers on each line") from None
    times, rates = rows.to_series(0), rows.to_series(1)
    for required in (times, rates):
        if required.has_nulls():
            raise BadArchive(file.path, f"a row has no number for {required.name}")
    if not times.is_between(0, _LATEST_TIME, closed="none").all():
        raise BadArchive(file.path, "a timestamp is not in Unix seconds")
    return rows
