"""Who else uses a Safe. A guard has one key, so each profile needs a Safe of its own."""

from collections.abc import Sequence

from boros_mcp.agent.profile import Profile
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import DUST, about
from boros_mcp.venue.safes import read_tokens
from boros_mcp.wallet.actions.guard.home import Home


class Tenancy:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile

    def foreign_key(self, home: Home) -> str | None:
        return None if home.key in self._profile.keystore.known_agents() else home.key

    def first_free(self, homes: Sequence[Home]) -> Home:
        """A profile whose key is revoked still has its funds in its Safe, and keeps it."""
        return next(h for h in homes if h.creation or not (self.foreign_key(h) or self._user(h)))

    def holder(self, home: Home) -> str | None:
        """In words."""
        key = self.foreign_key(home)
        for name, keystore in self._profile.neighbours().items():
            if key and key in keystore.known_agents():
                return f"the key of profile {name} ({key})"
        return key and f"the key {key}, which this computer does not have"

    def takeover(self, home: Home) -> list[str]:
        if not (holder := self.holder(home)):
            return []
        return [
            f"A Safe has one key, so this ends {holder}. Its holder can no longer trade, and its "
            "stop orders and rules stop working. This profile takes over the Safe's funds, "
            "positions and markets."
        ]

    def refuse_taking_back(self, home: Home) -> None:
        if holder := self.holder(home):
            raise BorosError(
                "AGENT_CHANGED",
                f"This profile's Safe, {home.address}, now trades with {holder}. A Safe has one "
                "key, so a new one here would end that.",
                hint="Ask the owner. force=true takes the Safe back. To run both, set up a new "
                "--profile, which gets a Safe of its own.",
            )

    async def left_alone(self, home: Home) -> str:
        """Of another of the wallet's Safes, so that its funds are never out of sight."""
        venue = self._profile.venue
        held = await venue.holdings.read(home.address)
        in_safe = await read_tokens(venue, home.address)
        funds = [
            f"{about(amount, held.token_name(token_id))} {where}"
            for where, amounts in (("on Boros", held.value), ("in the Safe itself", in_safe))
            for token_id, amount in amounts.items()
            if amount >= DUST
        ]
        user = (name := self._user(home)) and f"profile {name}"
        used = f" It is used by {holder}." if (holder := self.holder(home) or user) else ""
        return (
            f"Your wallet also has the Safe {home.address}, with "
            f"{' and '.join(funds) or 'no funds'}, and that stays as it is.{used}"
        )

    def _user(self, home: Home) -> str | None:
        others = self._profile.neighbours().items()
        return next((name for name, each in others if each.owner() == home.address), None)
