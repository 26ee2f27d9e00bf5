"""Tells the owner. Each address has a cursor in the journal, which moves only after a send."""

import asyncio
import contextvars
import logging
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout
from pydantic import BaseModel

from boros_mcp.agent.profile import Profile
from boros_mcp.events.event import Event, Urgency
from boros_mcp.events.log import EventLog
from boros_mcp.events.messages import is_alarm, message_of
from boros_mcp.files import may_exist
from boros_mcp.protocol.errors import BorosError
from boros_mcp.settings import Settings

if TYPE_CHECKING:
    from boros_mcp.events.channels import Channel

LOOK_SECONDS = 1.0
RETRY_SECONDS = (5, 15, 60, 300)
# So many messages go out at once. After that, events are gathered into digests.
BURST, BURST_SECONDS = 3, 900
ALARM_SECONDS, DIGEST_SECONDS = 60, 300
_FAILURES_TO_TELL = 3

logger = logging.getLogger(__name__)


class _Pace(BaseModel):
    """By this computer's clock."""

    sent: list[float] = []
    failures: int = 0
    failed_at: float = 0

    def allows(self, now: float, *, is_alarm: bool) -> bool:
        """A time that lies ahead, after the clock was set back, holds nothing up."""
        pause = self.failures and RETRY_SECONDS[min(self.failures, len(RETRY_SECONDS)) - 1]
        if 0 <= now - self.failed_at < pause:
            return False
        ages = [now - at for at in self.sent if 0 <= now - at < BURST_SECONDS]
        return len(ages) < BURST or ages[-1] >= (ALARM_SECONDS if is_alarm else DIGEST_SECONDS)


def sender_name(settings: Settings) -> str:
    """A paper trade must never read as a real one."""
    words = [] if settings.deployment.is_live else ["sandbox"]
    words += [] if settings.profile == "default" else [settings.profile]
    return f"Boros ({', '.join(words)})" if words else "Boros"


async def channels_of(settings: Settings) -> list[Channel]:
    def load() -> list[Channel]:
        from boros_mcp.events.channels import open_channels

        return open_channels(settings.notify) if settings.notify else []

    return await asyncio.to_thread(load)


class Notifier:
    """Every lasting process with BOROS_NOTIFY has one, as the runner may lack the variable."""

    def __init__(self, profile: Profile) -> None:
        self._profile, self._log = profile, EventLog(profile.journal)
        self._stopping = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._task = self._task or asyncio.create_task(self._run(), context=contextvars.Context())

    async def stop(self) -> None:
        """A message that is on its way is recorded first, and last words are sent."""
        self._stopping.set()
        if self._task:
            await self._task

    async def _run(self) -> None:
        channels = await channels_of(self._profile.settings)
        for position in (each.position for each in channels if not each.service):
            logger.warning("Address %d of BOROS_NOTIFY is not one that Apprise knows.", position)
        await asyncio.gather(*map(self._serve, channels))

    async def _serve(self, channel: Channel) -> None:
        is_last = False
        while not is_last:
            is_last = self._stopping.is_set()
            try:
                await self._tell(channel)
            except BorosError as error:
                logger.debug("Messages have to wait: %s", error.message)
                is_last = self._stopping.is_set()
            except Exception as fault:  # Its text could hold the address.
                logger.error("Sending a message failed with %s", type(fault).__name__)
            with suppress(TimeoutError):
                async with asyncio.timeout(LOOK_SECONDS):
                    await self._stopping.wait()

    async def _tell(self, channel: Channel) -> None:
        journal, reader = self._log.journal, f"notify:{channel.id}"
        owner = may_exist(journal.path) and self._profile.keystore.owner()
        if not owner or not self._due(owner, reader):
            return
        path = self._profile.settings.profile_dir / f"notify-{channel.id}.lock"
        with suppress(Timeout), FileLock(path, timeout=0, mode=0o600, thread_local=False):
            if not (events := self._due(owner, reader)):  # Another process was quicker.
                return
            message = message_of(events, sender_name(self._profile.settings), channel.room)
            is_sent = await asyncio.to_thread(channel.send, message)
            if not is_sent:
                logger.warning("Address %d of BOROS_NOTIFY took no message.", channel.position)
            # While the journal takes no write, the lock keeps every process from sending it again.
            while True:
                try:
                    self._record(channel, reader, events[-1], is_sent=is_sent)
                    return
                except BorosError:
                    if self._stopping.is_set():
                        raise
                await asyncio.sleep(LOOK_SECONDS)

    def _record(self, channel: Channel, reader: str, last: Event, *, is_sent: bool) -> None:
        with self._log.journal.transaction(durable=True):
            old, now = self._pace(reader), time.time()
            if is_sent:
                pace = _Pace(sent=[*old.sent, now][-BURST:])
                self._log.advance(reader, last.number)
            else:
                pace = _Pace(sent=old.sent, failures=old.failures + 1, failed_at=now)
            if pace.failures == _FAILURES_TO_TELL:
                self._log.add(_not_reached(channel, last))
            self._log.journal.set_fact(f"pace:{reader}", pace.model_dump())

    def _due(self, owner: str, reader: str) -> list[Event]:
        pace, now = self._pace(reader), time.time()
        if not pace.allows(now, is_alarm=True):
            return []
        events = self._log.unseen(owner, reader, Urgency.NOTICE)
        return events if pace.allows(now, is_alarm=any(map(is_alarm, events))) else []

    def _pace(self, reader: str) -> _Pace:
        return self._log.journal.checked_fact(f"pace:{reader}", _Pace.model_validate) or _Pace()


def _not_reached(channel: Channel, waiting: Event) -> Event:
    return Event(
        key=f"notify:{channel.id}:{waiting.number}",
        owner=waiting.owner,
        at=max(waiting.at, int(time.time())),
        kind="warning",
        urgency=Urgency.URGENT,
        code="owner_not_reached",
        text=f"Messages to address {channel.position} of BOROS_NOTIFY have failed "
        f"{_FAILURES_TO_TELL} times. They are kept, and tried again.",
        next_step="The owner can test the address with `boros-mcp doctor --notify`.",
    )
