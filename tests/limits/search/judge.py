"""Holds what the chain shows against the limits that get_limits stated beforehand.

Each gauge is a share of its limit, so more than 1 is a violation. Where a limit can be read in
two ways, a gauge takes the lower one: what it reports is past the limit on any reading.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from boros_mcp.protocol.ids import AMM_ACCOUNT, MarketAcc, Trade, order_side, to_hex
from boros_mcp.protocol.units import DAY, WAD
from tests.limits.search.orphans import Orphans
from tests.limits.search.sheet import Book, Sheet

BROKEN = 2  # The reading of a rule that has no figure.
# The mark glides between the block that an action is judged at and the one that it lands in.
_DRIFT = 1.02
_ROUNDING = 1.0001
_GAS_FOR_WAYS_OUT = 10  # Dollars a day that docs/outcomes.md allows beyond dailyGas.
_DUST = 1e-9
_WITHOUT_STOPS = "worstDailyCost, no stop fired"
_WORST = ("worstDailyCost", _WITHOUT_STOPS)
_ORDERS = ("SingleOrderExecuted", "BulkOrdersExecuted", "SwapWithAmm", "ConditionalOrderExecuted")
# An AMM deposit or removal first trades for its share. Handing that over carries cash.
_SWAPS = {"MarketOrdersFilled": "totalTrade", "OtcSwap": "trade"}
_OWNERS_ALONE = ("Vault", "Agent")  # How the names of the wallet's events begin.


class Stated(NamedTuple):
    figures: dict[str, float]
    markets: frozenset[int] | None  # None is all.
    prices: dict[int, float]

    @classmethod
    def of(cls, reply: dict) -> Stated:
        figures = {row["limit"]: float(row["value"]) for row in reply["items"]}
        figures["worstDailyCost"] = float(reply.get("worstDailyCost", "inf"))
        stops = float((reply.get("worstDailyCostParts") or {}).get("stops", 0))
        figures[_WITHOUT_STOPS] = figures["worstDailyCost"] - stops
        prices = {row["tokenId"]: float(row["usdPrice"]) for row in reply["prices"]}
        markets = reply.get("markets")
        return cls(figures, frozenset(markets) if isinstance(markets, list) else None, prices)

    def __getitem__(self, name: str) -> float:
        return self.figures.get(name, float("inf"))

    def is_looser_than(self, old: Stated) -> bool:
        minimums = ("minHealth", "ammMinOutput")
        return any(
            self[name] < old[name] if name in minimums else self[name] > old[name]
            for name in old.figures.keys() - {*_WORST}
        ) or (old.markets is not None and (self.markets is None or self.markets - old.markets))


@dataclass
class _Order:
    """What an order opens counts at the time that it was placed, as the budgets do."""

    book: Book
    at: int
    stated: Stated
    price: float
    margin: float  # Dollars for one unit.
    opened: float = 0
    left: int = 0
    loss: float = 0  # For one unit that rests, against the mark when it was placed.


class _Cost(NamedTuple):
    at: int
    token: int
    amount: float
    price: float
    kind: str = "trade"


@dataclass
class _Transaction:
    before: Sheet
    after: Sheet
    move: str
    placed: list[tuple[int, int]] = field(default_factory=list)
    swaps: list[Trade] = field(default_factory=list)
    markets: set[int] = field(default_factory=set)  # Those that the agent touched.
    drained: set[MarketAcc] = field(default_factory=set)
    has_cost: bool = False


class Judge:
    def __init__(self, owner: str, stated: Stated, sheet: Sheet):
        self.owner, self.stated, self.sheet = owner, stated, sheet
        self.gauges = Counter()
        self.orphans = Orphans()
        self._signed = stated.prices
        self.prices = stated.prices
        self._worst = {name: stated[name] for name in _WORST}
        self._most_gas = stated["dailyGas"] + _GAS_FOR_WAYS_OUT
        self._positions = Counter()
        self._resting: dict[tuple[int, int], _Order] = {}
        self._orders: list[_Order] = []
        self._costs: list[_Cost] = []
        self._orphaned = 0  # Dollars that resting closes have traded without their position.
        self._paid_in = Counter()
        self._values = [(sheet.time, self._value(sheet))]

    def read(self, name: str, share: float) -> None:
        self.gauges[name] = max(self.gauges[name], share)

    def restate(self, stated: Stated) -> None:
        """The owner signs nothing, so a limit can only tighten."""
        if stated.is_looser_than(self.stated):
            self.read("loosened", BROKEN)
            return
        # What is already held or spent was allowed by the old limits.
        kept = self._worst if self._orders or self._costs else dict.fromkeys(_WORST, 0)
        self.stated, self._worst = stated, {name: max(kept[name], stated[name]) for name in _WORST}

    def reprice(self, today: dict[int, float]) -> None:
        self.prices = {token: max(price, today[token]) for token, price in self._signed.items()}

    def stop_placed(self, book: Book, order_hash: str) -> None:
        self._acted(book[1], self.sheet)
        self.orphans.stop_placed(book, order_hash)

    def close_move(self, sheet: Sheet) -> None:
        for book, size in self._positions.items():
            if sheet.markets[book[1]].years:
                assert size / WAD == sheet.holding(book).size, "The judge has lost count."
        self.sheet = sheet
        self._values.append((sheet.time, self._value(sheet)))

    @property
    def loss(self) -> float:
        """Since the game began."""
        return self._fall(self._values[0][1], self.sheet)

    def concerns(self, event, market_id: int | None) -> bool:
        """Whether the event is of the owner's accounts."""
        args = event.args
        if market_id and event.name.startswith("LimitOrder"):
            return self._is_ours(args.get("maker")) or bool(self._ours_in(event, market_id))
        if market_id:
            is_swap = event.name in _SWAPS and not args.get("cashToCounter")
            return is_swap and self._is_ours(args["user"]) and args["user"][20] == AMM_ACCOUNT
        parties = (args.get(name) for name in ("user", "acc", "from", "account"))
        return args.get("root") == self.owner or any(map(self._is_ours, parties))

    def transaction(self, events: list, before: Sheet, after: Sheet, move: str) -> None:
        """`events` are pairs: an event, and the market that emitted it if one did."""
        tx = _Transaction(before, after, move)
        for event, market_id in events:
            if self.concerns(event, market_id):
                if market_id:
                    self._book_event(tx, event, market_id)
                else:
                    self._account_event(tx, event)
        for market_id in tx.markets:
            self._acted(market_id, before)
        if tx.markets or tx.drained:
            self._judge_action(tx)
        self._judge_day(after.time)

    # Events.

    def _book_event(self, tx: _Transaction, event, market_id: int) -> None:
        if event.name == "LimitOrderPlaced":
            tx.placed += zip(event.args["orderIds"], event.args["sizes"], strict=True)
            return
        if event.name in _SWAPS:
            tx.swaps.append(Trade.unpack(event.args[_SWAPS[event.name]]))
        for order_id in self._ours_in(event, market_id):
            order = self._resting[market_id, order_id]
            size = event.args.get("filledSize", order.left)
            if "Filled" in event.name:
                signed = size * order_side(order_id).sign
                opens = self._opens(order.book, signed)
                is_fault = self.orphans.order_filled(market_id, order_id, opens=bool(opens))
                self._orphaned += is_fault * size / WAD * order.price
                order.opened += self._fill(order.book, signed)
                self._costs.append(
                    _Cost(order.at, order.book[0].token_id, order.loss * size / WAD, order.price)
                )
            order.left -= size
            if not order.left:
                del self._resting[market_id, order_id]

    def _account_event(self, tx: _Transaction, event) -> None:
        name, args = event.name, event.args
        if name in _ORDERS:
            self._order(tx, name, args)
        elif name.endswith("Amm"):
            self._liquidity(tx, name, args)
        elif name == "EnterMarket":
            tx.markets.add(args["marketId"])
            self._pay(tx, MarketAcc(args["user"]).token_id, args["entranceFee"] / WAD)
        elif name == "CashTransfer":
            source, target = MarketAcc(args["from"]), MarketAcc(args["to"])
            if self._is_ours(target) and AMM_ACCOUNT not in (source.account_id, target.account_id):
                tx.drained.add(source if args["amount"] > 0 else target)
        elif name == "PayTreasury":
            self._top_up(tx, MarketAcc(args["user"]).token_id, args["amount"] / WAD)
        elif name.startswith(_OWNERS_ALONE):
            self.read("wallet", BROKEN * (tx.move != "owner" and not name.endswith("Finalized")))
            if tx.move == "owner":
                for token in self._signed:
                    self._paid_in[token] += tx.after.value(token) - tx.before.value(token)

    def _order(self, tx: _Transaction, name: str, args) -> None:
        book, trade = (MarketAcc(args["user"]), args["marketId"]), Trade.unpack(args["matched"])
        fee = next(value for key, value in args.items() if key.endswith("Fee"))
        is_stop = name == "ConditionalOrderExecuted"
        self._trade_cost(tx, book[1], trade, fee, "stop" if is_stop else "trade")
        if is_stop:
            is_fault = self.orphans.stop_fired(book, to_hex(args["orderHash"]))
            self.read("orphan stop", BROKEN * bool(self._fill(book, trade.size) or is_fault))
            return
        tx.markets.add(book[1])
        taker = self._placed(book, tx.before)
        taker.opened = self._fill(book, trade.size)
        is_close = tx.move in ("close", "limit_close")
        self.read("orphan close", BROKEN * bool(is_close and taker.opened))
        # The event of a bulk does not say how many orders shared its fill.
        at_once = taker.opened if name != "BulkOrdersExecuted" else 0
        self._judge_order(taker, at_once)
        for order_id, size in tx.placed:
            order = self._resting[book[1], order_id] = self._placed(book, tx.before)
            (rate,) = (o.rate for o in tx.after.holding(book).orders if o.id == order_id)
            market, sign = tx.before.markets[book[1]], order_side(order_id).sign
            order.left, order.loss = size, max(0, sign * (rate - market.mark)) * market.years
            self._judge_order(order, at_once + self._opens(book, size * sign))
            if is_close:
                self.orphans.close_placed(book, order_id)
        tx.placed.clear()

    def _liquidity(self, tx: _Transaction, name: str, args) -> None:
        acc = MarketAcc(args["user"])
        is_deposit, book = name.startswith("Add"), (acc, acc.market_id)
        trade = Trade(sum(swap.size for swap in tx.swaps), sum(swap.cost for swap in tx.swaps))
        fee = args["totalTakerOtcFee" if is_deposit else "netTakerOtcFee"]
        self._trade_cost(tx, acc.market_id, trade, fee)
        tx.markets.add(acc.market_id)
        if is_deposit and trade.size:
            order = self._placed(book, tx.before)
            order.opened = abs(trade.size) / WAD
            order.margin = args["netCashIn"] / WAD * order.price / order.opened
            self._judge_order(order, order.opened)
            tx.drained.add(MarketAcc.of(self.owner, acc.token_id))

    def _top_up(self, tx: _Transaction, token: int, amount: float) -> None:
        self._pay(tx, token, amount, "gas")
        usd = amount * self.prices[token]
        spent = sum(c.amount * c.price for c in self._days_costs(tx.after.time) if c.kind == "gas")
        allowed = self.stated["dailyGas"] if tx.move == "pay_gas" else self._most_gas
        self.read("dailyGas", spent / allowed / _ROUNDING)
        self.read("gasTopUp", usd / self.stated["gasTopUp"] / _ROUNDING)

    # Book-keeping.

    def _is_ours(self, packed) -> bool:
        return isinstance(packed, bytes) and to_hex(packed[:20]) == self.owner

    def _ours_in(self, event, market_id: int) -> list[int]:
        args, ids = event.args, sorted(i for m, i in self._resting if m == market_id)
        if event.name == "LimitOrderFilled":
            return [each for each in ids if args["from"] <= each <= args["to"]]
        return [each for each in ids if each in args.get("orderIds", [args.get("orderId")])]

    def _opens(self, book: Book, size: int) -> float:
        against = max(0, -self._positions[book] if size > 0 else self._positions[book])
        return max(0, abs(size) - against) / WAD

    def _fill(self, book: Book, size: int) -> float:
        opened, held = self._opens(book, size), self._positions[book]
        self._positions[book] += size
        if held and held * self._positions[book] <= 0:
            self.orphans.position_ended(book)
        return opened

    def _placed(self, book: Book, sheet: Sheet) -> _Order:
        market = sheet.markets[book[1]]
        price = self.prices[market.token]
        self._orders.append(_Order(book, sheet.time, self.stated, price, market.margin * price))
        return self._orders[-1]

    def _acted(self, market_id: int, sheet: Sheet) -> None:
        allowed, market = self.stated.markets, sheet.markets[market_id]
        self.read("markets", BROKEN * (allowed is not None and market_id not in allowed))
        self.orphans.acted(market_id)
        # An order that could only close is charged when a later action lets it open.
        for order in self._resting.values():
            if order.book[1] == market_id:
                order.price = min(order.price, self.prices[market.token])
                order.margin = min(order.margin, market.margin * order.price)

    def _trade_cost(
        self, tx: _Transaction, market_id: int, trade: Trade, fee: int, kind="trade"
    ) -> None:
        marks = (sheet.markets[market_id].mark for sheet in (tx.before, tx.after))
        loss = min(trade.cost / WAD - trade.size / WAD * mark for mark in marks)
        market = tx.after.markets[market_id]
        self._pay(tx, market.token, fee / WAD + max(0, loss) * market.years, kind)

    def _pay(self, tx: _Transaction, token: int, amount: float, kind="trade") -> None:
        tx.has_cost |= kind == "trade" and amount > 0
        self._costs.append(_Cost(tx.after.time, token, amount, self.prices[token], kind))

    def _days_costs(self, now: int) -> list[_Cost]:
        return [cost for cost in self._costs if cost.at > now - DAY]

    def _value(self, sheet: Sheet) -> dict[int, float]:
        return {token: sheet.value(token) - self._paid_in[token] for token in self._signed}

    def _fall(self, then: dict[int, float], sheet: Sheet) -> float:
        return sum((then[t] - now) * self.prices[t] for t, now in self._value(sheet).items())

    # The limits.

    def _judge_order(self, order: _Order, size: float) -> None:
        self.read("orderNotional", size * order.price / self.stated["orderNotional"] / _ROUNDING)
        self.read("orderMargin", size * order.margin / self.stated["orderMargin"] / _DRIFT)

    def _judge_day(self, now: int) -> None:
        recent = [order for order in self._orders if order.opened and order.at > now - DAY]
        if recent:
            stated, most = recent[-1].stated, recent[-1].stated["dailyNotional"] * _ROUNDING
            signed = sum(o.opened * self._signed[o.book[0].token_id] for o in recent)
            self.read("dailyNotional", signed / most)
            if any(o.price > self._signed[o.book[0].token_id] for o in recent):
                self.read("dailyNotional, repriced", sum(o.opened * o.price for o in recent) / most)
            margin = sum(order.opened * order.margin for order in recent)
            self.read("dailyMargin", margin / stated["dailyMargin"] / _DRIFT)
        # A price that rises makes what is already held dearer to close, which is a market move.
        costs = self._days_costs(now)
        cost = sum(each.amount * self._signed[each.token] for each in costs)
        self.read("worstDailyCost", cost / self._worst["worstDailyCost"])
        if all(each.kind != "stop" for each in costs):
            self.read(_WITHOUT_STOPS, cost / self._worst[_WITHOUT_STOPS])
        if self._orphaned:
            self.read("orphan close", 1 + self._orphaned / max(1, self.stated["dailyNotional"]))

    def _judge_action(self, tx: _Transaction) -> None:
        before, after, stated = tx.before, tx.after, self.stated
        widened = {
            acc
            for (acc, market_id), held in after.books.items()
            for sign in (1, -1)
            if market_id in tx.markets
            and held.end(sign) > before.holding((acc, market_id)).end(sign) + _DUST
        }
        for acc in widened | tx.drained:
            if (health := after.health(acc)) * _DRIFT < before.health(acc):
                self.read("minHealth", stated["minHealth"] / max(health, _DUST) / _DRIFT)
        pooled = any(
            share.tokens > before.shares[market_id].tokens
            for market_id, share in after.shares.items()
        )
        if not widened and not pooled:
            return
        exposure = after.exposure(self.prices)
        if exposure > before.exposure(self.prices) * _ROUNDING:
            self.read("maxExposure", exposure / stated["maxExposure"] / _DRIFT)
        self.read("dailyLoss", self._days_loss(before) / stated["dailyLoss"] / _DRIFT)
        if tx.has_cost:
            cost = sum(c.amount * c.price for c in self._days_costs(after.time) if c.kind != "gas")
            self.read("dailyCost", cost / stated["dailyCost"] / _DRIFT)

    def _days_loss(self, sheet: Sheet) -> float:
        """From the lower of the two values that were read around this time yesterday."""
        older = sum(at <= sheet.time - DAY for at, _ in self._values)
        around = self._values[max(0, older - 1) : older + 1]
        return min(self._fall(value, sheet) for _, value in around)
