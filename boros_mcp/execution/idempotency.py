"""Tells a retry from a new action."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress

from boros_mcp.execution.action_log import ActionLog
from boros_mcp.execution.records import Action, Preview, Request
from boros_mcp.execution.route import Ask
from boros_mcp.execution.steps.step import Step
from boros_mcp.notices import warn
from boros_mcp.protocol.errors import BorosError, InvalidParams
from boros_mcp.store.journal import JournalUnavailable

WINDOW_SECONDS = 60
# The first release hashed what its classes looked like, which nothing can reproduce.
_SCHEME = "2:"
_SEARCHED_FOR_FIRST_SCHEME = 20


def fingerprint(owner: str, tool: str, terms: object) -> str:
    text = json.dumps([owner, tool, terms], sort_keys=True)
    return _SCHEME + hashlib.sha256(text.encode()).hexdigest()[:32]


async def identify(log: ActionLog, owner: str, ask: Ask, steps: Sequence[Step]) -> str:
    """The request's fingerprint: that of its terms, or of an earlier request with the same ones.

    The two differ after an upgrade, or once a market's name has come to mean another market.
    """
    terms = [step.to_json() for step in steps] if ask.terms is None else ask.terms
    own = fingerprint(owner, ask.tool, terms)
    for earlier in _candidates(log, ask):
        request = earlier.request
        if ask.terms_of and (request.owner, request.tool) == (owner, ask.tool):
            # Arguments that this release refuses are not the ones that it has just accepted.
            with suppress(BorosError):
                if request.fingerprint == own or await ask.terms_of(request.arguments) == terms:
                    return request.fingerprint or own
    return own


def _candidates(log: ActionLog, ask: Ask) -> list[Action]:
    # A damaged journal is set aside by this very error, and must not hold up a close.
    with suppress(JournalUnavailable):
        if ask.client_order_id is None:
            return log.with_other_fingerprints(_SCHEME, _SEARCHED_FOR_FIRST_SCHEME)
        return [named] if (named := log.with_client_order_id(ask.client_order_id)) else []
    return []


def was_relayed(log: ActionLog, request: Request) -> bool:
    """Whether the relay's route has seen this request or its id, so that it may be a retry."""
    with suppress(JournalUnavailable):
        return bool((latest := _latest_attempt(log, request)) and not latest.stop)
    return False


def _latest_attempt(log: ActionLog, request: Request) -> Action | None:
    if request.client_order_id is not None:
        return log.with_client_order_id(request.client_order_id)
    return next(log.with_fingerprint(request.fingerprint), None) if request.fingerprint else None


def by_client_order_id(log: ActionLog, request: Request) -> Action | None:
    """An id names one action for good, unless that action came to nothing. See also repeats.py."""
    if request.client_order_id is None:
        return None
    earlier = log.with_client_order_id(request.client_order_id)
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


def failed_attempt(log: ActionLog, request: Request) -> Action | None:
    """An earlier try at this request, which the relay could still send just ahead of its retry."""
    latest = _latest_attempt(log, request)
    return latest if latest and latest.had_no_effect and latest.can_still_land else None


def landed_after_all(log: ActionLog, preview: Preview) -> Action | None:
    """An identical action of which the preview could not warn, as it then counted as failed."""
    earlier = find_duplicate(log, preview.request)
    if earlier is None or earlier.changed_at < preview.at:
        return None
    return earlier if any(status == "failed" for _, status in earlier.history[:-1]) else None


def find_duplicate(log: ActionLog, request: Request) -> Action | None:
    """The latest identical action that did, or may do, anything.

    A new clientOrderId marks a repeat as deliberate.
    """
    if request.fingerprint is None or request.client_order_id is not None:
        return None
    # An attempt that failed can land late, after further attempts have failed too.
    attempts = log.with_fingerprint(request.fingerprint)
    return next((action for action in attempts if not action.had_no_effect), None)


def is_retry(log: ActionLog, earlier: Action, now: int) -> bool:
    """The window opens when the outcome became known, since no caller could know it before."""
    if earlier.is_in_doubt:
        return True
    if now - earlier.changed_at > WINDOW_SECONDS:
        return False
    later = (a for a in log.since(earlier) if a.request.by == "caller" and not a.had_no_effect)
    return not any(set(action.markets) & set(earlier.markets) for action in later)


def warn_of_repeat(log: ActionLog, request: Request, now: int) -> None:
    """For a preview, which is never taken for a retry."""
    if (earlier := find_duplicate(log, request)) and is_retry(log, earlier, now):
        warn(
            f"This repeats action {earlier.id} ({earlier.status}). Confirm it only if it is "
            "wanted a second time."
        )
