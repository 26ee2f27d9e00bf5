"""What the results of plans share: their legs on Boros, and the preview that places them."""

from collections.abc import Mapping
from typing import Any, Self

from boros_mcp.protocol.units import rounded_text
from boros_mcp.risk.breaches import way_forward
from boros_mcp.strategies.markets import Market
from boros_mcp.strategies.quotes import Quote
from boros_mcp.tools.framework.results import Amount, Dollars, Part, RoughApr, SideWord
from boros_mcp.tools.results.actions import TradePreview
from boros_mcp.tools.results.answers import Answer, InMarket, in_market


class NotPreviewed(Part):
    code: str
    message: str
    retryable: bool | None = None
    hint: str
    details: Mapping[str, Any] = {}


class Offer(Part):
    """Pass `preview_id` to confirm_action. Where there is none, `not_previewed` says why."""

    preview_id: str | None = None
    preview: TradePreview | None = None
    not_previewed: NotPreviewed | None = None


class Proposal(Offer, Answer):
    @classmethod
    def offering(cls, offer: Offer, decision: str, *sources: object, **fields: Any) -> Self:
        if offer.preview and (blocked := offer.preview.blocked):
            decision += f" That cannot run as it is. {blocked.message}"
        elif offer.preview and offer.preview.within_limits is False:
            decision += " That is beyond the owner's limits, so confirming asks for their approval."
            for breach in offer.preview.breaches[:1]:
                decision += f" To do without it: {way_forward(breach.limit, breach.left)}."
        warnings = offer.preview.warnings if offer.preview else ()
        return cls.of(offer, *sources, decision=decision, warnings=warnings, **fields)


class BorosLeg(InMarket):
    side: SideWord
    size: Amount
    size_usd: Dollars
    average_apr: RoughApr | None
    last_fill_apr: RoughApr | None


def boros_leg(market: Market, quote: Quote) -> BorosLeg:
    last = quote.worst if quote.size else None
    return BorosLeg.of(
        in_market(market), quote, size_usd=market.usd(quote.size), last_fill_apr=last
    )


def thin_book(market: Market, quote: Quote) -> str:
    return (
        f"Market {market.id} can fill only {rounded_text(quote.size)} of "
        f"{rounded_text(quote.wanted)} YU {quote.side.word} within its limit on deviation from "
        "the mark."
    )
