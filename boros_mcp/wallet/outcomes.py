"""What the wallet's route answers, for a preview and for an action."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from boros_mcp.notices import Asked
from boros_mcp.protocol.errors import Problem
from boros_mcp.wallet.facts import Facts

Status = Literal["waiting_for_wallet", "succeeded", "failed", "unknown"]
WAITING: Status = "waiting_for_wallet"


class TrailEntry(NamedTuple):
    at: float
    event: str


@dataclass(frozen=True)
class WalletPreview:
    preview_id: str
    tool: str
    facts: Facts


@dataclass(frozen=True)
class WalletOutcome:
    status: Status
    action_id: str
    tool: str
    at: float
    summary: str
    facts: Facts
    error: Problem | None
    ended_at: int | None = None  # By the chain's clock.
    # While it waits. Only the process that holds the link knows the first two.
    url: str | None = None
    expires_at: float | None = None
    progress: str | None = None
    # Only when the action is looked up.
    asked: Asked | None = None
    trail: tuple[TrailEntry, ...] | None = None
