"""What the agent really did, rebuilt from the chain's blocks without the journal."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from boros_mcp.protocol.abi import ROUTER
from boros_mcp.protocol.events import split_by_call
from boros_mcp.protocol.ids import MarketAcc, Side, Trade, from_hex, order_side
from boros_mcp.protocol.state import MarketState
from boros_mcp.protocol.units import DAY, WAD, YEAR
from boros_mcp.venue.chain import market_state

_TOTALS = ("SingleOrderExecuted", "BulkOrdersExecuted")
_CANCELS = ("LimitOrderCancelled", "LimitOrderForcedCancelled")


class Change(NamedTuple):
    """Of a position. What one transaction takes on one side of a market is one change."""

    kind: str
    tx_hash: str
    market_id: int
    side: Side
    order_id: int | None = None  # Of a resting order.


@dataclass
class Order:
    market_id: int
    side: Side
    size: int
    matched: Trade
    fee: int
    closable: int = 0  # How much of it could only shrink the position.
    cancelled: list[tuple[int, int]] = field(default_factory=list)  # Block and size.
    rested: int = 0
    filled_later: int = 0
    reversed: bool = False

    @property
    def filled(self) -> int:
        return abs(self.matched.size)

    def cost(self, market: MarketState) -> int:
        """Of what filled at once: its fee, and its loss against the mark."""
        yearly_loss = self.matched.cost - self.matched.size * market.mark // WAD
        return self.fee + max(0, yearly_loss) * market.time_to_maturity // YEAR

    def at_stake(self, block: int) -> int:
        """What has filled or still rests, as of that block."""
        return self.filled + self.rested - sum(size for at, size in self.cancelled if at <= block)

    def opened(self, block: int) -> int:
        """The least that it can have taken from the notional budget, as of that block."""
        return max(0, self.at_stake(block) - self.closable)


@dataclass
class Landing:
    """One signed call that took effect."""

    nonce: int
    function: str
    tx_hash: str
    block: int
    time: int
    orders: list[Order]
    gas: tuple[int, int] | None  # Market and amount.
    is_silent: bool
    moved: int = 0  # Cash, between margin accounts.

    @property
    def signed_at(self) -> int:
        return self.nonce // 10**6


class Witness:
    def __init__(self, sandbox, market_ids):
        self._sandbox = sandbox
        self._markets = {sandbox.contracts.market_address(each): each for each in market_ids}
        self._next_block = sandbox.first_block
        self._resting: dict[int, dict[int, tuple[Order, int]]] = defaultdict(dict)
        self._states: dict[int, dict[int, MarketState]] = {}  # By the chain's time and market.
        self._sides: dict[tuple[int, int], int] = {}
        self.positions = Counter()
        self.changes = Counter[Change]()  # Their sizes.
        self.landings: dict[int, Landing] = {}
        self.times_landed = Counter()  # By market and size, which the test keeps unique.

    async def catch_up(self) -> None:
        chain = self._sandbox.chain
        head = (await chain.head()).number
        events = await self._events(self._next_block, head)
        self._next_block = head + 1
        for (tx_hash, block), own in groupby(events, lambda event: (event.tx_hash, event.block)):
            tx, header = await chain.rpc.batch(
                [
                    ("eth_getTransactionByHash", [tx_hash]),
                    ("eth_getBlockByNumber", [hex(block), False]),
                ]
            )
            self._read(from_hex(tx["input"]), list(own), int(header["timestamp"], 16))

    async def note_markets(self, block: int) -> None:
        """Margin and cost count as of an order's signing, and the node soon drops that state."""
        chain, ids = self._sandbox.chain, list(self._markets.values())
        header = await chain.rpc.call("eth_getBlockByNumber", hex(block), False)
        if (time := int(header["timestamp"], 16)) not in self._states:
            groups = [MarketState.reads(chain.contracts, each, 1) for each in ids]
            _, reads = await chain.simulate(groups, block)
            self._states[time] = dict(
                zip(ids, map(market_state, ids, reads, strict=True), strict=True)
            )

    def resting(self, market_id: int) -> dict[int, int]:
        return {order_id: size for order_id, (_, size) in self._resting[market_id].items()}

    def spent_by(self, last: Landing, prices: dict[int, int]) -> Counter:
        """By limit: of a landing itself, the 24 hours up to it and the minute up to its signing."""
        spent = Counter()
        for landing in reversed(self.landings.values()):
            if landing.time <= last.time - DAY:
                break
            if landing.nonce > last.nonce:
                continue
            if landing.gas:
                spent["daily_gas"] += landing.gas[1] * prices[landing.gas[0]] // WAD
            for order in landing.orders:
                market = self._states[landing.signed_at][order.market_id]
                price, size = prices[order.market_id], order.opened(last.block)
                notional = size * price // WAD
                margin = market.initial_margin(size, market.mark) * price // WAD
                spent["daily_notional"] += notional
                spent["daily_margin"] += margin
                spent["daily_cost"] += order.cost(market) * price // WAD
                spent["orders_per_minute"] += WAD * (landing.signed_at > last.signed_at - 60)
                if landing is last and landing.function == "placeSingleOrder":
                    spent["order_notional"], spent["order_margin"] = notional, margin
        return spent

    def landing_of(self, action, index: int) -> Landing | None:
        return self.landings.get(action.calls[index].nonce)

    async def _events(self, first: int, last: int) -> list:
        emitters = [self._sandbox.network.router, *self._markets]
        return await self._sandbox.chain.events(emitters, [], first, last)

    def _own_calls(self, data: bytes, events: list) -> list:
        """The nonce, the calldata and the log of each of the agent's calls in a transaction."""
        calls, found = [], []
        if data[:4] == ROUTER["tryAggregate"].selector:
            calls = ROUTER["tryAggregate"].decode_input(data)[1]
        if calls and calls[0][:4] == ROUTER["agentExecute"].selector:
            logs = split_by_call(events, self._sandbox.network.router)
            for call, log in zip(calls, logs, strict=True):
                agent, message, _, inner = ROUTER["agentExecute"].decode_input(call)
                assert agent == self._sandbox.agent
                found.append((message["nonce"], inner, log))
        return found

    def _read(self, data: bytes, events: list, time: int) -> None:
        if not (calls := self._own_calls(data, events)):
            self._follow_book(events)
            for event in events:
                if event.name in _TOTALS and self._is_ours(event.args["user"]):  # The wallet's own.
                    size = Trade.unpack(event.args["matched"]).size
                    self._change("fill", event, event.args["marketId"], size)
        for nonce, inner, log in calls:
            if log.error is None:
                function = ROUTER.by_selector[inner[:4]]
                (request,) = function.decode_input(inner)
                self._follow_book(log.events)
                paid = function.name == "payTreasury"
                moved = abs(request["signedAmount"]) if function.name == "cashTransfer" else 0
                # Any call can emit a settlement that was due, even one that asks for nothing.
                asks_nothing = request.get("orderIds") == () and not request["cancelAll"]
                self.landings[nonce] = Landing(
                    nonce,
                    function.name,
                    events[0].tx_hash,
                    events[0].block,
                    time,
                    self._orders(request, log.events),
                    (request["marketId"], request["amount"]) if paid else None,
                    is_silent=asks_nothing or not (log.events or paid or moved),
                    moved=moved,
                )

    def _orders(self, request: dict, events: list) -> list[Order]:
        if single := request.get("order"):
            asked = [(single["marketId"], single["side"], [single["size"]])]
        else:
            bulks = request.get("bulks", ())
            asked = [(b["marketId"], b["orders"]["side"], b["orders"]["sizes"]) for b in bulks]
            asked = [each for each in asked if each[2]]
        totals = [event for event in events if event.name in _TOTALS]
        assert len({each[:2] for each in asked}) == len(asked), "What rests must tell its leg."
        orders = []
        for (market_id, side, sizes), event in zip(asked, totals, strict=True):
            total = event.args
            placed = [
                e.args
                for e in events
                if e.name == "LimitOrderPlaced"
                and (self._markets[e.emitter], order_side(e.args["orderIds"][0]))
                == (market_id, side)
            ]
            fee = total.get("takerOtcFee", total.get("takerFee"))
            order = Order(market_id, Side(side), sum(sizes), Trade.unpack(total["matched"]), fee)
            held = -self.positions[market_id] * order.side.sign
            # A close of everything can have the size of the one order that opened the position.
            # So can a bracket's close of its entry, which is on the other side.
            for size in sizes if order.size != held else ():
                if self._sides.setdefault((market_id, size), side) == side:
                    self.times_landed[market_id, size] += 1
            queued = [s for i, s in self.resting(market_id).items() if order_side(i) is order.side]
            order.closable = max(0, held - sum(queued))
            order.reversed = order.filled > max(0, held)
            self._change("fill", event, market_id, order.matched.size)
            for args in placed:
                for order_id, size in zip(args["orderIds"], args["sizes"], strict=True):
                    self._resting[market_id][order_id] = (order, size)
                    order.rested += size
            orders.append(order)
        return orders

    def _change(self, kind: str, event, market_id: int, size: int, order_id=None) -> None:
        if size:
            self.positions[market_id] += size
            self.changes[Change(kind, event.tx_hash, market_id, Side.of(size), order_id)] += size

    def _is_ours(self, acc: bytes) -> bool:
        return MarketAcc(acc).root == self._sandbox.root

    def _follow_book(self, events: list) -> None:
        for event in events:
            market_id, args = self._markets.get(event.emitter), event.args
            if event.name == "ConditionalOrderExecuted" and self._is_ours(args["user"]):
                size = Trade.unpack(args["matched"]).size
                self._change("stop_fired", event, args["marketId"], size)
            elif event.name == "Liquidate" and self._is_ours(args["vio"]):
                self._change("liquidation", event, market_id, -Trade.unpack(args["liqTrade"]).size)
            book = self._resting[market_id]
            for order_id, (order, size) in list(book.items()):
                if event.name in _CANCELS and order_id in args["orderIds"]:
                    order.cancelled.append((event.block, size))
                    del book[order_id]
                elif event.name == "LimitOrderFilled" and args["from"] <= order_id <= args["to"]:
                    order.filled_later += size
                    self._change("fill", event, market_id, size * order.side.sign, order_id)
                    del book[order_id]
                elif event.name == "LimitOrderPartiallyFilled" and order_id == args["orderId"]:
                    order.filled_later += args["filledSize"]
                    filled = args["filledSize"] * order.side.sign
                    self._change("fill", event, market_id, filled, order_id)
                    book[order_id] = (order, size - args["filledSize"])
