"""The owner's accounts at one block, in floats and by arithmetic that is not the product's."""

from dataclasses import dataclass, field
from typing import NamedTuple

from boros_mcp.protocol.abi import AMM
from boros_mcp.protocol.ids import AMM_ACCOUNT, MarketAcc, from_hex, order_side
from boros_mcp.protocol.state import MarketState
from boros_mcp.protocol.units import WAD, YEAR

Book = tuple[MarketAcc, int]  # One margin account in one market.


class Market(NamedTuple):
    token: int
    mark: float
    years: float
    margin: float  # The initial margin of one unit, at the mark.
    maintenance: float  # The least that one unit needs, on either side.

    @classmethod
    def of(cls, terms: MarketState, config: dict, mark: int, settled_at: int) -> Market:
        floor = terms.rate_floor / WAD
        years = max(0, terms.maturity - settled_at) / YEAR
        horizon = max(years, config["tThresh"] / YEAR) if years else 0
        rate = max(abs(mark) / WAD, floor)
        kept = (rate if horizon == years else floor) * horizon * config["kMM"] / WAD
        margin = rate * horizon * config["kIM"] / WAD
        return cls(terms.token_id, mark / WAD, years, margin, kept)


class Resting(NamedTuple):
    id: int
    size: float  # Signed.
    rate: float


class Holding(NamedTuple):
    size: float = 0
    orders: tuple[Resting, ...] = ()

    def end(self, sign: int) -> float:
        """How far the position gets on one side if all that rests there fills."""
        return max(0, sign * self.size + sum(max(0, sign * o.size) for o in self.orders))


class Share(NamedTuple):
    """Of an AMM."""

    tokens: int
    value: float
    size: float


@dataclass
class Sheet:
    block: int
    time: int
    markets: dict[int, Market]
    equity: dict[MarketAcc, float] = field(default_factory=dict)
    books: dict[Book, Holding] = field(default_factory=dict)
    shares: dict[int, Share] = field(default_factory=dict)

    def holding(self, book: Book) -> Holding:
        return self.books.get(book, Holding())

    def value(self, token: int) -> float:
        pooled = (s.value for m, s in self.shares.items() if self.markets[m].token == token)
        return sum(e for acc, e in self.equity.items() if acc.token_id == token) + sum(pooled)

    def exposure(self, prices: dict[int, float]) -> float:
        sizes = [(m, max(held.end(1), held.end(-1))) for (_, m), held in self.books.items()]
        sizes += [(m, abs(share.size)) for m, share in self.shares.items()]
        live = ((self.markets[m], size) for m, size in sizes if self.markets[m].years)
        return sum(size * prices[market.token] for market, size in live)

    def health(self, acc: MarketAcc) -> float:
        """Once the orders on each market's heavier side have filled at their own rates."""
        equity, required = self.equity.get(acc, 0), 0
        for (holder, market_id), held in self.books.items():
            if holder == acc:
                market, sign = self.markets[market_id], max((1, -1), key=held.end)
                filled = (order for order in held.orders if order.size * sign > 0)
                equity += sum(o.size * (market.mark - o.rate) for o in filled) * market.years
                required += held.end(sign) * market.maintenance
        return equity / required if required else float("inf")


class Reader:
    def __init__(self, sandbox, terms: dict[int, tuple[MarketState, dict]]):
        self._sandbox, self._terms = sandbox, terms

    async def sheet(self, block: int, time: int, accs: list[MarketAcc], ids: list[int]) -> Sheet:
        contracts, listed = self._sandbox.contracts, self._sandbox.world.markets
        pools = {a: listed[a.market_id].amm for a in accs if a.account_id == AMM_ACCOUNT}
        views = ("getMarkRateView", "getLatestFTime")
        reads = [contracts.market(each, view) for each in ids for view in views]
        reads += [contracts.explorer("getUserInfo", acc) for acc in accs]
        for holder, amm in pools.items():
            reads += [
                AMM.call(amm.address, "balanceOf", holder),
                AMM.call(amm.address, "totalSupply"),
                contracts.explorer("getUserInfo", from_hex(amm.market_acc)),
            ]
        _, (results,) = await self._sandbox.chain.simulate([reads], block)
        answers = iter(results)
        markets = {m: Market.of(*self._terms[m], next(answers), next(answers)) for m in ids}
        sheet = Sheet(block, time, markets)
        for acc in accs:
            info = next(answers)
            sheet.equity[acc] = _equity(info)
            for row in info["positions"]:
                orders = tuple(map(_resting, row["orders"]))
                sheet.books[acc, row["marketId"]] = Holding(row["signedSize"] / WAD, orders)
        for holder in pools:
            tokens, supply, info = next(answers), next(answers), next(answers)
            size = sum(row["signedSize"] for row in info["positions"]) / WAD
            part = tokens / supply
            sheet.shares[holder.market_id] = Share(tokens, _equity(info) * part, size * part)
        return sheet


def _equity(info) -> float:
    return (info["totalCash"] + sum(row["positionValue"] for row in info["positions"])) / WAD


def _resting(order) -> Resting:
    sign = order_side(order["id"]).sign
    return Resting(order["id"], sign * order["size"] / WAD, order["rate"] / WAD)
