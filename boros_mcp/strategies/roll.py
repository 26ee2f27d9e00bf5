"""Moves a position to a later maturity of the same funding."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from boros_mcp.execution.steps.cancel import Cancel
from boros_mcp.execution.steps.cash import Transfer
from boros_mcp.execution.steps.market_entry import MarketEntry
from boros_mcp.execution.steps.step import Step
from boros_mcp.portfolio.attention import needs_attention
from boros_mcp.portfolio.picture import Picture
from boros_mcp.protocol.errors import InvalidParams, Problem
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.margin import initial_margin
from boros_mcp.protocol.payoff import accrued, break_even, forward_rate
from boros_mcp.protocol.units import WAD, YEAR, Cash, Rate, Size, amount_text, time_text
from boros_mcp.risk.markets import Markets, allows
from boros_mcp.strategies import choice
from boros_mcp.strategies.coins import feed
from boros_mcp.strategies.markets import Market, read_markets
from boros_mcp.strategies.quotes import Quote
from boros_mcp.strategies.steps import RATE_ROOM, THIN_BOOK, Steps, fill_or_kill, opening
from boros_mcp.venue.api.directory import LIVE_SECONDS, Asset, Listing
from boros_mcp.venue.venue import Venue

_NOT_HELD = Problem(
    "NO_POSITION", "The connected account does not hold it.", "These figures are a what-if."
)


@dataclass(frozen=True)
class Roll:
    near: Market
    far: Market
    side: Side
    size: Size

    @cached_property
    def closing(self) -> Quote | None:
        """None once the near market has matured."""
        return self.near.quote(self.side.opposite, self.size) if self.near.seconds else None

    @cached_property
    def opening(self) -> Quote:
        return self.far.quote(self.side, self.size)

    @property
    def legs(self) -> list[tuple[Market, Quote]]:
        closing = [(self.near, self.closing)] if self.closing else []
        return [*closing, (self.far, self.opening)]

    @property
    def extra_seconds(self) -> int:
        return self.far.seconds - self.near.seconds

    @property
    def forward_apr(self) -> Rate:
        """For the extra period, from the rates that can be traded now."""
        near_rate = self.closing.rate if self.closing else Rate(0)
        return forward_rate(near_rate, self.near.seconds, self.opening.rate, self.far.seconds)

    @property
    def all_in_forward_apr(self) -> Rate:
        """The funding over the extra period at which rolling now makes nothing."""
        fees = sum(quote.fee_rate * market.seconds for market, quote in self.legs)
        settle_fee = self.far.listing.settle_fee_rate
        return break_even(self.side, self.forward_apr, Rate(fees // self.extra_seconds), settle_fee)

    @property
    def fees(self) -> Cash:
        return Cash(sum(market.state.fee(self.size, quote.fee_rate) for market, quote in self.legs))

    @property
    def price_impact(self) -> Cash:
        return Cash(sum(market.impact(quote) for market, quote in self.legs))

    @property
    def cost(self) -> Cash:
        return Cash(self.fees + self.price_impact + self.far.entrance_fee)

    @property
    def cost_of_waiting(self) -> Cash:
        """Of opening the far leg when the near one matures, if its book is then as it is now."""
        quote = self.opening
        yearly = quote.fee_rate + self.side.sign * (quote.rate - self.far.state.mark)
        return Cash(accrued(self.size, Rate(yearly), self.extra_seconds) + self.far.entrance_fee)

    @property
    def saving(self) -> Cash:
        """By waiting."""
        return Cash(self.cost - self.cost_of_waiting)

    @property
    def extra_margin(self) -> Cash:
        size = Size(self.side.sign * self.size)
        return Cash(initial_margin(self.far.state, size) - initial_margin(self.near.state, size))

    def rate_move_worth(self, cash: Cash) -> Rate:
        """The move of the forward rate that gains or loses `cash`."""
        return Rate(cash * WAD * YEAR // (self.size * self.extra_seconds))


class PlannedRoll(NamedTuple):
    near: Market
    far: Market | None
    side: Side
    size: Size
    roll: Roll | None = None  # Only where `far` is open.
    others: Sequence[Listing] = ()  # The other later maturities.
    steps: Steps = ()


class Maturities(NamedTuple):
    near: Listing
    later: Sequence[Listing]  # Of the same funding and collateral, the next one first.
    assets: Mapping[int, Asset]


async def maturities_of(venue: Venue, market_id: int, max_age: float = LIVE_SECONDS) -> Maturities:
    directory = venue.directory
    near, live, assets = await asyncio.gather(
        directory.market(market_id), directory.markets(max_age=max_age), directory.collaterals()
    )
    choice.require_known_kind(near, "marketId")
    alike = (m for m in live if feed(m) == feed(near) and m.token_id == near.token_id)
    later = sorted((m for m in alike if m.maturity > near.maturity), key=lambda m: m.maturity)
    return Maturities(near, later, assets)


async def plan_roll(
    venue: Venue,
    trader: str | None,
    market_id: int,
    to_market_id: int | None = None,
    side: Side | None = None,
    size: Size | None = None,
    *,
    is_own: bool = True,
    within: Markets = None,
) -> PlannedRoll:
    """Of all that is held, to the next maturity, by default. Only an own account gets steps."""
    listing, listed, assets = await maturities_of(venue, market_id)
    later = [m for m in listed if allows(within, m.market_id)]
    wanted = [m for m in later if to_market_id in (None, m.market_id)][:1]
    if to_market_id and not wanted:
        raise InvalidParams(
            "toMarketId",
            "it is not a later live market of the same funding and collateral.",
            hint="Choose from details.candidates, or leave it out.",
            candidates=[
                {
                    "marketId": m.market_id,
                    "isSpreadMarket": m.kind.is_spread,
                    "maturity": time_text(m.maturity),
                }
                for m in later
            ],
        )
    near, *found = await read_markets(venue.chain, [listing, *wanted], assets, trader)
    side, size = _position(near, side, size)
    if (far := next(iter(found), None)) is None or far.closed:
        return PlannedRoll(near, far, side, size)
    roll = Roll(near, replace(far, prefers_isolated=not near.is_cross), side, size)
    steps: Steps = THIN_BOOK
    if all(quote.complete for _, quote in roll.legs):
        steps = rolling(roll) if is_own and side.sign * near.position.size >= size else _NOT_HELD
    others = [m for m in later if m.market_id != far.id]
    return PlannedRoll(near, far, side, size, roll, others, steps)


def first_to_mature(picture: Picture | None, within: Markets = None) -> int:
    """A position that has matured is not revived unless it is named."""
    live, ended = {}, ""
    if picture:
        held = picture.held
        ended = "".join(f" {a.message}" for a in needs_attention(picture) if a.kind == "matured")
        own = (p.market_id for _, p in held.positions() if allows(within, p.market_id))
        markets = (held.markets[market_id] for market_id in own)
        live = {market.market_id: market.maturity for market in markets if market.time_to_maturity}
    first = sorted(market for market, ends in live.items() if ends == min(live.values()))
    if len(first) == 1:
        return first[0]
    raise InvalidParams(
        "marketId",
        f"markets {first} mature together."
        if first
        else f"no live position is there to roll.{ended}",
        hint="Give the marketId. get_positions lists what is held.",
    )


def _position(near: Market, side: Side | None, size: Size | None) -> tuple[Side, Size]:
    held = near.position.size
    if size and side is not None:
        return side, size
    if not held:
        where = "there is no position there." if near.accounts else "no account is connected."
        raise InvalidParams(
            "marketId", where, hint="See get_positions, or give side and size to price a roll."
        )
    if (size or 0) > abs(held) or side not in (None, Side.of(held)):
        raise InvalidParams(
            "size" if size else "side",
            f"the position is {Side.of(held).word} {amount_text(abs(held))} YU.",
            hint="Leave out side and size to roll all of it.",
        )
    return Side.of(held), size or Size(abs(held))


def rolling(roll: Roll, room: Rate = RATE_ROOM) -> list[Step]:
    """The near market is left first, which frees its margin and its slot for the far one."""
    near, account = roll.near, roll.near.account
    assert account
    whole = roll.size == abs(near.position.size)
    leaving = MarketEntry((near.id,), False, near.is_cross)
    steps: list[Step] = [leaving] if near.id in account.positions else []
    cash: int = account.cash
    if quote := roll.closing:
        worst = quote.rate + quote.side.sign * 2 * RATE_ROOM
        cash -= near.state.value(quote.signed_size, Rate(worst))
        cash -= near.state.fee(quote.size, quote.fee_rate)
        # A closing order must leave room for resting ones, so beside a cancel it is leaving the
        # market that guards against a reversal.
        if whole and near.position.orders:
            cancel = Cancel(near.id, everything=True, cross=near.is_cross)
            steps = [cancel, fill_or_kill(near, quote, room), leaving]
        else:
            steps = [fill_or_kill(near, quote, room, closing=True)]
    if not near.is_cross and (whole or not near.seconds) and cash > 0:
        steps.append(Transfer(near.id, Cash(-cash)))
    return [*steps, *opening(roll.far, roll.opening, room=room)]
