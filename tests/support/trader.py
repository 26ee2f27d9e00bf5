"""A wallet that trades directly on the Router, with what only tests ask of one."""

from boros_mcp.protocol.ids import (
    CROSS,
    MAIN_ACCOUNT,
    MarketAcc,
    Side,
    TimeInForce,
    from_hex,
    to_hex,
)
from boros_mcp.protocol.state import AccountState
from boros_mcp.protocol.ticks import limit_tick
from boros_mcp.protocol.units import to_raw
from boros_mcp.sandbox import trader
from boros_mcp.sandbox.node import CODEC, NO_RATE_LIMIT, Receipt, overloads
from boros_mcp.sandbox.trader import Number


def logged(receipt: Receipt, abi: str, name: str) -> list[tuple]:
    """The arguments of each event of that name, which must have no indexed ones."""
    ((_, topic, types),) = overloads(abi, name)
    found = (log["data"] for log in receipt["logs"] if log["topics"][0] == to_hex(bytes(topic)))
    return [CODEC.decode(types, from_hex(data)) for data in found]


class Trader(trader.Trader):
    async def revoke_agent(self, agent: str) -> Receipt:
        return await self.send(self._router("revokeAgent", (self.address, MAIN_ACCOUNT, [agent])))

    async def order(
        self, market_id: int, side: str, size: Number, apr: Number | None = None, tif: str = "GTC"
    ) -> list[int]:
        """Places an order on the book, and returns the ids of what rests.

        Without `apr` it must fill at once. The market is entered if need be.
        """
        direction = Side[side.upper()]
        limit = direction.sign * NO_RATE_LIMIT if apr is None else to_raw(apr)
        tick = limit_tick(limit, direction, self._ctx.world.markets[market_id].tick_step)
        in_force = TimeInForce.FOK if apr is None else TimeInForce[tif]
        calls = [self.orders_call(market_id, direction, in_force, [(tick, to_raw(size))])]
        if not await self.has_entered(market_id):
            calls.insert(0, self.enter_call(market_id))
        placed = logged(await self.send(*calls), "market", "LimitOrderPlaced")
        return [order_id for _, order_ids, _ in placed for order_id in order_ids]

    async def account(self, token_id: int, market_id: int = CROSS) -> AccountState:
        acc = MarketAcc.of(self.address, token_id, market_id)
        return (await self._ctx.chain.snapshot(accs=[acc])).accounts[acc]
