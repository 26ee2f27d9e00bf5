"""Whichever cover is chosen, each venue's funding ends up hedged once."""

from dataclasses import replace
from random import Random

from boros_mcp.protocol.units import WAD
from boros_mcp.strategies.coins import Contract, legs
from boros_mcp.strategies.hedge.covers import Need, with_spreads
from boros_mcp.strategies.hedge.position import Hedge, Perp
from tests.support.reference import account, quoted

VENUES = ("HYPERLIQUID", "GATE", "OKX")
SPREADS = (("HYPERLIQUID", "GATE"), ("OKX", "HYPERLIQUID"))


def listed(random, market_id, *venues):
    market = quoted(random.uniform(-0.1, 0.1), market_id=market_id)
    symbol = "".join(f"{venue}-ETH-" for venue in venues) + "27NOV2026"
    names = {"symbol": symbol, "platform_id": "-".join(venues), "feed": symbol, "period": 3600}
    held = account(0, (market.state, random.choice([0, 0, random.randint(-9, 9)]) * WAD))
    listing = market.listing.model_copy(update=names)
    return replace(market, listing=listing, accounts=(held, account(0)))


def test_each_venue_is_covered_exactly_unless_too_much_was_held():
    random, through_spreads = Random(14), 0
    for _ in range(500):
        groups = [*((venue,) for venue in VENUES), *SPREADS]
        markets = [listed(random, i, *venues) for i, venues in enumerate(groups, 1)]
        needs, sizes = {}, {}
        for venue, market in zip(VENUES, markets, strict=False):
            key = legs(market.listing)[0].perp
            sizes[key] = size = random.choice([-1, 1]) * random.randint(1, 30) * WAD
            needs[key] = Need([Perp(venue, Contract("ETH", None), size)], Hedge(market, size, ()))

        plan = with_spreads(needs, markets, None, counts_held=True)

        hedges = [*plan.spreads, *(need.hedge for need in plan.needs.values())]
        traded = {hedge.market.id: hedge.quote.signed_size for hedge in hedges if hedge.quote}
        through_spreads += any(hedge.quote for hedge in plan.spreads)
        for key, size in sizes.items():
            signs = [(m, leg.sign) for m in markets for leg in legs(m.listing) if leg.perp == key]
            held = sum(sign * m.held for m, sign in signs)
            added = sum(sign * traded.get(m.id, 0) for m, sign in signs)
            assert added == (size - held if (size - held) * size > 0 else 0)
    assert 100 < through_spreads < 400
