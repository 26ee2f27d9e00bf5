"""Keeps the log up to date. The chain says when there is something to ask Boros's history for."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from boros_mcp.agent.enrolment import is_approved
from boros_mcp.agent.key import AgentIdentity
from boros_mcp.agent.profile import Profile
from boros_mcp.events.conditions import log_conditions
from boros_mcp.events.history import History, only_cash_moved
from boros_mcp.events.log import EventLog
from boros_mcp.events.own_actions import log_actions
from boros_mcp.events.transfers import WalletAction, log_wallet_actions
from boros_mcp.portfolio.amms import VaultCosts
from boros_mcp.portfolio.picture import Picture
from boros_mcp.protocol.clock import Moment
from boros_mcp.protocol.errors import BorosError
from boros_mcp.venue.holdings import Holdings

PAUSES = (1, 2, 4, 8, 15, 30, 60)  # Each further try at Boros's history costs compute units.
_WALLET_ACTIONS = 50

logger = logging.getLogger(__name__)


class Recorder:
    def __init__(
        self,
        profile: Profile,
        wallet_actions: Callable[[int], Sequence[WalletAction]],
        vault_costs: VaultCosts,
    ) -> None:
        self.log = EventLog(profile.journal)
        self._venue, self._wallet_actions = profile.venue, wallet_actions
        self._keystore, self._vault_costs = profile.keystore, vault_costs
        self._revoked: list[AgentIdentity] = []
        self._wallet_folder = profile.settings.profile_dir / "wallet"
        self._wallet_changed: int | None = None
        self._turn = asyncio.Lock()
        self._last: Holdings | None = None
        self._is_whole = False
        self._tried, self._failures = Moment.now(), 0

    async def keep_up(self, owner: str, picture: Picture) -> None:
        """For every pass over the account. While nothing changes, it asks and writes nothing."""
        try:
            if not self._turn.locked():
                await self.catch_up(owner, picture)
        except BorosError as error:
            logger.debug("The log of events has to wait: %s", error.message)

    async def catch_up(self, owner: str, picture: Picture, *, thorough: bool = False) -> bool:
        """Whether the log now has all that the picture shows."""
        async with self._turn:
            held, last = picture.held, self._last
            if last and held.head.number < last.head.number and not thorough:
                return self._is_whole  # The picture is older than the log.
            on_their_way = log_actions(self.log, max(held.head.time, held.head.local_time))
            self._log_wallet_actions(owner, held, again=thorough)
            if picture.agent_expiry == 0 and await self._is_renewed():
                picture = replace(picture, agent_expiry=None, stops=None)
            log_conditions(self.log, owner, await self._vault_costs.added_to(picture, owner))
            pause = self._failures and PAUSES[min(self._failures, len(PAUSES)) - 1]
            if self._tried.age < pause and not thorough:
                return self._is_whole
            thorough = thorough or last is None or only_cash_moved(last, held)
            self._tried, self._failures = Moment.now(), self._failures + 1
            is_guarded = self._keystore.module() is not None
            history = History(self._venue, self.log, owner, held, is_guarded=is_guarded)
            busy = {market_id for action in on_their_way for market_id in action.markets}
            self._is_whole = False
            if await history.read(thorough, busy):
                self._failures = 0
            self._last, self._is_whole = held, not history.is_late
            return self._is_whole

    async def _is_renewed(self) -> bool:
        """A renewal revokes the old key on the chain just before the new one takes its place."""
        # In this order, a key that is activated meanwhile is among them.
        keys = [*self._keystore.staged(), *filter(None, [self._keystore.identity()])]
        if keys == self._revoked:
            return False
        if any(await asyncio.gather(*(is_approved(self._venue.chain, key) for key in keys))):
            return True
        self._revoked = keys
        return False

    def _log_wallet_actions(self, owner: str, held: Holdings, *, again: bool) -> None:
        with suppress(FileNotFoundError):
            changed = self._wallet_folder.stat().st_mtime_ns
            if again or changed != self._wallet_changed:
                actions = self._wallet_actions(_WALLET_ACTIONS)
                with self.log.journal.transaction():
                    log_wallet_actions(self.log, owner, actions, held.head)
                self._wallet_changed = changed
