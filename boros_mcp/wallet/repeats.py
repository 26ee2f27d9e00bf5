"""Counts how often a transfer took place, once its wallet has been asked more than once.

MetaMask ignores the nonce that a page gives, so its owner can confirm every prompt.
"""

from collections.abc import Callable
from dataclasses import replace

from pydantic import BaseModel

from boros_mcp.protocol.events import Event
from boros_mcp.protocol.units import Cash, quantity
from boros_mcp.venue.chain import Chain
from boros_mcp.wallet import failures
from boros_mcp.wallet.facts import Facts
from boros_mcp.wallet.proof import ExpectedEvent
from boros_mcp.wallet.task import Ending

_STILL_OPEN = (
    "The wallet was asked more than once, and may still hold a request. Reject it there: "
    "confirming it could move the funds again."
)


class Repeats(BaseModel):
    proof: ExpectedEvent
    asked: int  # The requests that the wallet has not turned down.
    landed: tuple[tuple[str, int], ...] = ()  # Each event's transaction and log index.

    @property
    def is_open(self) -> bool:
        return len(self.landed) < self.asked

    def count(self, event: Event) -> None:
        if not self._has(event):
            self.landed += ((event.tx_hash, event.log_index),)

    async def look(self, chain: Chain, claim: Callable[[Event], bool]) -> Event | None:
        """The latest event that was not counted before."""
        latest = None
        for event in await self.proof.search(chain, (await chain.head()).number):
            if self.is_open and not self._has(event) and claim(event):
                chain.note_receipt(event.block)
                self.count(latest := event)
        return latest

    def report(self, success: Ending, request: Facts) -> Ending:
        """What is to be said in place of a plain success."""
        facts = success.facts
        if self.is_open:
            facts |= Facts(warnings=(*facts.warnings, _STILL_OPEN))
        if (times := len(self.landed)) < 2:
            return replace(success, facts=facts)
        assert request.human_amount and request.symbol
        moved = Cash(request.human_amount * times)
        facts |= Facts(moved_amount=moved, tx_hashes=tuple(tx for tx, _ in self.landed))
        ending = failures.repeated(
            times, quantity(moved, request.symbol), quantity(request.human_amount, request.symbol)
        )
        text = f"{ending.text} {success.text}".strip()
        return replace(ending, text=text, facts=facts, sections=success.sections)

    def _has(self, event: Event) -> bool:
        return (event.tx_hash, event.log_index) in self.landed
