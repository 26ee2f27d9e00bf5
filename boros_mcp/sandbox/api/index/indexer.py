"""Turns events into the records of markets and accounts."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

from boros_mcp.protocol.ids import (
    AMM_ACCOUNT,
    FIndex,
    MarketAcc,
    Side,
    Trade,
    order_side,
    order_tick,
    pack_account,
)
from boros_mcp.protocol.order_codes import OrderStatus, OrderType
from boros_mcp.protocol.ticks import limit_tick, tick_to_rate
from boros_mcp.protocol.units import WAD, Size, trunc_div
from boros_mcp.sandbox.api.index.records import (
    AccountLog,
    Fill,
    Funding,
    Liquidation,
    Logged,
    MarketLog,
    OrderLog,
    Place,
    PositionLog,
    PublicTrade,
    Transfer,
)
from boros_mcp.sandbox.world import World

Args = Mapping[str, Any]
_WALLET: Place = ("wallet", None)
_CROSS: Place = ("cross_account", None)


class Index:
    def __init__(self) -> None:
        self.block = -1
        self.time = 0
        self.frozen = False
        self.events: list[Logged] = []
        self.amm_events: dict[int, list[Logged]] = {}
        """By AMM id."""
        self.markets: dict[int, MarketLog] = {}
        self.accounts: dict[bytes, AccountLog] = {}
        self._market_at: dict[str, MarketLog] = {}
        self._others: set[str] = set()
        self._amms: dict[str, int] = {}
        self._scale: dict[int, int] = {}

    @property
    def sync_status(self) -> dict[str, int]:
        return {"blockNumber": self.block, "timestamp": self.time}

    def account(self, account: bytes) -> AccountLog:
        """By the 21 bytes of wallet and sub-account. Empty for one that has done nothing."""
        return self.accounts.get(account) or AccountLog()

    def follow(self, world: World) -> None:
        """Takes on the markets that are new in `world`. None of their events may have passed."""
        if len(self.markets) == len(world.markets):
            return
        for market_id, market in world.markets.items():
            if market_id not in self.markets:
                log = MarketLog(market_id, market.maturity, market.tick_step)
                self.markets[market_id] = self._market_at[market.address] = log
        self._amms = {m.amm.address: m.amm.amm_id for m in world.markets.values() if m.amm}
        self._others = {world.network.router, world.network.market_hub, *self._amms}
        self._scale = {i: 10 ** (18 - token.decimals) for i, token in world.tokens.items()}

    def apply(self, at: Logged) -> None:
        event = at.event
        if market := self._market_at.get(event.emitter):
            if on_market := self._ON_MARKET.get(event.name):
                on_market(self, at, event.args, market)
        elif event.emitter not in self._others:
            return
        elif on_other := self._ON_OTHER.get(event.name):
            on_other(self, at, event.args)
        self.events.append(at)
        if amm_id := self._amms.get(event.emitter) or event.args.get("ammId"):
            self.amm_events.setdefault(amm_id, []).append(at)

    def _log_of(self, acc: MarketAcc) -> AccountLog:
        if (log := self.accounts.get(acc[:21])) is None:
            log = self.accounts[acc[:21]] = AccountLog()
        log.accs.add(acc)
        return log

    def _position(self, user: bytes, market: MarketLog) -> PositionLog:
        acc = MarketAcc(user)
        positions, key = self._log_of(acc).positions, (acc, market.market_id)
        if key not in positions:
            positions[key] = PositionLog(acc, market)
        return positions[key]

    def _settled(self, at: Logged, args: Args, market: MarketLog) -> None:
        old, new = market.latest, FIndex.unpack(args["newIndex"])
        market.latest = new
        if old and new.time > old.time:
            floating, fee = new.floating - old.floating, new.fee - old.fee
            funding = Funding(at, old.time, new.time, floating, fee, market.open_interest)
            market.fundings.append(funding)
        if new.time >= market.maturity:
            self._end(at, market, list(market.resting), OrderStatus.EXPIRED)

    def _placed(self, at: Logged, args: Args, market: MarketLog) -> None:
        acc = MarketAcc(args["maker"])
        for id_, size in zip(args["orderIds"], args["sizes"], strict=True):
            side, tick = order_side(id_), order_tick(id_)
            order = OrderLog(at, acc, market.market_id, id_, OrderType.LIMIT, side, tick, size)
            market.resting[id_] = order
            self._log_of(acc).orders.append(order)

    def _end(self, at: Logged, market: MarketLog, ids: Iterable[int], status: OrderStatus) -> None:
        for order_id in ids:
            if order := market.resting.pop(order_id, None):
                order.end(at, status)

    def _cancelled(self, at: Logged, args: Args, market: MarketLog) -> None:
        self._end(at, market, args["orderIds"], OrderStatus.CANCELLED)

    def _purged(self, at: Logged, args: Args, market: MarketLog) -> None:
        self._end(at, market, range(args["from"], args["to"] + 1), OrderStatus.PURGED)

    def _filled(self, at: Logged, args: Args, market: MarketLog) -> None:
        ids = range(args["from"], args["to"] + 1)
        for order in filter(None, map(market.resting.get, ids)):
            self._fill_maker(at, market, order, order.unfilled)
        self._end(at, market, ids, OrderStatus.FILLED)

    def _partly_filled(self, at: Logged, args: Args, market: MarketLog) -> None:
        if order := market.resting.get(args["orderId"]):
            self._fill_maker(at, market, order, args["filledSize"])

    def _fill_maker(self, at: Logged, market: MarketLog, order: OrderLog, size: int) -> None:
        signed = size * order.side.sign
        cost = trunc_div(signed * tick_to_rate(order.tick, market.tick_step), WAD)
        self._position(order.acc, market).add(at, Trade(Size(signed), cost), 0, order.order_id)
        order.updated, order.unfilled = at, order.unfilled - size

    def _swept(self, at: Logged, args: Args, market: MarketLog) -> None:
        trade, fee, taker = Trade.unpack(args["totalTrade"]), args["totalFees"], args["user"]
        if trade.rate is not None:
            self._position(taker, market).add(at, trade, fee)
            market.trades.append(PublicTrade(at, trade.size, trade.rate, on_book=True))

    def _exchange(
        self, at: Logged, market: MarketLog, taker: bytes, giver: bytes, trade: Trade, fee: int
    ) -> tuple[Fill, Fill]:
        return (
            self._position(taker, market).add(at, trade, fee),
            self._position(giver, market).add(at, Trade(Size(-trade.size), -trade.cost), 0),
        )

    def _swapped(self, at: Logged, args: Args, market: MarketLog) -> None:
        trade, fee, taker = Trade.unpack(args["trade"]), args["otcFee"], MarketAcc(args["user"])
        if trade.rate is None:
            return
        self._exchange(at, market, taker, args["counterParty"], trade, fee)
        # Liquidity changes hands at no cost, and is not a trade.
        if trade.cost and MarketAcc(args["counterParty"]).root in self._amms:
            market.trades.append(PublicTrade(at, trade.size, trade.rate, on_book=False))

    def _liquidated(self, at: Logged, args: Args, market: MarketLog) -> None:
        taker, giver = MarketAcc(args["liq"]), MarketAcc(args["vio"])
        trade = Trade.unpack(args["liqTrade"])
        fills = self._exchange(at, market, taker, giver, trade, args["liqFee"])
        market.liquidations.append(Liquidation(at, taker, giver, *fills))

    def _deleveraged(self, at: Logged, args: Args, market: MarketLog) -> None:
        self._exchange(at, market, args["win"], args["lose"], Trade.unpack(args["delevTrade"]), 0)

    def _executed(self, at: Logged, args: Args) -> None:
        """What an order filled at once is listed as a market order. The chain gives it no id."""
        trade, acc = Trade.unpack(args["matched"]), MarketAcc(args["user"])
        if trade.rate is not None and (market := self.markets.get(args["marketId"])):
            side, size, id_ = Side.of(trade.size), abs(trade.size), at.event_index
            tick = limit_tick(trade.rate, side.opposite, market.tick_step)
            order = OrderLog(at, acc, market.market_id, id_, OrderType.MARKET, side, tick, size)
            order.end(at, OrderStatus.FILLED)
            self._log_of(acc).orders.append(order)

    def _entered(self, at: Logged, args: Args) -> None:
        self._log_of(MarketAcc(args["user"]))

    def _deposited(self, at: Logged, args: Args) -> None:
        acc = MarketAcc(args["acc"])
        amount = args["unscaledAmount"] * self._scale[acc.token_id]
        self._log_of(acc).transfers.append(Transfer(at, acc.token_id, amount, _WALLET, _place(acc)))

    def _moved(self, at: Logged, args: Args) -> None:
        source, target = MarketAcc(args["from"]), MarketAcc(args["to"])
        if args["amount"] < 0:
            source, target = target, source
        move = Transfer(at, source.token_id, abs(args["amount"]), _place(source), _place(target))
        logs = {acc[:21]: self._log_of(acc) for acc in (source, target)}
        for log in logs.values() if move.amount else ():
            log.transfers.append(move)

    def _pending(self, args: Args) -> list[Transfer]:
        transfers = self.account(pack_account(args["root"])).transfers
        return [t for t in transfers if t.status == "pending" and t.token_id == args["tokenId"]]

    def _withdrawing(self, at: Logged, args: Args) -> None:
        """The event has the total of all requests that are waiting."""
        token_id = args["tokenId"]
        total = args["totalUnscaledAmount"] * self._scale[token_id]
        added = total - sum(transfer.amount for transfer in self._pending(args))
        log = self._log_of(MarketAcc.of(args["root"], token_id))
        log.transfers.append(Transfer(at, token_id, added, _CROSS, _WALLET, "pending"))

    def _withdrawal_ended(self, at: Logged, args: Args) -> None:
        paid = at.event.name == "VaultWithdrawalFinalized"
        for transfer in self._pending(args):
            transfer.status = "success" if paid else "failed"

    _ON_MARKET: ClassVar[dict[str, Callable[[Index, Logged, Args, MarketLog], None]]] = {
        "FIndexUpdated": _settled,
        "LimitOrderPlaced": _placed,
        "LimitOrderCancelled": _cancelled,
        "LimitOrderForcedCancelled": _cancelled,
        "OobOrdersPurged": _purged,
        "LimitOrderFilled": _filled,
        "LimitOrderPartiallyFilled": _partly_filled,
        "MarketOrdersFilled": _swept,
        "OtcSwap": _swapped,
        "Liquidate": _liquidated,
        "ForceDeleverage": _deleveraged,
    }
    _ON_OTHER: ClassVar[dict[str, Callable[[Index, Logged, Args], None]]] = {
        "SingleOrderExecuted": _executed,
        "BulkOrdersExecuted": _executed,
        "ConditionalOrderExecuted": _executed,
        "SwapWithAmm": _executed,
        "EnterMarket": _entered,
        "VaultDeposit": _deposited,
        "CashTransfer": _moved,
        "VaultWithdrawalRequested": _withdrawing,
        "VaultWithdrawalCanceled": _withdrawal_ended,
        "VaultWithdrawalFinalized": _withdrawal_ended,
    }


def _place(acc: MarketAcc) -> Place:
    if acc.is_cross:
        return _CROSS
    return ("amm" if acc.account_id == AMM_ACCOUNT else "isolated_account", acc.market_id)
