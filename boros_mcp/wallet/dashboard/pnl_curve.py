"""Realised profit and loss over time, as the points of a chart."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from boros_mcp.agent.profile import Profile
from boros_mcp.portfolio.history.cache import Entry
from boros_mcp.portfolio.history.ledger import open_ledger
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import MAIN_ACCOUNT
from boros_mcp.protocol.units import DAY, WAD, Usd
from boros_mcp.venue.api.directory import Asset

DAYS = 30
WIDTH, HEIGHT = 600, 160
_EARNINGS = ("trade", "settlement", "entrance_fee")


class Curve(NamedTuple):
    """Dollars at today's prices. `points` and `zero` are in the chart's own coordinates."""

    points: str
    zero: float
    start: int
    lowest: Usd
    highest: Usd
    total: Usd


class Chart(NamedTuple):
    curve: Curve | None  # None without any earnings.
    days: int = DAYS
    width: int = WIDTH
    height: int = HEIGHT


def curve(entries: Iterable[Entry], assets: Mapping[int, Asset], now: int) -> Curve | None:
    totals: dict[int, int] = {}
    start = total = 0
    for entry in entries:
        if entry.kind in _EARNINGS and (asset := assets.get(entry.token_id)):
            start = start or entry.time
            total += entry.amount * asset.price // WAD
            totals[min(WIDTH, (entry.time - start) * WIDTH // max(1, now - start))] = total
    if not totals:
        return None
    lowest, highest = min(0, *totals.values()), max(0, *totals.values())

    def height(dollars: int) -> float:
        return round((highest - dollars) / max(1, highest - lowest) * HEIGHT, 1)

    # Money moves in steps, so each level holds until the next.
    steps, level = [], 0
    for x, dollars in (totals | {WIDTH: total}).items():
        steps += [f"{x},{height(level)}", f"{x},{height(dollars)}"]
        level = dollars
    return Curve(" ".join(steps), height(0), start, Usd(lowest), Usd(highest), Usd(total))


async def load(profile: Profile, owner: str) -> Chart | None:
    """A failure is an answer, to be cached like one: a long history is read a part at a time."""
    venue = profile.venue
    try:
        since = (await venue.chain.head()).time - DAYS * DAY
        async with open_ledger(venue, profile.settings, owner, MAIN_ACCOUNT, since) as ledger:
            assets = await venue.directory.collaterals()
            return Chart(curve(ledger.entries(since), assets, ledger.now))
    except BorosError:
        return None
