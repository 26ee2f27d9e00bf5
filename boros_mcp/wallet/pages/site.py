"""How and where the pages are served."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urljoin

from boros_mcp.protocol.network import Network
from boros_mcp.settings import Settings
from boros_mcp.venue.api.directory import Directory
from boros_mcp.venue.http import Http
from boros_mcp.venue.venue import Venue
from boros_mcp.wallet.task import Task


@dataclass(frozen=True)
class Site:
    network: Network
    http: Http
    # What a wallet that lacks the chain is told to use. It never holds a credential.
    wallet_rpc_url: str | None
    launches_browser: bool
    public_origin: str | None
    built_in_wallet: str | None = field(repr=False)
    directory: Directory = field(repr=False)

    @property
    def eth_price(self) -> int:
        """As last seen, or 0. The emergency exit must not wait for the API."""
        assets = self.directory.known.assets.values()
        return next((asset.price for asset in assets if asset.symbol == "WETH"), 0)

    @classmethod
    def of(cls, settings: Settings, venue: Venue, public_origin: str | None) -> Self:
        built_in = None if venue.network.is_live else settings.sandbox_wallet
        # The configured RPC's address may hold a credential, so no page is given it.
        public_rpc = Settings.model_fields["rpc_url"].default if venue.network.is_live else None
        rpc_url = urljoin(built_in, "rpc") if built_in else public_rpc
        launches_browser = not (settings.no_browser or public_origin)
        return cls(
            venue.network,
            venue.http,
            rpc_url,
            launches_browser,
            public_origin,
            built_in,
            venue.directory,
        )


@dataclass(frozen=True)
class Viewer:
    """A client that has signed in. Its link to the dashboard ends with that sign-in."""

    grant_id: int
    is_signed_in: Callable[[], bool] = field(compare=False)


viewer: ContextVar[Viewer | None] = ContextVar("viewer", default=None)


@dataclass(frozen=True)
class Board:
    """The dashboard: its HTML, and its emergency exit unless the server is read-only."""

    content: Callable[[int], Awaitable[str]]  # With that page of the events.
    exit: Callable[[], Awaitable[Task]] | None
