"""One market of a worked order, and what it costs to rest or to take there.

A price is a rate times the side's sign. So lower is better on either side, and the prices of a
spread's legs add up.
"""

from boros_mcp.execution.steps.bounds import inside
from boros_mcp.portfolio.rule import Record, Rule
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.state import Level, MarketState
from boros_mcp.protocol.ticks import limit_tick, tick_to_rate
from boros_mcp.protocol.units import DAY, Rate, Size
from boros_mcp.risk.limits import DEFAULT_SLIPPAGE
from boros_mcp.rules.view import View, without


class WorkLeg(Record, frozen=True):
    market_id: int
    side: Side
    cross: bool
    arrival: Rate  # The mark when the order was made.
    time_to_maturity: int  # At that time too.

    def filled(self, rule: Rule) -> Size:
        return Size(abs(rule.filled(self.market_id).size))

    def closable(self, rule: Rule, view: View) -> Size:
        """What is held against this leg, less what other resting orders would close."""
        position = view.position(self.market_id, self.cross)
        own = {order.order_id for order in rule.resting(self.market_id)}
        others = sum(o.size for o in position.orders if o.side is self.side and o.id not in own)
        return Size(max(0, position.closable(self.side) - others))

    def guard_lets_rest(self, rule: Rule, view: View, price: int, size: int, to_take: int) -> bool:
        """An order that rests counts as opening, and its cancel gives no allowance back."""
        guard = view.picture.guard
        if not (guard and (standing := guard.status.markets.get(self.market_id))):
            return True
        step = view.market(self.market_id).tick_step
        edge = self.side.sign * standing.limit.worst_rate(self.side, step, closes=False)
        kept = to_take - standing.limit.daily_size * (rule.ends_at - view.now) // DAY
        # Twice its size, as the view's allowance can be one order old.
        return price <= edge and standing.allowance >= 2 * size + max(0, kept)

    def furthest(self, view: View) -> int:
        """However wide the owner's bound, a thin book is not swept."""
        market, sign = view.market(self.market_id), self.side.sign
        allowed = sign * inside(market, market.mark + sign * market.max_deviation)
        return min(allowed, sign * market.mark + DEFAULT_SLIPPAGE)

    def taking(self, view: View, size: int) -> int | None:
        """The limit at which `size` fills at once, if it does."""
        prices, depth, sign = [], 0, self.side.sign
        for level in _levels(view.market(self.market_id), self.side.opposite):
            if (depth := depth + level.size) >= size:
                prices.append(sign * level.rate)
                break
        amm = view.amms.get(self.market_id)
        if amm and amm.rate is not None and 10 * size < abs(amm.float_size):
            # Twice the usual move, since too low a guess would fail every time.
            moved = 2 * abs(amm.rate) * size // abs(amm.float_size)
            prices.append(self.on_tick(view, sign * amm.rate + amm.fee_rate + moved, ticks=1))
        return min((price for price in prices if price <= self.furthest(view)), default=None)

    def resting(self, rule: Rule, view: View, most: int) -> int:
        """A tick ahead of the others, but never through the mark, the other side or `most`."""
        market, sign = view.market(self.market_id), self.side.sign
        others = without(market, rule.resting(self.market_id))
        prices = [most, sign * market.mark]
        prices += [self.on_tick(view, sign * x.rate, 1) for x in _levels(others, self.side)[:1]]
        prices += [sign * level.rate - 1 for level in _levels(market, self.side.opposite)[:1]]
        return self.on_tick(view, min(prices))

    def on_tick(self, view: View, price: int, ticks: int = 0) -> int:
        """Rounded down, and then raised by `ticks`."""
        step = view.market(self.market_id).tick_step
        return tick_to_rate(limit_tick(Rate(price), Side.LONG, step) + ticks, step)


def _levels(market: MarketState, side: Side) -> tuple[Level, ...]:
    return market.bids if side is Side.LONG else market.asks
