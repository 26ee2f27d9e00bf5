"""Listens until it is signalled, and then lets the requests in flight finish."""

import logging
import signal
import socket
from contextlib import AsyncExitStack, nullcontext
from types import FrameType

import uvicorn
from sse_starlette.sse import AppStatus

from boros_mcp.protocol.errors import InvalidSetting
from boros_mcp.server.backend import Prepare
from boros_mcp.server.http.health import Health
from boros_mcp.server.http.logs import log_as_json
from boros_mcp.server.http.monitor import MonitoredBackend
from boros_mcp.server.http.replicas import RedisBudget, RedisCounters, SharedCounts
from boros_mcp.server.http.response_cache import PublicBackend
from boros_mcp.server.http.settings import MCP_PATH, HttpSettings
from boros_mcp.server.http.site import Site
from boros_mcp.server.http.throttle import Counters, FairBudget
from boros_mcp.venue.api.budget import Budget, LocalBudget

# Longer than an order's wait for the lock and its resending together.
_DRAIN_SECONDS = 60
# Longer than a proxy keeps an idle connection, so that it never sends on one that we close.
_KEEP_ALIVE_SECONDS = 125

logger = logging.getLogger(__name__)


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """uvicorn would raise the signal again on its way out, before the app has closed."""
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = True


async def serve_http(settings: HttpSettings, prepare: Prepare = nullcontext) -> None:
    settings.check()
    log_as_json(settings)
    # Otherwise a signal cuts the reply to an order that is being sent.
    AppStatus.disable_automatic_graceful_drain()  # type: ignore[no-untyped-call]
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_listen(settings))
        origin = settings.origin(listener.getsockname()[1])
        shared, counters, budget = _limits(settings, stack)
        backend = (PublicBackend if settings.public else MonitoredBackend)(
            settings, prepare, public=settings.public, public_origin=origin, budget=budget
        )
        app = await (await stack.enter_async_context(backend)).app()
        site = Site(settings, origin, backend, counters, stack)
        config = uvicorn.Config(
            await site.build(Health(app.venue.chain, shared)),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=bool(settings.trusted_proxies),
            forwarded_allow_ips=[str(network) for network in settings.trusted_proxies],
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        fields = {
            "url": origin + MCP_PATH,
            "port": listener.getsockname()[1],
            "network": app.venue.network.name,
            "public": settings.public,
            "owner": site.signs_in,
        }
        logger.info("listening", extra={"fields": fields})
        await _Server(config).serve([listener])
    logger.info("stopped")


def _listen(settings: HttpSettings) -> socket.socket:
    host, port = settings.http_host, settings.http_port
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InvalidSetting(
            f"Cannot listen on {host}, port {port}: {error.strerror}.",
            "Choose another with --port or --host.",
        ) from None
    # Connections inherit this. Without it, a reply's body waits for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _limits(
    settings: HttpSettings, stack: AsyncExitStack
) -> tuple[SharedCounts | None, Counters, Budget | None]:
    if not settings.public:
        # The app's own budget is shared with the owner's other processes on this machine.
        return None, Counters(), None
    per_minute = settings.cu_per_minute
    own = LocalBudget(per_minute, None)
    stack.callback(own.close)
    if not settings.redis_url:
        local = Counters()
        return None, local, FairBudget(own, local, per_minute)
    shared = SharedCounts(settings.redis_url.get_secret_value())
    stack.push_async_callback(shared.close)
    counters = RedisCounters(shared)
    return shared, counters, FairBudget(RedisBudget(shared, per_minute, own), counters, per_minute)
