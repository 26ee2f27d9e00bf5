"""Follows the agent's actions after their tool call has ended, on request and in the background."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial

from boros_mcp.execution.action_log import ActionLog
from boros_mcp.execution.records import Action, RouteName
from boros_mcp.execution.route import AgentRoute
from boros_mcp.files import may_exist
from boros_mcp.protocol.clock import Moment
from boros_mcp.protocol.errors import BorosError
from boros_mcp.store.lock import TradingLock
from boros_mcp.tasks import end

IN_DOUBT_SECONDS = 3.0
# Arbitrum finalizes a block after about a quarter of an hour.
SETTLED_SECONDS = 120.0
_WAITING_SECONDS = 1.0
PATROL_SECONDS = 10.0
_MOST_PATROL_SECONDS = 300.0

logger = logging.getLogger(__name__)


class FollowUp:
    def __init__(
        self,
        log: ActionLog,
        lock: TradingLock,
        routes: Mapping[RouteName, AgentRoute],
        patrol: Callable[[], Awaitable[bool]],
    ) -> None:
        """`patrol` moves stop orders and cancels orphans, and tells whether none is left."""
        self._patrol_once = patrol
        self._log = log
        self._lock = lock
        self._routes = routes
        self._woken = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []

    async def latest(self, action: Action, wait: float) -> Action:
        """The action as it now stands, after waiting that long while it is in doubt."""
        started, route = Moment.now(), self._routes[action.request.route]
        while action.stage != "closed":
            with suppress(BorosError):
                await route.attempt((), partial(self._prove, route, action.id, recheck=True))
            action = self._log.action(action.id) or action
            if not action.is_in_doubt or started.age >= wait:
                break
            await asyncio.sleep(_WAITING_SECONDS)
        return action

    def start(self) -> None:
        """The first pass recovers whatever a crash left open."""
        loops = (self._watch(), self._patrol())
        self._tasks = [asyncio.create_task(loop, context=contextvars.Context()) for loop in loops]

    def wake(self) -> None:
        self._woken.set()

    async def stop(self) -> None:
        await end(*self._tasks)

    async def _prove(self, route: AgentRoute, action_id: str | None, *, recheck: bool) -> None:
        # Whoever holds the lock is settling things already, or has an order on its way.
        if not await self._lock.acquire(0.05):
            return
        try:
            async with self._lock.giving_way():
                only = self._log.action(action_id) if action_id else None
                await route.prove(only, recheck=recheck)
        finally:
            self._lock.release()

    async def _watch(self) -> None:
        # Looking for reorganisations holds the lock, so it does not hold up the first order.
        rechecked, first_pass = Moment.now(), True
        while True:
            self._woken.clear()
            if due := rechecked.age >= SETTLED_SECONDS:
                rechecked = Moment.now()
            doubts = [await self._pass(name, due, first_pass) for name in self._routes]
            first_pass = False
            if not any(doubts):
                with suppress(TimeoutError):
                    async with asyncio.timeout(SETTLED_SECONDS):
                        await self._woken.wait()
            await asyncio.sleep(IN_DOUBT_SECONDS)

    async def _patrol(self) -> None:
        """Each try at a cancel costs compute units, so the pause doubles while one fails."""
        pause = 0.0
        while True:
            await asyncio.sleep(pause)
            is_clear = False
            with logged("Looking after stop orders"):
                is_clear = not may_exist(self._log.journal.path) or await self._patrol_once()
            longer = min(_MOST_PATROL_SECONDS, max(PATROL_SECONDS, 2 * pause))
            pause = PATROL_SECONDS if is_clear else longer

    async def _pass(self, name: RouteName, recheck: bool, is_first: bool) -> bool:
        """Whether any of the route's actions was in doubt."""
        in_doubt = False
        with logged("Settling open actions"):
            if may_exist(self._log.journal.path):
                in_doubt = bool(self._log.in_doubt(name))
                if in_doubt or recheck or is_first:
                    await self._prove(self._routes[name], None, recheck=recheck)
        return in_doubt


@contextmanager
def logged(work: str) -> Iterator[None]:
    try:
        yield
    except BorosError as error:
        logger.debug("%s has to wait: %s", work, error.message)
    except Exception as fault:
        # Its text could hold a secret. The next pass may well succeed.
        logger.error("%s failed with %s", work, type(fault).__name__)
