"""Keeps a rule's account of its own orders, stops and fills, from the journal and the chain."""

from collections import Counter
from collections.abc import Iterable

from boros_mcp.execution.records import Action
from boros_mcp.execution.stops.plans import StopRequest, step_of
from boros_mcp.portfolio.picture import KnownStop
from boros_mcp.portfolio.rule import Filled, OwnOrder, OwnStop, Pending, Rule, Totals
from boros_mcp.protocol.abi import MARKET
from boros_mcp.protocol.ids import order_tick, to_hex
from boros_mcp.protocol.ticks import tick_to_rate
from boros_mcp.protocol.units import POINT, WAD, Cash, Rate, Size
from boros_mcp.rules.view import OrderStatus, View
from boros_mcp.venue.chain import Chain

# About five minutes on Arbitrum. It bounds the search for the fills of an order that is cancelled.
_BLOCKS_BETWEEN_NOTES = 1_200
_ENDED_STOPS_KEPT = 20
_TRIGGER_ROUNDING = POINT // 20  # Boros may round a trigger to a tick.


def with_action(rule: Rule, pending: Pending, action: Action) -> Rule:
    """For an action that took effect. What it cancelled is settled by the next view."""
    if action.stop:
        return _with_stop_action(rule, pending, action)
    for leg in action.legs:
        if not (proof := action.calls[leg.call].proof):
            continue
        size, cost = leg.filled
        taken = Filled(market_id=leg.market_id, side=leg.side, size=size, cost=cost, fee=leg.fee)
        rule = _with_fill(
            rule, leg.token_id, taken.changed(loss_against_mark=leg.loss_against_mark)
        )
        placed = (
            OwnOrder(
                order_id=order_id,
                market_id=leg.market_id,
                token_id=leg.token_id,
                cross=leg.cross,
                size=rest,
                rate=tick_to_rate(order_tick(order_id), pending.tick_steps[leg.market_id]),
                label=pending.label,
                # Others can fill it in its own block.
                block=proof.block - 1,
            )
            for order_id, rest in leg.resting.items()
        )
        # A node that lags would show the fill's position as missing.
        rule = rule.changed(orders=(*rule.orders, *placed), block=max(rule.block, proof.block))
    return rule.changed(used=rule.used.plus(Totals(cash=pending.most.cash)))


async def with_view(rule: Rule, view: View, chain: Chain) -> Rule:
    """Counts what has filled since the last one, and drops what no longer rests."""
    if rule.stops:
        rule = _with_stops_seen(rule, view)
    if not rule.orders:
        return rule
    seen = {o: view.orders[o.market_id, o.order_id] for o in rule.orders if o.block < view.block}
    # The chain forgets the size of a cancelled order, so only the logs have its last fills.
    cancelled = [order for order, (status, _) in seen.items() if status is OrderStatus.CANCELLED]
    late = await _partial_fills(chain, cancelled, view.block)
    kept = []
    for order in rule.orders:
        if order not in seen:
            kept.append(order)
            continue
        (status, left), market = seen[order], view.market(order.market_id)
        ended = {OrderStatus.FILLED: order.size, OrderStatus.CANCELLED: late[order] - order.counted}
        filled = max(0, ended.get(status, order.size - left))
        size = Size(filled * order.side.sign)
        made = Filled(
            market_id=order.market_id,
            side=order.side,
            size=size,
            cost=size * order.rate // WAD,
            loss_against_mark=market.value(size, Rate(order.rate - market.mark)),
        )
        rule = _with_fill(rule, order.token_id, made)
        if status is OrderStatus.OPEN and view.now < market.maturity:
            # A view can show a fill of the block after its own, so that moves no bound of a search.
            if filled:
                kept.append(order.changed(size=left, counted=order.counted + filled))
            elif view.block - order.block > _BLOCKS_BETWEEN_NOTES and left == order.size:
                kept.append(order.changed(block=view.block, counted=0))
            else:
                kept.append(order)
    return rule if tuple(kept) == rule.orders else rule.changed(orders=tuple(kept))


def still_resting(rule: Rule, view: View) -> Rule:
    """For pulling its orders while the fills of those that have ended cannot be read."""
    ended = {key for key, (status, _) in view.orders.items() if status is not OrderStatus.OPEN}
    return rule.changed(
        orders=tuple(o for o in rule.orders if (o.market_id, o.order_id) not in ended)
    )


async def _partial_fills(chain: Chain, orders: list[OwnOrder], last: int) -> Counter[OwnOrder]:
    fills = Counter[OwnOrder]()
    if not orders:
        return fills
    by_id = {(chain.contracts.market_address(o.market_id), o.order_id): o for o in orders}
    markets, first = sorted({address for address, _ in by_id}), min(o.block for o in orders) + 1
    topics = [to_hex(MARKET["LimitOrderPartiallyFilled"].topic)]
    for event in await chain.events(markets, topics, first, last):
        order = by_id.get((event.emitter, event.args["orderId"]))
        if order and event.block > order.block:
            fills[order] += event.args["filledSize"]
    return fills


def _with_fill(rule: Rule, token_id: int, fill: Filled) -> Rule:
    if not fill.size:
        return rule
    used = rule.used.plus(Totals(size={token_id: Size(abs(fill.size))}))
    others = []
    for old in rule.fills:
        if (old.market_id, old.side) != (fill.market_id, fill.side):
            others.append(old)
            continue
        fill = fill.changed(
            size=old.size + fill.size,
            cost=old.cost + fill.cost,
            fee=Cash(old.fee + fill.fee),
            loss_against_mark=old.loss_against_mark + fill.loss_against_mark,
        )
    return rule.changed(fills=(*others, fill), used=used)


def _with_stop_action(rule: Rule, pending: Pending, action: Action) -> Rule:
    assert action.stop
    stops = [stop for stop in rule.stops if stop.order_id not in action.stop.order_ids]
    if isinstance(step := step_of(action.request), StopRequest):
        terms = step.model_dump(include={"market_id", "kind", "trigger", "size"})
        stops.append(OwnStop(order_id=action.stop.order_ids[0], label=pending.label, **terms))
    return rule.changed(stops=_latest(stops))


def _latest(stops: Iterable[OwnStop]) -> tuple[OwnStop, ...]:
    stops = list(stops)
    old = [stop for stop in stops if stop.state != "live"][:-_ENDED_STOPS_KEPT]
    return tuple(stop for stop in stops if stop not in old)


def _with_stops_seen(rule: Rule, view: View) -> Rule:
    known = view.picture.stops
    owned = {stop.order_id for each in (rule, *view.rules) for stop in each.stops}

    def seen(stop: OwnStop) -> OwnStop:
        if stop.order_id in view.fired:
            return stop.changed(state="fired")
        if known is None or stop.state not in ("live", "void"):
            return stop
        state = next((each.state for each in known if each.order_id == stop.order_id), "gone")
        if state not in ("void", "gone"):
            return stop
        # A renewal has the new agent sign the same stop again, under another id.
        heirs = (e for e in known if e.order_id not in owned and e.state != "void")
        if heir := next((each for each in heirs if _is_alike(stop, each)), None):
            return stop.changed(order_id=heir.order_id, size=heir.size, state="live")
        return stop.changed(state=state)

    stops = tuple(map(seen, rule.stops))
    return rule if stops == rule.stops else rule.changed(stops=stops)


def _is_alike(stop: OwnStop, other: KnownStop) -> bool:
    is_cut = bool(stop.size and other.size and other.size < stop.size)
    is_same = (stop.market_id, stop.kind) == (other.market_id, other.kind)
    is_same &= is_cut or stop.size == other.size
    return is_same and abs(stop.trigger - (other.trigger or 0)) <= _TRIGGER_ROUNDING
