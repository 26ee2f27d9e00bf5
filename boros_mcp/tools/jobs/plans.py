"""Turns a job's legs into the steps of one atomic action, and previews it."""

from collections.abc import Sequence

from boros_mcp.execution.route import Ask
from boros_mcp.execution.steps.bulk import Bulk, Group
from boros_mcp.execution.steps.cancel import Cancel
from boros_mcp.execution.steps.cash import Transfer
from boros_mcp.execution.steps.market_entry import MarketEntry
from boros_mcp.execution.steps.order import Order
from boros_mcp.execution.steps.step import Step
from boros_mcp.notices import asked, warn
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import Side, TimeInForce
from boros_mcp.protocol.margin import maintenance_margin
from boros_mcp.protocol.ticks import limit_tick
from boros_mcp.protocol.units import POINT
from boros_mcp.strategies.ladder import Ladder
from boros_mcp.strategies.markets import Market
from boros_mcp.strategies.quotes import Quote
from boros_mcp.strategies.roll import Roll
from boros_mcp.strategies.stress import collateral_to_survive, depositable
from boros_mcp.tools.framework.definition import Data
from boros_mcp.tools.results.actions import TradePreview
from boros_mcp.wiring import App

RATE_ROOM = POINT // 20  # How much worse than quoted a leg may fill, as books move.
SURVIVED_MOVE = 5 * POINT
THIN_BOOK = ("THIN_BOOK", "The book does not hold that size.", "Ask again with what it can fill.")

_ISOLATED_HEALTH = 2


async def offer(app: App, steps: Sequence[Step]) -> Data:
    if app.public:
        return declined("READ_ONLY", "This server does not trade.", "Run boros-mcp locally.")
    try:
        previewed = await app.engine.preview(steps, Ask(*asked()))
    except BorosError as refusal:
        return {"notPreviewed": refusal.to_json()}
    preview = TradePreview.of_action(previewed, preview_id=None)
    for warning in preview.warnings:
        warn(warning)
    return {"previewId": previewed.preview_id, "preview": preview.to_json()}


def declined(code: str, message: str, hint: str) -> Data:
    return {"notPreviewed": {"code": code, "message": message, "hint": hint}}


def collateral(market: Market, quote: Quote, move: int) -> int:
    """For this leg alone, with the fees of entering it."""
    kept = collateral_to_survive(market.state, quote.signed_size, quote.rate, move)
    return depositable(kept + market.state.fee(quote.size, quote.fee_rate) + market.entrance_fee)


def opening(
    market: Market, quote: Quote, *, room: int = RATE_ROOM, move: int = SURVIVED_MOVE
) -> list[Step]:
    """Fill-or-kill, because any other order counts a partial fill as success."""
    healthy = collateral(market, quote, 0) + maintenance_margin(market.state, quote.signed_size)
    needed = max(collateral(market, quote, move), healthy)
    return [*_funding(market, needed), _order(market, quote, room)]


def quoting(ladder: Ladder) -> list[Step]:
    market, whole = ladder.market, len(ladder.sides) == len(Side)
    groups = tuple(
        Group(
            market.id,
            side,
            TimeInForce.ALO,
            tuple(rung.size for rung in ladder.on(side)),
            tuple(limit_tick(rung.rate, side, market.state.tick_step) for rung in ladder.on(side)),
            cancel_ids=() if whole else tuple(order.id for order in ladder.replaced),
            cancel_all=whole and side is ladder.sides[0],
        )
        for side in ladder.sides
    )
    return [*_funding(market, ladder.budget), Bulk(groups, market.is_cross)]


def rolling(roll: Roll) -> list[Step]:
    """The near market is left first, which frees its margin and its slot for the far one."""
    near, account = roll.near, roll.near.account
    assert account
    whole = roll.size == abs(near.position.size)
    leaving = MarketEntry((near.id,), False, near.is_cross)
    steps: list[Step] = [leaving]
    cash: int = account.cash
    if quote := roll.closing:
        worst = quote.rate + quote.side.sign * 2 * RATE_ROOM
        cash -= near.state.value(quote.signed_size, worst)
        cash -= near.state.fee(quote.size, quote.fee_rate)
        # A closing order must leave room for resting ones, so beside a cancel it is leaving the
        # market that guards against a reversal.
        steps = (
            [Cancel(near.id, everything=True, cross=near.is_cross), _order(near, quote), leaving]
            if whole and near.position.orders
            else [_order(near, quote, closing=True)]
        )
    if not near.is_cross and (whole or not near.seconds) and cash > 0:
        steps.append(Transfer(near.id, -cash))
    return [*steps, *opening(roll.far, roll.opening)]


def _order(market: Market, quote: Quote, room: int = RATE_ROOM, *, closing: bool = False) -> Order:
    side = quote.side
    return Order(
        market.id,
        side,
        quote.size,
        TimeInForce.FOK,
        cross=market.is_cross,
        limit_tick=limit_tick(
            quote.worst + side.sign * room, side.opposite, market.state.tick_step
        ),
        desired_rate=quote.rate + side.sign * room,
        closing=closing,
    )


def _funding(market: Market, needed: int) -> list[Step]:
    """An isolated account draws on nothing but its own cash."""
    if market.is_cross or (account := market.account) is None:
        return []
    spare = account.equity - _ISOLATED_HEALTH * account.maintenance_margin
    missing = max(needed, market.min_isolated_cash) - max(spare, 0)
    return [Transfer(market.id, depositable(missing))] if missing > 0 else []
