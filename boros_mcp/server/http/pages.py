"""Passes page requests on to the wallet's own server, whose tokens and checks then apply."""

from collections.abc import Awaitable, Callable

import aiohttp
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from yarl import URL

# These describe one connection, or are set again for the next.
_NOT_PASSED = {
    b"authorization",
    b"connection",
    b"content-length",
    b"date",
    b"expect",
    b"keep-alive",
    b"server",
    b"te",
    b"transfer-encoding",
    b"upgrade",
}


class PageProxy:
    def __init__(self, port: Callable[[], Awaitable[int]]) -> None:
        self._port = port
        # Not the app's pool, in which strangers' requests could then keep an order waiting.
        self._session = aiohttp.ClientSession(
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept-Encoding", "Content-Type"),
        )

    async def close(self) -> None:
        await self._session.close()

    async def forward(self, request: Request) -> Response:
        url = URL.build(scheme="http", host="127.0.0.1", port=await self._port())
        url = url.with_path(request.scope["path"]).with_query(request.query_params.multi_items())
        headers = [
            (name.decode("latin-1"), value.decode("latin-1"))
            for name, value in request.headers.raw
            if name not in _NOT_PASSED
        ]
        try:
            async with self._session.request(
                request.method,
                url,
                headers=headers,
                data=await request.body() or None,
                allow_redirects=False,
            ) as answer:
                response = Response(await answer.read(), answer.status)
        except aiohttp.ClientError, TimeoutError:
            return PlainTextResponse("The page did not answer. Reload it.", 502)
        passed = ((name.lower(), value) for name, value in answer.raw_headers)
        response.raw_headers += [header for header in passed if header[0] not in _NOT_PASSED]
        return response
