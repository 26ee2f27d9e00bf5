"""Switches for the relay. Those named `next` apply to the next submission of agent calls."""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from boros_mcp.sandbox.api import relay
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.errors import ApiError
from boros_mcp.sandbox.api.relay import (
    SignedCall,
    Submission,
    Trace,
    admit,
    broadcast,
    call_statuses,
    deliver,
    mark,
    send,
)
from boros_mcp.sandbox.api.routes import Json
from tests.support.faults.api import ApiFaults

_BULK_CALLS = "/v1/send-txs/bulk-calls"


@dataclass
class _Mischief:
    """Applies to one submission."""

    hold: bool = False
    omit: int | None = None
    merge_before: Sequence[SignedCall] = ()
    merge_after: Sequence[SignedCall] = ()
    before_broadcast: Callable[[], Awaitable[object]] | None = None
    after_broadcast: Callable[[], Awaitable[object]] | None = None


class RelayFaults:
    def __init__(self, ctx: Context, api: ApiFaults) -> None:
        self._ctx = ctx
        self._api = api
        self._under_way: dict[int, _Mischief] = {}
        self.clear()

    def clear(self) -> None:
        self._next = _Mischief()
        self._refused: set[str] = set()
        self._gas_refusal_spends_nonces = False
        self.held: list[Callable[[], Awaitable[list[Json]]]] = []

    def installed(self):
        """Wraps the three stages of the sandbox's relay, which has no switches of its own."""
        return patch.multiple(relay, admit=self._admit, deliver=self._deliver, send=self._send)

    @property
    def submissions(self) -> list[Json]:
        """The body of every submission that arrived, oldest first, however it was answered."""
        return [json.loads(body) for path, body in self._api.requests if path == _BULK_CALLS]

    def drop_next_reply(self, times: int = 1) -> None:
        """The calls are sent, and the connection closes."""
        self._api.drop(_BULK_CALLS, times=times, after=True)

    def drop_next_request(self, times: int = 1) -> None:
        """The connection closes before the relay has seen anything."""
        self._api.drop(_BULK_CALLS, times=times)

    def hang_next_reply(self) -> None:
        """The calls are sent, and the client is left to time out."""
        self._api.hang(_BULK_CALLS, times=1, after=True)

    def fail_next(
        self, status: int = 502, body: Any = None, *, after_broadcast: bool = False, times: int = 1
    ) -> None:
        self._api.fail(_BULK_CALLS, status, body, times=times, after=after_broadcast)

    def garble_next(self, *, after_broadcast: bool = False, times: int = 1) -> None:
        self.fail_next(201, "<html>It works!", after_broadcast=after_broadcast, times=times)

    def throttle_next(self, times: int = 1) -> None:
        self._api.throttle(_BULK_CALLS, times=times)

    def rewrite_next_reply(self, lie: Callable[[list[Json]], Any]) -> None:
        self._api.rewrite(_BULK_CALLS, lie, times=1)

    def shorten_next_reply(self, keep: int = 1) -> None:
        self.rewrite_next_reply(lambda entries: entries[:keep])

    def name_hash_next(self, tx_hash: str) -> None:
        """The calls are sent, but the reply names another transaction."""
        self.rewrite_next_reply(lambda entries: [each | {"txHash": tx_hash} for each in entries])

    def pretend_next(self, tx_hash: str, calls: int = 1) -> None:
        """Nothing is sent, yet the reply claims success in `tx_hash`."""
        claims = [{"txHash": tx_hash, "status": "success", "index": i} for i in range(calls)]
        self.fail_next(201, claims)

    def forget_traces(self) -> None:
        unseen = {"submissionStatus": "HAVENT_SEEN", "nonceStatus": "HAVENT_SEEN"}
        self._api.rewrite("/v1/send-txs/trace", lambda _: unseen)

    def refuse(self, function: str) -> None:
        """From now on, a submission that calls this Router function gets a 400."""
        self._refused.add(function)

    def spend_nonces_on_gas_refusal(self) -> None:
        """Boros does not say whether it notes a submission's nonces before it checks its gas."""
        self._gas_refusal_spends_nonces = True

    def merge_next(self, before: Sequence[SignedCall], after: Sequence[SignedCall] = ()) -> None:
        """Other signers' calls share the transaction."""
        self._next.merge_before = before
        self._next.merge_after = after

    def omit_next_call(self, index: int) -> None:
        """That call is left out of the transaction, and its entry in the reply is empty."""
        self._next.omit = index

    def before_next_broadcast(self, change: Callable[[], Awaitable[object]]) -> None:
        """Runs `change` between the relay's simulation and its transaction."""
        self._next.before_broadcast = change

    def after_next_broadcast(self, change: Callable[[], Awaitable[object]]) -> None:
        self._next.after_broadcast = change

    def hold_next(self) -> None:
        """Answers 504 and keeps the calls, traced as PROCESSING, until `release`."""
        self._next.hold = True

    async def release(self) -> list[Json]:
        """Sends the oldest held submission, and returns what the relay would have answered."""
        return await self.held.pop(0)()

    async def replay(self, index: int = -1) -> list[Json]:
        """Sends an earlier submission straight to the chain, and returns each call's status."""
        calls = [call.encode() for call in Submission(**self.submissions[index]).datas]
        receipt = await broadcast(self._ctx, calls, require_success=False)
        return await call_statuses(self._ctx, receipt, len(calls))

    async def _admit(self, ctx, calls):
        if any(call.action in self._refused for call in calls):
            raise ApiError.plain(400, "Calldata is not allowed")
        try:
            await admit(ctx, calls)
        except ApiError as error:
            if self._gas_refusal_spends_nonces and "Insufficient gas" in str(error.body):
                mark(ctx, calls, Trace(status="PROCESSED"))
            raise

    async def _deliver(self, ctx, submission, errors):
        mischief, self._next = self._next, _Mischief()

        async def spoilt(errors):
            omitted = {mischief.omit} & set(range(len(submission.datas))) - set(errors)
            self._under_way[id(submission)] = mischief
            try:
                entries = await deliver(ctx, submission, errors | dict.fromkeys(omitted, ""))
            finally:
                del self._under_way[id(submission)]
            return [{} if i in omitted else entry for i, entry in enumerate(entries)]

        if mischief.hold:
            self.held.append(lambda: spoilt({}))
            raise ApiError.plain(504, "Gateway Timeout")
        return await spoilt(errors)

    async def _send(self, ctx, submission, calls):
        mischief = self._under_way[id(submission)]
        if mischief.before_broadcast:
            await mischief.before_broadcast()
        merged = [*mischief.merge_before, *calls, *mischief.merge_after]
        entries = await send(ctx, submission, merged)
        if mischief.after_broadcast:
            await mischief.after_broadcast()
        return entries[len(mischief.merge_before) :][: len(calls)]
