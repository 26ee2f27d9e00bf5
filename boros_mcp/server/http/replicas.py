"""What replicas share through Redis or Valkey: counts, and nothing that an answer is made of.

While Redis is away, each replica goes on with its own counts.
"""

import logging
import secrets
import time
from collections.abc import Awaitable, Callable
from typing import Any

from limits.aio.storage import RedisStorage
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from boros_mcp.server.http.throttle import Counters
from boros_mcp.venue.api.budget import WINDOW_SECONDS, LocalBudget, RateLimited, ordinary_share

_PREFIX = "boros-mcp:v1"
_TIMEOUT_SECONDS = 1
_PAUSE_SECONDS = 2
_WINDOW_MS = WINDOW_SECONDS * 1000

# Gives the milliseconds to wait, or 0 once it has counted.
# A member is "units:id", and its score is when they are free again. The clock is Redis's own,
# so the replicas' clocks need not agree.
_SPEND = """
local units, share, lasts, window = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3], ARGV[4]
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
if share >= 0 then
  local spent, used = redis.call('ZREVRANGE', KEYS[1], 0, -1, 'WITHSCORES'), units
  for i = 1, #spent, 2 do
    used = used + tonumber(string.match(spent[i], '^%d+'))
    if used > share then return spent[i + 1] - now end
  end
end
redis.call('ZADD', KEYS[1], now + lasts, units .. ':' .. ARGV[5])
redis.call('PEXPIRE', KEYS[1], window)
return 0
"""
_UNCHECKED = -1

logger = logging.getLogger(__name__)


class SharedCounts:
    def __init__(self, url: str) -> None:
        pool = BlockingConnectionPool.from_url(
            url,
            max_connections=16,
            timeout=_TIMEOUT_SECONDS,
            socket_timeout=_TIMEOUT_SECONDS,
            socket_connect_timeout=_TIMEOUT_SECONDS,
            # A script whose reply was lost may have counted already.
            retry=Retry(NoBackoff(), 0),
        )
        self.redis = Redis.from_pool(pool)
        self.is_up = True
        self._paused_until = 0.0

    async def ask(self, count: Callable[[], Awaitable[float]]) -> float:
        """The wait that `count` gives, and none while Redis is away."""
        if time.monotonic() < self._paused_until:
            return 0
        try:
            wait = await count()
        except (RedisError, OSError) as error:
            if self.is_up:
                logger.warning("Redis is away (%s); counting here alone.", type(error).__name__)
            self.is_up = False
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            return 0
        if not self.is_up:
            logger.info("Redis is back.")
        self.is_up = True
        return wait

    async def close(self) -> None:
        await self.redis.aclose()


class RedisCounters(Counters):
    def __init__(self, shared: SharedCounts) -> None:
        super().__init__()
        self._shared = shared
        pool: Any = shared.redis.connection_pool
        self._across = Counters(
            RedisStorage(
                "redis://", implementation="redispy", key_prefix=_PREFIX, connection_pool=pool
            )
        )

    async def add(self, key: str, amount: int, limit: int) -> float:
        wait = await self._shared.ask(lambda: self._across.add(key, amount, limit))
        # Counting here too keeps this replica's part when Redis goes, or comes back empty.
        return wait or await super().add(key, amount, limit)


class RedisBudget:
    """The sliding minute of LocalBudget, across machines."""

    def __init__(self, shared: SharedCounts, per_minute: int, own: LocalBudget) -> None:
        self._shared = shared
        self._script = shared.redis.register_script(_SPEND)
        self._share = ordinary_share(per_minute)
        self._own = own

    async def take(self, units: int, *, urgent: bool = False) -> None:
        if wait := await self._spend(units, _UNCHECKED if urgent else self._share, WINDOW_SECONDS):
            raise RateLimited(wait)
        await self._own.take(units, urgent=urgent)

    async def block(self, seconds: float) -> None:
        await self._spend(self._share, _UNCHECKED, min(seconds, WINDOW_SECONDS))
        await self._own.block(seconds)

    def keep_for_rules(self) -> None:
        self._own.keep_for_rules()

    async def _spend(self, units: int, share: int, seconds: float) -> float:
        arguments = (units, share, int(seconds * 1000), _WINDOW_MS, secrets.token_hex(8))
        return await self._shared.ask(lambda: self._script([f"{_PREFIX}:units"], arguments)) / 1000
