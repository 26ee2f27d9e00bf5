"""Boros's public archive of monthly files: finding, downloading and unpacking them."""

import asyncio
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, NamedTuple

import aiohttp

from boros_mcp.files import replacing
from boros_mcp.protocol.errors import BorosError
from boros_mcp.venue.api.kinds import Kind, kind_of_symbol
from boros_mcp.venue.http import TIMEOUT_SECONDS, Http, NoReply, Reply
from boros_mcp.venue.retry import pausing, retried

SETTLEMENTS, QUOTES = "settlement", "market-data"
# A month of one market is some 30 KiB, and 250 KiB unpacked.
MAX_FILE_BYTES = 256 * 2**20
MAX_UNPACKED_BYTES = 2**30
MAX_DOWNLOAD_BYTES = 4 * 2**30
_CHUNK_BYTES = 16 * 2**20
_MAX_LINE_BYTES = 2**16
_PARALLEL_DOWNLOADS = 8
_RETRY_SECONDS = (0.3, 0.6)
# zipfile lets through whatever a damaged name, offset or flag causes.
_UNREADABLE = (
    OSError,
    EOFError,
    OverflowError,
    RuntimeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)

# Only such a path is ever requested or written, so none can leave the cache or name another host.
_PATH = re.compile(
    r"(?P<kind>settlement|market-data)/"
    r"(?P<id>\d{1,8})-(?P<symbol>[A-Za-z0-9][\w.:+-]{0,60}-(?P<date>\d\d?[A-Za-z]{3}\d{4}))/"
    r"\d{4}-\d\d\.ndjson(\.zip)?",
    re.ASCII,
)


class BadArchive(BorosError):
    def __init__(self, path: str, problem: str) -> None:
        super().__init__(
            "BAD_ARCHIVE",
            f"An archive file cannot be used: {problem}.",
            hint="Replace the file in details.file, or leave its market out.",
            file=path,
        )


def _unavailable(reason: NoReply) -> BorosError:
    return BorosError(
        "API_UNAVAILABLE",
        f"Boros's archive gave no usable answer: {reason}.",
        hint=reason.hint
        or "Try again: finished downloads are kept. Or pass a folder of archive files.",
    )


class File(NamedTuple):
    path: str  # Within the archive.
    size: int
    modified: int = 0  # Known in a folder only.


@dataclass
class ArchivedMarket:
    market_id: int
    symbol: str
    maturity: int
    files: dict[str, list[File]] = field(default_factory=lambda: {SETTLEMENTS: [], QUOTES: []})

    @property
    def kind(self) -> Kind:
        return kind_of_symbol(self.symbol)


def _markets(files: Iterable[File]) -> list[ArchivedMarket]:
    markets: dict[int, ArchivedMarket] = {}
    for file in sorted(files):
        if not (parts := _PATH.fullmatch(file.path)):
            continue
        if (market := markets.get(int(parts["id"]))) is None:
            try:
                date = datetime.strptime(parts["date"], "%d%b%Y").replace(tzinfo=UTC)
            except ValueError:
                continue
            market = ArchivedMarket(int(parts["id"]), parts["symbol"], int(date.timestamp()))
            markets[market.market_id] = market
        of_kind = market.files[parts["kind"]]
        # Boros's docs unzip files in place, which leaves both forms side by side.
        if not (of_kind and f"{of_kind[-1].path}.zip" == file.path):
            of_kind.append(file)
    return sorted(markets.values(), key=lambda market: (market.maturity, market.market_id))


class Folder:
    """Archive files on disk, laid out as on the server."""

    def __init__(self, root: Path) -> None:
        self.root = root

    async def markets(self) -> list[ArchivedMarket]:
        return await asyncio.to_thread(lambda: _markets(self._files()))

    async def fetch(self, market: ArchivedMarket) -> None:
        """Makes the market's files readable."""

    def chunks(self, file: File) -> Iterator[bytes]:
        """The file's NDJSON, in pieces of whole lines."""
        try:
            with self._opened(file) as stream:
                unpacked = 0
                while chunk := stream.read(_CHUNK_BYTES):
                    rest = stream.readline(_MAX_LINE_BYTES)
                    if len(rest) == _MAX_LINE_BYTES:
                        raise BadArchive(file.path, "a line is longer than 64 KiB")
                    if (unpacked := unpacked + len(chunk)) > MAX_UNPACKED_BYTES:
                        raise BadArchive(file.path, "it is larger than 1 GiB")
                    yield chunk + rest
        except _UNREADABLE:
            self._discard(file)
            raise BadArchive(file.path, "it is damaged or cannot be read") from None

    def _local(self, file: File) -> Path:
        return self.root / file.path

    def _discard(self, file: File) -> None:
        """A user's own files are left alone."""

    @contextmanager
    def _opened(self, file: File) -> Iterator[IO[bytes]]:
        if not file.path.endswith(".zip"):
            with self._local(file).open("rb") as stream:
                yield stream
            return
        with zipfile.ZipFile(self._local(file)) as packed:
            # macOS adds a hidden twin of each file that it packs.
            members = [
                member
                for member in packed.infolist()
                if not member.is_dir() and not member.filename.startswith("__MACOSX/")
            ]
            if len(members) != 1:
                raise BadArchive(file.path, f"it holds {len(members)} files, not one")
            if members[0].file_size > MAX_UNPACKED_BYTES:
                raise BadArchive(file.path, "it unpacks to more than 1 GiB")
            # The other methods unpack without a bound on memory.
            if members[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise BadArchive(file.path, "it is not an ordinary ZIP")
            with packed.open(members[0]) as stream:
                yield stream

    def _files(self) -> Iterator[File]:
        for kind in (SETTLEMENTS, QUOTES):
            for folder in (self.root / kind).glob("*/"):
                with os.scandir(folder) as entries:
                    for entry in filter(os.DirEntry.is_file, entries):
                        about = entry.stat()
                        path = f"{kind}/{folder.name}/{entry.name}"
                        yield File(path, about.st_size, about.st_mtime_ns)


class Archive(Folder):
    """The server's files, each downloaded once, and again when the manifest says that it grew."""

    def __init__(self, http: Http, url: str, cache: Path) -> None:
        super().__init__(cache)
        self.is_stale = False
        self._http = http
        self._url = url.rstrip("/")
        self._slots = asyncio.Semaphore(_PARALLEL_DOWNLOADS)
        self._bytes_left = MAX_DOWNLOAD_BYTES

    async def markets(self) -> list[ArchivedMarket]:
        """Without the server, those of the last manifest seen."""
        kept = self.root / "files.json"
        try:
            reply = await self._http.request("GET", f"{self._url}/files.json", repeatable=True)
            markets = _markets(_listed(reply))
        except NoReply as error:
            if not kept.exists():
                raise _unavailable(error) from None
            self.is_stale = True
            return _markets(_listed(Reply(200, {}, kept.read_bytes())))
        with replacing(kept) as copy:
            copy.write(reply.body)
        return markets

    async def fetch(self, market: ArchivedMarket) -> None:
        files = (file for of_kind in market.files.values() for file in of_kind)
        due = [file for file in files if not self._is_kept(file)]
        for outcome in await asyncio.gather(*map(self._download, due), return_exceptions=True):
            if outcome is not None:
                raise outcome

    def _local(self, file: File) -> Path:
        return self.root / file.path.replace(":", "_")  # Windows allows no colon.

    def _discard(self, file: File) -> None:
        self._local(file).unlink(missing_ok=True)

    def _is_kept(self, file: File) -> bool:
        local = self._local(file)
        return local.exists() and local.stat().st_size == file.size

    async def _download(self, file: File) -> None:
        if file.size > MAX_FILE_BYTES:
            raise BadArchive(file.path, "it is larger than 256 MiB")
        async with self._slots:
            try:
                return await retried(lambda: self._stream(file), NoReply, pausing(_RETRY_SECONDS))
            except NoReply as failure:
                raise _unavailable(failure) from None

    async def _stream(self, file: File) -> None:
        patience = aiohttp.ClientTimeout(sock_connect=TIMEOUT_SECONDS, sock_read=TIMEOUT_SECONDS)
        async with self._http.open("GET", f"{self._url}/{file.path}", timeout=patience) as response:
            if response.status != 200:
                page = await response.content.read(4096)
                Reply(response.status, response.headers, page).raise_if_blocked()
                raise NoReply(f"HTTP {response.status}")
            with replacing(self._local(file)) as copy:
                async for piece in response.content.iter_any():
                    self._bytes_left -= copy.write(piece)
                    if copy.tell() > MAX_FILE_BYTES:
                        raise BadArchive(file.path, "it is larger than 256 MiB")
                    if self._bytes_left < 0:
                        raise BadArchive(file.path, "one backtest downloads 4 GiB at most")


def _listed(reply: Reply) -> list[File]:
    reply.raise_if_blocked()
    if reply.status != 200:
        raise NoReply(f"HTTP {reply.status}")
    try:
        return [File(entry["path"].lstrip("/"), int(entry["size"])) for entry in reply.json()]
    except AttributeError, LookupError, OverflowError, TypeError, ValueError:
        raise NoReply("its manifest is malformed") from None
