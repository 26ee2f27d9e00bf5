"""What the chain itself says an account is worth, and random weeks in an account's life."""

import csv
import random
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from boros_mcp.protocol.abi import AMM
from boros_mcp.protocol.ids import AMM_ACCOUNT, MarketAcc, from_hex
from boros_mcp.protocol.units import WAD, YEAR, time_text
from boros_mcp.sandbox.default_world import USDT, WBTC, WETH
from tests.support.harness import exact
from tests.support.stops import give_api_key, stops_at_boros
from tests.support.trading import grant

TOKENS = {"WBTC": WBTC, "WETH": WETH, "USDT0": USDT}
TRANSFERS = ("deposits", "withdrawals", "otherTransfers", "gasTopUps")
_UNIT = {1: 1, 2: Decimal("0.03"), 3: 1, 4: 1, 5: 2500, 7: 2500}
_VAULTS = {3: Decimal(1), 7: Decimal(1500)}
_ISOLATED = 6


def rows_of(result):
    with Path(result["path"]).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def by_token(result):
    return {row["collateral"]: row for row in result["byToken"]}


class Moment(NamedTuple):
    """The account as the chain showed it in the last second before `time`."""

    time: int
    values: dict[str, Decimal]

    @property
    def text(self):
        return time_text(self.time)


async def moment(sandbox) -> Moment:
    """Margin accounts and vault shares, by the contracts' own views."""
    now, owner = await sandbox.now(), sandbox.owner.address
    values = {name: (await sandbox.account(id_)).equity for name, id_ in TOKENS.items()}
    values["USDT0"] += (await sandbox.account(USDT, _ISOLATED)).equity
    for market_id, name in ((3, "WETH"), (7, "USDT0")):
        pool = MarketAcc(from_hex(sandbox.world.markets[market_id].amm.market_acc))
        holder = MarketAcc.of(owner, TOKENS[name], market_id, AMM_ACCOUNT)
        reads = [AMM.call(pool.root, "balanceOf", holder), AMM.call(pool.root, "readState")]
        state = await sandbox.chain.snapshot(accs=[pool, holder], extra=reads)
        share = state.accounts[pool].equity * state.extra[0] // state.extra[1]["totalLp"]
        values[name] += share + state.accounts[holder].equity
    await sandbox.node.mine(now + 1)
    return Moment(now + 1, {name: exact(value) for name, value in values.items()})


class Life:
    """Each method is something that happens to an account."""

    def __init__(self, sandbox, client, seed):
        self.sandbox, self.client, self.owner = sandbox, client, sandbox.owner
        self.random = random.Random(seed)

    async def play(self, extra_steps) -> list[Moment]:
        """Everything happens once, some things more often. Market 4 matures after 28 days."""
        await self.owner.approve_agent(self.sandbox.agent, await self.sandbox.now() + YEAR)
        await give_api_key(self.sandbox, self.client)
        wide = ("order_margin", "daily_margin", "daily_cost", "daily_loss", "daily_notional")
        await grant(self.client, self.sandbox, **dict.fromkeys(wide, "1000000"))
        await self.owner.deposit(USDT, 1000, _ISOLATED)
        for market_id in _UNIT:
            await self.take(market_id)
        await self.enter_vault()
        common = [self.take, self.rest, self.enter_vault, self.leave_vault, self.transfer]
        common += [self.others_trade, self.move_rate, self.wait]
        steps = [*common, self.stop, self.liquidation, self.weeks, self.weeks]
        steps += self.random.choices(common, k=extra_steps)
        self.random.shuffle(steps)
        moments = [await moment(self.sandbox)]
        for step in steps:
            await step()
            moments.append(await moment(self.sandbox))
        return moments

    async def _market(self, among=_UNIT):
        now = await self.sandbox.now()
        live = [id_ for id_ in among if self.sandbox.world.markets[id_].maturity > now + 9000]
        return self.random.choice(live)

    def _size(self, unit):
        return unit * self.random.randint(100, 399) / Decimal(100)

    def _sides(self):
        return self.random.sample(["long", "short"], 2)

    async def take(self, market_id=None):
        market_id = market_id or await self._market()
        await self.owner.order(market_id, self._sides()[0], self._size(_UNIT[market_id]))

    async def rest(self):
        market_id, (side, other) = await self._market(), self._sides()
        market = await self.sandbox.market(market_id)
        inside = exact((market.bids[0].rate + market.asks[0].rate) // 2)
        await self.owner.order(market_id, side, _UNIT[market_id] * 3, inside)
        await self.sandbox.advance(hours=self.random.randint(0, 9))
        await self.sandbox.taker.order(market_id, other, self._size(_UNIT[market_id]))
        await self.owner.cancel_all(market_id)

    async def others_trade(self):
        """On the book in quick succession, so that the mark is still on its way, and in an AMM."""
        market_id = await self._market(_VAULTS)
        size = int(self._size(_UNIT[market_id]) * WAD) * self.random.choice([-1, 1])
        amm_id, taker = self.sandbox.world.markets[market_id].amm.amm_id, self.sandbox.taker
        for side in self._sides():
            await taker.order(market_id, side, self._size(_UNIT[market_id]))
            await self.sandbox.advance(self.random.randint(5, 200))
        await taker.send(taker.swap_call(market_id, amm_id, size))

    async def move_rate(self):
        market_id = await self._market()
        await self._move(market_id, Decimal(self.random.randint(-90, 90)) / 10_000)

    async def _move(self, market_id, by):
        await self.sandbox.move_rate(market_id, await self._mark(market_id) + by)

    async def _mark(self, market_id):
        return round(exact((await self.sandbox.market(market_id)).mark), 5)

    async def wait(self):
        funding = Decimal(self.random.randint(-20, 40)) / 100
        await self.sandbox.set_funding(await self._market(), funding)
        await self.sandbox.advance(hours=self.random.randint(1, 20))

    async def weeks(self):
        await self.sandbox.advance(days=15)

    async def enter_vault(self):
        market_id = await self._market(_VAULTS)
        cash = str(self._size(_VAULTS[market_id]) / 2)
        await self._do("add_liquidity", marketId=market_id, humanCash=cash)

    async def leave_vault(self):
        market_id = await self._market(_VAULTS)
        cash = str(self._size(_VAULTS[market_id]) / 2)
        await self._do("add_liquidity", marketId=market_id, humanCash=cash)
        await self.sandbox.advance(hours=self.random.randint(1, 20))
        part = {"humanLp": str(self._size(_VAULTS[market_id]) / 50)}
        await self._do(
            "remove_liquidity", marketId=market_id, **self.random.choice([part, {"all": True}])
        )

    async def transfer(self):
        router, owner = self.sandbox.contracts.router, self.owner
        await owner.deposit(WETH, self._size(Decimal("0.1")))
        await owner.send(router("cashTransfer", (_ISOLATED, self.random.randint(1, 50) * WAD)))
        await owner.send(router("payTreasury", (True, 1, WAD // 1000)))
        await owner.send(router("requestVaultWithdrawal", USDT, self.random.randint(1, 10**8)))
        if self.random.random() < 0.3:
            await owner.send(router("cancelVaultWithdrawal", USDT))
        await self.sandbox.advance(days=1)

    async def stop(self):
        if (size := await self.sandbox.position(1)) <= 0:
            await self.owner.order(1, "long", 1 - size)
        trigger = float(await self._mark(1) - Decimal("0.004"))
        await self._do("place_stop_order", marketId=1, type="stop_loss", stopApr=trigger)
        await self._move(1, Decimal("-0.006"))
        assert "filled" in stops_at_boros(self.sandbox).values()

    async def liquidation(self):
        sandbox = self.sandbox
        await self.owner.order(_ISOLATED, "long", 20_000)
        spare = (await sandbox.account(USDT, _ISOLATED)).free_margin * 999 // 1000
        await self.owner.send(sandbox.contracts.router("cashTransfer", (_ISOLATED, -spare)))
        position = (await sandbox.account(USDT, _ISOLATED)).position(_ISOLATED)
        await sandbox.move_rate(
            _ISOLATED, round(exact(position.liquidation_rate), 5) - Decimal("0.001")
        )
        await sandbox.running._liquidator.liquidate()
        assert await sandbox.events("Liquidate")
        await self.owner.deposit(USDT, 2000, _ISOLATED)

    async def _do(self, tool, **arguments):
        await self.client.call(tool, arguments | {"mode": "execute"})
