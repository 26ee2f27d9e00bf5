"""What the end of an agent means for its stop orders and the API key."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from boros_mcp.protocol.events import Event
from boros_mcp.protocol.units import percent_text, to_wad
from boros_mcp.tools.results.actions import StopOrder
from boros_mcp.venue.api.stops import Stop
from boros_mcp.venue.best_effort import if_available
from boros_mcp.venue.lanes import way_out
from boros_mcp.wallet.actions.revocation import Revoke
from boros_mcp.wallet.screen import Screen, Section
from boros_mcp.wallet.task import Data, Ending, Form, Transaction
from boros_mcp.wiring import App


async def stops_of(app: App, owner: str, agents: Collection[str]) -> list[Stop] | None:
    """The live stop orders that these agents signed here. None if they cannot be read."""
    if not app.api_keys.key_id(owner):
        return []
    with way_out():
        stops = await if_available(app.stop_reader.active_now(owner))
    if stops is None:
        return None
    signers = app.stop_reader.signers(stops)
    return [stop for stop in stops if signers.get(stop.order_id) in agents]


def in_words(stops: list[Stop] | None) -> list[str]:
    if stops is None:
        return ["Any stop-loss or take-profit that it placed. They cannot be listed just now."]
    return [
        f"The {stop.order_type.in_words} at {percent_text(to_wad(stop.stop_apr))} "
        f"in market {stop.market_id}"
        for stop in stops
    ]


def ended(stops: list[Stop] | None) -> Data:
    """For a tool's result. Null means that they could not be read."""
    return {
        "stopsEnded": None
        if stops is None
        else [StopOrder.of_stop(stop).to_json() for stop in stops]
    }


class RevokeWithStops(Revoke):
    """Also lists the stop orders that end, and has the working agent revoke the API key."""

    def __init__(self, app: App, owner: str | None, agent: str | None) -> None:
        super().__init__(app.venue.chain, app.profile.keystore, owner, agent)
        self._app = app
        self._stops: list[Stop] | None = None
        self._revoked_key: str | None = None

    async def preview(self) -> Data:
        data = await super().preview()
        return data | ended(await self._look(self.owner)) if self.owner else data

    async def screen(self, account: str | None) -> Screen:
        screen = await super().screen(account)
        if account is None or screen.obstacle:
            return screen
        if points := in_words(await self._look(account)):
            screen = replace(
                screen, sections=[*screen.sections, Section("This ends", points=points)]
            )
        return screen

    async def next(self, account: str, form: Form) -> Transaction:
        asked = await super().next(account, form)
        await self._look(account)
        if self._key_id(account):
            # Now, while the agent can still sign. An API that is down must not keep it alive.
            with suppress(OSError):
                revoked = await if_available(self._app.api_keys.revoke(account))
                self._revoked_key = revoked or self._revoked_key
        return asked

    async def proved(self, account: str, event: Event) -> Ending:
        key_id = self._key_id(account)  # A new one, if stops were listed while the wallet asked.
        outcome = await super().proved(account, event)
        if key_id and key_id == self._revoked_key:
            with suppress(OSError):
                self._app.api_keys.forget()
        key = {"apiKeyRevoked": key_id == self._revoked_key} if key_id else {}
        return replace(outcome, data=outcome.data | ended(self._stops) | key)

    def _key_id(self, owner: str) -> str | None:
        working = self._app.profile.keystore.identity()
        stays = working and self._agent and working.agent != self._agent
        return None if stays else self._app.api_keys.key_id(owner)

    async def _look(self, owner: str) -> list[Stop] | None:
        if not self._revoked_key:
            self._stops = await stops_of(self._app, owner, await self._approved(owner))
        return self._stops
