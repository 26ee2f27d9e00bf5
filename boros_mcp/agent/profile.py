"""What one profile keeps on this computer. Each part is opened, and imported, at its first use."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from boros_mcp.agent.key import AgentKey
from boros_mcp.agent.keystore import Keystore
from boros_mcp.protocol.errors import AgentNotSetUp, BorosError
from boros_mcp.settings import Settings

if TYPE_CHECKING:
    from boros_mcp.risk.policy import LimitPolicy
    from boros_mcp.store.journal import Journal
    from boros_mcp.store.lock import TradingLock
    from boros_mcp.venue.guard import Guarded
    from boros_mcp.venue.venue import Venue


class Profile:
    def __init__(self, settings: Settings, venue: Callable[[], Venue], *, read_only: bool) -> None:
        """`venue` is called late, so that a command can open the key while that is imported."""
        self.settings = settings
        self._venue = venue
        self.is_for_one_command = False
        """If so, a key that is unlocked is locked again as soon as the command ends."""
        self.keystore = Keystore(
            settings.profile_dir,
            settings.deployment.chain_id,
            password=settings.key_password.get_secret_value() if settings.key_password else None,
            read_only=read_only,
            original=settings.home if settings.profile == "default" else None,
            on_import=self._on_import,
        )

    def owner(self) -> str:
        if not (owner := self.keystore.owner()):
            raise AgentNotSetUp
        return owner

    def neighbours(self) -> dict[str, Keystore]:
        """This computer's other profiles that have an account, by name. They open no key."""
        own, found = self.settings.profile_dir, {}
        for folder in sorted(own.parent.glob("*/")):
            keystore = Keystore(folder, self.venue.network.chain_id, read_only=True)
            with suppress(BorosError, OSError):
                if folder != own and keystore.owner():
                    found[folder.name] = keystore
        return found

    async def read_guard(self) -> Guarded | None:
        """None for a plain agent, or with no key."""
        if not ((identity := self.keystore.identity()) and identity.module):
            return None
        guard = await self.venue.guard.read(identity)
        return replace(guard, balance_usd=self.policy.ether(guard.balance))

    def close(self) -> None:
        if "journal" in vars(self):
            self.journal.database.close()

    @cached_property
    def venue(self) -> Venue:
        return self._venue()

    @cached_property
    def journal(self) -> Journal:
        from boros_mcp.store.journal import Journal

        return Journal(self.settings.profile_dir / "journal.db")

    @cached_property
    def lock(self) -> TradingLock:
        from boros_mcp.store.lock import TradingLock

        return TradingLock(self.settings.profile_dir / "trading.lock")

    @cached_property
    def policy(self) -> LimitPolicy:
        from boros_mcp.risk.policy import LimitPolicy

        path = self.settings.profile_dir / "limits.json"
        return LimitPolicy(path, self.journal, self.keystore, self.venue)

    async def _on_import(self, key: AgentKey) -> None:
        await self.policy.install_for_import(key)
