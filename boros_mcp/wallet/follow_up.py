"""Follows a stored action, also one of another process or an earlier run, and reports it."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.units import DAY
from boros_mcp.venue.chain import Chain
from boros_mcp.wallet import failures
from boros_mcp.wallet.action_log import StoredAction
from boros_mcp.wallet.facts import Facts
from boros_mcp.wallet.link import Link
from boros_mcp.wallet.outcomes import WAITING, TrailEntry, WalletOutcome
from boros_mcp.wallet.proof import Landing
from boros_mcp.wallet.task import Ending


def as_it_stands(record: StoredAction, link: Link) -> StoredAction:
    ending = link.own_ending
    error = ending.error if ending else None
    now = max(link.task.chain.time, int(time.time()))
    return record.changed(
        ended_at=record.ended_at or (now if ending else None),
        status=ending.status if ending else WAITING,
        error=error,
        trail=tuple(link.trail),
        facts=link.task.facts_so_far | (ending.facts if ending else Facts()),
        proof=link.pending.proof if link.pending and link.may_land else None,
        landing=None if error else link.landing,
        repeats=link.repeats,
        lifetime=link.lifetime,
    )


def outcome_of(record: StoredAction, link: Link | None) -> WalletOutcome:
    if record.repeats and record.status == "succeeded":
        told = record.repeats.report(Ending("", facts=record.facts), record.facts)
        record = record.changed(status=told.status, facts=told.facts, error=told.error)
    outcome = WalletOutcome(
        record.status,
        record.id,
        record.tool,
        record.created,
        record.summary,
        record.facts,
        record.error,
        record.ended_at,
    )
    if record.status != WAITING:
        return outcome
    if link is None:
        progress = "Another process holds the link. If that has stopped, ask anew."
        return replace(outcome, progress=progress)
    progress, expiry = f"{link.progress} {link.note}".strip(), record.created + record.lifetime
    return replace(outcome, url=link.url, expires_at=expiry, progress=progress)


def lapse(record: StoredAction) -> StoredAction:
    """Ends an action whose process died without ending it."""
    if record.status == WAITING and time.time() - record.created > record.lifetime:
        ending = failures.UNKNOWN if record.proof else failures.EXPIRED
        return record.changed(status=ending.status, error=ending.error)
    return record


async def recheck(record: StoredAction, chain: Chain) -> StoredAction:
    """Follows a proved transaction out of the chain, and back in."""
    if not record.landing:
        return record
    landing, undone = record.landing.model_copy(), failures.UNDONE
    with suppress(BorosError):
        stands = await landing.stands(chain)
        if stands is False and record.status == "succeeded":
            return record.changed(
                status=undone.status,
                error=undone.error,
                proof=landing.proof,
                facts=landing.facts,
                trail=(*record.trail, TrailEntry(time.time(), undone.headline)),
            )
        if stands and record.status != "succeeded":
            return _landed_late(record, landing)
        if stands:
            return record.changed(landing=landing)  # It may be in another block now.
    return record


async def look_again(
    record: StoredAction, chain: Chain, claim: Callable[[Event], bool]
) -> StoredAction:
    """Searches for the event of an action that may have landed since."""
    if not record.proof:
        return record
    proof = record.proof.model_copy()
    # A log index can trail a reorganisation, so only its receipt brings an undone one back.
    undone = record.landing and record.landing.tx_hash
    with suppress(BorosError):
        found = await proof.search(chain, (await chain.head()).number)
        if event := next((e for e in found if e.tx_hash != undone and claim(e)), None):
            chain.note_receipt(event.block)
            return _landed_late(record, Landing.of(proof, event, record.facts))
    return record.changed(proof=proof)


async def count_repeats(
    record: StoredAction, chain: Chain, claim: Callable[[Event], bool]
) -> StoredAction:
    """For a day. After that, a like transfer is more likely to have been made elsewhere."""
    if not (record.repeats and record.repeats.is_open and record.status == "succeeded"):
        return record
    repeats, facts = record.repeats.model_copy(deep=True), record.facts
    if (landing := record.landing) and time.time() - record.created < DAY:
        with suppress(BorosError):
            if await repeats.look(chain, claim) and len(repeats.landed) > 1:
                facts = landing.facts | Facts(tx_hash=landing.tx_hash)  # Its balances are stale.
    return record.changed(repeats=repeats, facts=facts)


def _landed_late(record: StoredAction, landing: Landing) -> StoredAction:
    late = "Confirmed on-chain after its link had closed"
    message = f"{late}. agent_status and get_positions show how things stand."
    return record.changed(
        status="succeeded",
        ended_at=record.ended_at or int(time.time()),
        error=None,
        proof=None,
        landing=landing,
        facts=landing.facts | Facts(tx_hash=landing.tx_hash, message=message),
        trail=(*record.trail, TrailEntry(time.time(), late)),
    )
