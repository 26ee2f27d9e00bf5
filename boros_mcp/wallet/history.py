"""Wallet actions as tools report them, also those of other processes and earlier runs."""

import time
from collections.abc import Callable
from contextlib import suppress

from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.units import time_text
from boros_mcp.store.wallet_log import Record
from boros_mcp.venue.chain import Chain
from boros_mcp.wallet import endings
from boros_mcp.wallet.link import LIFETIME_SECONDS, Link
from boros_mcp.wallet.proof import Landing, Proof
from boros_mcp.wallet.task import Data, Outcome

WAITING = "waiting_for_wallet"


def note_down(record: Record, link: Link) -> None:
    task, outcome = link.task, link.outcome
    record.status, record.trail = link.status, list(link.trail)
    record.error = link.error.to_json() if link.error else None
    owner = {"userAddress": task.owner} if task.owner else {}
    record.data = task.facts | owner | (outcome.data if outcome else {})
    proof = link.flight.proof if link.flight and link.may_land else None
    record.proof = proof.model_dump() if proof else None
    record.landing = link.landing.model_dump() if link.landing else None


def summary(record: Record, link: Link | None) -> Data:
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


def row(record: Record, link: Link | None) -> Data:
    shown = {"actionId", "at", "tool", "status", "url"}
    brief = {name: value for name, value in summary(record, link).items() if name in shown}
    return brief | {"summary": record.summary}


def lapse(record: Record) -> Record:
    """Ends an action whose process died without ending it."""
    if record.status == WAITING and time.time() - record.created > LIFETIME_SECONDS:
        _end(record, endings.UNKNOWN if record.proof else endings.EXPIRED)
    return record


def _end(record: Record, ending: Outcome) -> None:
    assert ending.error
    record.status, record.error = ending.status, ending.error.to_json()


async def reopen_if_undone(record: Record, chain: Chain) -> bool:
    """After a reorganisation the transaction may land again or never, so it is searched for."""
    if record.status != "succeeded" or not record.landing:
        return False
    landing = Landing.model_validate(record.landing)
    with suppress(BorosError):
        if await landing.is_undone(chain):
            _end(record, endings.UNDONE)
            record.proof, record.landing = landing.proof.model_dump(), None
            record.data = {k: v for k, v in record.data.items() if k not in ("txHash", "message")}
            record.trail.append({"at": time_text(time.time()), "event": endings.UNDONE.headline})
    return record.landing is None


async def look_again(record: Record, chain: Chain, claim: Callable[[Event], bool]) -> bool:
    """Searches for the event of an action that may have landed since. True if the record moved."""
    if not record.proof:
        return False
    proof = Proof.model_validate(record.proof)
    with suppress(BorosError):
        found = await proof.search(chain, (await chain.head()).number)
        record.proof = proof.model_dump()
        if event := next(filter(claim, found), None):
            late = "Confirmed on-chain after its link had closed"
            record.status, record.error, record.proof = "succeeded", None, None
            record.landing = Landing.of(proof, event).model_dump()
            record.data |= {
                "txHash": event.tx_hash,
                "message": f"{late}. agent_status and get_positions show how things stand.",
            }
            record.trail.append({"at": time_text(time.time()), "event": late})
    # A record that still waits belongs to its own process.
    return record.status != WAITING
