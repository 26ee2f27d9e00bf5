"""Records the local API's traffic, and spoils its replies on request."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from boros_mcp.sandbox.api.errors import ApiError
from boros_mcp.sandbox.api.routes import API_PREFIX

Proceed = Callable[[], Awaitable[web.Response]]
Spoiler = Callable[[web.Request, Proceed], Awaitable[web.Response]]


@dataclass(frozen=True)
class Exchange:
    """A request that reached its handler, and the honest reply."""

    method: str
    path: str
    query: dict[str, str]
    body: bytes
    status: int
    reply: bytes


@dataclass
class _Rule:
    path: str
    spoil: Spoiler
    left: int | None


def hang_up(request: web.Request) -> web.Response:
    if request.transport is not None:
        request.transport.abort()
    return web.Response(status=502)


async def never_answer(request: web.Request) -> web.Response:
    while request.transport is not None:  # noqa: ASYNC110 - aiohttp has no event for this
        await asyncio.sleep(0.05)
    return web.Response(status=504)


class ApiFaults:
    """Each switch takes the start of a path, such as "/v1/markets"; "" is the whole API.

    `times=None` lasts until `clear`. With `after=True` the request takes effect first.
    """

    def __init__(self) -> None:
        self.requests: list[tuple[str, bytes]] = []
        """The path and body of every request, spoilt or not."""
        self.exchanges: list[Exchange] = []
        self.recording = True
        self._rules: list[_Rule] = []

    def clear(self) -> None:
        self._rules.clear()

    def intercept(self, path: str, spoil: Spoiler, times: int | None = None) -> None:
        self._rules.append(_Rule(path, spoil, times))

    def fail(
        self,
        path: str = "",
        status: int = 500,
        body: Any = None,
        *,
        headers: dict[str, str] | None = None,
        times: int | None = None,
        after: bool = False,
    ) -> None:
        """Answers with `body`: text as it is, anything else as JSON."""
        if body is None:
            body = ApiError.plain(status, "Internal server error").body

        async def answer(_: web.Request) -> web.Response:
            if isinstance(body, str):
                return web.Response(
                    status=status, text=body, content_type="text/html", headers=headers
                )
            return web.json_response(body, status=status, headers=headers)

        self._replace(path, answer, times, after)

    def throttle(self, path: str = "", *, times: int | None = None) -> None:
        self.fail(path, 429, ApiError.throttled().body, times=times)

    def drop(self, path: str = "", *, times: int | None = None, after: bool = False) -> None:
        """Closes the connection without a reply."""

        async def answer(request: web.Request) -> web.Response:
            return hang_up(request)

        self._replace(path, answer, times, after)

    def hang(self, path: str = "", *, times: int | None = None, after: bool = False) -> None:
        """Says nothing until the client gives up."""
        self._replace(path, never_answer, times, after)

    def rewrite(self, path: str, lie: Callable[[Any], Any], *, times: int | None = None) -> None:
        """Passes a successful reply's JSON to `lie`, which edits it or returns another."""

        async def spoil(_: web.Request, proceed: Proceed) -> web.Response:
            response = await proceed()
            if response.status < 300 and response.text:
                truth = json.loads(response.text)
                told = lie(truth)
                response.text = json.dumps(truth if told is None else told)
            return response

        self.intercept(path, spoil, times)

    def lie_about(self, path: str, where: dict[str, Any], changes: dict[str, Any]) -> None:
        """Changes dotted fields in the rows that match.

        `lie_about("/v1/markets", {"marketId": 1}, {"imData.tickStep": 9})`
        """

        def lie(reply: Any) -> None:
            for row in reply.get("results", []):
                if where.items() <= row.items():
                    for dotted, value in changes.items():
                        *parents, name = dotted.split(".")
                        target = row
                        for parent in parents:
                            target = target[parent]
                        target[name] = value

        self.rewrite(path, lie)

    def _replace(
        self,
        path: str,
        answer: Callable[[web.Request], Awaitable[web.Response]],
        times: int | None,
        after: bool,
    ) -> None:
        async def spoil(request: web.Request, proceed: Proceed) -> web.Response:
            if after:
                await proceed()
            return await answer(request)

        self.intercept(path, spoil, times)

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not request.path.startswith(API_PREFIX):
            return await handler(request)
        path = request.path.removeprefix(API_PREFIX)
        body = await request.read()
        if self.recording:
            self.requests.append((path, body))

        async def honestly() -> web.Response:
            response = await handler(request)
            assert isinstance(response, web.Response)
            reply = response.body if isinstance(response.body, bytes) else b""
            if self.recording:
                self.exchanges.append(
                    Exchange(request.method, path, {**request.query}, body, response.status, reply)
                )
            return response

        rules = iter([rule for rule in self._rules if path.startswith(rule.path)])

        async def proceed() -> web.Response:
            rule = next((rule for rule in rules if rule.left != 0), None)
            if rule is None:
                return await honestly()
            if rule.left is not None:
                rule.left -= 1
            return await rule.spoil(request, proceed)

        return await proceed()
