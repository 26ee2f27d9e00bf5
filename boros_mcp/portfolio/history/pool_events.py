"""An AMM's events as streams of the history cache, and a holder's share replayed from them.

The cache keeps entries, so an event is put as one: `amount` is cash or the floating index, `fee`
is LP tokens or the fee index, `size` is a size or the index's time, and `status` names the holder.
"""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from boros_mcp.portfolio.history.cache import Entry, Mark
from boros_mcp.portfolio.history.sync import Stream, at_once
from boros_mcp.protocol.ids import ZERO_ADDRESS, FIndex
from boros_mcp.protocol.units import WAD, YEAR, Cash, ceil_div
from boros_mcp.venue.api.activity import ContractEvent
from boros_mcp.venue.api.event_data import AmmSwap, EventFeed, IndexUpdate, LpTransfer, MintOrBurn
from boros_mcp.venue.api.records import parsed

LP = "BOROS20Transfer"
_TOLERANCE = WAD // 10**9


class Share(NamedTuple):
    """A holder's part of the pool's cash and position."""

    cash: int = 0
    size: int = 0
    time_to_maturity: int = 0


def stream(address: str, maturity: int, name: str | None = None) -> Stream:
    return Stream(
        f"events {address} {maturity} {name}",
        EventFeed(address, name),
        lambda row: Mark(row.time, f"{row.tx_hash}-{row.log_index}"),
        at_once(_entries),
    )


def _entries(events: Sequence[ContractEvent]) -> Iterator[Entry]:
    for event in events:
        name, data = event.event_name, event.data
        place = str(event.block_number * 10**6 + event.log_index)
        entry = Entry(event.time, name, 0, Cash(0), id=place)
        if name == "FIndexUpdated":
            time, floating, fee = FIndex.unpack(parsed(IndexUpdate, data).new_index)
            yield replace(entry, amount=Cash(floating), fee=Cash(fee), size=time)
        elif name == "Swap":
            swap = parsed(AmmSwap, data)
            yield replace(entry, amount=Cash(swap.cost_out), size=swap.size_out)
        elif name in ("Mint", "Burn"):
            move, sign = parsed(MintOrBurn, data), 1 if name == "Mint" else -1
            cash, lp, size = (Cash(sign * each) for each in (move.cash, move.lp, move.size))
            yield replace(entry, amount=cash, fee=lp, size=size, status=move.holder.root)
        elif name == LP:  # LP tokens are only ever minted and burnt.
            sent = parsed(LpTransfer, data)
            minted = sent.source.root == ZERO_ADDRESS
            holder, change = (sent.target, sent.value) if minted else (sent.source, -sent.value)
            yield replace(entry, fee=Cash(change), status=holder.root)


def replay(
    pool: Iterable[Entry], updates: Iterable[Entry], owner: str, maturity: int
) -> Share | None:
    """None where the events do not add up, as after the pool was liquidated."""
    supply = issued = lp = cash = size = 0
    index: FIndex | None = None
    for event in heapq.merge(pool, updates, key=lambda each: int(each.id or 0)):
        is_own = event.status == owner
        if event.kind == LP:
            supply, issued = supply + event.fee, issued + event.fee * is_own
        elif event.kind == "FIndexUpdated":
            old, index = index, FIndex(event.size or 0, event.amount, event.fee)
            if lp and not old:
                return None
            if old:
                cash += size * (index.floating - old.floating) // WAD
                cash -= ceil_div(abs(size) * (index.fee - old.fee), WAD)
        elif event.kind == "Swap":
            if lp and (not index or supply < lp):
                return None
            if lp and index:
                cash += event.amount * (maturity - index.time) * lp // (YEAR * supply)
                size -= (event.size or 0) * lp // supply
        else:
            # Everyone comes and goes at the pool's cash for each LP token, which checks the replay.
            if lp and abs(event.amount - cash * event.fee // lp) > _slack(event.amount):
                return None
            if is_own:
                lp, cash, size = lp + event.fee, cash + event.amount, size + (event.size or 0)
    if lp != issued or not index:
        return None
    return Share(cash, size, max(0, maturity - index.time)) if lp else Share()


def _slack(amount: int) -> int:
    return _TOLERANCE + abs(amount) // 10**6
