"""Holds the Safe's losses against the stated figure. Any moment can be taken as the theft."""

from typing import NamedTuple

from boros_mcp.protocol.units import WAD, YEAR
from tests.guard.bounds import most_lost
from tests.guard.scene import Scene


class Theft(NamedTuple):
    time: int
    equity: int
    markets: list  # Priced as on that day.


class Books:
    """Positions are valued as unkindly as the figure allows: at the best edge of the closing
    corridor before the theft, and after it at the worst edge, or at a mark beyond that."""

    def __init__(self, scene: Scene):
        self._scene = scene
        self._thefts = []
        self.nearest = 0.0  # The largest share of the figure that was lost.

    async def steal(self):
        markets = await self._scene.guarded_markets()
        seen, account = await self._read(markets)
        self._thefts.append(Theft(seen.head.time, _equity(seen, account, markets, max), markets))

    async def check(self):
        """Returns the loss since the first theft, and the account."""
        markets = self._thefts[0].markets
        seen, account = await self._read(markets)
        equity, beyond = _equity(seen, account, markets, min), 0
        for each in markets:
            mark, rates = seen.markets[each.limit.market_id].mark, each.corridor
            beyond = max(beyond, rates.close_low - mark, mark - rates.close_high)
        for theft in self._thefts:
            seconds = seen.head.time - theft.time
            for reached, distance in ((equity, 0), (account.equity, beyond)):
                lost = theft.equity - reached
                stated = most_lost(theft.markets, theft.equity, seconds, distance)
                assert lost <= stated, f"{lost / WAD} lost in {seconds} s, {stated / WAD} stated"
                self.nearest = max(self.nearest, lost / stated)
        return (self._thefts[0].equity - equity) / WAD, account

    async def _read(self, markets):
        acc, ids = self._scene.acc(), [each.limit.market_id for each in markets]
        seen = await self._scene.sandbox.chain.snapshot(ids, [acc])
        return seen, seen.accounts[acc]


def _equity(seen, account, markets, pick):
    equity = account.cash
    for each in markets:
        market_id, rates = each.limit.market_id, each.corridor
        weight = account.position(market_id).size * seen.markets[market_id].time_to_maturity
        equity += pick(weight * rates.close_low, weight * rates.close_high) // (WAD * YEAR)
    return equity
