"""Tells a retry from a new action."""

import hashlib
import json

from boros_mcp.execution.records import Action, Preview, Request
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.store.journal import Journal

WINDOW_SECONDS = 60


def fingerprint(owner: str, what: object) -> str:
    text = json.dumps([owner, what], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def by_client_order_id(journal: Journal, request: Request) -> Action | None:
    """An id names one action for good, unless that action came to nothing."""
    if request.client_order_id is None:
        return None
    earlier = journal.with_client_order_id(request.client_order_id)
    if earlier is None or earlier.had_no_effect:
        return None
    if earlier.request.fingerprint != request.fingerprint:
        raise InvalidParams(
            "clientOrderId",
            "it already names a different action.",
            hint="Use a new clientOrderId, or see the earlier action with get_action.",
            actionId=earlier.id,
        )
    return earlier


def failed_attempt(journal: Journal, request: Request) -> Action | None:
    """An earlier try at this request, which the relay could still send just ahead of its retry."""
    latest = None
    if request.client_order_id is not None:
        latest = journal.with_client_order_id(request.client_order_id)
    elif request.fingerprint is not None:
        latest = next(journal.with_fingerprint(request.fingerprint), None)
    return latest if latest and latest.had_no_effect and latest.can_still_land else None


def landed_after_all(journal: Journal, preview: Preview) -> Action | None:
    """An identical action of which the preview could not warn, as it then counted as failed."""
    earlier = lookalike(journal, preview.request)
    if earlier is None or earlier.changed_at < preview.at:
        return None
    return earlier if any(status == "failed" for _, status in earlier.history[:-1]) else None


def lookalike(journal: Journal, request: Request) -> Action | None:
    """The latest identical action that did, or may do, anything.

    A new clientOrderId marks a repeat as deliberate.
    """
    if request.fingerprint is None or request.client_order_id is not None:
        return None
    # An attempt that failed can land late, after further attempts have failed too.
    attempts = journal.with_fingerprint(request.fingerprint)
    return next((action for action in attempts if not action.had_no_effect), None)


def is_retry(journal: Journal, earlier: Action, now: int) -> bool:
    """The window opens when the outcome became known, since no caller could know it before."""
    if earlier.is_in_doubt:
        return True
    if now - earlier.changed_at > WINDOW_SECONDS:
        return False
    later = (a for a in journal.since(earlier) if not (a.is_fence or a.had_no_effect))
    return not any(set(action.markets) & set(earlier.markets) for action in later)
