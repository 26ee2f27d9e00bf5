"""Rate limits for callers who have no token."""

import ipaddress
import math
import time
from contextvars import ContextVar

from limits import RateLimitItemPerMinute
from limits.aio.storage import MemoryStorage, Storage
from limits.aio.strategies import FixedWindowRateLimiter
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from boros_mcp.venue.api.budget import Budget, RateLimited, ordinary_share

_caller: ContextVar[str | None] = ContextVar("caller", default=None)


class Counters:
    """What each caller has used of their minute."""

    def __init__(self, storage: Storage | None = None) -> None:
        self._limiter = FixedWindowRateLimiter(storage or MemoryStorage())

    async def add(self, key: str, amount: int, limit: int) -> float:
        """Counts `amount` and gives 0, or gives the seconds to wait."""
        rate = RateLimitItemPerMinute(limit)
        # An amount above the limit takes a whole minute's, or it would never pass.
        if await self._limiter.hit(rate, key, cost=min(amount, limit)):
            return 0
        return max(1, (await self._limiter.get_window_stats(rate, key)).reset_time - time.time())


def caller_of(scope: Scope) -> str:
    """The client's address. With IPv6, one subscriber has a whole /64."""
    host = str((scope.get("client") or ["unknown"])[0])
    if ":" not in host:
        return host
    try:
        address = ipaddress.IPv6Address(host)
    except ValueError:
        return "unknown"
    return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))


class Throttle:
    def __init__(self, app: ASGIApp, counters: Counters, per_minute: int) -> None:
        self._app = app
        self._counters = counters
        self._per_minute = per_minute

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        caller = caller_of(scope)
        if wait := math.ceil(await self._counters.add(f"requests:{caller}", 1, self._per_minute)):
            said = f"The limit is {self._per_minute} requests a minute. Try again in {wait} s."
            body = {"error": "rate_limited", "error_description": said}
            await JSONResponse(body, 429, {"Retry-After": str(wait)})(scope, receive, send)
            return
        before = _caller.set(caller)
        try:
            await self._app(scope, receive, send)
        finally:
            _caller.reset(before)


class FairBudget:
    """Gives one caller at most half of the compute units, so that none can starve the rest."""

    def __init__(self, budget: Budget, counters: Counters, per_minute: int) -> None:
        self._budget = budget
        self._counters = counters
        self._half = max(1, ordinary_share(per_minute) // 2)

    async def take(self, units: int, *, urgent: bool = False) -> None:
        caller = _caller.get()
        if caller and (wait := await self._counters.add(f"units:{caller}", units, self._half)):
            raise RateLimited(wait)
        await self._budget.take(units)

    async def block(self, seconds: float) -> None:
        await self._budget.block(seconds)

    def keep_for_rules(self) -> None:
        self._budget.keep_for_rules()
