"""Counts and logs each request and each tool call, and serves the counts to Prometheus."""

import logging
import time
from collections.abc import Collection
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, Counter, Gauge, Histogram, generate_latest
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from boros_mcp.notices import Progress
from boros_mcp.server.backend import Backend
from boros_mcp.server.http.throttle import caller_of
from boros_mcp.tools.framework.envelope import Reply

_REQUESTS = Counter("boros_http_requests", "HTTP requests answered.", ["route", "status"])
_IN_FLIGHT = Gauge("boros_http_requests_in_flight", "HTTP requests being answered.")
_CALLS = Counter("boros_tool_calls", "Tool calls, by ok or the error's code.", ["tool", "outcome"])
_CALL_SECONDS = Histogram("boros_tool_call_seconds", "Time that a tool call took.", ["tool"])

logger = logging.getLogger(__name__)


async def metrics(_: Request) -> Response:
    return Response(generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})


class MonitoredBackend(Backend):
    async def call(
        self, name: str, arguments: dict[str, Any], on_progress: Progress | None = None
    ) -> Reply:
        started = time.monotonic()
        reply = await super().call(name, arguments, on_progress)
        # A name that a caller made up would be a new time series each time.
        tool = name if name in self.tools else "other"
        outcome = "ok" if reply.ok else reply.envelope["error"]["code"]
        _CALLS.labels(tool, outcome).inc()
        _CALL_SECONDS.labels(tool).observe(time.monotonic() - started)
        return reply


class AccessLog:
    """Names a request by its route alone: a page's path and a query can hold a token."""

    def __init__(self, app: ASGIApp, routes: Collection[str], quiet: Collection[str]) -> None:
        self._app = app
        self._routes = routes
        self._quiet = quiet

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = scope["path"] if scope["path"] in self._routes else "other"
        started, status = time.monotonic(), 500

        async def watch(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        _IN_FLIGHT.inc()
        try:
            await self._app(scope, receive, watch)
        finally:
            _IN_FLIGHT.dec()
            _REQUESTS.labels(route, status).inc()
            fields = {
                "route": route,
                "status": status,
                "ms": round((time.monotonic() - started) * 1000),
                "caller": caller_of(scope),
                "client": getattr(scope.get("user"), "username", None),
            }
            level = logging.DEBUG if route in self._quiet and status == 200 else logging.INFO
            logger.log(level, "request", extra={"fields": fields})
