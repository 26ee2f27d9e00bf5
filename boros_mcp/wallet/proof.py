"""The event that proves a wallet action, and the search for it."""

from collections.abc import Sequence
from typing import Any, Self

from pydantic import BaseModel

from boros_mcp.protocol.abi import GUARD, TOKEN, Entry
from boros_mcp.protocol.events import Event, decode_logs
from boros_mcp.protocol.ids import to_hex
from boros_mcp.protocol.rpc_results import Log
from boros_mcp.venue.chain import Chain
from boros_mcp.wallet.facts import Facts

# Each search goes over the last blocks again, in case they were replaced.
_OVERLAP = 40
_ALSO = (GUARD, TOKEN)


def events_in(logs: Sequence[Log]) -> list[Event]:
    """All that can prove a wallet action."""
    return decode_logs(logs, *_ALSO)


def _texts(value: Any) -> list[str]:
    if isinstance(value, list | tuple):
        return [text for item in value for text in _texts(item)]
    return [to_hex(value) if isinstance(value, bytes) else str(value)]


class ExpectedEvent(BaseModel):
    """Names the account in the event, never the sender, which a contract wallet is not."""

    emitter: str
    name: str
    topic: str
    # For each argument, the values that will do.
    args: dict[str, list[str]]
    from_block: int = 0

    @classmethod
    def of(cls, emitter: str, event: Entry, **args: Any) -> Self:
        accepted = {name: _texts(value) for name, value in args.items()}
        return cls(emitter=emitter, name=event.name, topic=to_hex(event.topic), args=accepted)

    def is_of_kind(self, event: Event) -> bool:
        return (event.emitter, event.name) == (self.emitter, self.name)

    def fits(self, event: Event) -> bool:
        return (
            self.is_of_kind(event)
            and event.block >= self.from_block
            and all(set(_texts(event.args[name])) & set(self.args[name]) for name in self.args)
        )

    async def search(self, chain: Chain, head: int) -> Sequence[Event]:
        """Needs no transaction hash, so it also finds a transaction that was sped up."""
        # Without its sender, a token's transfers would be far too many to read.
        senders = ["0x" + each[2:].zfill(64) for each in self.args.get("from", ())]
        events = await chain.events(
            [self.emitter], [self.topic, *senders], self.from_block, head, *_ALSO
        )
        found = [event for event in events if self.fits(event)]
        self.from_block = max(self.from_block, min([head - _OVERLAP, *(e.block for e in found)]))
        return found


class Landing(BaseModel):
    """The transaction that proved an action."""

    proof: ExpectedEvent
    tx_hash: str
    block: int
    facts: Facts  # What there is to say of the action if it is undone.

    @classmethod
    def of(cls, proof: ExpectedEvent, event: Event, facts: Facts) -> Self:
        return cls(proof=proof, tx_hash=event.tx_hash, block=event.block, facts=facts)

    async def stands(self, chain: Chain) -> bool | None:
        """None where the node cannot say: it may lag, or have dropped old receipts."""
        _, (receipt, block) = await chain.ask(
            ("eth_getTransactionReceipt", [self.tx_hash]),
            ("eth_getBlockByNumber", [hex(self.block), False]),
        )
        if not receipt:
            return None if not block or self.tx_hash in block.transactions else False
        self.block = receipt.block
        in_any_block = self.proof.model_copy(update={"from_block": 0})
        return any(map(in_any_block.fits, events_in(receipt.logs)))
