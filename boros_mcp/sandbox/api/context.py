"""What every handler is given."""

import asyncio
from collections import defaultdict
from typing import Any, cast

from pydantic import BaseModel

from boros_mcp.protocol.abi import MARKET_HUB
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.ids import to_hex
from boros_mcp.sandbox.api.errors import ApiError
from boros_mcp.sandbox.node import Contract, Node
from boros_mcp.sandbox.world import Market, World
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.rpc import Rpc


class Context:
    def __init__(self, rpc: Rpc, world: World, saved: dict[str, Any] | None = None) -> None:
        self.rpc = rpc
        self.network = world.network
        self.chain = Chain(rpc, world.network)
        self.contracts = self.chain.contracts
        self.node = Node(rpc)
        self.router = Contract("router", world.network.router)
        self.hub = Contract("market_hub", world.network.market_hub)
        self.world = world
        self.locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        """Locks by name, because states and caches get copied and cannot hold one."""
        self._saved = saved or {}
        self._states: dict[str, BaseModel] = {}
        self._caches: dict[type, Any] = {}

    def market(self, market_id: int) -> Market:
        if market_id not in self.world.markets:
            raise ApiError("MARKET_NOT_FOUND", f"Market {market_id} not found")
        return self.world.markets[market_id]

    def known_markets(self, market_ids: list[int]) -> list[Market]:
        return [self.world.markets[id_] for id_ in market_ids if id_ in self.world.markets]

    async def hub_events(self, name: str, first: int, last: int) -> list[Event]:
        """The MarketHub's events in those blocks, but none from before a fork began."""
        topics, first = [to_hex(MARKET_HUB[name].topic)], max(first, self.world.first_block)
        return await self.chain.events([self.network.market_hub], topics, first, last)

    def state[Model: BaseModel](self, model: type[Model]) -> Model:
        """The one instance of a module's own records, which a persistent sandbox saves as JSON.

        They are saved under the model's `title`, so that and its fields are a stored format.
        """
        name = str(model.model_config["title"])
        if name not in self._states:
            self._states[name] = model.model_validate(self._saved.get(name, {}))
        return cast(Model, self._states[name])

    def cache[Cache](self, kind: type[Cache]) -> Cache:
        """The one `kind()` of what can be rebuilt from the chain, and so is never saved."""
        if kind not in self._caches:
            self._caches[kind] = kind()
        return cast(Cache, self._caches[kind])

    def saved_states(self) -> dict[str, Any]:
        live = {name: state.model_dump(mode="json") for name, state in self._states.items()}
        return self._saved | live
