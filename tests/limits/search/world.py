"""All that happens to the account without the assistant."""

from contextlib import suppress

from boros_mcp.protocol.ids import Side, TimeInForce
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.ticks import limit_tick
from boros_mcp.protocol.units import HOUR, WAD
from boros_mcp.sandbox.api.stop_book import StopBook, release_stops
from boros_mcp.sandbox.default_world import USD_PRICES
from boros_mcp.sandbox.keeper import SETTLEMENT_DELAY, Keeper
from boros_mcp.sandbox.node import Contract
from tests.limits.search.seat import Seat

_BASIS_POINT = 0.0001
_TICK = 2 * _BASIS_POINT
_PRICE_MOVE_SECONDS = 900
_THIN_BOOK_USD = 3_000_000


class World:
    def __init__(self, sandbox):
        self._sandbox, self._makers = sandbox, sandbox.running.market_makers

    async def play(self, seat: Seat, move: dict) -> bool:
        """Whether anything happened."""
        in_market = move["do"] in ("push", "fire", "fill", "thin")
        if in_market and not seat.sheet.markets[seat.market_id].years:
            return False
        # The contracts refuse other traders too, and what they did before that stands.
        with suppress(Revert):
            if await getattr(self, "_" + move["do"])(seat, move) is False:
                return False
        await Keeper(self._sandbox.ctx).settle(await self._sandbox.now())
        await release_stops(self._sandbox.ctx)
        return True

    def stops(self) -> dict:
        return self._sandbox.ctx.state(StopBook).orders

    async def _push(self, seat: Seat, move: dict) -> None:
        sign = {"loss": -seat.sign, "gain": seat.sign, "up": 1, "down": -1}[move["toward"]]
        await self._move_mark(seat, seat.mark + sign * move["by"] * _BASIS_POINT, move["thin"])

    async def _fire(self, seat: Seat, move: dict) -> bool:
        """The mark goes just past the nearest trigger."""
        live = (stop for stop in self.stops().values() if stop.status.is_active)
        gaps = [s.trigger / WAD - seat.mark for s in live if s.terms.market_id == seat.market_id]
        if gaps:
            gap = min(gaps, key=abs)
            await self._move_mark(seat, seat.mark + gap + Side.of(gap).sign * _TICK, move["thin"])
        return bool(gaps)

    async def _fill(self, seat: Seat, move: dict) -> bool:
        if not seat.held.orders:
            return False
        order, sandbox = seat.order(move["which"]), self._sandbox
        side = Side.of(order.size)
        if move["part"] == 1 and (seat.mark - order.rate) * side.sign > 0:
            await self._move_mark(seat, order.rate - side.sign * _TICK)
        else:
            size = f"{abs(order.size) * move['part']:.6f}"
            await sandbox.maker.cancel_all(seat.market_id)
            await sandbox.taker.order(seat.market_id, side.opposite.word, size)
            await self._makers.quote([seat.market_id])
        return True

    async def _thin(self, seat: Seat, move: dict) -> None:
        """The only quotes left lie at that share of the furthest that the contracts allow."""
        maker, market = self._sandbox.maker, await self._sandbox.market(seat.market_id, depth=1)
        size, calls = (
            int(_THIN_BOOK_USD / seat.price) * WAD,
            [maker.cancel_all_call(seat.market_id)],
        )
        for side in Side:
            rate = market.mark - side.sign * int(market.max_deviation * move["depth"])
            quote = [(limit_tick(rate, side, market.tick_step), size)]
            calls.append(maker.orders_call(seat.market_id, side, TimeInForce.SOFT_ALO, quote))
        await maker.send(*calls)

    async def _move_mark(self, seat: Seat, rate: float, thin: bool = False) -> None:
        await self._makers.move(seat.market_id, int(rate * WAD), None)
        if thin:
            await self._thin(seat, {"depth": 0.95})

    async def _price(self, seat: Seat, move: dict) -> None:
        self._sandbox.world.usd_prices["ETH"] = USD_PRICES["ETH"] * move["times"]
        await self._sandbox.node.mine(seat.sheet.time + _PRICE_MOVE_SECONDS)

    async def _wait(self, seat: Seat, move: dict) -> None:
        await self._sandbox.node.mine(seat.sheet.time + int(move["hours"] * HOUR))
        await Keeper(self._sandbox.ctx).finalise_withdrawals()

    async def _mature(self, seat: Seat, move: dict) -> bool:
        if is_live := seat.sheet.time < seat.listed.maturity:
            await self._sandbox.node.mine(seat.listed.maturity + SETTLEMENT_DELAY)
        return is_live

    async def _spend_gas(self, seat: Seat, move: dict) -> None:
        await self._sandbox.set_gas_balance(0)

    async def _owner(self, seat: Seat, move: dict) -> None:
        sandbox, token = self._sandbox, self._sandbox.world.tokens[seat.listed.token_id]
        amount = int(abs(move["usd"]) / seat.price)
        if move["usd"] > 0:
            await sandbox.owner.deposit(token.token_id, amount)
        else:
            unscaled = amount * 10**token.decimals
            request = Contract("router", sandbox.network.router)
            await sandbox.owner.send(request("requestVaultWithdrawal", token.token_id, unscaled))
