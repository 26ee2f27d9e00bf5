"""Does what Boros's liquidation bot does: takes over positions of accounts below health 1."""

import logging
from dataclasses import replace

from pydantic import BaseModel

from boros_mcp.protocol.ids import MarketAcc, MarketStatus, from_hex, to_hex
from boros_mcp.protocol.margin import maintenance_margin
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.state import AccountState, MarketState, Position
from boros_mcp.protocol.units import HOUR, POINT, WAD, YEAR, Cash, ceil_div
from boros_mcp.sandbox.actors import ADMIN
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.deploy import calldata
from boros_mcp.sandbox.keeper import MOST_HOURS_IN_DETAIL, Keeper
from boros_mcp.sandbox.market_makers import MarketMakers
from boros_mcp.sandbox.node import Contract, Node
from boros_mcp.sandbox.world import SETTLEMENT_DELAY
from boros_mcp.venue.rpc import Rpc

# Boros's bot stops at a health that is not published, so this one is made up.
RESTORED_HEALTH = WAD * 12 // 10
# With less maintenance margin than this, it takes the whole position.
_SMALL_MARGIN_USD = 10
# Boros's highest known settlement fee. It only decides when to look at an account.
_SETTLEMENT_FEE = POINT // 5
_log = logging.getLogger(__name__)


class WatchedAccounts(BaseModel, title="liquidator"):
    """Every margin account that has entered a market."""

    next_block: int = 0
    accs: set[str] = set()


class Liquidator:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._market_makers = MarketMakers(ctx)

    async def liquidate(self) -> None:
        """Takes the largest position first. The contracts refuse an account in bad debt."""
        for account in await self._accounts():
            for position in sorted(_held(account), key=lambda each: -abs(each.size)):
                if account.health is None or not 0 <= account.health < WAD:
                    break
                try:
                    await self._take(account.acc, position.market_id)
                except Revert as refusal:
                    _log.warning("The contracts refused a liquidation with %s.", refusal.name)
                account = (await self._ctx.chain.snapshot(accs=[account.acc])).accounts[account.acc]

    async def watch_until(self, until: int, *, every_period: bool = False) -> None:
        """Moves the clock to each settlement before `until` that calls for a liquidation.

        Weeks of funding paid at once would carry an account past health 1 into bad debt.
        """
        keeper, node = Keeper(self._ctx), self._ctx.node
        while True:
            accounts = [each for each in await self._accounts() if (each.health or 0) >= WAD]
            if not accounts:
                return
            seen = await self._ctx.chain.snapshot(p.market_id for a in accounts for p in _held(a))
            hours = range(seen.head.time // HOUR * HOUR + HOUR, until + 1, HOUR)
            hour = min(self._first_breach(each, seen.markets, hours) for each in accounts)
            if hour > until:
                return
            due = min(hour + SETTLEMENT_DELAY, until)
            if every_period or until - due < MOST_HOURS_IN_DETAIL * HOUR:
                await keeper.travel(due, every_period=every_period)
            else:
                await keeper.settle(await node.mine(due))
            await self.liquidate()

    def _first_breach(
        self, account: AccountState, markets: dict[int, MarketState], hours: range
    ) -> int:
        """When funding takes health below 1 if no mark moves. Otherwise the end of `hours`."""
        world, equity = self._ctx.world, account.equity
        margins = {position.market_id: position.maintenance_margin for position in _held(account)}
        for hour in hours:
            for market_id in list(margins):
                listed, size = world.markets[market_id], account.position(market_id).size
                if hour > listed.maturity:
                    del margins[market_id]
                elif (listed.maturity - hour) % listed.period == 0:
                    market = replace(markets[market_id], settled_at=hour)
                    carry = round(world.feeds[listed.feed].apr(hour) * WAD) - market.mark
                    yearly = (size * carry - abs(size) * _SETTLEMENT_FEE) // WAD
                    equity = Cash(equity + yearly * listed.period // YEAR)
                    margins[market_id] = maintenance_margin(market, size)
            if margins and equity < sum(margins.values()):
                return hour
        return hours.stop

    async def _take(self, acc: MarketAcc, market_id: int) -> None:
        taker = self._market_makers.taker
        seen = await self._ctx.chain.snapshot([market_id], [acc])
        market = seen.markets[market_id]
        if market.status is MarketStatus.PAUSED:
            return
        if not await taker.has_entered(market_id):
            await self._market_makers.join([market_id])
        size = self._size(seen.accounts[acc], market)
        await taker.send(self._ctx.hub("liquidate", market_id, taker.acc(market_id), acc, size))

    def _size(self, account: AccountState, market: MarketState) -> int:
        """As much of the position as restores the account's health, once it has paid for that."""
        position, required = account.position(market.market_id), account.maintenance_margin
        if required * self._ctx.world.token_price(market.token_id) < _SMALL_MARGIN_USD * WAD:
            return position.size
        penalty = market.config.penalty(account.health or 0)
        shortfall = RESTORED_HEALTH * required - account.equity * WAD
        freed = min(ceil_div(shortfall, RESTORED_HEALTH - penalty), position.maintenance_margin)
        return position.size * freed // position.maintenance_margin

    async def _accounts(self) -> list[AccountState]:
        """All but the market makers' vast ones, and the AMMs', which Boros's bot leaves alone."""
        ctx, watched = self._ctx, self._ctx.state(WatchedAccounts)
        head = await ctx.chain.head()
        entries = await ctx.hub_events("EnterMarket", watched.next_block, head.number)
        house = {self._market_makers.maker.address, self._market_makers.taker.address}
        house |= {market.amm.address for market in ctx.world.markets.values() if market.amm}
        entered = (MarketAcc(entry.args["user"]) for entry in entries)
        watched.accs |= {to_hex(acc) for acc in entered if acc.root not in house}
        watched.next_block = head.number + 1
        accs = [MarketAcc(from_hex(acc)) for acc in sorted(watched.accs)]
        return list((await ctx.chain.snapshot(accs=accs)).accounts.values()) if accs else []


async def permit_liquidations(rpc: Rpc, market_hub: str) -> None:
    """On a fork, makes our admin an admin of the contract that says who may liquidate.

    No view names that contract, so it is found in the trace of a call that asks it.
    """
    call = Contract("market_hub", market_hub)("liquidate", 0, bytes(26), bytes(26), 0)
    asked = {"from": ADMIN, "to": market_hub, "data": to_hex(call.data)}
    frame = await rpc.call("debug_traceCall", asked, "latest", {"tracer": "callTracer"})
    question = calldata("canCall(address,address,bytes4)", ADMIN, market_hub, call.data[:4])
    while frame["input"] != to_hex(question):
        if not frame.get("calls"):
            return  # The sandbox's own contracts ask nobody.
        frame = frame["calls"][0]
    admin_role, controller = bytes(32), frame["to"]
    member = to_hex(calldata("getRoleMember(bytes32,uint256)", admin_role, 0))
    holder = "0x" + (await rpc.call("eth_call", {"to": controller, "data": member}))[-40:]
    await rpc.call("anvil_setBalance", holder, hex(10_000 * WAD))
    grant = calldata("grantRole(bytes32,address)", admin_role, ADMIN)
    await Node(rpc).transact(holder, controller, grant)


def _held(account: AccountState) -> list[Position]:
    """A matured position keeps its size, but needs no margin."""
    return [position for position in account.positions.values() if position.maintenance_margin]
