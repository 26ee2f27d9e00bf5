"""How and where the pages are served."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from boros_mcp.protocol.network import Network
from boros_mcp.venue.http import Http
from boros_mcp.wallet.task import Task


@dataclass(frozen=True)
class Site:
    network: Network
    http: Http
    # What a wallet that lacks the chain is told to use. It never holds a credential.
    wallet_rpc_url: str | None
    launches_browser: bool = True
    public_origin: str | None = None
    built_in_wallet: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Board:
    """The dashboard: what it shows, and its emergency exit unless the server is read-only."""

    content: Callable[[], Awaitable[dict[str, Any]]]
    exit: Callable[[], Awaitable[Task]] | None
