"""Reads the owner's stop orders, and tells which agent signed each."""

import time
from collections.abc import Iterable
from contextlib import suppress

from boros_mcp.agent.profile import Profile
from boros_mcp.execution.stops.api_key import ApiKeys
from boros_mcp.execution.stops.log import StopLog
from boros_mcp.store.journal import JournalUnavailable
from boros_mcp.venue.api.records import Page
from boros_mcp.venue.api.stops import Stop


class StopReader:
    def __init__(self, profile: Profile, keys: ApiKeys) -> None:
        self.profile, self.keys = profile, keys
        self.log = StopLog(profile.journal)
        self.venue = profile.venue

    async def active(self, owner: str, market_id: int | None = None) -> list[Stop]:
        """Replaces the API key if need be, and waits for it."""
        if self.profile.keystore.module():
            return []
        return await self.keys.working(owner, lambda: self.active_now(owner, market_id))

    async def page(
        self,
        owner: str,
        limit: int,
        token: str | None,
        market_id: int | None,
        is_active: bool | None,
    ) -> Page[Stop]:
        async def read() -> Page[Stop]:
            service, asked_at = await self.keys.service(owner), time.time()
            page = await service.page(limit, token, market_id=market_id, is_active=is_active)
            is_whole = not (token or page.resume_token or is_active is False)
            with suppress(JournalUnavailable):
                self.log.known.note_listing(page.results, asked_at, market_id, is_whole=is_whole)
            return page

        return await self.keys.working(owner, read)

    async def active_now(self, owner: str, market_id: int | None = None) -> list[Stop]:
        """With the key as it is, for callers that hold the trading lock or cannot wait."""
        asked_at = time.time()
        stops = await (await self.keys.service(owner)).active(market_id)
        with suppress(JournalUnavailable):
            self.log.known.note_listing(stops, asked_at, market_id, is_whole=True)
        return stops

    def signers(self, stops: Iterable[Stop]) -> dict[str, str]:
        """By order id, for those that this profile placed. Boros does not list the agent."""
        with suppress(JournalUnavailable):
            placings = {stop.order_id: self.log.actions.placing(stop.order_id) for stop in stops}
            return {order_id: action.agent for order_id, action in placings.items() if action}
        return {}
