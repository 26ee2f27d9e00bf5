"""One object that holds every part. Each is built, and imported, when it is first used."""

import asyncio
from collections.abc import Awaitable
from contextlib import AsyncExitStack, ExitStack, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Self

from boros_mcp.app.settings import Settings
from boros_mcp.protocol.errors import AgentNotSetUp, BorosError, InvalidParams
from boros_mcp.venue.api import Api
from boros_mcp.venue.budget import Budget, LocalBudget
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.directory import Directory
from boros_mcp.venue.holdings import HoldingsReader
from boros_mcp.venue.http import Http
from boros_mcp.venue.last_receipt import LastReceipt
from boros_mcp.venue.rpc import Rpc

if TYPE_CHECKING:
    from boros_mcp.analysis.backtest.jobs import Jobs
    from boros_mcp.store.agent_key import AgentKey
    from boros_mcp.store.journal import Journal
    from boros_mcp.store.keystore import Keystore
    from boros_mcp.store.lock import TradingLock
    from boros_mcp.trading.desk import Trading
    from boros_mcp.trading.mandate import Mandates
    from boros_mcp.trading.preview import Previewer
    from boros_mcp.trading.stops.desk import StopDesk
    from boros_mcp.trading.stops.keys import ApiKeys
    from boros_mcp.trading.stops.listing import StopReader
    from boros_mcp.wallet.desk import Desk


class App:
    def __init__(
        self,
        settings: Settings,
        *,
        public: bool = False,
        budget: Budget | None = None,
        public_origin: str | None = None,
    ) -> None:
        """A public app serves strangers: it has no owner, and touches no file for them.

        `public_origin` is where callers reach an app that is served over HTTP.
        """
        self.settings = settings
        self.network = settings.deployment
        self.public = public
        self.public_origin = public_origin
        self.serves_remotely = public or public_origin is not None
        # Parts push their own clean-up here when they are built.
        self.cleanup = AsyncExitStack()
        self._last_cleanup = self.cleanup.enter_context(ExitStack())
        self.http = Http()
        self.cleanup.push_async_callback(self.http.close)
        last_receipt = LastReceipt(None if public else settings.profile_dir / "last-receipt")
        self.chain = Chain(Rpc(self.http, settings.rpc_url), self.network, last_receipt)
        self.api = Api(self.http, settings.api_url, budget or self._local_budget(), last_receipt)
        self.directory = Directory(self.api)
        self.holdings = HoldingsReader(self.chain)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.cleanup.aclose()

    def _local_budget(self) -> LocalBudget:
        path = None if self.public else self.settings.network_dir / "budget.db"
        budget = LocalBudget(self.settings.cu_per_minute, path)
        self.cleanup.callback(budget.close)
        return budget

    def owner(self, address: str | None = None) -> str:
        """The address that a tool was given, or else the connected owner's."""
        if address:
            return address
        if self.public or not (owner := self.keystore.owner()):
            raise AgentNotSetUp
        return owner

    @cached_property
    def keystore(self) -> "Keystore":
        from boros_mcp.store.keystore import Keystore

        settings = self.settings
        return Keystore(
            settings.profile_dir,
            self.network.chain_id,
            password=settings.key_password.get_secret_value() if settings.key_password else None,
            read_only=settings.read_only or self.public,
            original=settings.home if settings.profile == "default" else None,
            on_import=self._on_import,
        )

    async def _on_import(self, key: "AgentKey") -> None:
        from boros_mcp.app.enrolment import install_for_import

        await install_for_import(self, key)

    @cached_property
    def wallet(self) -> "Desk":
        from boros_mcp.app.owner_actions import open_desk

        desk = open_desk(self)
        self.cleanup.push_async_callback(desk.close)
        return desk

    @cached_property
    def journal(self) -> "Journal":
        from boros_mcp.store.journal import Journal

        journal = Journal(self.settings.profile_dir / "journal.db")
        self._last_cleanup.callback(journal.database.close)
        return journal

    @cached_property
    def trading_lock(self) -> "TradingLock":
        from boros_mcp.store.lock import TradingLock

        return TradingLock(self.settings.profile_dir / "trading.lock")

    @cached_property
    def mandates(self) -> "Mandates":
        from boros_mcp.store.grant import GrantFile
        from boros_mcp.trading.mandate import Mandates

        file = GrantFile(self.settings.profile_dir / "limits.json")
        return Mandates(file, self.journal, self.keystore, self.chain, self.directory)

    @cached_property
    def previewer(self) -> "Previewer":
        from boros_mcp.trading.preview import Previewer

        return Previewer(self.chain, self.directory)

    @cached_property
    def trading(self) -> "Trading":
        from boros_mcp.trading.desk import Trading
        from boros_mcp.venue.relay import Relay

        trading = Trading(
            self.chain,
            Relay(self.api),
            self.previewer,
            self.keystore,
            self.journal,
            self.trading_lock,
            self.mandates,
            may_sign=not (self.public or self.settings.read_only),
        )
        self.cleanup.push_async_callback(trading.close)
        return trading

    @cached_property
    def backtests(self) -> "Jobs":
        from boros_mcp.analysis.backtest.jobs import Jobs

        jobs = Jobs()
        self.cleanup.push_async_callback(jobs.close)
        return jobs

    @cached_property
    def api_keys(self) -> "ApiKeys":
        from boros_mcp.trading.stops.keys import ApiKeys

        return ApiKeys(self.settings.profile_dir, self.keystore, self.api, self.chain)

    @cached_property
    def stop_reader(self) -> "StopReader":
        from boros_mcp.store.stop_log import StopLog
        from boros_mcp.trading.stops.listing import StopReader

        return StopReader(self.api, self.chain, self.holdings, self.api_keys, StopLog(self.journal))

    @cached_property
    def stop_desk(self) -> "StopDesk":
        from boros_mcp.trading.stops.desk import StopDesk

        return StopDesk(self.stop_reader, self.keystore, self.journal, self.mandates, self.trading)

    async def enrol(self, key: "AgentKey") -> None:
        """Stores a key that the chain has already approved, under the default limits."""
        from boros_mcp.app.enrolment import enrol

        await enrol(self, key)

    def require_local_files(self, field: str) -> None:
        """Call before touching a path that the caller named."""
        if self.serves_remotely:
            raise InvalidParams(
                field,
                "this server is reached over HTTP, so it opens no path that a caller names.",
                hint=f"Leave out {field}, or run this tool on the command line of that machine.",
            )

    async def warm_up(self) -> None:
        """Called once by a long-running server, so that no tool call pays for loading."""
        if not (self.public or self.settings.read_only):
            self.trading.start()

    async def preload(self) -> None:
        """Does ahead what the first order and portfolio would wait for, at one compute unit.

        What fails here is tried again, and reported, by the call that needs it.
        """
        with suppress(BorosError):
            if self.public or not self.keystore.owner():
                return
            jobs: list[Awaitable[object]] = [
                self.holdings.list_markets(),
                self.directory.collaterals(),
            ]
            # A key of Pendle's server is imported only once a call asks for it.
            if not self.settings.read_only and self.keystore.path.exists():
                jobs.append(self.keystore.key())
                _ = self.stop_reader  # Every fill asks it about stop orders left behind.
            await asyncio.gather(*jobs, return_exceptions=True)
