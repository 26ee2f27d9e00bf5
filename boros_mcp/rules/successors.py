"""The later maturities of a market, with their books, for a rule that is about to roll."""

from collections.abc import Collection, Mapping
from functools import partial

from boros_mcp.agent.profile import Profile
from boros_mcp.risk.markets import allows
from boros_mcp.strategies.markets import Market, read_markets
from boros_mcp.strategies.roll import Maturities, maturities_of
from boros_mcp.venue.best_effort import if_available
from boros_mcp.venue.cache import Cache
from boros_mcp.venue.lanes import Claim, claiming

# The chain shows a new market at once, but Boros's app can list it later.
_LISTED_SECONDS = 300
_MOST_LATER = 4


class Successors:
    def __init__(self, profile: Profile) -> None:
        self._profile, self._venue = profile, profile.venue
        self._listed = Cache[Maturities | None]()

    async def listed(self, market_ids: Collection[int]) -> dict[int, Maturities]:
        """A market is left out while Boros's API gives no answer."""
        found = {}
        for market_id in market_ids:
            key = (market_id, len(self._venue.holdings.markets))
            if each := await self._listed.get(key, _LISTED_SECONDS, partial(self._ask, market_id)):
                found[market_id] = each._replace(later=each.later[:_MOST_LATER])
        return found

    async def read(self, owner: str, listed: Mapping[int, Maturities]) -> dict[int, list[Market]]:
        """Each market first, then the later ones, with those that the profile may touch ahead."""
        wanted = {m.market_id: m for each in listed.values() for m in (each.near, *each.later)}
        if not wanted:
            return {}
        assets = next(iter(listed.values())).assets
        reading = read_markets(self._venue.chain, [*wanted.values()], assets, owner)
        read = {market.id: market for market in await if_available(reading) or ()}
        within = self._profile.policy.markets()

        def in_turn(each: Maturities) -> list[Market]:
            later = sorted(each.later, key=lambda m: not allows(within, m.market_id))
            return [read[m.market_id] for m in (each.near, *later)]

        return {i: in_turn(each) for i, each in listed.items()} if read else {}

    async def _ask(self, market_id: int) -> Maturities | None:
        with claiming(Claim.ROUTINE):
            return await if_available(maturities_of(self._venue, market_id, max_age=0))
