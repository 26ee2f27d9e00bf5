"""Opens links for the owner, follows them to their end, and keeps the record."""

import asyncio
import contextvars
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from boros_mcp.notices import asked, warn
from boros_mcp.protocol.clock import Moment
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.events import Event
from boros_mcp.venue.chain import Chain
from boros_mcp.wallet import history
from boros_mcp.wallet.action_log import StoredAction, WalletLog, new_id
from boros_mcp.wallet.link import LIFETIME_SECONDS, Link
from boros_mcp.wallet.pages.launcher import launch
from boros_mcp.wallet.pages.site import Board, Site
from boros_mcp.wallet.screen import date_text
from boros_mcp.wallet.task import Data, Task

if TYPE_CHECKING:
    from boros_mcp.wallet.pages.server import Pages

MAX_OPEN_LINKS = 16
_KEPT_SECONDS = 3600  # How long a result page lasts, and an unconfirmed request is watched.
_TAB_GONE_SECONDS = 45

_log = logging.getLogger(__name__)


class WalletService:
    def __init__(
        self, chain: Chain, log: WalletLog, site: Site, unlocking: Callable[[], Task]
    ) -> None:
        self._chain = chain
        self._log = log
        self._site = site
        self._unlocking = unlocking
        self._pages: Pages | None = None
        self._starting = asyncio.Lock()
        self._watchers: dict[Link, asyncio.Task[None]] = {}
        self._records: dict[Link, StoredAction] = {}

    async def start(self) -> int:
        """Starts the page server if need be, and gives its loopback port."""
        return (await self._server()).port

    async def close(self) -> None:
        for link, watcher in list(self._watchers.items()):
            watcher.cancel()
            await link.close()
        if self._pages:
            await self._pages.stop()

    async def open(self, task: Task, *, browser: bool = True) -> Data:
        """Returns at once. While a link is open, the same request gets the same link."""
        record = StoredAction(
            id=new_id(),
            tool=task.tool,
            status=history.WAITING,
            created=time.time(),
            summary=task.summary,
            asked=asked()._asdict(),
        )
        if outcome := await task.begin():
            record.status, record.data = outcome.status, task.facts | outcome.data
            self._log.save(record)
            return history.summary(record, None)
        origin = (await self._server()).origin
        waiting = [link for link in self._records if link.is_open]
        for link in waiting:
            same_owner = task.owner in (None, link.task.owner)
            if same_owner and (link.task.tool, link.task.facts) == (task.tool, task.facts):
                return self._summary(link)
        # However many links are open, the way out stays open too.
        if len(waiting) >= MAX_OPEN_LINKS and not task.dangerous:
            raise BorosError(
                "TOO_MANY_LINKS",
                f"{MAX_OPEN_LINKS} wallet links are already waiting.",
                hint="The owner can finish or decline them, and each expires in 10 minutes.",
            )
        link = self._watch(Link(task, origin, self._claim, self._save))
        link.warning = self._repeat_warning(task)
        self._records[link] = record
        self._save(link)
        if browser:
            self._show(task.title, link.url)
        return self._summary(link)

    async def unlock_link(self) -> str:
        return str((await self.open(self._unlocking()))["url"])

    async def show_board(self, board: Board) -> str:
        url = (await self._server()).publish(board)
        self._show("Dashboard", url)
        return url

    def preview(self, tool: str, recipe: Data, data: Data) -> Data:
        self._log.drop_previews(older_than=_KEPT_SECONDS)
        record = StoredAction(
            id=new_id().replace("w_", "wp_"),
            tool=tool,
            status="previewed",
            created=time.time(),
            recipe=recipe,
        )
        self._log.save(record)
        return {"status": record.status, "previewId": record.id, "tool": tool, **data}

    async def confirm(self, preview_id: str, build: Callable[[str, Data], Awaitable[Task]]) -> Data:
        """A preview opens one action, however often it is confirmed."""
        record = self._log.get(preview_id)
        if (
            record
            and record.recipe is None
            and (earlier := await self.action(record.data["actionId"]))
        ):
            return earlier
        if not record or record.recipe is None or time.time() - record.created > LIFETIME_SECONDS:
            raise BorosError(
                "PREVIEW_EXPIRED" if record else "PREVIEW_NOT_FOUND",
                "That preview has expired or never existed.",
                hint="Call the tool again for a new one.",
            )
        opened = await self.open(await build(record.tool, record.recipe))
        record.recipe, record.data = None, {"actionId": opened["actionId"]}
        self._log.save(record)
        return opened

    async def action(self, action_id: str, wait_seconds: float = 0) -> Data | None:
        began = Moment.now()
        while True:
            link = next((k for k, v in self._records.items() if v.id == action_id), None)
            if link and (link.outcome or not link.is_open):
                await link.look()
            record = self._records.get(link) if link else await self._stored(action_id)
            if record is None:
                return None
            if await history.recheck(record, self._chain):
                self._log.save(record)
                if link:  # Its link is over, so from here on it is followed as a stored action.
                    self._records.pop(link, None)
            left = wait_seconds - began.age
            if record.status not in (history.WAITING, "unknown") or left <= 0:
                return history.summary(record, link) | {
                    "asked": record.asked,
                    "trail": record.trail,
                }
            if link:
                await link.changed_since(link.version, min(left, 2))
            else:
                await asyncio.sleep(min(left, 1))

    def recent(self, limit: int) -> list[Data]:
        links = {record.id: link for link, record in self._records.items()}
        records = map(history.lapse, self._log.recent(limit))
        return [history.row(record, links.get(record.id)) for record in records]

    async def linger(self) -> None:
        """Returns when no open tab is being guided, so that a command can end."""
        while self._pages:
            await asyncio.sleep(0.3)
            if not self._pages.guided_at or self._pages.guided_at.age > _TAB_GONE_SECONDS:
                return

    async def _server(self) -> "Pages":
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

    def _watch(self, link: Link) -> Link:
        async def watch() -> None:
            while link.opened.age < _KEPT_SECONDS:
                waited = link.pending.began.age if link.pending else LIFETIME_SECONDS
                await link.changed_since(link.version, min(5, 0.25 + waited / 20))
                try:
                    await link.look()
                except Exception as fault:  # A malformed answer must not end the watch.
                    _log.warning("Following %s failed: %s", link.task.tool, type(fault).__name__)
            await link.close()
            del self._watchers[link]
            self._records.pop(link, None)

        self._watchers[link] = asyncio.create_task(watch(), context=contextvars.Context())
        return link

    def _summary(self, link: Link) -> Data:
        if link.warning:
            warn(link.warning)
        advice = "Give the owner this link, then call get_action with waitSeconds."
        return history.summary(self._records[link], link) | {"message": advice}

    def _save(self, link: Link) -> None:
        history.note_down(self._records[link], link)
        self._log.save(self._records[link])

    def _repeat_warning(self, task: Task) -> str:
        for record in map(history.lapse, self._log.recent(MAX_OPEN_LINKS)):
            same = record.tool == task.tool and task.facts.items() <= record.data.items()
            if not same or "humanAmount" not in task.facts:
                continue
            when = date_text(record.created)
            if record.proof:
                return f"The same request of {when} may still go through. Check the wallet first."
            if record.status == "succeeded" and time.time() - record.created < LIFETIME_SECONDS:
                return f"The same request of {when} has already gone through. This is a second one."
        return ""

    def _claim(self, link: Link, event: Event) -> bool:
        proof = link.pending.proof if link.pending else None
        first_in_line = bool(link.outcome is None and proof and proof.fits(event))
        return self._claim_for(self._records[link].id, event, first_in_line=first_in_line)

    def _claim_for(self, action_id: str, event: Event, *, first_in_line: bool = False) -> bool:
        """An open link that expects an event has the first right to it."""
        pendings = (link.pending for link in self._records if link.outcome is None)
        expected = any(one and one.proof and one.proof.fits(event) for one in pendings)
        return (first_in_line or not expected) and self._log.claim(
            event.tx_hash, event.log_index, action_id
        )

    async def _stored(self, action_id: str) -> StoredAction | None:
        if not action_id.startswith("w_") or not (record := self._log.get(action_id)):
            return None
        claim = partial(self._claim_for, action_id)
        if await history.look_again(history.lapse(record), self._chain, claim):
            self._log.save(record)
        return record
