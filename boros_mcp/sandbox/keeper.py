"""Does what Pendle's bots do: settles funding and finalises withdrawals."""

from pydantic import BaseModel

from boros_mcp.protocol.abi import FINDEX_ORACLE
from boros_mcp.protocol.ids import FIndex
from boros_mcp.protocol.units import HOUR, YEAR, to_raw, trunc_div
from boros_mcp.sandbox.actors import KEEPER
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.node import Contract
from boros_mcp.sandbox.world import SETTLEMENT_DELAY, Market
from boros_mcp.venue.chain import succeeded

MOST_HOURS_IN_DETAIL = 4 * 24


class Withdrawals(BaseModel, title="withdrawals"):
    next_block: int = 0
    pending: set[tuple[str, int]] = set()


class Keeper:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._node = ctx.node

    async def travel(self, until: int, *, every_period: bool = False) -> None:
        """Moves the clock on, settling each period shortly after it ends.

        Unless `every_period` is set, all but the last four days are paid in one settlement.
        """
        now = (await self._ctx.chain.head()).time
        hours = range(now - now % HOUR + HOUR, until + 1, HOUR)
        if not every_period:
            hours = hours[-MOST_HOURS_IN_DETAIL:]
        moments = [min(hour + SETTLEMENT_DELAY, until) for hour in hours]
        if moments:
            await self.settle(await self._node.mine(moments[0]))
        # An oracle that is up to date names its next period's end, so the clock can move in the
        # block that settles it.
        for moment in moments[1:]:
            await self.settle(moment, moves_clock=True)
        await self.settle(await self._node.mine(until))

    async def settle(self, now: int, *, moves_clock: bool = False) -> None:
        """Pays the funding of every period that has ended."""
        times = self._ctx.cache(SettlementTimes)
        due = [
            market
            for market in self._ctx.world.markets.values()
            if (last := times.get(market.market_id, 0)) < market.maturity
            and last + market.period <= now
        ]
        if not due:
            return
        views = ("getLatestFIndex", "nextFIndexUpdateTime", "keeper")
        reads = [[FINDEX_ORACLE.call(market.oracle, view) for view in views] for market in due]
        _, answers = await self._ctx.chain.simulate(reads)
        updates, settled = [], {}
        for market, answer in zip(due, answers, strict=True):
            index, upcoming, keeper = succeeded(answer)
            last = FIndex.unpack(index).time
            if last < upcoming <= now:
                funding = self._funding(market, last, upcoming)
                oracle = Contract("findex_oracle", market.oracle)
                updates.append((keeper, oracle("updateFloatingIndex", funding, upcoming)))
                last = upcoming
            settled[market.market_id] = last
        if updates and moves_clock:
            await self._node.set_time(now)
        await self._node.send_together(updates)
        times.update(settled)

    async def finalise_withdrawals(self) -> None:
        ctx, hub = self._ctx, self._ctx.contracts.hub
        withdrawals = ctx.state(Withdrawals)
        head = await ctx.chain.head()
        requests = await ctx.hub_events(
            "VaultWithdrawalRequested", withdrawals.next_block, head.number
        )
        withdrawals.next_block = head.number + 1
        withdrawals.pending |= {(each.args["root"], each.args["tokenId"]) for each in requests}
        for root, token_id in list(withdrawals.pending):
            status, cooldown = await ctx.chain.read(
                hub("getUserWithdrawalStatus", root, token_id), hub("getPersonalCooldown", root)
            )
            if status["unscaled"]:
                if status["start"] + cooldown > head.time:
                    continue
                await self._node.send(KEEPER, ctx.hub("finalizeVaultWithdrawal", root, token_id))
            withdrawals.pending.discard((root, token_id))

    def _funding(self, market: Market, start: int, end: int) -> int:
        feed = self._ctx.world.feeds[market.feed]
        ends = range(end, start, -market.period)
        return trunc_div(sum(to_raw(f"{feed.apr(t):.12f}") for t in ends) * market.period, YEAR)


class SettlementTimes(dict[int, int]):
    """By market id, when it was last seen to have settled. It spares a read of the chain."""
