"""The transfer, or the closes, that take a margin account to a health."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

from boros_mcp.execution.steps.cancel import Cancel
from boros_mcp.execution.steps.cash import Transfer
from boros_mcp.execution.steps.order import Order
from boros_mcp.execution.steps.step import Step
from boros_mcp.portfolio.picture import Picture
from boros_mcp.portfolio.rule import Rule
from boros_mcp.portfolio.worst_case import health_if_filled
from boros_mcp.protocol.ids import Side, TimeInForce
from boros_mcp.protocol.state import AccountState, Level, MarketState, Position
from boros_mcp.protocol.units import WAD, Cash, Rate, Size, ceil_div, health_text, percent_text
from boros_mcp.risk.close_cost import allowed_distance
from boros_mcp.risk.commitments import HealthChange
from boros_mcp.risk.markets import is_within
from boros_mcp.risk.transfers import transfer_commitment
from boros_mcp.rules.view import View
from boros_mcp.strategies.stress import Standing, depositable
from boros_mcp.venue.api.refusals import MIN_ORDER_USD

_PARTS = 10_000
# Below its initial margin, an account may lose this share of the maintenance margin that a close
# frees. It is the hub's critHR.
_MOST_LOST = 4 * WAD // 10
NEAR_LIQUIDATION = 3 * WAD // 2


def transfer(account: AccountState, health: int, rule: Rule, view: View) -> list[Step]:
    """From the account of that collateral which can spare most, and still be the healthier."""
    acc, limits, unit = account.acc, view.budgets.limits, depositable(1)
    needed = depositable(Standing(account.equity, account.maintenance_margin).shortfall(health))
    wanted, offers = min(needed, rule.cash_room(acc.token_id)), []
    for source in view.picture.held.accounts.values():
        market_id = source.acc.market_id if acc.is_cross else acc.market_id
        is_linked = source.acc.token_id == acc.token_id and source.acc.is_cross != acc.is_cross
        if not (is_linked and is_within((market_id,), limits.markets)):
            continue

        def overdraws(units: int, source: AccountState = source) -> bool:
            left = health_if_filled(_moved(source, account, units * unit, view), source.acc)
            return left is not None and left < max(health, limits.min_health) * 101 // 100

        most = max(0, min(wanted, source.free_margin)) // unit
        amount = Cash(unit * bisect_left(range(1, most + 1), True, key=overdraws))
        after = _moved(source, account, amount, view)
        changes = (HealthChange.if_filled(view.picture, after, each) for each in (source.acc, acc))
        # Only a rescue needs no budget.
        if transfer_commitment(limits, acc.token_id, amount, *changes).reduces_risk:
            offers.append(Transfer(market_id, Cash(-amount if acc.is_cross else amount)))
    return [max(offers, key=lambda offer: abs(offer.amount))] if offers else []


def cuts(
    account: AccountState, positions: Sequence[Position], health: int, rule: Rule, view: View
) -> list[Step]:
    """The same share of each position, so that a spread stays a spread, as far as books allow."""
    token_id, whole = account.acc.token_id, sum(abs(position.size) for position in positions)
    distances = [_distance(position, len(positions), view) for position in positions]
    offers = [_offers(*each, view) for each in zip(positions, distances, strict=True)]

    def is_enough(parts: int) -> bool:
        equity, required = int(account.equity), int(account.maintenance_margin)
        for position, levels in zip(positions, offers, strict=True):
            market, left = view.market(position.market_id), abs(position.size) * parts // _PARTS
            for loss, size in levels:
                left -= (taken := Size(min(left, size)))
                equity -= market.value(taken, loss)
                required -= position.maintenance_margin * taken // abs(position.size)
        return equity * WAD >= health * required

    parts = bisect_left(range(_PARTS), True, key=is_enough)
    room, least, steps = rule.room(token_id), _least(token_id, view), list[Step]()
    parts = min(parts, ceil_div(room * _PARTS, whole or 1))
    for position, distance, levels in zip(positions, distances, offers, strict=True):
        held = abs(position.size)
        size = max(held * parts // _PARTS, least)
        size = Size(min(held if held - size < least else size, room))
        if not levels or size < max(1, min(least, held)):
            continue
        room = Size(room - size)
        steps.append(_close(account, position, size, distance, TimeInForce.IOC, view))
    cancels = [step for step in steps if isinstance(step, Cancel)]
    return [*cancels] or steps


def last_resort(
    account: AccountState, position: Position, health: int, rule: Rule, view: View
) -> list[Step]:
    """Near liquidation, the cheapest close that Boros and the owner's budget let through at all.

    Boros's bounds on a limit rate hold only for a part that stays unfilled, so this fills whole or
    not at all. Its bound on the loss is waived if the account ends with its initial margin.
    """
    market, held = view.market(position.market_id), abs(position.size)
    if (now := account.health or 0) >= NEAR_LIQUIDATION:
        return []
    room, least = rule.room(market.token_id), _least(market.token_id, view)
    furthest, free = _furthest(position, view), allowed_distance(market.mark)
    offers, best, steps = _offers(position, furthest, view), 0, list[Step]()
    for count, (loss, _) in enumerate(offers, 1):
        depth, lost = sum(size for _, size in offers[:count]), market.value(Size(held), loss)
        if lost * WAD >= min(now, health) * position.maintenance_margin:
            break  # It would lower the health.
        saved = sum(market.value(size, Rate(loss - less)) for less, size in offers[:count])
        lacks = health * account.maintenance_margin - (account.equity + saved) * WAD
        needed = ceil_div(held * lacks, health * position.maintenance_margin - lost * WAD)
        for_margin = 0
        if lost * WAD > position.maintenance_margin * _MOST_LOST * 19 // 20:
            freed = max(1, position.initial_margin - lost)
            for_margin = ceil_div(held * max(0, -account.free_margin) * 21 // 20, freed)
        distance, wanted = Rate(min(loss, furthest)), max(needed, for_margin, least)
        most = min(held if held - wanted < least else wanted, depth, room)
        if (dear := market.value(Size(held), Rate(distance - free))) > 0:
            most = min(most, held * _budget(market, view) * 19 // 20 // dear)
        if most >= max(best + 1, min(least, held), for_margin):
            close = _close(account, position, Size(most), distance, TimeInForce.FOK, view)
            best, steps = most, [close]
        if best >= wanted:
            break
    return steps


def is_spent(token_id: int, rule: Rule, view: View) -> bool:
    least = max(1, _least(token_id, view))
    sizes = (abs(p.size) for a, p in view.picture.held.positions() if a.acc.token_id == token_id)
    has_begun = rule.used.size.get(token_id) or rule.used.cash.get(token_id)
    can_cut = rule.room(token_id) >= min([least, *sizes])
    return bool(has_begun) and not can_cut and rule.cash_room(token_id) < depositable(1)


def obstacle(account: AccountState, positions: Sequence[Position], rule: Rule, view: View) -> str:
    if rule.room(account.acc.token_id) < max(1, _least(account.acc.token_id, view)):
        return "It may cut nothing more, and has no cash that it can move."
    causes = (_why_not(account, p, view) for p in positions)
    return f"{' '.join(causes) or 'No market that it may trade is open.'} It goes on looking."


def _why_not(account: AccountState, position: Position, view: View) -> str:
    market, name = view.market(position.market_id), view.symbol(position.market_id)
    orders, book = ("bid", market.bids) if position.size > 0 else ("ask", market.asks)
    if not book:
        return f"{name} has no {orders} to close against."
    cause = (
        "further than Boros, or the account's guard, lets a close go"
        if not _offers(position, _furthest(position, view), view)
        else f"too far to pay before health is below {health_text(NEAR_LIQUIDATION)}"
        if (account.health or 0) >= NEAR_LIQUIDATION
        else "too far for what dailyCost has left, or for an account that lacks initial margin"
    )
    rates = f"{percent_text(book[0].rate)}, against a mark of {percent_text(market.mark)}"
    return f"The best {orders} of {name} is {rates}: {cause}."


def _close(
    account: AccountState,
    position: Position,
    size: Size,
    distance: Rate,
    tif: TimeInForce,
    view: View,
) -> Step:
    """Or first the cancel of orders that would open the other side after it."""
    side, market_id = Side.of(position.size).opposite, position.market_id
    cross = account.acc.is_cross
    closing = [order for order in position.orders if order.side is side]
    if sum(order.size for order in closing) > abs(position.size) - size:
        return Cancel(market_id, tuple(order.id for order in closing), cross=cross)
    limit = Rate(view.market(market_id).mark + side.sign * distance)
    return Order(market_id, side, size, tif, cross, limit, closing=True)


def _moved(source: AccountState, target: AccountState, amount: int, view: View) -> Picture:
    ends = ((source, -amount), (target, amount))
    return view.picture.with_accounts(replace(a, cash=Cash(a.cash + x)) for a, x in ends)


def _least(token_id: int, view: View) -> int:
    """Twice Boros's smallest order, since the limits can count the token above its price."""
    limits = view.budgets.limits
    return limits.tokens(token_id, 2 * MIN_ORDER_USD) if token_id in limits.prices else 0


def _distance(position: Position, sharers: int, view: View) -> Rate:
    """As far from the mark as the owner's budget, the guard and a lack of margin let a close go."""
    market = view.market(position.market_id)
    per_rate = max(1, market.value(Size(abs(position.size)), Rate(WAD)))
    bounds = [
        allowed_distance(market.mark) + _budget(market, view) // sharers * WAD // per_rate,
        market.closing_distance,
        position.maintenance_margin * _MOST_LOST // per_rate - market.config.taker_fee,
    ]
    # The mark moves on while the order is under way.
    return Rate(min(min(bounds) * 19 // 20, _furthest(position, view)))


def _budget(market: MarketState, view: View) -> int:
    """What dailyCost has left, in the market's collateral."""
    limits = view.budgets.limits
    is_priced = market.token_id in limits.prices
    return limits.tokens(market.token_id, view.budgets.left.cost) if is_priced else 0


def _furthest(position: Position, view: View) -> Rate:
    """From the mark. Beyond it Boros, or the guard, lets no close fill."""
    market, side = view.market(position.market_id), Side.of(position.size).opposite
    distance = market.max_deviation * 19 // 20
    if (guard := view.picture.guard) and (listed := guard.status.markets.get(position.market_id)):
        edge = listed.limit.worst_rate(side, market.tick_step, closes=True)
        distance = min(distance, (edge - market.mark) * side.sign)
    return Rate(distance)


def _offers(position: Position, distance: Rate, view: View) -> list[Level]:
    """What a close can take, the cheapest first. Each rate is its loss on the mark, with fees."""
    market, sign = view.market(position.market_id), Side.of(position.size).sign
    levels = [
        Level(Rate(loss + market.config.taker_fee), size)
        for rate, size in (market.bids if sign > 0 else market.asks)
        if (loss := (market.mark - rate) * sign) <= distance
    ]
    if (amm := view.amms.get(position.market_id)) and amm.rate is not None:
        loss = (market.mark - amm.rate) * sign + amm.fee_rate
        if loss < distance:  # Its impact is left out. What that takes, the next cut makes up.
            levels.append(Level(Rate(loss + market.config.otc_fee), Size(abs(position.size))))
    return sorted(levels)
