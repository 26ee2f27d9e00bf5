"""Boros as one process reaches it: the chain and the API, over one pool of connections."""

from boros_mcp.settings import Settings
from boros_mcp.venue.api.budget import Budget
from boros_mcp.venue.api.client import Api
from boros_mcp.venue.api.directory import Directory
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.guard import GuardReader
from boros_mcp.venue.holdings import HoldingsReader
from boros_mcp.venue.http import Http
from boros_mcp.venue.last_receipt import LastReceipt
from boros_mcp.venue.rpc import Rpc


class Venue:
    """All that can be read without an owner or a key."""

    def __init__(self, settings: Settings, budget: Budget, last_receipt: LastReceipt) -> None:
        self.network = settings.deployment
        self.http = Http()
        self.chain = Chain(Rpc(self.http, settings.rpc_url), self.network, last_receipt)
        self.api = Api(self.http, settings.api_url, budget, last_receipt)
        self.directory = Directory(self.api)
        self.holdings = HoldingsReader(self.chain, self._listed_amm)
        self.guard = GuardReader(self.chain)

    def _listed_amm(self, market_id: int) -> int | None:
        listing = self.directory.known.markets.get(market_id)
        return listing.amm_id if listing else None
