"""Decodes logs, and tells which logs of a relayed transaction belong to which call."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from eth_abi.exceptions import DecodingError

from boros_mcp.protocol.abi import AMM, MARKET, MARKET_HUB, ROUTER, Abi, Entry
from boros_mcp.protocol.ids import to_hex
from boros_mcp.protocol.rpc_results import Log


@dataclass(frozen=True, slots=True)
class Event:
    """Any contract can emit any topic, so check `emitter` before trusting one."""

    name: str
    emitter: str
    args: Mapping[str, Any]
    block: int
    log_index: int
    tx_hash: str


@cache
def _events_by_topic(*more: Abi) -> dict[str, Entry]:
    entries = (entry for abi in (*more, ROUTER, MARKET_HUB, MARKET, AMM) for entry in abi.entries)
    return {to_hex(entry.topic): entry for entry in entries if entry.kind == "event"}


def decode_logs(logs: Iterable[Log], *more: Abi) -> list[Event]:
    """Boros's events among JSON-RPC logs, and those of `more`. Others are left out."""
    events = []
    for log in logs:
        entry = _events_by_topic(*more).get(log.topics[0]) if log.topics else None
        if entry is None:
            continue
        try:
            args = entry.decode_log(log.topics, log.data)
        except DecodingError:
            continue  # Another contract's event with the same signature and other indexing.
        events.append(Event(entry.name, log.address, args, log.block, log.index, log.tx_hash))
    return events


@dataclass(frozen=True, slots=True)
class CallLog:
    """What one call of a tryAggregate left behind: events, or the selector of its error."""

    events: list[Event]
    error: bytes | None


def split_by_call(events: Iterable[Event], router: str) -> list[CallLog]:
    """The Router ends each call with a marker, and the events before it are that call's."""
    calls, pending = [], list[Event]()
    for event in events:
        if event.emitter == router and event.name.startswith("TryAggregateCall"):
            calls.append(CallLog(pending, event.args.get("errorSelector")))
            pending = []
        else:
            pending.append(event)
    return calls
