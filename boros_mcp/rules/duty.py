"""Makes the runner's passes in the background, for as long as this process holds the lease."""

import asyncio
import contextvars
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from boros_mcp.agent.lease import BEAT_SECONDS, Abilities, Lease
from boros_mcp.agent.profile import Profile
from boros_mcp.execution.follow_up import logged
from boros_mcp.files import may_exist
from boros_mcp.portfolio.picture import Picture
from boros_mcp.portfolio.rule import Message
from boros_mcp.portfolio.rule_log import RuleLog
from boros_mcp.protocol.errors import BorosError
from boros_mcp.rules.acting import Actor
from boros_mcp.rules.runner import Runner
from boros_mcp.tasks import end
from boros_mcp.venue.api.budget import WINDOW_SECONDS
from boros_mcp.venue.lanes import Claim, claiming
from boros_mcp.venue.stream import Stream

POLL_SECONDS = 2.0
# With no rule and nobody to notify, a pass only keeps the log of events up for the assistant.
UNATTENDED_SECONDS = 60.0
_KEY_RETRY_SECONDS = 10.0
_LEAVING_SECONDS = 30.0
_ANSWER_SECONDS = 0.02
# However busy the stream is, passes keep to this pace once a burst is spent.
_PASSES_A_SECOND = 2
_BURST = 10
_HELD_UP = Message(
    text="No rule can act, because another boros-mcp process has stalled in the middle of a pass.",
    next_step="If one is suspended, as by Ctrl-Z, resume it or end it.",
)


class Duty:
    def __init__(
        self,
        profile: Profile,
        log: RuleLog,
        actor: Actor,
        runner: Runner,
        keep_up: Callable[[Picture], Awaitable[None]],
    ) -> None:
        self._profile, self._log, self._actor, self._runner = profile, log, actor, runner
        self._keep_up = keep_up
        self.lease = Lease(profile.settings.profile_dir)
        self._woken = asyncio.Event()
        self._stream = Stream(profile.venue.http, profile.settings.api_url, self.wake)
        self._task: asyncio.Task[None] | None = None
        self._beating: asyncio.Task[None] | None = None
        self._keeping_up: asyncio.Task[None] | None = None
        self._free_at = time.time()  # When the rules' lock last was.
        self._stays = self._signs = False
        self._key_tried_at = -_KEY_RETRY_SECONDS
        self._passed_at = time.monotonic()
        self._kept_at = -math.inf

    def start(self, *, stays: bool) -> None:
        """`stays` is for a process that does not end with a chat."""
        self._stays = stays
        self._task = asyncio.create_task(self._loop(), context=contextvars.Context())
        self._beating = asyncio.create_task(self._beat())

    def wake(self) -> None:
        self._woken.set()

    async def announce(self) -> None:
        """Lets the other processes know at once what this one can do."""
        self._key_tried_at = -_KEY_RETRY_SECONDS
        if self._task and (owner := self._profile.keystore.owner()):
            await self._contend(owner, is_asked=True)
            # A pass at once would hold up the answer to the call that asked.
            asyncio.get_running_loop().call_later(_ANSWER_SECONDS, self.wake)

    async def stop(self) -> None:
        """Pulls what must not rest unwatched, and only then lets another process take over."""
        await end(self._task)
        await end(self._keeping_up)
        with logged("Pulling the rules' orders"), suppress(TimeoutError):
            owner = self._profile.keystore.owner() if self.lease.is_held else None
            if owner and any(rule.orders or rule.pending for rule in self._log.open(owner)):
                async with asyncio.timeout(_LEAVING_SECONDS):
                    await self._runner.run(stopping=True)
        await end(self._beating)
        self.lease.release()
        await self._stream.close()

    async def _beat(self) -> None:
        """Apart from the passes, since one can wait long for the relay."""
        while True:
            await asyncio.sleep(BEAT_SECONDS)
            self.lease.beat()

    async def _loop(self) -> None:
        """Waits are by the monotonic clock and rules by the chain's, so no clock jump upsets it."""
        due = 0.0
        while True:
            self._woken.clear()
            has_more, started = False, time.monotonic()
            with logged("Running the rules"):
                has_more = await self._tick()
            due = max(due, started) + 1 / _PASSES_A_SECOND
            await asyncio.sleep(due - time.monotonic() - _BURST / _PASSES_A_SECOND)
            if not has_more:
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        await self._woken.wait()

    async def _tick(self) -> bool:
        if not (owner := self._profile.keystore.owner()):
            return False
        self._actor.adopt_drafts(owner)
        is_due = time.monotonic() - self._passed_at >= UNATTENDED_SECONDS
        is_wanted = await self._contend(owner, is_asked=is_due)
        if not (self.lease.is_held and is_wanted):
            self._stream.follow(None, {})
        if is_due or is_wanted:
            self._passed_at = time.monotonic()
        if not (self.lease.is_held and (is_due or is_wanted)):
            return False
        seen = self._runner.view
        has_more = await self._pass(owner)
        if is_wanted:
            self._stream.follow(owner, self._runner.watched)
        # Beside the rules and never ahead of them, since it may have to ask Boros's API.
        view, is_free = self._runner.view, not self._keeping_up or self._keeping_up.done()
        if view and view is not seen and is_free and not has_more:
            self._keeping_up = asyncio.create_task(self._log_events(view.picture))
        return has_more

    async def _pass(self, owner: str) -> bool:
        try:
            with claiming(Claim.PROTECTING):
                has_more = await self._runner.make_pass()
        except BorosError as error:
            if error.code == "BUSY":
                self._actor.warn(owner, int(time.time()), "runner_stalled", self._free_at, _HELD_UP)
            raise
        self._free_at = time.time()
        return has_more

    async def _log_events(self, picture: Picture) -> None:
        with logged("Keeping the log of events up"):
            await self._keep_up(picture)

    async def _contend(self, owner: str, *, is_asked: bool) -> bool:
        """Gives whether anything calls for frequent passes."""
        settings, keystore = self._profile.settings, self._profile.keystore
        rules = self._log.open(owner)
        needs_key = any(rule.signs for rule in rules)
        notifies = settings.notify is not None
        is_wanted = bool(rules) or notifies
        if needs_key and time.monotonic() - self._kept_at >= WINDOW_SECONDS / 2:
            self._kept_at = time.monotonic()
            self._profile.venue.api.budget.keep_for_rules()
        is_retry_due = time.monotonic() - self._key_tried_at >= _KEY_RETRY_SECONDS
        if is_retry_due and (needs_key or (self._stays and may_exist(keystore.path))):
            self._key_tried_at = time.monotonic()
            self._signs = "trading" in settings.modules and bool(await keystore.key_if_open())
        if is_wanted or is_asked or self._stays:
            self.lease.contend(Abilities(self._signs, notifies, self._stays), needs_key=needs_key)
        else:
            self.lease.release()
        return is_wanted
