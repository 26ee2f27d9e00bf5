"""One connection pool, and the bounds that every upstream request keeps."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any
from urllib.parse import unquote, urlsplit

import aiohttp

from boros_mcp.venue.lanes import is_way_out
from boros_mcp.venue.no_reply import Blocked, NoReply, explain, proxy_refusal
from boros_mcp.venue.proxy import Route
from boros_mcp.version import __version__

__all__ = ["TIMEOUT_SECONDS", "Http", "NoReply", "Reply", "secrets_in"]

TIMEOUT_SECONDS = 10.0
MAX_REPLY_BYTES = 8 * 2**20
# After this long without a word, a connection from the pool may have died there.
SILENCE_SECONDS = 4.0
WAY_OUT_SILENCE_SECONDS = 1.5


def secrets_in(url: str) -> list[str]:
    """The parts of an address that may be its credential, both as written and decoded."""
    parts = urlsplit(url)
    private = f"{parts.username or ''}/{parts.password or ''}/{parts.path}/{parts.query}"
    words = [word for word in re.split("[/&=]", private) if len(word) > 5]
    return [*words, *map(unquote, words)]


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes

    def raise_if_blocked(self) -> None:
        """The services' own refusals are JSON."""
        if self.status == 451 or (self.status == 403 and self.json() is None):
            raise Blocked(self.status, self.body)

    def json(self, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
        """None where the body is not JSON, as a gateway's error page is not."""
        try:
            return json.loads(self.body, object_hook=object_hook, parse_constant=lambda _: None)
        except ValueError, RecursionError:
            return None


@dataclass
class _Attempt:
    awaits_old_connection: bool = False


async def _note_reuse(_session: object, context: SimpleNamespace, _params: object) -> None:
    if attempt := context.trace_request_ctx:
        attempt.awaits_old_connection = True


class Http:
    def __init__(self) -> None:
        self._routes: dict[tuple[str, str], Route] = {}

    @cached_property
    def session(self) -> aiohttp.ClientSession:
        """For loopback alone. Every other host is reached through `request` or `open`."""
        tracing = aiohttp.TraceConfig()
        tracing.on_connection_reuseconn.append(_note_reuse)
        return aiohttp.ClientSession(
            # A person thinks for longer than the default 15 s, and a new TLS handshake costs
            # two round trips.
            connector=aiohttp.TCPConnector(keepalive_timeout=55, ttl_dns_cache=300),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": f"boros-mcp/{__version__}"},
            trace_configs=[tracing],
        )

    async def request(
        self,
        method: str,
        url: str,
        *,
        timeout: float | None = None,
        repeatable: bool = False,
        **options: Any,
    ) -> Reply:
        """A `repeatable` request is also sent on a new connection if an old one is silent."""
        options["timeout"] = aiohttp.ClientTimeout(total=timeout or TIMEOUT_SECONDS)
        if not repeatable:
            if is_way_out():  # It has one chance, so it takes none on an old connection.
                self._routes.pop(urlsplit(url)[:2], None)
            return await self._whole(method, url, _Attempt(), options)
        first = _Attempt()
        attempts = [asyncio.create_task(self._whole(method, url, first, options))]
        try:
            patience = WAY_OUT_SILENCE_SECONDS if is_way_out() else SILENCE_SECONDS
            answered, _ = await asyncio.wait(attempts, timeout=patience)
            if answered:
                return attempts[0].result()
            if first.awaits_old_connection:
                self._start_afresh()
                attempts.append(asyncio.create_task(self._whole(method, url, _Attempt(), options)))
            # The first goes on, because its host may only be slow.
            for finishing in asyncio.as_completed(attempts):
                try:
                    return await finishing
                except NoReply as error:
                    failure = error
            raise failure
        finally:
            for attempt in attempts:
                if not attempt.cancel() and not attempt.cancelled():
                    attempt.exception()  # Marks it as seen.

    @asynccontextmanager
    async def open(
        self, method: str, url: str, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """For a body that is read in pieces. What goes wrong meanwhile is raised as NoReply."""
        parts = urlsplit(url)
        if (route := self._routes.get(parts[:2])) is None:
            route = self._routes[parts[:2]] = Route.to(parts)
        try:
            async with self.session.request(
                method, url, proxy=route.proxy, ssl=route.tls, allow_redirects=False, **options
            ) as response:
                if response.status == 407:
                    raise proxy_refusal(response.status)
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            self._start_afresh()
            raise explain(error) from None

    async def _whole(
        self, method: str, url: str, attempt: _Attempt, options: dict[str, Any]
    ) -> Reply:
        async with self.open(method, url, trace_request_ctx=attempt, **options) as response:
            attempt.awaits_old_connection = False
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise NoReply("its reply is larger than 8 MiB", too_large=True)
            return Reply(response.status, response.headers, bytes(body))

    def _start_afresh(self) -> None:
        """A change of network kills every connection at once, and may bring another proxy."""
        self._routes.clear()
        if isinstance(connector := self.session.connector, aiohttp.TCPConnector):
            connector.clear_dns_cache()

    async def close(self) -> None:
        if "session" in vars(self):
            await self.session.close()
