"""Opens links for the owner, follows them to their end, and keeps the record."""

import asyncio
import contextvars
import logging
import time
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from boros_mcp.agent.profile import Profile
from boros_mcp.notices import asked
from boros_mcp.protocol.clock import Moment
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.units import date_text
from boros_mcp.tasks import end
from boros_mcp.wallet import follow_up
from boros_mcp.wallet.action_log import StoredAction, WalletLog, new_id
from boros_mcp.wallet.actions.unlocking import Unlock
from boros_mcp.wallet.facts import Facts
from boros_mcp.wallet.link import LIFETIME_SECONDS, Link
from boros_mcp.wallet.outcomes import WAITING, WalletOutcome
from boros_mcp.wallet.pages.launcher import launch
from boros_mcp.wallet.pages.site import Board, Site
from boros_mcp.wallet.task import Task

if TYPE_CHECKING:
    from boros_mcp.wallet.pages.server import Pages

MAX_OPEN_LINKS = 16
_KEPT_SECONDS = 3600  # How long a result page lasts, and an unconfirmed request is watched.
_TAB_GONE_SECONDS = 10  # Long enough for a reload.

_log = logging.getLogger(__name__)


class WalletService:
    def __init__(self, profile: Profile, site: Site) -> None:
        self.log = WalletLog(profile.settings.profile_dir / "wallet")
        self._profile, self._chain, self._site = profile, profile.venue.chain, site
        self._pages: Pages | None = None
        self._starting = asyncio.Lock()
        self._watchers: dict[Link, asyncio.Task[None]] = {}
        self._records: dict[Link, StoredAction] = {}

    async def start(self) -> int:
        """Starts the page server if need be, and gives its loopback port."""
        return (await self._server()).port

    async def close(self) -> None:
        for link, watcher in list(self._watchers.items()):
            await end(watcher)
            await link.close()
        if self._pages:
            await self._pages.stop()

    async def open(self, task: Task, *, browser: bool = True) -> WalletOutcome:
        """Returns at once. While a link is open, the same request gets the same link."""
        record = StoredAction(
            id=new_id(),
            tool=task.tool,
            status=WAITING,
            created=time.time(),
            summary=task.summary,
            asked=asked(),
        )
        if ending := await task.begin():
            record = record.changed(status=ending.status, facts=task.facts | ending.facts)
            self.log.save(record)
            return follow_up.outcome_of(record, None)
        origin = (await self._server()).origin
        waiting = [link for link in self._records if link.is_open]
        for link in waiting:
            same_owner = task.owner in (None, link.task.owner)
            is_same = same_owner and (link.task.tool, link.task.facts) == (task.tool, task.facts)
            if is_same and not (link.phase == "ready" and link.task.is_outdated()):
                return self._opened(link)
        # However many links are open, the way out stays open too.
        if len(waiting) >= MAX_OPEN_LINKS and not task.dangerous:
            raise BorosError(
                "TOO_MANY_LINKS",
                f"{MAX_OPEN_LINKS} wallet links are already waiting.",
                hint="The owner can finish or decline them, and each expires in 10 minutes.",
            )
        link = Link(task, origin, partial(self._claim, record.id), self._save)
        self._watchers[link] = asyncio.create_task(self._watch(link), context=contextvars.Context())
        link.warning = self._repeat_warning(task)
        self._records[link] = record
        self._save(link)
        if browser:
            self._show(task.title, link.url)
        return self._opened(link)

    async def unlock_link(self) -> str:
        return str((await self.open(Unlock(self._profile))).url)

    async def show_board(self, board: Board) -> str:
        url = (await self._server()).publish(board)
        self._show("Dashboard", url)
        return url

    async def action(self, action_id: str, wait_seconds: float) -> WalletOutcome | None:
        began = Moment.now()
        while True:
            link = next((k for k, v in self._records.items() if v.id == action_id), None)
            if link and (link.ending or not link.is_open):
                await link.look()
            record = self._records.get(link) if link else await self._stored(action_id)
            if record is None:
                return None
            if (checked := await follow_up.recheck(record, self._chain)) != record:
                self.log.save(record := checked)
                if link:  # Its link is over, so from here on it is followed as a stored action.
                    self._records.pop(link, None)
            left = wait_seconds - began.age
            if record.status not in (WAITING, "unknown") or left <= 0:
                outcome = follow_up.outcome_of(record, link)
                return replace(outcome, asked=record.asked, trail=record.trail)
            if link:
                await link.changed_since(link.version, min(left, 2))
            else:
                await asyncio.sleep(min(left, 1))

    def recent(self, limit: int) -> list[WalletOutcome]:
        links = {record.id: link for link, record in self._records.items()}
        records = map(follow_up.lapse, self.log.recent(limit))
        return [follow_up.outcome_of(record, links.get(record.id)) for record in records]

    @property
    def has_more(self) -> bool:
        """Whether a page that a tab has shown still offers something to do."""
        return bool(self._pages and self._pages.tabs.offering)

    async def linger(self) -> None:
        """Returns when no open tab offers anything to do, so that a command can end."""
        seen = Moment.now()
        while self._pages and self.has_more and seen.age < _TAB_GONE_SECONDS:
            await asyncio.sleep(0.3)
            if self._pages.tabs.attended:
                seen = Moment.now()

    async def _server(self) -> Pages:
        async with self._starting:
            if self._pages is None:
                from boros_mcp.wallet.pages.server import Pages

                pages = Pages(self._site, self._watchers.keys(), partial(self.open, browser=False))
                # Its handlers must not add warnings to the tool call that happened to start it.
                await asyncio.create_task(pages.start(), context=contextvars.Context())
                self._pages = pages
            return self._pages

    def _show(self, title: str, url: str) -> None:
        _log.info("%s: %s", title, url)
        if self._site.launches_browser:
            launch(url)

    async def _watch(self, link: Link) -> None:
        tabs, seen = (await self._server()).tabs, Moment.now()
        while link.is_open or link.opened.age < _KEPT_SECONDS or seen.age < _TAB_GONE_SECONDS * 2:
            if link in tabs.attended:
                seen = Moment.now()
            waited = link.pending.began.age if link.pending else LIFETIME_SECONDS
            await link.changed_since(link.version, min(5, 0.25 + waited / 20))
            try:
                await link.look()
            except Exception as fault:  # A malformed answer must not end the watch.
                _log.warning("Following %s failed: %s", link.task.tool, type(fault).__name__)
        await link.close()
        tabs.forget(link)
        del self._watchers[link]
        self._records.pop(link, None)

    def _opened(self, link: Link) -> WalletOutcome:
        outcome = follow_up.outcome_of(self._records[link], link)
        warnings = (link.warning,) if link.warning else ()
        return replace(outcome, facts=outcome.facts | Facts(warnings=warnings))

    def _save(self, link: Link) -> None:
        self._records[link] = follow_up.as_it_stands(self._records[link], link)
        self.log.save(self._records[link])

    def _repeat_warning(self, task: Task) -> str:
        for record in map(follow_up.lapse, self.log.recent(MAX_OPEN_LINKS)):
            same = task.facts.given.items() <= record.facts.given.items()
            same &= task.facts.from_safe == record.facts.from_safe
            if not (same and record.tool == task.tool and task.facts.human_amount):
                continue
            when = date_text(record.created)
            if record.proof or (record.landing and record.repeats and record.repeats.is_open):
                return f"The same request of {when} may still go through. Check the wallet first."
            if record.status == "succeeded" and time.time() - record.created < LIFETIME_SECONDS:
                return f"The same request of {when} has already gone through. This is a second one."
        return ""

    def _claim(self, action_id: str, event: Event) -> bool:
        """An open link that expects an event has the first right to it."""
        expecting = [record.id for link, record in self._records.items() if link.expects(event)]
        if (own := self.log.get(action_id)) and own.landing and own.repeats:
            # What looks like a repeat may be what another process's link is waiting for.
            records = self.log.recent(MAX_OPEN_LINKS)
            expecting += [each.id for each in records if each.proof and each.proof.fits(event)]
        if expecting and action_id not in expecting:
            return False
        return self.log.claim(event.tx_hash, event.log_index, action_id)

    async def _stored(self, action_id: str) -> StoredAction | None:
        if not (record := self.log.get(action_id)):
            return None
        claim = partial(self._claim, action_id)
        latest = await follow_up.look_again(follow_up.lapse(record), self._chain, claim)
        latest = await follow_up.count_repeats(latest, self._chain, claim)
        # One that still waits belongs to its own process.
        if (record.proof or record.repeats) and latest.status != WAITING:
            self.log.save(latest)
        return latest
