"""Reads the owner's stop orders, and tells which agent signed each."""

import time
from collections.abc import Iterable
from contextlib import suppress

from boros_mcp.agent.profile import Profile
from boros_mcp.execution.held_stops import status_of
from boros_mcp.execution.known_stops import LiveStop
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

    @property
    def are_held(self) -> bool:
        """By the runner, as on a guarded account, and not by Boros."""
        return self.profile.keystore.module() is not None

    def can_list(self, owner: str) -> bool:
        if self.are_held:
            return self.profile.keystore.owner() == owner
        return bool(self.keys.key_id(owner))

    async def active(self, owner: str, market_id: int | None = None) -> list[Stop]:
        """Replaces the API key if need be, and waits for it."""
        if self.are_held:
            return self._held(owner, market_id, is_active=True)
        return await self.keys.working(owner, lambda: self.active_now(owner, market_id))

    async def page(
        self,
        owner: str,
        limit: int,
        token: str | None,
        market_id: int | None,
        is_active: bool | None,
    ) -> Page[Stop]:
        if self.are_held:
            first = int(token) if token and token.isdecimal() else 0
            rest = self._held(owner, market_id, is_active)[first:]
            more = str(first + limit) if len(rest) > limit else None
            return Page[Stop].model_construct(results=rest[:limit], resume_token=more)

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
        if self.are_held:
            return self._held(owner, market_id, is_active=True)
        asked_at = time.time()
        stops = await (await self.keys.service(owner)).active(market_id)
        with suppress(JournalUnavailable):
            self.log.known.note_listing(stops, asked_at, market_id, is_whole=True)
        return stops

    def _held(self, owner: str, market_id: int | None, is_active: bool | None) -> list[Stop]:
        rules = self.log.held.rules(owner, with_ended=not is_active)
        stops = (LiveStop.held(rule).as_listed(status_of(rule)) for rule in rules)
        return [
            stop
            for stop in stops
            if market_id in (None, stop.market_id) and is_active in (None, stop.status.is_active)
        ]

    def signers(self, stops: Iterable[Stop | LiveStop]) -> dict[str, str]:
        """By order id, for those that this profile placed. Boros does not list the agent."""
        with suppress(JournalUnavailable):
            placings = {stop.order_id: self.log.actions.placing(stop.order_id) for stop in stops}
            return {order_id: action.agent for order_id, action in placings.items() if action}
        return {}
