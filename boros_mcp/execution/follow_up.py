"""Follows actions after their tool call has ended, on request and in the background."""

import asyncio
import contextvars
import logging
from contextlib import suppress
from dataclasses import replace

from boros_mcp.execution.outcomes import Outcome
from boros_mcp.execution.records import Action
from boros_mcp.execution.relay.reconciliation import Recovery
from boros_mcp.execution.reports import audit_of, outcome_of
from boros_mcp.protocol.clock import Moment
from boros_mcp.protocol.errors import BorosError
from boros_mcp.risk.policy import LimitPolicy
from boros_mcp.store.journal import Journal
from boros_mcp.store.lock import TradingLock

IN_DOUBT_SECONDS = 3.0
# Arbitrum finalizes a block after about a quarter of an hour.
SETTLED_SECONDS = 120.0
_WAITING_SECONDS = 1.0

logger = logging.getLogger(__name__)


class FollowUp:
    def __init__(
        self, journal: Journal, lock: TradingLock, policy: LimitPolicy, recovery: Recovery
    ) -> None:
        self._journal = journal
        self._lock = lock
        self._policy = policy
        self._recovery = recovery
        self._woken = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    async def action(self, action_id: str, wait_seconds: float) -> Outcome | None:
        started = Moment.now()
        action = self._journal.action(action_id)
        while action and action.stage != "closed":
            with suppress(BorosError):
                await self._catch_up(action)
            action = self._journal.action(action_id)
            if not (action and action.is_in_doubt) or started.age >= wait_seconds:
                break
            await asyncio.sleep(_WAITING_SECONDS)
        return replace(outcome_of(action), audit=audit_of(action)) if action else None

    def start(self) -> None:
        """The first pass recovers whatever a crash left open."""
        self._task = asyncio.create_task(self._watch(), context=contextvars.Context())

    def wake(self) -> None:
        self._woken.set()

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _catch_up(self, only: Action | None = None, *, recheck: bool = True) -> None:
        # Whoever holds the lock is settling things already, or has an order on its way.
        if not await self._lock.acquire(0.05):
            return
        try:
            only = self._journal.action(only.id) if only else None
            if recheck and (only is None or only.stage == "final"):
                await self._recovery.recheck(only)
            key = await self._policy.key_if_open() if self._recovery.in_doubt() else None
            await self._recovery.settle(key, unasked=only is None)
        finally:
            self._lock.release()

    async def _watch(self) -> None:
        # Looking for reorganisations holds the lock, so it does not hold up the first order.
        rechecked, first_pass = Moment.now(), True
        while True:
            self._woken.clear()
            in_doubt = False
            try:
                if self._journal.path.exists():
                    in_doubt = bool(self._recovery.in_doubt())
                    if due := rechecked.age >= SETTLED_SECONDS:
                        rechecked = Moment.now()
                    if in_doubt or due or first_pass:
                        await self._catch_up(recheck=due)
            except BorosError as error:
                logger.debug("Open actions could not be settled yet: %s", error.message)
            except Exception as fault:
                # Its text could hold a secret. The next pass may well succeed.
                logger.error("Settling open actions failed with %s", type(fault).__name__)
            first_pass = False
            if not in_doubt:
                with suppress(TimeoutError):
                    # Not wait_for, which can swallow the cancel that ends this task.
                    async with asyncio.timeout(SETTLED_SECONDS):
                        await self._woken.wait()
            await asyncio.sleep(IN_DOUBT_SECONDS)
