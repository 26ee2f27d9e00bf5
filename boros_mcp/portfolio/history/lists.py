"""Pages of an account's past, newest first, straight from Boros's indexer."""

import asyncio
import re
from typing import NamedTuple

from boros_mcp.notices import wants_whole, warn
from boros_mcp.portfolio.positions import HeldIn
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.ids import CROSS, MarketAcc
from boros_mcp.venue.api import indexer
from boros_mcp.venue.api.indexer import Fill, InMarket
from boros_mcp.venue.api.payments import Settlement
from boros_mcp.venue.api.records import Page
from boros_mcp.venue.venue import Venue

_MOST_MARKETS = 20  # Each costs a compute unit.


class Listed[R: InMarket | Settlement](NamedTuple):
    rows: tuple[tuple[HeldIn, R], ...]
    resume_token: str | None
    indexed_until: int | None


async def named[R: InMarket | Settlement](venue: Venue, page: Page[R]) -> Listed[R]:
    labels = await venue.directory.labels({row.market_id for row in page.results})
    rows = ((HeldIn.listed(labels, row.market_acc, row.market_id), row) for row in page.results)
    return Listed(tuple(rows), page.resume_token or None, page.indexed_until)


async def fills_of(
    venue: Venue, owner: str, account_id: int, market_id: int, *, cross: bool
) -> indexer.Feed[Fill]:
    listing = await venue.directory.market(market_id)
    where = CROSS if cross and not listing.isolated_only else market_id
    return indexer.fills(MarketAcc.of(owner, listing.token_id, where, account_id), market_id)


async def fills_everywhere(
    venue: Venue, owner: str, account_id: int, limit: int, resume_token: str | None
) -> Page[Fill]:
    """Boros lists one market at a time. The token is a block, and how much of it was shown."""
    token = re.fullmatch("block-([0-9]{1,15})-([0-9]{1,3})", resume_token or "")
    if resume_token and not token:
        raise InvalidParams(
            "resumeToken",
            "it is not one that this tool gave without marketId.",
            hint="Pass data.resumeToken back with the same arguments, or leave it out.",
        )
    block, skip = (int(token[1]), int(token[2])) if token else (None, 0)
    pairs = await venue.holdings.ever_entered(owner, account_id)
    pairs.sort(key=lambda pair: -venue.holdings.markets[pair[1]].maturity)
    most, end = (len(pairs), None) if wants_whole() else (_MOST_MARKETS, skip + limit)
    if older := sorted({market_id for _, market_id in pairs[most:]}):
        warn(f"Earlier markets are left out: {older}. Pass marketId, or use export_history.")
    feeds = (indexer.fills(*pair).where(toBlockNumber=block) for pair in pairs[:most])
    pages = await asyncio.gather(
        *(feed.read(venue.api, end) if end else feed.whole(venue.api) for feed in feeds)
    )
    fills = sorted((f for each in pages for f in each.results), key=lambda f: -f.block_number)
    shown, resume = fills[:end], None
    if shown and (len(fills) > len(shown) or any(each.resume_token for each in pages)):
        last = shown[-1].block_number
        resume = f"block-{last}-{sum(fill.block_number == last for fill in shown)}"
    sync = pages[0].sync_status if pages else None
    return Page.model_construct(results=shown[skip:], resume_token=resume, sync_status=sync)
