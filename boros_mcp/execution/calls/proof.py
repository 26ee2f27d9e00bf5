"""Establishes from the chain what became of signed calls."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy

from boros_mcp.execution.calls import late_fills
from boros_mcp.execution.records import Action, SignedCall
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.rpc_results import Block
from boros_mcp.venue.chain import Chain, Head
from boros_mcp.venue.rpc import RpcRefused, RpcUnavailable

_BLOCKS_PER_SEARCH = 5_000
_SEARCHES_PER_PASS = 20
# How long a call that must have run is looked for, before it is left as unknown for good.
_SEARCH_SECONDS = 600
# These succeed without any event when there is nothing to cancel or to enter.
_MAY_LEAVE_NO_EVENT = ("bulkCancels", "enterExitMarkets")

NEVER_LANDED = BorosError(
    "NOT_EXECUTED",
    "The call did not take effect, and no longer can.",
    hint="It is safe to send it again.",
)


class Prover(ABC):
    """Changes actions in memory. The caller holds the trading lock and records them."""

    def __init__(self, chain: Chain) -> None:
        self._chain = chain

    @abstractmethod
    async def _standings(self, actions: Sequence[Action], block: int) -> list[tuple[int, int]]:
        """By action, its key's last nonce at that block, and the time from which it is void."""

    @abstractmethod
    async def _search_blocks(self, action: Action, first: int, last: int) -> None:
        """Takes up any transaction in these blocks in which the action's calls succeeded."""

    async def finalize(self, action: Action) -> None:
        await late_fills.finalize(self._chain, action)

    async def settle(self, actions: Sequence[Action]) -> Head:
        """Needs no hash: the nonce says whether a call can still land, and logs whether it did."""
        head = await self._chain.head()
        # At a fixed block, so that the nonce and the logs are of the same chain state.
        standings = await self._standings(actions, head.number)
        for action, (nonce, expiry) in zip(actions, standings, strict=True):
            if not open_calls(action) or await self._decide(action, head, nonce, expiry):
                await self.finalize(action)
        return head

    async def _decide(self, action: Action, head: Head, nonce: int, expiry: int) -> bool:
        """Whether nothing more can be learned of the action's calls."""
        pending = open_calls(action)
        if nonce < pending[0].nonce:
            action.searched_to_block, action.decided_by_block = head.number, None
        if action.decided_by_block is None and (nonce >= pending[-1].nonce or expiry <= head.time):
            # A node may have answered from a block that it was mining, so the search goes that far.
            newest = max(head, await self._chain.head(), key=lambda each: each.number)
            action.decided_by_block, action.decided_by_hash = newest.number, newest.hash
        last = action.decided_by_block or head.number
        # A fence may leave no event to find, and what became of it changes nothing.
        searched = (action.is_fence and not action.top_up) or await self._search(action, last)
        if not open_calls(action):
            return True
        return searched and action.decided_by_block is not None and _conclude(action, head)

    async def recheck(self, actions: Sequence[Action]) -> tuple[Head, list[Action]]:
        """Compares block hashes, and gives the final actions that are now closed or open again."""
        numbers = sorted({number for action in actions for number, _ in _evidence(action)})
        requests = [("eth_getBlockByNumber", [hex(number), False]) for number in numbers]
        (head, blocks), settled_to = await asyncio.gather(
            self._chain.ask(*requests), self._finalized_block()
        )
        found = {n: block for n, block in zip(numbers, blocks, strict=True) if block}
        changed = []
        for action in actions:
            own = _evidence(action)
            # A block that this node lacks is no evidence: a load-balanced RPC often lags.
            if any(n in found and not _stands(action, seen, found[n]) for n, seen in own):
                _reopen(action)
            elif max([action.decided_by_block or 0, *(number for number, _ in own)]) <= settled_to:
                action.stage = "closed"
            else:
                continue
            changed.append(action)
        return head, changed

    async def _finalized_block(self) -> int:
        # Asked apart, because a Nitro node that knows of none answers with an error.
        with suppress(RpcRefused):
            (block,) = await self._chain.rpc.ask(("eth_getBlockByNumber", ["finalized", False]))
            return int(block.number) if block else -1
        return -1

    async def _search(self, action: Action, last: int) -> bool:
        """Whether the blocks up to `last` have been searched."""
        for _ in range(_SEARCHES_PER_PASS):
            if action.searched_to_block >= last or not open_calls(action):
                return True
            # Progress is kept between searches, so each must fit a provider's narrow ranges.
            span = min(_BLOCKS_PER_SEARCH, 20 * self._chain.log_span)
            end = min(last, action.searched_to_block + span)
            await self._search_blocks(action, action.searched_to_block + 1, end)
            action.searched_to_block = end
        return False

    def _adopt(self, action: Action, read_receipt: Callable[[Action], None]) -> None:
        """All or nothing, so that a malformed receipt leaves the action as it was."""
        calls, legs = [*map(copy, action.calls)], [*map(copy, action.legs)]
        try:
            read_receipt(action.model_copy(update={"calls": calls, "legs": legs}))
        except AttributeError, KeyError, TypeError, ValueError:
            raise RpcUnavailable("a receipt is malformed") from None
        action.calls, action.legs = calls, legs
        self._chain.note_receipt(max((c.mined_in.block for c in calls if c.mined_in), default=0))


def open_calls(action: Action) -> list[SignedCall]:
    return [call for call in action.calls if not call.has_landed]


def _evidence(action: Action) -> list[tuple[int, str]]:
    """The blocks that an outcome rests on. For a call with no receipt, the one that ended it."""
    blocks = [(c.mined_in.block, c.mined_in.block_hash) for c in action.calls if c.mined_in]
    if len(blocks) < len(action.calls) and action.decided_by_block and action.decided_by_hash:
        blocks.append((action.decided_by_block, action.decided_by_hash))
    return blocks


def _stands(action: Action, seen: str, block: Block) -> bool:
    # Arbitrum's sequencer can give a receipt before its block is sealed, with zeros for the hash.
    if action.tx and not int(seen, 16):
        return action.tx.hash in block.transactions
    return block.hash == seen


def _conclude(action: Action, head: Head) -> bool:
    for call in open_calls(action):
        silent = action.is_fence or call.function in _MAY_LEAVE_NO_EVENT
        if call.executed and silent and not call.in_unreadable_tx:
            call.status, call.error = "succeeded", None
        elif call.executed or call.in_unreadable_tx:
            call.status = "unknown"
        else:
            call.status, call.error = "failed", call.error or NEVER_LANDED.problem
    if action.status == "unknown" and head.time - action.at < _SEARCH_SECONDS:
        action.searched_to_block, action.decided_by_block = action.signed_at_block, None
        return False
    return True


def _reopen(action: Action) -> None:
    for call in action.calls:
        call.status, call.proof, call.executed = "unknown", None, False
        call.effects, call.cancelled, call.reverted_in = None, [], None
    if action.tx:
        action.tx.paid = 0
    action.stage, action.after = "open", None
    action.searched_to_block, action.decided_by_block = action.signed_at_block, None
