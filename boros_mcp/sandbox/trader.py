"""One of the chain's unlocked wallets, trading directly on the Router."""

from collections.abc import Sequence
from decimal import Decimal

from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.ids import CROSS, MAIN_ACCOUNT, MarketAcc, Side, TimeInForce
from boros_mcp.protocol.units import amount_text, to_raw
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.node import NO_RATE_LIMIT, Contract, Receipt

Number = Decimal | int | str
"""In whole units, as people write them: "0.5" of a token, "0.08" for 8%."""


class Trader:
    """With `isolated`, each market gets an account of its own, so any number can be entered."""

    def __init__(self, ctx: Context, address: str, *, isolated: bool = False) -> None:
        self.address = address
        self._ctx = ctx
        self._isolated = isolated
        self._router = ctx.router

    def acc(self, market_id: int) -> MarketAcc:
        market = self._ctx.world.markets[market_id]
        alone = self._isolated or market.is_isolated_only
        return MarketAcc.of(self.address, market.token_id, market_id if alone else CROSS)

    async def send(self, *calls: Call) -> Receipt:
        """Several calls must all be the Router's, and go in one transaction."""
        if len(calls) > 1:
            return await self.send(self._router("tryAggregate", True, [c.data for c in calls]))
        return await self._ctx.node.send(self.address, calls[0])

    async def send_together(self, *calls: Call) -> Receipt:
        """Each in a transaction of its own, and all in one block. Gives the last one's receipt."""
        return (await self._ctx.node.send_together([(self.address, call) for call in calls]))[-1]

    async def deposit(self, token_id: int, amount: Number, market_id: int = CROSS) -> Receipt:
        return await self.send_together(*self.deposit_calls(token_id, amount, market_id))

    async def pay_gas(self, token_id: int, amount: Number) -> Receipt:
        return await self.send_together(*self.gas_calls(token_id, amount))

    async def approve_agent(self, agent: str, expiry: int) -> Receipt:
        return await self.send(self.approval_call(agent, expiry))

    async def has_entered(self, market_id: int) -> bool:
        call = self._ctx.hub("getEnteredMarkets", self.acc(market_id))
        return market_id in (await self._ctx.node.read(self.address, call))[0]

    async def cancel_all(self, market_id: int) -> Receipt:
        return await self.send(self.cancel_all_call(market_id))

    def deposit_calls(self, token_id: int, amount: Number, market_id: int = CROSS) -> list[Call]:
        allow, unscaled = self._allowance(token_id, amount)
        return [allow, self._router("vaultDeposit", MAIN_ACCOUNT, token_id, market_id, unscaled)]

    def gas_calls(self, token_id: int, amount: Number) -> list[Call]:
        allow, unscaled = self._allowance(token_id, amount)
        return [allow, self._router("vaultPayTreasury", token_id, unscaled)]

    def approval_call(self, agent: str, expiry: int) -> Call:
        return self._router("approveAgent", (self.address, MAIN_ACCOUNT, agent, expiry))

    def enter_call(self, market_id: int) -> Call:
        return self._router("enterExitMarkets", (self.acc(market_id).is_cross, True, [market_id]))

    def cancel_all_call(self, market_id: int) -> Call:
        return self._router("bulkCancels", (self.acc(market_id).is_cross, market_id, True, []))

    def orders_call(
        self, market_id: int, side: Side, tif: TimeInForce, orders: Sequence[tuple[int, int]]
    ) -> Call:
        """`orders` are pairs of tick and raw size."""
        ticks, sizes = zip(*orders, strict=True)
        bulk = (market_id, (tif, side, sizes, ticks), ((), False, False))
        cross = self.acc(market_id).is_cross
        return self._router("bulkOrders", (cross, [bulk], [side.sign * NO_RATE_LIMIT]))

    def swap_call(self, market_id: int, amm_id: int, size: int) -> Call:
        limit = Side.of(size).sign * NO_RATE_LIMIT
        return self._router("swapWithAmm", (self.acc(market_id).is_cross, amm_id, size, limit))

    async def wallet_balance(self, token_id: int) -> Decimal:
        token = self._ctx.world.tokens[token_id]
        call = Contract("token", token.address)("balanceOf", self.address)
        (held,) = await self._ctx.node.read(self.address, call)
        return Decimal(amount_text(held, token.decimals))

    def _allowance(self, token_id: int, amount: Number) -> tuple[Call, int]:
        token = self._ctx.world.tokens[token_id]
        unscaled = to_raw(amount, token.decimals)
        return Contract("token", token.address)("approve", self._router.address, unscaled), unscaled
