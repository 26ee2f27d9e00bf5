"""Reads how a guarded account stands: the guard's limits, their markets and the hot key's ETH."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

from boros_mcp.protocol.guard import Guard, GuardLimit, GuardStatus
from boros_mcp.protocol.guard_risk import Corridor
from boros_mcp.protocol.signing import AgentIdentity
from boros_mcp.protocol.state import MarketState
from boros_mcp.protocol.units import Usd
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.hot_key import read_hot_key


@dataclass(frozen=True)
class Guarded:
    key: AgentIdentity
    status: GuardStatus
    expiry: int  # 0 once the key is revoked.
    markets: Mapping[int, MarketState]  # Those that the guard lists, and that have not matured.
    balance: int  # The hot key's, in wei.
    balance_usd: Usd | None = None

    def corridor(self, market_id: int) -> Corridor:
        return Corridor.of(self.status.markets[market_id].limit, self.markets[market_id].tick_step)

    def limit(self, market_id: int) -> GuardLimit | None:
        return self.status.markets[market_id].limit if market_id in self.markets else None

    def lets_trade(self, market_id: int, cross: bool) -> bool:
        return bool((limit := self.limit(market_id)) and limit.cross == cross)

    def lets_close(self, market_id: int, cross: bool, rate: int) -> bool:
        if not self.lets_trade(market_id, cross):
            return False
        return (corridor := self.corridor(market_id)).close_low < rate < corridor.close_high


class GuardReader:
    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._listed: list[int] = []

    async def read(self, key: AgentIdentity) -> Guarded:
        """One round trip, or two if the guard lists a market that it did not last time."""
        assert key.module
        reads = [Guard(key.module).status(), self._chain.contracts.key_expiry(key)]
        state, hot_key = await asyncio.gather(
            self._chain.snapshot(self._listed, extra=reads), read_hot_key(self._chain, key)
        )
        status, markets = GuardStatus.from_read(state.extra[0]), state.markets
        self._listed = sorted(status.markets)
        if status.markets.keys() - markets.keys():
            markets = (await self._chain.snapshot(status.markets)).markets
        live = {i: markets[i] for i in sorted(status.markets) if markets[i].time_to_maturity}
        return Guarded(key, status, state.extra[1], live, hot_key.balance)
