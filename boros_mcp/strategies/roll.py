"""Moves a position to a later maturity of the same funding."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from boros_mcp.protocol import payoff
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.margin import initial_margin
from boros_mcp.protocol.units import WAD, YEAR
from boros_mcp.strategies.coins import feed
from boros_mcp.strategies.markets import Market
from boros_mcp.strategies.quotes import Quote
from boros_mcp.venue.api.directory import Listing


def successors(near: Listing, listings: Iterable[Listing]) -> list[Listing]:
    """Soonest first."""
    alike = (m for m in listings if feed(m) == feed(near) and m.token_id == near.token_id)
    return sorted((m for m in alike if m.maturity > near.maturity), key=lambda m: m.maturity)


@dataclass(frozen=True)
class Roll:
    near: Market
    far: Market
    side: Side
    size: int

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
    def forward_rate(self) -> int:
        """For the extra period, from the rates that can be traded now."""
        near_rate = self.closing.rate if self.closing else 0
        return payoff.forward_rate(
            near_rate, self.near.seconds, self.opening.rate, self.far.seconds
        )

    @property
    def all_in_forward_rate(self) -> int:
        """The funding over the extra period at which rolling now makes nothing."""
        fees = sum(quote.fee_rate * market.seconds for market, quote in self.legs)
        settle_fee = self.far.listing.settle_fee_rate
        return payoff.break_even(
            self.side, self.forward_rate, fees // self.extra_seconds, settle_fee
        )

    @property
    def fees(self) -> int:
        return sum(market.state.fee(self.size, quote.fee_rate) for market, quote in self.legs)

    @property
    def impact(self) -> int:
        """What both fills lose against their marks."""
        return sum(m.state.value(q.signed_size, q.rate - m.state.mark) for m, q in self.legs)

    @property
    def cost(self) -> int:
        return self.fees + self.impact + self.far.entrance_fee

    @property
    def cost_of_waiting(self) -> int:
        """Of opening the far leg when the near one matures, if its book is then as it is now."""
        quote = self.opening
        yearly = quote.fee_rate + self.side.sign * (quote.rate - self.far.state.mark)
        return payoff.accrued(self.size, yearly, self.extra_seconds) + self.far.entrance_fee

    @property
    def extra_margin(self) -> int:
        size = self.side.sign * self.size
        return initial_margin(self.far.state, size) - initial_margin(self.near.state, size)

    def rate_move_worth(self, cash: int) -> int:
        """The move of the forward rate that gains or loses `cash`."""
        return cash * WAD * YEAR // (self.size * self.extra_seconds)
