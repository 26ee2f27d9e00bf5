"""What the pages say of stop orders, which end or move when their agent is revoked."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress

from boros_mcp.execution.known_stops import LiveStop
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.execution.stops.move_log import Move
from boros_mcp.files import may_exist
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import about, percent_text
from boros_mcp.venue.api.stops import Stop
from boros_mcp.venue.best_effort import if_available
from boros_mcp.venue.holdings import MarketName
from boros_mcp.venue.lanes import way_out
from boros_mcp.venue.venue import Venue
from boros_mcp.wallet.facts import Facts, StopFacts
from boros_mcp.wallet.screen import Section
from boros_mcp.wallet.task import Task

Names = Mapping[int, MarketName]
_UNLISTED = "Any stop-loss or take-profit that it placed. They cannot be listed just now."
_RETRIED = (
    "This program tries again while it runs as a server, and when it is asked to set up the agent. "
    "Until then, watch the position or close it."
)
_UNKNOWN = "The old agent's stop orders may not have been placed again."
_REFUSED = "Ask your assistant for a new one, or to close the position."


async def stops_of(reader: StopReader, owner: str, agents: Collection[str]) -> list[Stop] | None:
    """The live stop orders that these agents signed here. None if they cannot be read."""
    if not reader.can_list(owner):
        return []
    with way_out():
        stops = await if_available(reader.active_now(owner))
    if stops is None or reader.are_held:  # The runner's belong to whichever key is the guard's.
        return stops
    signers = reader.signers(stops)
    return [stop for stop in stops if signers.get(stop.order_id) in agents]


def stops_ended(stops: Iterable[Stop] | None) -> Facts:
    """They were read while they were pending, and Boros may go on listing them so."""
    ended = (StopFacts.of(stop).model_copy(update={"status": "ended"}) for stop in stops or ())
    return Facts(stops_ended=None if stops is None else tuple(ended))


async def market_names(venue: Venue, owner: str, market_ids: Collection[int]) -> Names:
    with suppress(BorosError):
        return (await venue.holdings.read(owner, market_ids=market_ids)).names if market_ids else {}
    return {}


def in_words(stop: LiveStop, names: Names) -> str:
    name = names[stop.market_id].symbol if stop.market_id in names else f"market {stop.market_id}"
    part = f"{about(stop.size)} YU of " if stop.size else ""
    return (
        f"The {stop.kind.in_words} at {percent_text(stop.trigger)} on {part}your "
        f"{stop.side.opposite.word} in {name}"
    )


async def listed(venue: Venue, owner: str, title: str, stops: list[Stop] | None) -> list[Section]:
    names = await market_names(venue, owner, {stop.market_id for stop in stops or ()})
    points = [in_words(LiveStop.of(stop, 0), names) for stop in stops or ()]
    return [] if stops == [] else [Section(title, points=points or [_UNLISTED])]


async def move(
    task: Task, reader: StopReader, owner: str, agent: str, *, is_new: bool = False
) -> tuple[Facts, list[Section]]:
    """Moves those of a revoked agent to its heir. Each that is left void is a warning."""
    log = reader.log.moves
    if not may_exist(reader.log.actions.journal.path):
        return Facts(), []
    try:
        # A running server may be quicker than a new agent's own page.
        told = () if is_new else [i for i, move in log.read().moves.items() if not move.is_open]
        if task.move_stops:
            await task.move_stops()
        stored = log.read()
        moves = [m for i, m in stored.moves.items() if i not in told and m.agent != agent]
    except BorosError as error:
        return Facts(warnings=(f"{_UNKNOWN} {error.message} {_RETRIED}",)), []
    return await _report(reader.venue, owner, moves if agent in stored.heirs else [])


async def _report(venue: Venue, owner: str, moves: Sequence[Move]) -> tuple[Facts, list[Section]]:
    names = await market_names(venue, owner, {move.stop.market_id for move in moves})
    placed = [move.successor for move in moves if move.successor]
    gaps = [move for move in moves if move.is_unprotected]
    warnings = tuple(
        f"{in_words(move.stop, names)} is not in place, so the position is without it. "
        f"{move.reason} {_RETRIED if move.is_open else _REFUSED}"
        for move in gaps
    )
    void = (move.stop.as_listed() for move in gaps)
    facts = Facts(
        stops_moved=tuple(StopFacts.of(stop.as_listed()) for stop in placed),
        stops_not_moved=tuple(StopFacts.of(s).model_copy(update={"status": "void"}) for s in void),
        warnings=warnings,
    )
    kept = [move.stop for move in moves if move.state == "waiting"]
    sections = [
        Section(title, points=[in_words(stop, names) for stop in stops])
        for title, stops in (("Moved to the new agent", placed), ("Still with the old one", kept))
        if stops
    ]
    return facts if moves else Facts(), sections
