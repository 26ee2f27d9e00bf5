"""One object that holds every part. Each is built, and imported, when it is first used."""

import asyncio
from collections.abc import Awaitable
from contextlib import AsyncExitStack, ExitStack, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Self

from boros_mcp.files import may_exist
from boros_mcp.notices import warn
from boros_mcp.protocol.errors import AgentNotSetUp, BorosError, InvalidParams
from boros_mcp.risk.markets import Markets, markets_text, refuse_outside
from boros_mcp.settings import Settings
from boros_mcp.venue.api.budget import Budget, LocalBudget
from boros_mcp.venue.last_receipt import LastReceipt

if TYPE_CHECKING:
    from boros_mcp.agent.profile import Profile
    from boros_mcp.events.notifier import Notifier
    from boros_mcp.events.recorder import Recorder
    from boros_mcp.execution.amounts import Amounts
    from boros_mcp.execution.engine import Engine
    from boros_mcp.execution.picture_reader import PictureReader
    from boros_mcp.execution.simulator import Simulator
    from boros_mcp.execution.stops.api_key import ApiKeys
    from boros_mcp.execution.stops.listing import StopReader
    from boros_mcp.portfolio.picture import Picture
    from boros_mcp.rules.service import Rules
    from boros_mcp.strategies.backtest.jobs import Jobs
    from boros_mcp.venue.venue import Venue
    from boros_mcp.wallet.outcomes import WalletOutcome, WalletPreview
    from boros_mcp.wallet.route import WalletRoute
    from boros_mcp.wallet.service import WalletService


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
        self.public = public
        self.public_origin = public_origin
        self.serves_remotely = public or public_origin is not None
        # Parts push their own clean-up here when they are built.
        self.cleanup = AsyncExitStack()
        self._last_cleanup = self.cleanup.enter_context(ExitStack())
        self._budget = budget or self._local_budget()
        self.cleanup.push_async_callback(self._close_connections)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.cleanup.aclose()

    def _local_budget(self) -> LocalBudget:
        path = None if self.public else self.settings.network_dir / "budget.db"
        budget = LocalBudget(self.settings.cu_per_minute, path)
        self.cleanup.callback(budget.close)
        return budget

    async def _close_connections(self) -> None:
        if "venue" in vars(self):
            await self.venue.http.close()

    def owner(self, address: str | None = None) -> str:
        """The address that a tool was given, or else the connected owner's."""
        if not address and self.public:
            raise AgentNotSetUp
        return address or self.profile.owner()

    def known_owner(self, address: str | None = None) -> str | None:
        try:
            return self.owner(address)
        except AgentNotSetUp:
            return None

    def markets_to_plan_in(self, *named: int | None) -> Markets:
        """Refuses a named market that the profile may not touch."""
        markets = None
        if not self.public and self.known_owner():
            with suppress(BorosError):  # A plan is worth having without the journal.
                markets = self.profile.policy.markets()
        refuse_outside(markets, filter(None, named))
        if markets is not None and not any(named):
            warn(
                f"This profile is kept to {markets_text(markets)}, so no other was considered. "
                "The owner can widen that with change_limits."
            )
        return markets

    @cached_property
    def venue(self) -> Venue:
        from boros_mcp.venue.venue import Venue

        folder = None if self.public else self.settings.profile_dir / "last-receipt"
        return Venue(self.settings, self._budget, LastReceipt(folder))

    @cached_property
    def profile(self) -> Profile:
        from boros_mcp.agent.profile import Profile

        read_only = self.settings.read_only or self.public
        profile = Profile(self.settings, lambda: self.venue, read_only=read_only)
        self._last_cleanup.callback(profile.close)
        return profile

    @cached_property
    def wallet(self) -> WalletService:
        from boros_mcp.wallet.pages.site import Site
        from boros_mcp.wallet.service import WalletService

        wallet = WalletService(self.profile, Site.of(self.settings, self.venue, self.public_origin))
        self.cleanup.push_async_callback(wallet.close)
        return wallet

    @cached_property
    def wallet_route(self) -> WalletRoute:
        from boros_mcp.wallet.route import WalletRoute

        return WalletRoute(self.profile, self.stop_reader, self.wallet, self.engine.move_stops)

    @cached_property
    def simulator(self) -> Simulator:
        from boros_mcp.execution.simulator import Simulator

        return Simulator(self.venue.chain, self.venue.directory, self.venue.holdings)

    @cached_property
    def amounts(self) -> Amounts:
        from boros_mcp.execution.amounts import Amounts

        def signed_price(token_id: int) -> int | None:
            return None if self.public else self.profile.policy.signed_price(token_id)

        return Amounts(self.venue, self.simulator, signed_price)

    @cached_property
    def engine(self) -> Engine[WalletPreview, WalletOutcome, WalletOutcome]:
        from boros_mcp.execution.engine import Engine

        engine = Engine(
            self.profile,
            self.simulator,
            self.stop_reader,
            lambda: self.wallet_route,
            may_sign=not (self.public or self.settings.read_only),
        )
        self.cleanup.push_async_callback(engine.close)
        return engine

    @cached_property
    def backtests(self) -> Jobs:
        from boros_mcp.strategies.backtest.jobs import Jobs

        jobs = Jobs(self.settings, self.venue)
        self.cleanup.push_async_callback(jobs.close)
        return jobs

    @cached_property
    def api_keys(self) -> ApiKeys:
        from boros_mcp.execution.stops.api_key import ApiKeys

        return ApiKeys(self.profile)

    @cached_property
    def stop_reader(self) -> StopReader:
        from boros_mcp.execution.stops.listing import StopReader

        return StopReader(self.profile, self.api_keys)

    @cached_property
    def pictures(self) -> PictureReader:
        from boros_mcp.execution.picture_reader import PictureReader

        return PictureReader(self.venue, None if self.public else self.stop_reader)

    @cached_property
    def rules(self) -> Rules:
        from boros_mcp.rules.service import Rules

        async def keep_up(picture: Picture) -> None:
            await self.events.keep_up(self.owner(), picture)

        rules = Rules(self.profile, self.stop_reader, self.simulator, self.engine, keep_up)
        self.cleanup.push_async_callback(rules.duty.stop)
        return rules

    @cached_property
    def events(self) -> Recorder:
        from boros_mcp.events.recorder import Recorder

        return Recorder(
            self.profile, lambda limit: self.wallet.recent(limit), self.pictures.vault_costs
        )

    @cached_property
    def notifier(self) -> Notifier:
        from boros_mcp.events.notifier import Notifier

        notifier = Notifier(self.profile)
        self.cleanup.push_async_callback(notifier.stop)
        return notifier

    def require_local_files(self, field: str) -> None:
        """Call before touching a path that the caller named."""
        if self.serves_remotely:
            raise InvalidParams(
                field,
                "this server is reached over HTTP, so it opens no path that a caller names.",
                hint=f"Leave out {field}, or run this tool on the command line of that machine.",
            )

    async def warm_up(self, *, stays: bool = False) -> None:
        """Called once by a long-running process, so that no tool call pays for loading.

        One that `stays` does not end with a chat, and neither does one that serves over HTTP.
        """
        if self.settings.notify and not self.public:
            self.notifier.start()
        if not (self.public or self.settings.read_only):
            self.engine.start()
            self.rules.duty.start(stays=stays or self.serves_remotely)
            _ = self.amounts

    async def preload(self) -> None:
        """Does ahead what the first order and portfolio would wait for, at one compute unit.

        What fails here is tried again, and reported, by the call that needs it.
        """
        with suppress(BorosError):
            if self.public or not (owner := self.profile.keystore.owner()):
                return
            jobs: list[Awaitable[object]] = [
                self.venue.holdings.read(owner),
                self.venue.directory.collaterals(),
            ]
            # A key of Pendle's server is imported only once a call asks for it.
            if not self.settings.read_only and may_exist(self.profile.keystore.path):
                jobs.append(self.profile.keystore.key())
            await asyncio.gather(*jobs, return_exceptions=True)
