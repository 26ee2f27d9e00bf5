"""A living ladder's running account of its rewards, and of what its fills have cost."""

from boros_mcp.portfolio.rule import Record, Rule
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.payoff import accrued
from boros_mcp.protocol.state import MarketState
from boros_mcp.protocol.units import (
    HOUR,
    WAD,
    YEAR,
    Cash,
    Rate,
    Size,
    Usd,
    cents_text,
    rounded_text,
)
from boros_mcp.rules.view import BOOK_LEVELS, View
from boros_mcp.strategies.ladder import Track
from boros_mcp.strategies.rungs import mid_rate

_LEFT_OUT = (
    " The cost leaves out the entrance fee and all that follows the rule's end, and estimates the"
    " funding of periods in which nothing ran it: explain_pnl is exact."
)


class Prices(Record, frozen=True):
    """As Boros's API gave them at the start, since a pass spends no compute units."""

    tracks: dict[Side, Track] | None  # Their liquidity is that of others.
    pendle: Usd | None
    collateral: Usd
    order_gas: Usd | None
    settle_fee: Rate


class Books(Record, frozen=True):
    """Brought up to date each hour, as Boros's rewards are, and at each fill.

    The fills are valued afresh at the latest mark, so a pass that is missed loses no move of it.
    """

    hour: int = 0
    pendle: int = 0
    inventory: Size = Size(0)  # What the ladder's own fills add up to.
    fixed: int = 0  # Their sizes times their rates, which is owed even once they net out.
    mark: Rate = Rate(0)
    settled_at: int = 0
    time_to_maturity: int = 0
    settled: Cash = Cash(0)  # What they have made in settlements, after the fees of those.

    def brought_up(self, market_id: int, prices: Prices, rule: Rule, view: View) -> Books:
        market, hour = view.market(market_id), view.now // HOUR
        inventory, fixed = rule.filled(market_id)
        if (hour, inventory, fixed) == (self.hour, self.inventory, self.fixed):
            return self
        hours = max(0, hour - (self.hour or hour))
        seconds, funding = market.settled_at - self.settled_at, view.funding.get(market_id)
        settled = (
            accrued(self.inventory, self.mark if funding is None else funding, seconds)
            - self.fixed * seconds // YEAR
            - accrued(Size(abs(self.inventory)), prices.settle_fee, seconds)
        )
        return Books(
            hour=hour,
            pendle=self.pendle + hours * _daily_reward(market, prices, rule, view) // 24,
            inventory=inventory,
            fixed=fixed,
            mark=market.mark,
            settled_at=market.settled_at,
            time_to_maturity=market.time_to_maturity,
            settled=Cash(self.settled + settled),
        )

    def cost_of_fills(self, rule: Rule) -> Cash:
        ahead = sum(fill.size * self.mark // WAD - fill.cost for fill in rule.fills)
        made = self.settled + ahead * self.time_to_maturity // YEAR
        return Cash(sum(fill.fee for fill in rule.fills) - made)

    def text(self, prices: Prices, rule: Rule, gas: Usd | None) -> str:
        """`gas` is what Boros has charged, if that is known."""
        cost = self.cost_of_fills(rule) * prices.collateral // WAD
        spent = f"Fills have {'made' if cost < 0 else 'cost'} about {cents_text(abs(cost))}"
        spent += "." if gas is None else f", and gas took {cents_text(gas)}."
        spent += _LEFT_OUT * bool(rule.fills)
        if prices.tracks is None:
            return f"Its rewards are unknown. {spent}"
        earned = f"Its rewards are estimated at {rounded_text(self.pendle, 2)} PENDLE"
        if prices.pendle is None:
            return f"{earned}. {spent}"
        reward = self.pendle * prices.pendle // WAD
        net = cents_text(reward - cost - (gas or 0)) + " before gas" * (gas is None)
        return f"{earned} ({cents_text(reward)}). {spent} That leaves an estimated {net}."


def _daily_reward(market: MarketState, prices: Prices, rule: Rule, view: View) -> int:
    mid, total = mid_rate(market, view.amm_rate(market.market_id)), 0
    for side, track in (prices.tracks or {}).items():
        edge = side.sign * mid - track.range
        levels = market.bids if side is Side.LONG else market.asks
        paid = [level.size for level in levels if side.sign * level.rate >= edge]
        orders = rule.resting(market.market_id, side)
        own = Size(sum(order.size for order in orders if side.sign * order.rate >= edge))
        # The view's book can end inside the range.
        unseen = track.liquidity + own if len(paid) == BOOK_LEVELS else 0
        total += track._replace(liquidity=Size(max(sum(paid), unseen))).daily_reward(own, own)
    return total
