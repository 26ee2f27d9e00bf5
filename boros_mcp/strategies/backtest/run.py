"""One backtest from start to end: choose, download, parse, replay and report."""

import asyncio
import calendar
import os
import re
import time
from collections.abc import Coroutine, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from boros_mcp.files import private_directory, replacing
from boros_mcp.protocol.errors import BorosError, InvalidParams
from boros_mcp.protocol.text import plain_symbol, words_in
from boros_mcp.protocol.units import DAY
from boros_mcp.strategies.backtest import tables
from boros_mcp.strategies.backtest.findings import Findings, Progress
from boros_mcp.strategies.backtest.question import Question, Terms
from boros_mcp.strategies.backtest.replay import Case, Replay, replay
from boros_mcp.strategies.backtest.report import report
from boros_mcp.venue.api.directory import Directory
from boros_mcp.venue.api.kinds import is_meant, plain_venue
from boros_mcp.venue.archive import Archive, ArchivedMarket, Folder

_MONTHS = {month.lower(): month[:3].lower() for month in calendar.month_name}
_BATCH_BYTES = 8 * 2**20  # Some 250,000 rows, which bounds memory whatever the archive's size.
_TERMS_SECONDS = 120  # How long an answer is repeated without asking the API for parameters.
_WORKERS = min(4, os.cpu_count() or 1)
_QUOTE_CURRENCY = re.compile("(usdt|usdc|usd)$")
_FILLERS = {"all", "every", "market", "markets", "on", "the", "funding"}


async def run(
    question: Question,
    source: Folder,
    directory: Directory,
    cache: Path,
    exports: Path,
    progress: Progress,
) -> Findings:
    private_directory(cache)
    markets = _chosen(question, await source.markets())
    name = tables.digest(question, markets, source.root)
    kept, file = cache / "answers" / f"{name}.json", exports / f"backtest-{name[:8]}.csv"
    answer = None
    with suppress(OSError, ValueError):
        answer = Findings.model_validate_json(kept.read_bytes()) if file.exists() else None
    if answer and not 0 <= time.time() - answer.terms_read_at < _TERMS_SECONDS:
        current = tables.digest(await _terms(question, markets, directory))
        answer = answer if answer.terms == current else None
    if answer is None:
        columns = cache / "columns" / tables.digest(source.root)
        # The files are parsed while the API answers, or fails to.
        lookup = asyncio.create_task(_terms(question, markets, directory))
        try:
            replayed = await _replay(question, source, markets, lookup, columns, progress)
        finally:
            lookup.cancel()
        private_directory(exports)
        terms = tables.digest(lookup.result())
        answer = await asyncio.to_thread(report, question, markets, replayed, file, terms)
        with replacing(kept) as opened:
            opened.write(answer.model_dump_json().encode())
    is_stale = isinstance(source, Archive) and source.is_stale
    return answer.model_copy(update={"file": file, "is_stale": is_stale})


def _fits(words: list[str], market: ArchivedMarket) -> bool:
    """BTC fits BTCUSDT, and March 2026 a maturity of 27MAR2026."""
    *names, date = words_in(market.symbol)
    known = {*names, *(_QUOTE_CURRENCY.sub("", name) for name in names)}
    known |= {date, date[-4:], date[-7:-4], date[:-7]}
    known |= {"spread", "minus"} if market.kind.is_spread else set()
    return all(known & {word, plain_venue(word), _MONTHS.get(word)} for word in words)


def _chosen(question: Question, archived: list[ArchivedMarket]) -> list[ArchivedMarket]:
    if not archived and question.folder:
        raise InvalidParams(
            "folder",
            "it holds no archive files.",
            hint="Lay it out as settlement/10-HYPERLIQUID-BTC-31OCT2025/2025-10.ndjson.zip, "
            "with market-data/ beside settlement/.",
        )
    words, ids = (
        [w for w in words_in(question.words) if w not in _FILLERS],
        set(question.market_ids),
    )
    asked = (m for m in archived if (m.market_id in ids if ids else is_meant(m.kind, words)))
    chosen = [market for market in asked if _fits(words, market)]
    if (missing := ids - {market.market_id for market in archived}) or not chosen:
        what = f"market {min(missing)}" if missing else "market that fits"
        raise BorosError(
            "MARKET_NOT_FOUND",
            f"The archive has no {what}.",
            hint="Name a venue and an asset from details.feeds, or for a spread both venues, in "
            "their order. The archive lags by a few days.",
            feeds=sorted({market.symbol.rpartition("-")[0] for market in archived})[:60],
        )
    return chosen


async def _terms(
    question: Question, markets: list[ArchivedMarket], directory: Directory
) -> list[Terms]:
    labels, terms = await directory.labels([market.market_id for market in markets]), []
    otherwise = Terms()
    if question.terms_like is not None:
        otherwise = Terms.borrowed_from(await directory.market(question.terms_like))
    for market in markets:
        listing = labels.markets.get(market.market_id)
        # A folder may come from another network, where the id means another market.
        if listing is None or listing.maturity // DAY != market.maturity // DAY:
            terms.append(otherwise)
            continue
        terms.append(Terms.of(listing, labels.token(listing.token_id)))
    tokens = {plain_symbol(each.collateral or "") for each in terms}
    if question.unit not in ("yu", "usd") and tokens != {plain_symbol(question.unit)}:
        raise InvalidParams(
            "size",
            f"{question.unit!r} is not known to be the collateral of every market chosen.",
            hint="Give the size in dollars, such as '$100k', or in YU as a plain number.",
        )
    return terms


def _batches(markets: Sequence[ArchivedMarket]) -> Iterator[range]:
    first = size = 0
    for end, market in enumerate(markets, 1):
        size += sum(file.size for files in market.files.values() for file in files)
        if size >= _BATCH_BYTES or end == len(markets):
            yield range(first, end)
            first, size = end, 0


async def _replay(
    question: Question,
    source: Folder,
    markets: list[ArchivedMarket],
    lookup: asyncio.Task[list[Terms]],
    columns: Path,
    progress: Progress,
) -> Replay:
    workers, batches_in_hand = asyncio.Semaphore(_WORKERS), asyncio.Semaphore(2)
    progress.total = len(markets)

    async def load(number: int) -> tables.Tables:
        await source.fetch(markets[number])
        async with workers:
            loaded = await asyncio.to_thread(tables.load, source, markets[number], columns)
        progress.done += 1
        return loaded

    async def batch(numbers: range) -> Replay:
        async with batches_in_hand:
            loaded, terms = await _all(map(load, numbers)), await lookup
            cases = [
                Case(markets[n], terms[n], own) for n, own in zip(numbers, loaded, strict=True)
            ]
            return await asyncio.to_thread(replay, question, cases)

    parts = await _all(map(batch, _batches(markets)))
    return Replay(*(pl.concat(frames) for frames in zip(*parts, strict=True)))


async def _all[T](work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Like gather, but the first failure ends the rest."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in work]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]
