"""Delivers signed calls to Boros's relay. What it answers is a claim, and never proof."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, Self

from pydantic import ValidationError

from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import to_hex
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.rpc_results import Hash
from boros_mcp.protocol.units import Usd
from boros_mcp.venue.api.client import Api, ApiRefused, ApiUnavailable
from boros_mcp.venue.api.indexer import gas_balance
from boros_mcp.venue.api.records import Record, parsed
from boros_mcp.venue.api.refusals import explained, one_line
from boros_mcp.venue.best_effort import if_available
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


class Signed(Protocol):
    account: str
    connection_id: str
    nonce: int
    signature: str
    calldata: str


class _Entry(Record):
    """What the relay says of one call."""

    tx_hash: Hash | Literal[""] | None = None
    status: str | None = None
    error: str | None = None

    @classmethod
    def of(cls, said: object) -> Self:
        """A malformed one claims nothing, and takes nothing from the others."""
        try:
            return cls.model_validate(said)
        except ValidationError:
            return cls()


class _Trace(Record):
    submission_status: str
    result: object = None


class Relay:
    def __init__(self, api: Api) -> None:
        self._api = api

    async def reserve(self, *, urgent: bool) -> None:
        """Pays for one `send`. It comes before signing, so an empty budget signs nothing."""
        await self._api.budget.take(COMPUTE_UNITS, urgent=urgent)

    async def send(self, agent: str, calls: Sequence[Signed], *, atomic: bool) -> Claim:
        datas = [
            {
                "agent": agent,
                "message": {
                    "account": call.account,
                    "connectionId": call.connection_id,
                    "nonce": str(call.nonce),
                },
                "signature": call.signature,
                "calldata": call.calldata,
            }
            for call in calls
        ]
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
        entries = [*map(_Entry.of, answer)] if isinstance(answer, list) else []
        errors = {
            position: cause
            for position, entry in enumerate(entries[: len(datas)])
            if (entry.error or entry.status == "reverted")
            and (cause := _explained(entry.error or ""))
        }
        hashes = _tx_hashes(entries)
        if errors and body["requireSuccess"] and not hashes:
            errors = dict.fromkeys(range(len(entries), len(datas)), _ABORTED) | errors
        return Claim(hashes, errors, in_hand=bool(hashes))

    async def gas_balance(self, owner: str) -> Usd | None:
        return await if_available(gas_balance(self._api, owner))

    async def trace(self, agent: str, nonce: int) -> Claim:
        try:
            body = {"agent": agent, "nonce": str(nonce)}
            trace = parsed(_Trace, await self._api.post("send-txs/trace", body, cost=COMPUTE_UNITS))
        except BorosError:
            return Claim()
        dropped = trace.submission_status == "PROCESSED" and not trace.result
        return Claim(
            _tx_hashes([_Entry.of(trace.result)]),
            refusal=_explained("It failed the relay's simulation.") if dropped else None,
            in_hand=trace.submission_status in ("PROCESSING", "PROCESSED"),
        )


async def relay_approval(api: Api, calldata: bytes) -> None:
    """Has Boros send an agent's approval. After ApiUnavailable it may have been sent."""
    body = {"approveAgentCalldata": to_hex(calldata)}
    await api.post("send-txs/approve", body, cost=COMPUTE_UNITS)


def _tx_hashes(entries: Sequence[_Entry]) -> list[str]:
    return list(dict.fromkeys(entry.tx_hash for entry in entries if entry.tx_hash))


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
