"""Delivers signed calls to Boros's relay. What it answers is a claim, and never proof."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.reverts import Revert
from boros_mcp.venue.api.client import Api, ApiRefused, ApiUnavailable
from boros_mcp.venue.api.indexer import gas_balance
from boros_mcp.venue.api.refusals import explained, one_line
from boros_mcp.venue.http import NoReply

COMPUTE_UNITS = 5
MAX_CALLS = 100
BATCH_ABORTED = "BATCH_ABORTED"
_ABORTED = BorosError(
    BATCH_ABORTED,
    "It was not sent, because the relay refused another call of its atomic batch.",
    hint="Preview the action again to see which.",
)


@dataclass(frozen=True)
class Claim:
    """With neither a refusal nor an error for it, a call may have been sent."""

    tx_hashes: list[str] = field(default_factory=list)
    errors: dict[int, BorosError] = field(default_factory=dict)  # By position in the request.
    refusal: BorosError | None = None  # Of the whole request.
    in_hand: bool = False  # The relay says that it has the calls, so resending is pointless.
    nonce_is_spent: bool = False  # Whether by these very calls, only the chain can tell.


class Relay:
    def __init__(self, api: Api) -> None:
        self._api = api

    async def reserve(self, *, urgent: bool) -> None:
        """Pays for one `send`. It comes before signing, so an empty budget signs nothing."""
        await self._api.budget.take(COMPUTE_UNITS, urgent=urgent)

    async def send(self, datas: Sequence[dict[str, Any]], *, atomic: bool) -> Claim:
        # A lone call that may fail by itself leaves its error in the receipt.
        body = {"datas": datas, "requireSuccess": atomic and len(datas) > 1, "skipReceipt": False}
        try:
            answer = await self._api.send("POST", "send-txs/bulk-calls", json=body)
        except NoReply as error:
            return Claim() if error.maybe_received else Claim(refusal=ApiUnavailable(error))
        except ApiRefused as refused:
            refusal = _explained(refused.said)
            return Claim(refusal=refusal, nonce_is_spent=refusal is None)
        except BorosError as limited:
            return Claim(refusal=limited)
        entries = answer if isinstance(answer, list) else []
        errors = {
            position: cause
            for position, entry in enumerate(entries[: len(datas)])
            if isinstance(entry, dict)
            and (entry.get("error") or entry.get("status") == "reverted")
            and (cause := _explained(str(entry.get("error", ""))))
        }
        hashes = _tx_hashes(entries)
        if errors and body["requireSuccess"] and not hashes:
            errors = dict.fromkeys(range(len(entries), len(datas)), _ABORTED) | errors
        return Claim(hashes, errors, in_hand=bool(hashes))

    async def gas_balance(self, owner: str) -> float:
        """In dollars, and 0 where the API will not say."""
        try:
            return await gas_balance(self._api, owner)
        except BorosError:
            return 0

    async def trace(self, agent: str, nonce: int) -> Claim:
        try:
            body = {"agent": agent, "nonce": str(nonce)}
            answer = await self._api.post("send-txs/trace", body, cost=COMPUTE_UNITS)
        except BorosError:
            return Claim()
        if not isinstance(answer, dict):
            return Claim()
        status, result = answer.get("submissionStatus"), answer.get("result")
        dropped = status == "PROCESSED" and not result
        return Claim(
            _tx_hashes([result]),
            refusal=_explained("It failed the relay's simulation.") if dropped else None,
            in_hand=status in ("PROCESSING", "PROCESSED"),
        )


def _tx_hashes(entries: Sequence[Any]) -> list[str]:
    named = (str(entry.get("txHash")).lower() for entry in entries if isinstance(entry, dict))
    return list(dict.fromkeys(text for text in named if re.fullmatch("0x[0-9a-f]{64}", text)))


def _explained(said: str) -> BorosError | None:
    """None for a complaint about the nonce, which is what a call that has landed also gets."""
    said = one_line(said)
    if "batch aborted" in said.lower():
        return _ABORTED
    known = explained(said)
    # The contract's complaint can come as a bare selector.
    if "nonce" in (known.name if isinstance(known, Revert) else said).lower():
        return None
    return known or BorosError(
        "RELAY_REFUSED",
        "Boros's relay refused the call.",
        hint="See details.upstream and agent_status. To get out without it, use emergency_exit.",
        upstream=said,
    )
