"""Keeps other websites away from the pages, and faults out of their replies."""

import logging
import traceback
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}

_log = logging.getLogger(__name__)


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
    response.headers.pop("Server", None)


def guard(origins: Callable[[], list[str]]) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        # DNS rebinding shows in the Host, and another site's request in the Origin.
        host = request.headers.get("Host", "").lower()
        own = [origin for origin in origins() if origin.partition("://")[2] == host]
        origin = request.headers.get("Origin")
        only_reads = origin is None and request.method in ("GET", "HEAD")
        if not own or not (only_reads or origin in own):
            raise web.HTTPForbidden(text="These pages answer only their own origin.")
        try:
            return await handler(request)
        except web.HTTPException:
            raise
        except Exception as fault:
            # An exception's own text could quote a password. Its frames cannot.
            frames = "".join(traceback.format_tb(fault.__traceback__))
            _log.error("A page failed with %s\n%s", type(fault).__name__, frames)
            raise web.HTTPInternalServerError(text="The page failed. See the log.") from None

    return check
