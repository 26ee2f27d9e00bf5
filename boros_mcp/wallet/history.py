"""Wallet actions as tools report them, also those of other processes and earlier runs."""

import time
from collections.abc import Callable
from contextlib import suppress

from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.units import time_text
from boros_mcp.venue.chain import Chain
from boros_mcp.wallet import outcomes
from boros_mcp.wallet.action_log import StoredAction
from boros_mcp.wallet.link import LIFETIME_SECONDS, Link, trail_entry
from boros_mcp.wallet.proof import ExpectedEvent, Landing
from boros_mcp.wallet.task import Data, Ending

WAITING = "waiting_for_wallet"


def note_down(record: StoredAction, link: Link) -> None:
    record.status, record.trail = link.status, list(link.trail)
    record.error = link.error.to_json() if link.error else None
    record.data = link.facts | (link.outcome.data if link.outcome else {})
    proof = link.pending.proof if link.pending and link.may_land else None
    record.proof = proof.model_dump() if proof else None
    record.landing = link.landing.model_dump() if link.landing and not link.error else None


def summary(record: StoredAction, link: Link | None) -> Data:
    data = {
        "status": record.status,
        "actionId": record.id,
        "tool": record.tool,
        "at": time_text(record.created),
        **record.data,
    }
    if record.status == WAITING and link:
        data |= {
            "url": link.url,
            "expiresAt": time_text(record.created + LIFETIME_SECONDS),
            "progress": f"{link.progress} {link.note}".strip(),
        }
    elif record.status == WAITING:
        data["progress"] = "Another process holds the link. If that has stopped, ask anew."
    return data | ({"error": record.error} if record.error else {})


def row(record: StoredAction, link: Link | None) -> Data:
    shown = {"actionId", "at", "tool", "status", "url"}
    brief = {name: value for name, value in summary(record, link).items() if name in shown}
    return brief | {"summary": record.summary}


def lapse(record: StoredAction) -> StoredAction:
    """Ends an action whose process died without ending it."""
    if record.status == WAITING and time.time() - record.created > LIFETIME_SECONDS:
        _end(record, outcomes.UNKNOWN if record.proof else outcomes.EXPIRED)
    return record


def _end(record: StoredAction, ending: Ending) -> None:
    assert ending.error
    record.status, record.error = ending.status, ending.error.to_json()


async def recheck(record: StoredAction, chain: Chain) -> bool:
    """Follows a proved transaction out of the chain, and back in. True if the record moved."""
    if not record.landing:
        return False
    landing, before = Landing.model_validate(record.landing), (record.status, record.landing)
    with suppress(BorosError):
        stands = await landing.stands(chain)
        if stands is False and record.status == "succeeded":
            _end(record, outcomes.UNDONE)
            record.proof, record.data = landing.proof.model_dump(), landing.facts
            record.trail.append(trail_entry(outcomes.UNDONE.headline))
        elif stands and record.status != "succeeded":
            _succeed_late(record, landing)
        elif stands:
            record.landing = landing.model_dump()  # It may be in another block now.
    return (record.status, record.landing) != before


async def look_again(record: StoredAction, chain: Chain, claim: Callable[[Event], bool]) -> bool:
    """Searches for the event of an action that may have landed since. True if the record moved."""
    if not record.proof:
        return False
    proof = ExpectedEvent.model_validate(record.proof)
    # A log index can trail a reorganisation, so only its receipt brings an undone one back.
    undone = record.landing and record.landing["tx_hash"]
    with suppress(BorosError):
        found = await proof.search(chain, (await chain.head()).number)
        record.proof = proof.model_dump()
        if event := next((e for e in found if e.tx_hash != undone and claim(e)), None):
            chain.note_receipt(event.block)
            _succeed_late(record, Landing.of(proof, event, record.data))
    # A record that still waits belongs to its own process.
    return record.status != WAITING


def _succeed_late(record: StoredAction, landing: Landing) -> None:
    late = "Confirmed on-chain after its link had closed"
    record.status, record.error = "succeeded", None
    record.proof, record.landing = None, landing.model_dump()
    record.data = landing.facts | {
        "txHash": landing.tx_hash,
        "message": f"{late}. agent_status and get_positions show how things stand.",
    }
    record.trail.append(trail_entry(late))
