"""Random actions for the comparison, refused ones included.

Each chain draws from its own copy of one seeded generator and looks at its own state, so that
"close the position" closes it on both even where a pool has left them a few wei apart.
"""

import random
from typing import NamedTuple

from eth_abi.abi import encode
from eth_hash.auto import keccak

from boros_mcp.protocol.abi import AMM, FINDEX_ORACLE, ROUTER
from boros_mcp.protocol.ids import AMM_ACCOUNT, CROSS, MarketAcc, Side, TimeInForce, pack_account
from boros_mcp.protocol.signing import TypedData
from boros_mcp.protocol.ticks import limit_tick
from boros_mcp.protocol.units import DAY, WAD, YEAR
from boros_mcp.sandbox import actors
from boros_mcp.sandbox.actors import ADMIN, KEEPER, MAKER, OTHER, OWNER, RELAYER, VALIDATOR
from boros_mcp.sandbox.default_world import COLLATERALS, MARKETS
from boros_mcp.sandbox.deploy import calldata
from tests.sandbox.contracts.observer import agent_execute, sign

AGENTS = {OWNER: actors.AGENT, OTHER: actors.OTHER_AGENT, MAKER: actors.TREASURY}
STAKES_USD = {OWNER: 1_500, OTHER: 4_000, MAKER: 2_000_000, ADMIN: 2_000_000}
_STOP_ORDER = "(bytes21,bool,uint24,uint8,uint8,uint256,int16,bool,uint256,uint64,bytes32)"
_WALLET_FIELDS = {
    "vaultDeposit": "uint8 accountId,uint16 tokenId,uint24 marketId,uint256 amount",
    "vaultPayTreasury": "uint16 tokenId,uint256 amount",
    "requestVaultWithdrawal": "uint16 tokenId,uint256 amount",
    "cancelVaultWithdrawal": "uint16 tokenId",
    "subaccountTransfer": (
        "uint8 accountId,uint16 tokenId,uint24 marketId,uint256 amount,bool isDeposit"
    ),
}
_USUAL = {
    "setGlobalStatus(uint8)": [2],
    "setGlobalHardOICap(uint128)": [2**120],
    "setGlobalMaxOpenOrders(uint16)": [100],
}


class Step(NamedTuple):
    sender: str
    target: str
    data: bytes


class Scene:
    """One trader in one market, and what that trader could do next."""

    def __init__(self, table, rng: random.Random, market_id, trader):
        self.table, self.rng, self.market_id, self.trader = table, rng, market_id, trader
        self.contracts, self.blueprint = table.contracts, MARKETS[market_id]
        self.token_id = self.blueprint.token_id
        self.amm_id = market_id * 10 if self.blueprint.amm and table.use_pools else 0
        self.cross = self.chance(0.02 if self.blueprint.isolated_only else 0.8)
        self.user = self.account_of(trader)

    def account_of(self, root):
        return MarketAcc.of(root, self.token_id, CROSS if self.cross else self.market_id)

    async def look(self):
        seen = await self.table.observer.read(
            {
                "user": self.contracts.explorer("getUserInfo", self.user),
                "mark": self.contracts.market(self.market_id, "getMarkRateView"),
            }
        )
        self.cross = self.user.is_cross
        self.info, self.mark = seen["user"], seen["mark"]
        mine = [p for p in self.info["positions"] if p["marketId"] == self.market_id]
        self.entered = bool(mine)
        self.size = mine[0]["signedSize"] if mine else 0
        self.order_ids = [order["id"] for position in mine for order in position["orders"]]

    def chance(self, probability):
        return self.rng.random() < probability

    def worth(self, low_usd, high_usd):
        """Evenly spread over orders of magnitude, and never round."""
        usd = low_usd * (high_usd / low_usd) ** self.rng.random()
        return int(COLLATERALS[self.token_id].worth(1) * usd) + self.rng.randrange(10**6)

    def tick(self, side, low, high):
        """Between `low` and `high` ticks from the mark, where more is more aggressive."""
        return limit_tick(self.mark, side, 2) + side.sign * self.rng.randint(low, high)

    def side(self):
        return self.rng.choice(list(Side))

    def desired_rate(self, side):
        if self.chance(0.15):
            return self.mark + side.sign * self.rng.randrange(abs(self.mark) // 20 + 1)
        return 2**127 - 1 if side is Side.LONG else -(2**127)

    def some_order_id(self):
        issued = self.table.issued[self.market_id]
        ids = self.order_ids if self.order_ids and self.chance(0.75) else issued
        return self.rng.choice(ids) + self.chance(0.03) if ids else 2**63 + 7

    def next_nonce(self):
        self.table.nonce += self.chance(0.99)
        return self.table.nonce

    def by_agent(self, *calls, account_id=0):
        """The trader's agent signs, and the relayer submits."""
        signed = []
        for call in calls:
            account = pack_account(self.trader, account_id)
            agent, network = AGENTS[self.trader], self.contracts.network
            signed.append(agent_execute(network, agent, account, call.data, self.next_nonce()))
        self.table.unsigned = [(account, call.target, call.data) for call in calls]
        return self.by(RELAYER, self.contracts.router("tryAggregate", self.chance(0.2), signed))

    def by(self, sender, call):
        return Step(sender, call.target, call.data)

    def order(self, side, tif, size, tick, *, closing=False):
        amm_id = self.amm_id if self.chance(0.6 if tif < TimeInForce.ALO else 0.05) else 0
        cash_in = self.worth(5, 2000) if self.chance(0.01 if self.cross else 0.6) else 0
        return self.contracts.router(
            "placeSingleOrder",
            (
                (self.cross, self.market_id, amm_id, side, tif, size, tick),
                self.entered == self.chance(0.02),
                self.some_order_id() if self.chance(0.1) else 0,
                self.chance(0.4 if closing else 0.01),
                cash_in,
                self.chance(0.3 if closing and not self.cross else 0.02),
                self.desired_rate(side),
            ),
        )

    async def quote(self):
        """The maker refills both sides."""
        self.trader, self.cross = MAKER, not self.blueprint.isolated_only
        depth = 200 if self.chance(0.2) else 70
        bulks = [self.bulk(side, TimeInForce.SOFT_ALO, -depth, 5) for side in Side]
        return self.bulk_orders(bulks)

    def bulk(self, side, tif, low, high):
        count = self.rng.randint(0, 8)
        sizes = [0 if self.chance(0.003) else self.worth(500, 60_000) for _ in range(count)]
        ticks = [self.tick(side, low // 5, high // 5 + 1) for _ in range(count // 2)]
        ticks += [self.tick(side, low, high) for _ in range(count - len(ticks))]
        ids = [self.some_order_id() for _ in range(self.chance(0.15) * 2 * (self.trader != MAKER))]
        return (
            self.market_id,
            (tif, side, sizes, ticks),
            (ids, self.chance(0.1), self.chance(0.3)),
        )

    def bulk_orders(self, bulks):
        rates = [self.desired_rate(bulk[1][1]) for bulk in bulks]
        return self.by_agent(self.contracts.router("bulkOrders", (self.cross, bulks, rates)))

    async def limit_order(self):
        side, tif = self.side(), self.rng.choice([0, 0, 0, 3, 4])
        return self.by_agent(
            self.order(side, tif, self.worth(50, 80_000), self.tick(side, -40, 20))
        )

    async def market_order(self):
        side = self.side()
        tick = side.sign * 32767 if self.chance(0.2) else self.tick(side, 0, 70)
        size = 0 if self.chance(0.01) else self.worth(100, 250_000)
        return self.by_agent(self.order(side, self.rng.choice([0, 1, 1, 2]), size, tick))

    async def close(self):
        side = Side.of(-self.size)
        size = abs(self.size) // self.rng.choice([1, 1, 2, 3])
        tif, tick = self.rng.randrange(3), self.tick(side, -10, 110)
        return self.by_agent(self.order(side, tif, size, tick, closing=True))

    async def several_bulks(self):
        count, tif = self.rng.randint(1, 3), self.rng.choice([0, 0, 0, 1, 2, 3, 4])
        return self.bulk_orders([self.bulk(self.side(), tif, -30, 30) for _ in range(count)])

    async def cancel(self):
        ids = [self.some_order_id() for _ in range(self.rng.randint(0, 4))]
        request = (self.cross, self.market_id, self.chance(0.3), ids)
        return self.by_agent(self.contracts.router("bulkCancels", request))

    async def enter_or_exit(self):
        request = (self.cross, self.entered == self.chance(0.1), [self.market_id])
        return self.by_agent(self.contracts.router("enterExitMarkets", request))

    async def move_cash(self):
        amount = self.worth(5, 1500)
        transfer = (self.market_id, self.side().sign * amount)
        return self.by_agent(
            self.contracts.router("cashTransfer", transfer),
            self.contracts.router("payTreasury", (self.cross, self.market_id, amount // 50)),
        )

    async def strip_margin(self):
        """Takes out all but a little of the free margin, which sets up a liquidation."""
        amount = max(self.info["availableInitialMargin"], 0) * self.rng.randint(97, 101) // 100
        if not self.cross:
            return self.by_agent(self.contracts.router("cashTransfer", (self.market_id, -amount)))
        if self.trader == MAKER:
            amount //= 100
        return self.by_agent(self.contracts.router("cashTransfer", (self.market_id, amount)))

    async def use_wallet(self):
        """Directly, or as a signed message through the relayer."""
        if self.chance(0.1):
            call = self.contracts.hub("finalizeVaultWithdrawal", self.trader, self.token_id)
            return self.by(KEEPER, call)
        name = "vaultDeposit" if self.chance(0.4) else self.rng.choice(list(_WALLET_FIELDS))
        decimals = 18 if name == "subaccountTransfer" else COLLATERALS[self.token_id].decimals
        values = {
            "root": self.trader,
            "accountId": int(self.chance(0.1)),
            "tokenId": self.token_id,
            "marketId": self.user.market_id,
            "amount": self.worth(10, 3000) // 10 ** (18 - decimals),
            "isDeposit": self.chance(0.6),
            "nonce": self.next_nonce(),
        }
        fields = _WALLET_FIELDS[name]
        arguments = [values[field.split()[1]] for field in fields.split(",")]
        if self.chance(0.7):
            return self.by(self.trader, self.contracts.router(name, *arguments))
        type_string = f"{name[0].upper()}{name[1:]}Message(address root,{fields},uint64 nonce)"
        signature = sign(self.trader, TypedData(self.contracts.network, type_string, values))
        entry = next(e for e in ROUTER.entries if e.name == name and "bytes)" in e.signature)
        return Step(RELAYER, self.contracts.network.router, entry.encode(values, signature))

    async def stop_order(self):
        network, time = self.contracts.network, self.table.time
        side = Side.of(-self.size) if self.chance(0.85) else self.side()
        reduce_only = self.chance(0.7)
        size = 2**256 - 1 if reduce_only and self.chance(0.5) else self.worth(100, 30_000)
        order = (
            *(pack_account(self.trader), self.cross, self.market_id, side),
            *(self.rng.choice([0, 1, 1, 2, 2]), size, self.tick(side, 10, 60), reduce_only),
            *(self.rng.randrange(2**64), time + (DAY if self.chance(0.95) else 0), bytes(32)),
        )
        order_hash = keccak(encode([_STOP_ORDER], [order]))
        terms = (1, not self.entered, self.amm_id, self.desired_rate(side))
        params = encode(["uint256", "bool", "uint24", "int128"], terms)
        placed = TypedData(
            network, "PlaceConditionalActionMessage(bytes32 actionHash)", {"actionHash": order_hash}
        )
        released = TypedData(
            network,
            "ExecuteConditionalOrderMessage(bytes32 orderHash,bytes execParams,uint64 expiry)",
            {"orderHash": order_hash, "execParams": params, "expiry": time + DAY},
        )
        agent = AGENTS[self.trader]
        request = (order, params, agent, sign(agent, placed), VALIDATOR, time + DAY)
        call = self.contracts.router(
            "executeConditionalOrder", (*request, sign(VALIDATOR, released))
        )
        return self.by(RELAYER, self.contracts.router("tryAggregate", False, [call.data] * 2))

    async def swap(self):
        side = self.side()
        size = side.sign * self.worth(100, 10**7 if self.trader == MAKER else 300_000)
        request = (self.cross, self.amm_id, size, self.desired_rate(side))
        return self.by_agent(self.contracts.router("swapWithAmm", request))

    async def provide_liquidity(self):
        """In cash from the liquidity account, or in cash and position from the main one."""
        router, side = self.contracts.router, await self._pool_side()
        cash = self.worth(20, 3000)
        if self.chance(0.3):
            size = side.sign * self.worth(100, 5000) * (1 if self.chance(0.9) else -1)
            return self.by_agent(
                router("addLiquidityDualToAmm", (self.cross, self.amm_id, cash, size, 0))
            )
        holder = MarketAcc.of(self.trader, self.token_id, self.market_id, AMM_ACCOUNT)
        entered = await self._read(self.contracts.hub("getEnteredMarkets", holder))
        request = (False, self.amm_id, not entered, cash, 0, side, self.desired_rate(side))
        return self.by_agent(
            router("ammCashTransfer", (self.market_id, cash + self.worth(1, 2), False)),
            router("addLiquiditySingleCashToAmm", request),
            account_id=AMM_ACCOUNT,
        )

    async def remove_liquidity(self):
        router, side = self.contracts.router, (await self._pool_side()).opposite
        in_cash = self.chance(0.7)
        holder = MarketAcc.of(self.trader, self.token_id, self.market_id, AMM_ACCOUNT)
        amm = self.table.addresses.get(f"amm{self.amm_id}")
        held = await self._read(AMM.call(amm, "balanceOf", holder if in_cash else self.user))
        lp = held * self.rng.choice([30, 60, 100, 100, 101]) // 100
        if not in_cash:
            request = (self.cross, self.amm_id, lp, 0, -(2**127), 2**127)
            return self.by_agent(router("removeLiquidityDualFromAmm", request))
        request = (False, self.amm_id, lp, 0, side, self.desired_rate(side))
        return self.by_agent(
            router("removeLiquiditySingleCashFromAmm", request),
            router("ammCashTransfer", (self.market_id, 0, True)),
            account_id=AMM_ACCOUNT,
        )

    async def pay_funding(self):
        apr = self.mark + int(self.rng.gauss(0, 0.1) * WAD)
        return await self._end_period(apr * self.blueprint.hours * 3600 // YEAR)

    async def ruin(self):
        """Funding that takes this trader's health to around 1 or below. Liquidators follow."""
        if abs(self.size) < self.worth(1000, 1001) or self.trader == MAKER:
            return await self.market_order()
        margin = sum(position["maintMargin"] for position in self.info["positions"])
        loss = self.info["availableMaintMargin"] + margin * self.rng.randint(-10, 110) // 100
        self.table.sequel = [(self, self.rng.choice(AFTER_RUIN)) for _ in range(3)]
        # Rounded, so that both chains are paid the same.
        return await self._end_period(round(-loss * WAD // self.size, -12))

    async def liquidate(self):
        size = self.size * self.rng.choice([30, 50, 50, 100, 100, 110, -50]) // 100
        self.cross = not self.blueprint.isolated_only
        liquidator = self.account_of(ADMIN)
        return self.by(
            ADMIN, self.contracts.hub("liquidate", self.market_id, liquidator, self.user, size)
        )

    async def operate(self):
        rng, market = self.rng, self.contracts.market_address(self.market_id)
        if self.chance(0.15):
            signature = "forceCancel(uint24,bytes26,(uint64[],bool,bool))"
            data = calldata(signature, self.market_id, self.user, ([], True, False))
            return Step(ADMIN, self.contracts.network.market_hub, data)
        afterwards = [
            Scene.market_order,
            Scene.close,
            Scene.limit_order,
            Scene.cancel,
            Scene.restore,
        ]
        self.table.sequel = [(self, action) for action in afterwards]
        discounts = (rng.randrange(WAD), rng.randrange(WAD))
        factor = rng.randrange(WAD // 5, WAD)
        changes = [
            *[("setGlobalStatus(uint8)", status) for status in (0, 1, 1, 2)],
            ("setGlobalHardOICap(uint128)", self.worth(10**5, 10**7)),
            ("setGlobalMaxOpenOrders(uint16)", rng.randint(1, 4)),
            ("setGlobalFeeRates(uint64,uint64)", rng.randrange(10**15), rng.randrange(10**15)),
            ("setGlobalMarginConfig(uint64,uint64,uint32)", factor, factor * 2 // 3, 100 * DAY),
            ("setPersonalDiscRates(bytes26,uint64,uint64)", self.user, *discounts),
            ("setPersonalMarginConfig(bytes26,uint64,uint64)", self.user, factor, factor * 9 // 10),
        ]
        signature, *values = rng.choice(changes)
        self.undo = (signature, *_USUAL.get(signature, values))
        return Step(ADMIN, market, calldata(signature, *values))

    async def restore(self):
        return Step(ADMIN, self.contracts.market_address(self.market_id), calldata(*self.undo))

    async def _end_period(self, funding):
        oracle = self.table.addresses[f"oracle{self.market_id}"]
        due = await self._read(FINDEX_ORACLE.call(oracle, "nextFIndexUpdateTime"))
        if self.chance(0.95):
            self.table.time = max(self.table.time, due)
        return self.by(KEEPER, FINDEX_ORACLE.call(oracle, "updateFloatingIndex", funding, due))

    async def _read(self, call):
        return (await self.table.observer.read({"value": call}))["value"]

    async def _pool_side(self):
        pool = MarketAcc.of(
            self.table.addresses[f"amm{self.amm_id}"], self.token_id, self.market_id, AMM_ACCOUNT
        )
        size = await self._read(
            self.contracts.market(self.market_id, "getSignedSizeNoSettle", pool)
        )
        return Side.of(size)


WEIGHTS = {
    Scene.quote: 12,
    Scene.limit_order: 14,
    Scene.market_order: 16,
    Scene.close: 7,
    Scene.several_bulks: 7,
    Scene.cancel: 6,
    Scene.enter_or_exit: 3,
    Scene.move_cash: 3,
    Scene.strip_margin: 4,
    Scene.use_wallet: 8,
    Scene.stop_order: 3,
    Scene.pay_funding: 7,
    Scene.ruin: 5,
    Scene.liquidate: 1,
    Scene.operate: 2,
}
POOL_WEIGHTS = {Scene.swap: 8, Scene.provide_liquidity: 10, Scene.remove_liquidity: 8}
AFTER_RUIN = (Scene.liquidate, Scene.liquidate, Scene.close, Scene.use_wallet)
