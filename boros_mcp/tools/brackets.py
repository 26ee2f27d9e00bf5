"""The stop-loss and take-profit that place_order can carry."""

from dataclasses import replace

from pydantic import Field

from boros_mcp.execution.steps.order import Order
from boros_mcp.protocol import units
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.state import MarketState
from boros_mcp.rules import bracket_checks
from boros_mcp.rules.bracket import Bracket
from boros_mcp.rules.service import LONGEST_SECONDS, Wish
from boros_mcp.rules.view import Wants
from boros_mcp.tools.framework.params import Rate
from boros_mcp.tools.results.actions import Trade
from boros_mcp.tools.results.rules import NewRule
from boros_mcp.tools.rules import run_with_rule
from boros_mcp.tools.writes import Write
from boros_mcp.venue.api import indexer
from boros_mcp.venue.best_effort import if_available
from boros_mcp.wiring import App


class Bracketed(Write):
    stop_loss_apr: Rate | None = Field(None, description="Armed for what fills. Long: below entry")
    take_profit_apr: Rate | None = None
    trailing_stop: bool = Field(False, description="The stop-loss follows gains at its distance")

    @property
    def has_bracket(self) -> bool:
        if self.trailing_stop and self.stop_loss_apr is None:
            hint = "Give stopLossApr, whose distance from the entry it keeps."
            raise InvalidParams("trailingStop", "it needs a stop-loss to start from.", hint=hint)
        return (self.stop_loss_apr, self.take_profit_apr) != (None, None)


async def run_bracketed(app: App, args: Bracketed, order: Order) -> Trade:
    owner, loss, sign = app.owner(), args.stop_loss_apr, order.side.sign
    view = await app.rules.viewer.read(owner, Wants(markets=[order.market_id]))
    if view.picture.guard:  # The view's is up to a minute old.
        view = replace(view, picture=view.picture.with_guard(await app.profile.read_guard()))
    rates = (view.market(order.market_id).mark, order.limit_rate)
    entry = units.Rate(sign * min(sign * rate for rate in rates if rate is not None))
    bracket = Bracket(
        market_id=order.market_id,
        side=order.side,
        size=order.size or units.Size(0),
        cross=view.acc(order.market_id, order.cross).is_cross,
        stop_loss=loss,
        take_profit=args.take_profit_apr,
        trail=units.Rate(abs(entry - loss)) if args.trailing_stop and loss is not None else None,
        is_guarded=view.picture.guard is not None,
    )

    async def checked() -> list[Order]:
        """A retry gets its first outcome, whatever the market has done since."""
        asking = None if bracket.is_guarded else indexer.gas_balance(app.venue.api, owner)
        bracket_checks.check(bracket, view, entry, await if_available(asking) if asking else None)
        return [order]

    trade = await run_with_rule(app, args, checked, Wish(bracket, LONGEST_SECONDS))
    return _with_pnl(trade, bracket, view.market(order.market_id), order.limit_rate)


def _with_pnl(trade: Trade, bracket: Bracket, market: MarketState, limit: int | None) -> Trade:
    """What fills at once counts at its average rate, and what rests at its limit."""
    parts = [
        (units.Size(bracket.side.sign * units.to_raw(abs(size))), rate)
        for size, rate in (
            (trade.filled_size, units.to_raw(trade.average_apr or 0)),
            (trade.resting_size, limit or 0),
        )
        if size
    ]
    if not (trade.rule and parts):
        return trade
    triggers = {"pnl_at_stop_loss": bracket.stop_loss, "pnl_at_take_profit": bracket.take_profit}
    pnl = {
        name: sum(market.value(size, units.Rate(trigger - rate)) for size, rate in parts)
        for name, trigger in triggers.items()
        if trigger is not None
    }
    return trade.model_copy(update={"rule": NewRule.of(trade.rule, **pnl)})
