"""Money that entered or left Boros, and the other actions of the owner's wallet."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Protocol

from boros_mcp.events.event import Event, Urgency
from boros_mcp.events.log import EventLog
from boros_mcp.protocol.errors import Problem
from boros_mcp.protocol.units import about
from boros_mcp.venue.api.indexer import Transfer
from boros_mcp.venue.api.records import Page
from boros_mcp.venue.chain import Head

# Boros's list shows what these moved, also where a wallet sent one twice.
_LISTED_BY_BOROS = ("deposit", "withdraw", "cancel_withdraw")


class _Facts(Protocol):
    @property
    def from_safe(self) -> bool | None: ...


class WalletAction(Protocol):
    @property
    def action_id(self) -> str: ...
    @property
    def tool(self) -> str: ...
    @property
    def status(self) -> str: ...
    @property
    def at(self) -> float: ...
    @property
    def ended_at(self) -> int | None: ...
    @property
    def summary(self) -> str: ...
    @property
    def error(self) -> Problem | None: ...
    @property
    def facts(self) -> _Facts: ...


def log_wallet_actions(
    log: EventLog, owner: str, actions: Iterable[WalletAction], head: Head
) -> None:
    for action in sorted(actions, key=lambda each: each.at):
        old = log.get(owner, key := f"wallet:{action.action_id}")
        # `at` goes by this computer's clock, whose lead on the chain may have changed since.
        guess = int(action.at) + head.time - head.local_time
        at = old.at if old else action.ended_at or guess
        event = Event(
            key=key, owner=owner, at=at, kind="wallet", by="wallet", action_id=action.action_id
        )
        if action.status == "unknown":
            text = f"The outcome of this is unknown: {action.summary}."
            advice = "Check the wallet's own history before asking for it again."
            urgent = event.changed(kind="unknown", urgency=Urgency.URGENT, next_step=advice)
            log.revise(urgent.changed(text=text))
        elif (error := action.error) and error.code == "PARTIAL":
            text = f"Done only in part: {action.summary}. {error.message}"
            log.revise(event.changed(urgency=Urgency.NOTICE, code=error.code, text=text))
        elif error:
            text = f"Not done: {action.summary}. {error.message}"
            log.revise(event.changed(kind="refusal", code=error.code, text=text))
        elif action.status == "succeeded" and (old or _is_news(action)):
            log.revise(event.changed(text=f"Done: {action.summary}."))


def _is_news(action: WalletAction) -> bool:
    """A set-up that has no end on the chain found nothing to do."""
    if action.tool == "setup_agent":
        return action.ended_at is not None
    is_listed = action.tool in _LISTED_BY_BOROS and not action.facts.from_safe
    return bool(action.summary) and not is_listed


def log_transfers(
    log: EventLog,
    owner: str,
    page: Page[Transfer],
    since: int,
    symbols: Mapping[int, str],
    head: Head,
    payee: str,
) -> None:
    ids = {f"transfer:{row.transfer_log_id}" for row in page.results}
    for row in reversed(page.results):
        unit = symbols.get(row.token_id, f"token {row.token_id}")
        key = f"transfer:{row.transfer_log_id}"
        if row.block_timestamp >= since or log.get(owner, key):
            base = Event(key=key, owner=owner, at=row.block_timestamp, kind="transfer", by="wallet")
            # Boros gives no block. Within a second, money arrives before it is traded.
            base = base.changed(amount=row.amount, collateral=unit, block=0)
            for event in _stages(base, row, head, payee):
                if not (old := log.get(owner, event.key)) or old.kind == "undone":
                    log.revise(event)
    indexed = page.indexed_until or head.time
    log.undo_missing(owner, "transfer:", since, lambda old: old.key in ids or old.at >= indexed)


def _stages(event: Event, row: Transfer, head: Head, payee: str) -> Iterator[Event]:
    amount = about(row.amount, event.collateral or "")
    if row.kind == "deposit" and row.status == "success":
        yield event.changed(text=f"Deposited {amount}.", market_id=row.target.market_id)
    elif row.kind == "withdraw":
        # The agent cannot ask for this, so it is the first sign of a stolen wallet.
        yield event.changed(text=f"A withdrawal of {amount} began.", urgency=Urgency.NOTICE)
        if row.status != "pending":
            # Boros does not say when it ended, so this has the time at which that was seen.
            end = f"has reached {payee}" if row.status == "success" else "has been cancelled"
            text = f"The withdrawal of {amount} {end}."
            yield event.changed(key=f"ended:{event.key}", at=head.time, block=None, text=text)
