"""find_arbitrage: the fixed return between two venues' funding, net of everything."""

import asyncio
from collections.abc import Sequence

from pydantic import Field

from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import WAD, percent_text, time_text, usd_text
from boros_mcp.strategies import arbitrage
from boros_mcp.strategies.arbitrage import Arbitrage, OutsideCosts
from boros_mcp.strategies.coins import legs
from boros_mcp.strategies.markets import Market, read_markets, tidy_size
from boros_mcp.strategies.quotes import Quote
from boros_mcp.strategies.references import order_gas_usd
from boros_mcp.tools.framework.definition import Data, tool
from boros_mcp.tools.framework.params import MarketId, Params
from boros_mcp.tools.jobs import answers, choice, plans
from boros_mcp.tools.jobs.answers import apr, dollars
from boros_mcp.tools.jobs.bounded import Multiple, Notional, Share
from boros_mcp.wiring import App

_ALTERNATIVES = 5


class FindArbitrage(Params):
    notional_usd: Notional = Field(description="Of each leg")
    coin: str | None = Field(None, description="Such as ETH")
    venues: list[str] = Field(default_factory=list, max_length=20)
    market_ids: list[MarketId] = Field(default_factory=list, max_length=10)
    perp_fee: Share | None = Field(None, description="Per perp trade: 0.0005 is 5 bp")
    perp_slippage: Share | None = Field(None, description="Per perp trade")
    leverage: Multiple | None = Field(None, description="On each perp")


@tool(
    "analysis",
    core=True,
    public=True,
    example={"notionalUsd": 50000, "perpFee": 0.0005, "perpSlippage": 0.0001, "leverage": 5},
)
async def find_arbitrage(app: App, args: FindArbitrage) -> Data:
    """Find the best fixed return between two venues' funding, net of every cost.

    Short the perp where funding is dear, long where it is cheap, and fix the gap in two markets or
    in one spread market. Boros does not know perp costs or leverage: pass the user's.
    confirm_action(previewId) places all Boros legs or none; the perps are the user's to place.
    """
    everything, assets = await choice.live_markets(app)
    allowed = [m for m in everything if m.market_id in args.market_ids or not args.market_ids]
    for listing in allowed if args.market_ids else ():
        choice.require_known_kind(listing, "marketIds")
    routes = list(arbitrage.routes(choice.matching(allowed, args.coin, args.venues)))
    if not routes:
        raise choice.no_market(
            "No two such markets share coin, maturity and collateral across venues, and no "
            "spread market fits.",
            everything,
        )
    listings = list({listing.market_id: listing for each in routes for listing in each}.values())
    read, gas = await asyncio.gather(
        read_markets(app.venue.chain, listings, assets, app.known_owner(), depth=50),
        order_gas_usd(app.venue.api),
    )
    markets = {market.id: market for market in read if not market.closed}
    outside = OutsideCosts(args.perp_fee, args.perp_slippage, args.leverage, gas)
    priced = (
        arbitrage.price(
            [markets[m.market_id] for m in route], args.notional_usd, outside, everything
        )
        for route in routes
        if all(m.market_id in markets for m in route)
    )
    ranked = sorted(filter(None, priced), key=lambda a: _merit(a, args.notional_usd), reverse=True)
    closed = [f"Market {m.id} is {m.closed}." for m in read if m.closed]
    if not ranked:
        nothing = "No pair can be traded now: a market is closed, or a book is empty."
        return answers.answer(nothing, {}, (), closed, read[0].read_at)
    best, *others = ranked
    whole = _is_whole(best, args.notional_usd)
    offer = plans.declined(
        "THIN_BOOK" if best.net > 0 else "UNPROFITABLE",
        "The books do not hold that size." if best.net > 0 else "It loses money at that size.",
        "Ask again with a size up to largestPayingSizeUsd, if there is one.",
    )
    if whole and best.net > 0:
        # A fill at both limits must still leave half of the profit.
        room = min(plans.RATE_ROOM, best.yearly(best.notional) // 4)
        steps = [step for leg in best.legs for step in plans.opening(*leg, room=room)]
        offer = await plans.offer(app, steps)
    decision, figures = _decision(best, whole), _figures(best) | offer
    if rival := next((other for other in others if other.terms == best.terms), None):
        decision += _against(best, rival)
        figures["routes"] = [_route(best), _route(rival)]
    if others:
        figures["alternatives"] = [_summary(other) for other in others[:_ALTERNATIVES]]
    lead = best.lead
    return answers.answer(
        decision,
        figures,
        [
            "All legs are held to maturity, and the perps are entered and left at one price.",
            "Only the Boros legs are placed here. Until perpOrders are open too, they are a bet "
            "on the gap between the two funding rates.",
            "Capital is initial margin with no buffer. The Boros margins add up, and each perp "
            "can be liquidated alone.",
            f"The {lead.collateral.symbol} posted on Boros is itself a long in that coin."
            if lead.margined_in_its_coin
            else "The YU do not grow with the coin's price, so resize the perps as it moves.",
            lead.is_spread
            and "The spread's next settlement includes hours that a perp opened now has missed. "
            "elapsedFundingUsd estimates them, where that venue has a market of its own.",
        ],
        [*_unknowns(outside), *closed, choice.of_unknown_kind(allowed)],
        lead.read_at,
    )


def _is_whole(trade: Arbitrage, usd: int) -> bool:
    return trade.size == trade.lead.size_worth(usd)


def _merit(trade: Arbitrage, usd: int) -> tuple[bool, int]:
    """The return on the capital that `usd` would take, so that margin counts where it is known."""
    pays = trade.net > 0
    base = usd * trade.capital // trade.notional if pays and trade.capital else usd
    return pays and _is_whole(trade, usd), trade.yearly(base)


def _unknowns(outside: OutsideCosts) -> Sequence[str]:
    names = ("perpFee", "perpSlippage", "leverage")
    missing = [name for name, value in zip(names, outside, strict=False) if value is None]
    return [
        *(
            [f"Unknown, and not taken as zero: {', '.join(missing)}. Ask the user."]
            if missing
            else []
        ),
        *(["Boros's API gave no gas price."] if outside.order_gas_usd is None else []),
    ]


def _is_exact(trade: Arbitrage) -> bool:
    return None not in trade.costs.values()


def _in_words(trade: Arbitrage) -> str:
    return " and ".join(f"{side.word} {answers.named(m.listing)}" for m, side in trade.sides)


def _against(best: Arbitrage, rival: Arbitrage) -> str:
    way = "the spread market" if rival.lead.is_spread else "the two outright markets"
    size = "" if rival.size == best.size else f" on {usd_text(rival.notional)}"
    outcome = f"{'net' if rival.net > 0 else 'lose'} {usd_text(abs(rival.net))}{size}"
    return (
        f" On the same terms, {way} would {outcome}, with {usd_text(rival.boros_margin)} of "
        f"Boros margin against {usd_text(best.boros_margin)}."
    )


def _route(trade: Arbitrage) -> Data:
    return {
        "route": _in_words(trade),
        "isSpreadMarket": trade.lead.is_spread,
        "notionalUsd": dollars(trade.notional),
        "impactUsd": dollars(trade.impact),
        "borosFeesUsd": dollars(trade.boros_fees),
        "borosMarginUsd": dollars(trade.boros_margin),
    } | _returns(trade)


def _decision(trade: Arbitrage, whole: bool) -> str:
    words = _in_words(trade)
    boros = words[0].upper() + words[1:]
    size = usd_text(trade.notional) + ("" if whole else ", which is all that the books hold,")
    if trade.net <= 0:
        loss = f"{'' if _is_exact(trade) else 'at least '}{usd_text(-trade.net)}"
        return f"Do not trade. {boros} is the best trade, and on {size} it loses {loss}."
    yields = f"{percent_text(trade.yearly(trade.notional))} a year on notional"
    if capital := trade.capital:
        yields += f" and {percent_text(trade.yearly(capital))} on {usd_text(capital)} of capital"
    locks = "locks" if _is_exact(trade) else "locks, before the unknown costs,"
    return f"{boros}, with the perps, on {size} {locks} {usd_text(trade.net)}: {yields}."


def _returns(trade: Arbitrage) -> Data:
    capital = trade.capital
    known = {
        "netUsd": dollars(trade.net),
        "onNotionalApr": apr(trade.yearly(trade.notional)),
        "onCapitalApr": apr(capital and trade.yearly(capital)),
    }
    if _is_exact(trade):
        return known
    return dict.fromkeys(known) | {"netUsd": answers.UNKNOWN, "atMost": known}


def _figures(trade: Arbitrage) -> Data:
    sizes, seconds = trade.paying_sizes(), trade.break_even_seconds
    best, largest = (dollars(trade.lead.usd(size)) for size in sizes) if sizes else (None, None)
    bounded = {
        "breakEvenDays": None if seconds is None else answers.days(seconds),
        "mostProfitableSizeUsd": best,
        "largestPayingSizeUsd": largest,
    }
    figures = {
        "notionalUsd": dollars(trade.notional),
        "maturity": time_text(trade.lead.state.maturity),
        "markSpread": apr(trade.mark_spread),
        "tradedSpread": apr(trade.spread),
        "grossUsd": dollars(trade.gross),
        "costs": {f"{name}Usd": dollars(cost) for name, cost in trade.costs.items()},
        **_returns(trade),
        "capital": {
            "borosMarginUsd": dollars(trade.boros_margin),
            "perpMarginUsd": dollars(trade.perp_margin),
            "totalUsd": dollars(trade.capital),
        },
        "breakEvenPerpCostFraction": apr(trade.break_even_perp_cost),
        "borosLegs": [answers.leg_row(*leg) for leg in trade.legs],
        "perpOrders": [order for leg in trade.legs for order in _perp_orders(*leg)],
    }
    return figures | (bounded if _is_exact(trade) else {"beforeUnknownCosts": bounded})


def _perp_orders(market: Market, quote: Quote) -> list[Data]:
    """Each takes the side that the Boros leg has in its funding."""
    usd, price = market.usd(quote.size), market.coin_price
    return [
        {
            "venue": leg.venue,
            "perp": leg.contract.name,
            "side": Side.of(leg.sign * quote.side.sign).word,
            "coins": answers.amount(price and tidy_size(usd * WAD // price)),
            "sizeUsd": dollars(usd),
        }
        for leg in legs(market.listing)
    ]


def _summary(trade: Arbitrage) -> Data:
    ids = {side: market.id for market, side in trade.sides}
    lead, *other = (market.listing for market in trade.markets)
    return {
        "shortMarketId": ids.get(Side.SHORT),
        "longMarketId": ids.get(Side.LONG),
        "pair": " / ".join([lead.symbol, *(listing.venue for listing in other)]),
        "isSpreadMarket": trade.lead.is_spread,
        "notionalUsd": dollars(trade.notional),
        "tradedSpread": apr(trade.spread),
        "onNotionalApr" if _is_exact(trade) else "atMostApr": apr(trade.yearly(trade.notional)),
    }
