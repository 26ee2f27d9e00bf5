"""Reads the picture that every report shows: the chain's part, Boros's part and the journal's."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from boros_mcp.agent.enrolment import agent_expiries
from boros_mcp.agent.lease import Lease
from boros_mcp.agent.profile import Profile
from boros_mcp.execution.gas_reserve import CENT, KnownBalance
from boros_mcp.execution.held_stops import watch_state
from boros_mcp.execution.known_stops import LiveStop
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.portfolio.amms import VaultCosts
from boros_mcp.portfolio.picture import HeldState, KnownStop, Picture, StopState
from boros_mcp.portfolio.rolls import KIND, sizes_to_roll
from boros_mcp.portfolio.rule_log import RuleLog
from boros_mcp.protocol.ids import MAIN_ACCOUNT
from boros_mcp.protocol.units import Usd
from boros_mcp.store.journal import JournalUnavailable
from boros_mcp.venue.api import indexer
from boros_mcp.venue.api.stops import Stop
from boros_mcp.venue.best_effort import if_available
from boros_mcp.venue.cache import Cache
from boros_mcp.venue.venue import Venue

_ROUGH_GAS_SECONDS = 60


def stop_state(signers_expiry: int | None, gas: Usd | None) -> StopState:
    """The Router refuses a revoked agent's order, but still runs an expired one's."""
    if signers_expiry == 0:
        return "void"
    return "no_gas" if gas is not None and gas < CENT else "live"


def _with_rules(picture: Picture, profile: Profile, owner: str) -> Picture:
    """A standing roll that nothing runs will roll nothing."""
    with suppress(JournalUnavailable):
        log = RuleLog(profile.journal)
        picture, rules = replace(picture, paused=log.paused(owner)), log.open_of_kind(owner, KIND)
        if rules and Lease(profile.settings.profile_dir).able_to_run(rules):
            return replace(picture, to_roll=sizes_to_roll(rules))
    return picture


def with_held_stops(picture: Picture, stops: Iterable[LiveStop], watched: HeldState) -> Picture:
    def state(stop: LiveStop) -> StopState:
        if not (guard := picture.guard):
            return "unknown"
        if not guard.expiry:
            return "void"
        passes = guard.lets_close(stop.market_id, stop.acc.is_cross, stop.trigger)
        if not passes or guard.expiry <= picture.head.time:
            return "stranded"
        is_dry = not guard.balance or stop_state(guard.expiry, picture.gas) == "no_gas"
        return "no_gas" if is_dry else watched

    return replace(picture, stops=tuple(s.as_known(state(s)) for s in stops))


class PictureReader:
    def __init__(self, venue: Venue, own: StopReader | None) -> None:
        """`own` reads the profile's stop orders. A public server has no profile."""
        self._venue, self._own = venue, own
        self._kept = Cache[Any]()
        self.vault_costs = VaultCosts(venue)

    async def read(
        self,
        owner: str,
        account_id: int = MAIN_ACCOUNT,
        *,
        ask_boros: bool = True,
        exact_gas: bool = True,
        gas_max_age: float = 0,
        listing: asyncio.Future[list[Stop] | None] | None = None,
    ) -> Picture:
        """One round trip, and seldom another for what vaults cost. Only the chain has to answer.

        Without `ask_boros` it costs no compute units, as stops and gas are as last known. Without
        `exact_gas`, the balance is asked for only where it may matter. `listing` is the caller's
        own request for the active stop orders.
        """
        picture = await self._read(owner, account_id, ask_boros, exact_gas, gas_max_age, listing)
        return await self.vault_costs.added_to(picture, owner) if ask_boros else picture

    async def _read(
        self,
        owner: str,
        account_id: int,
        ask_boros: bool,
        exact_gas: bool,
        gas_max_age: float,
        listing: asyncio.Future[list[Stop] | None] | None,
    ) -> Picture:
        own = self._own if account_id == MAIN_ACCOUNT else None
        reading = self._venue.holdings.read(owner, account_id)
        if not own or own.profile.keystore.owner() != owner:
            asks = ask_boros and exact_gas
            held, gas = await asyncio.gather(reading, self._gas(owner, None, asks, gas_max_age))
            return Picture(held, gas=gas)

        if own.profile.keystore.module():  # Boros holds neither stops nor gas for it.
            held, guard = await asyncio.gather(reading, own.profile.read_guard())
            picture = _with_rules(Picture(held).with_guard(guard), own.profile, owner)
            with suppress(JournalUnavailable):
                return with_held_stops(
                    picture, own.log.known.listed(owner), watch_state(own.profile)
                )
            return picture

        identity = own.profile.keystore.identity()
        known: Sequence[LiveStop] | None = None
        known_gas, is_gas_old = None, True
        with suppress(JournalUnavailable):
            known = own.log.known.live(owner)
            balance = KnownBalance(own.profile.journal, owner)
            known_gas, is_gas_old = balance.usd, balance.is_old
        lists = ask_boros and bool(listing or own.keys.key_id(owner))
        may_be_low = lists or is_gas_old or (known_gas or 0) < indexer.LOW_GAS_USD
        if not (exact_gas or lists):
            gas_max_age = _ROUGH_GAS_SECONDS
        last_seen = [stop.as_listed() for stop in known or ()]
        agents = {*own.signers(last_seen).values(), *([identity.agent] if identity else ())}
        held, gas, listed, expiries = await asyncio.gather(
            reading,
            self._gas(owner, known_gas, ask_boros and (exact_gas or may_be_low), gas_max_age),
            listing or self._listed(own, owner, lists),
            agent_expiries(self._venue.chain, owner, agents),
        )
        is_unread = listed is None and (lists or known is None)
        stops = last_seen if listed is None else listed
        states = await self._states(owner, stops, gas, expiries)
        shown = tuple(
            KnownStop.of(stop, "unknown" if is_unread and state == "live" else state)
            for stop, state in zip(stops, states.values(), strict=True)
        )
        picture = Picture(
            held,
            stops=None if is_unread else shown,
            gas=gas,
            agent_expiry=expiries[identity.agent] if identity else 0,
            stops_last_seen=shown if is_unread else None,
        )
        return _with_rules(picture, own.profile, owner)

    async def states(self, owner: str, active: Sequence[Stop]) -> dict[str, StopState]:
        """By order id, for a caller that has listed some of the owner's stop orders itself."""
        if self._own and self._own.are_held:
            return {stop.order_id: stop.state for stop in (await self.read(owner)).stops or ()}
        gas = await self._gas(owner, None, bool(active), 0)
        return await self._states(owner, active, gas, {})

    async def _states(
        self, owner: str, active: Sequence[Stop], gas: Usd | None, expiries: dict[str, int]
    ) -> dict[str, StopState]:
        signers = self._own.signers(active) if self._own else {}
        unread = set(signers.values()) - expiries.keys()
        expiries = expiries | await agent_expiries(self._venue.chain, owner, unread)
        ends = {order_id: expiries[agent] for order_id, agent in signers.items()}
        return {stop.order_id: stop_state(ends.get(stop.order_id), gas) for stop in active}

    async def _gas(self, owner: str, known: Usd | None, asks: bool, max_age: float) -> Usd | None:
        if not asks:
            return known
        key = ("gas", owner, self._venue.chain.last_receipt.block)
        balance = self._kept.get(key, max_age, partial(indexer.gas_balance, self._venue.api, owner))
        return await if_available(balance, "the gas balance is unknown")

    async def _listed(self, own: StopReader, owner: str, lists: bool) -> list[Stop] | None:
        """A report does not wait for a new API key, and the cache lets its making go on."""
        if not lists:
            return None
        return await if_available(self._kept.get(owner, 0, partial(own.active, owner)))
