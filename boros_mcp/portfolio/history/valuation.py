"""What open positions and vault holdings had gained on their cost, now or at a past moment."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from boros_mcp.portfolio.history.cache import Entry
from boros_mcp.portfolio.history.ledger import Ledger
from boros_mcp.portfolio.history.marks import PastMarket, markets_before
from boros_mcp.portfolio.history.pool_events import Share
from boros_mcp.portfolio.positions import Portfolio, total_or_none
from boros_mcp.protocol.units import WAD, Cash, to_wad
from boros_mcp.venue.venue import Venue


class Place(NamedTuple):
    token_id: int
    market_id: int
    is_cross: bool | None  # None is the market's vault.


class Gains(dict[Place, Cash | None]):
    """None where it cannot be known. A place that is left out held nothing."""

    def of_token(self, token_id: int, *, in_vaults: bool) -> Cash | None:
        return total_or_none(
            gain
            for place, gain in self.items()
            if place.token_id == token_id and (place.is_cross is None) == in_vaults
        )


def gains_now(now: Portfolio, ledger: Ledger) -> Gains:
    gains = Gains()
    for held in now.positions:
        market = held.market
        place = Place(market.token_id, market.market_id, held.account.acc.is_cross)
        gains[place] = held.unrealised_pnl
    for market_id, token_id in ledger.vaults.tokens.items():
        share = now.held.amms.get(market_id)
        lp, value = (share.lp, share.value) if share else (0, 0)
        is_listed = ledger.vaults.lp(market_id) in (None, lp)
        gain = Cash(value - ledger.vaults.cost(market_id))
        gains[Place(token_id, market_id, None)] = gain if is_listed else None
    return gains


async def gains_before(
    venue: Venue, ledger: Ledger, before: int, settled_later: Container[Place]
) -> Gains:
    """A position is worth nothing once its market has matured and settled for the last time."""
    positions: dict[Place, tuple[int, int]] = {}
    for acc, market_id in ledger.markets:
        place = Place(acc.token_id, market_id, acc.is_cross)
        if venue.holdings.markets[market_id].maturity >= before or place in settled_later:
            size, cost = _held_after(ledger.trades(acc, market_id, before))
            if size:
                positions[place] = size, cost
    shares = {id_: await ledger.vaults.share(id_, before) for id_ in ledger.vaults.tokens}
    wanted = {place.market_id for place in positions}
    wanted |= {id_ for id_, share in shares.items() if share and share.time_to_maturity}
    markets = await markets_before(venue, ledger.cache, wanted, before) if wanted else {}

    gains = Gains()
    for place, (size, cost) in positions.items():
        market = markets.get(place.market_id)
        gains[place] = market.value(size, cost) if market else None
    for market_id, share in shares.items():
        value = _worth(share, markets.get(market_id))
        gain = None if value is None else Cash(value - ledger.vaults.cost(market_id, before))
        gains[Place(ledger.vaults.tokens[market_id], market_id, None)] = gain
    return gains


def _worth(share: Share | None, market: PastMarket | None) -> int | None:
    if not share or not share.time_to_maturity:
        return share.cash if share else None
    return share.cash + market.value(share.size) if market else None


def _held_after(trades: Iterable[Entry]) -> tuple[int, int]:
    """The size, and what it pays a year at its average fixed rate."""
    size = rate = 0
    for trade in trades:
        traded, at = trade.size or 0, to_wad(trade.rate or 0)
        after = size + traded
        if size * after <= 0:
            rate = at
        elif size * traded > 0:
            rate = (size * rate + traded * at) // after
        size = after
    return size, size * rate // WAD
