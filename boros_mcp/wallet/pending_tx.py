"""Follows a transaction from the moment that the wallet is asked for it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from boros_mcp.protocol import rpc_results
from boros_mcp.protocol.clock import Moment
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.ids import from_hex
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.units import about
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.rpc import Request
from boros_mcp.venue.safes import SafeState, read_safe, sends_itself
from boros_mcp.wallet.proof import ExpectedEvent, events_in
from boros_mcp.wallet.signatory import Prompt, Signatory, sent_by
from boros_mcp.wallet.task import Transaction

RELAY_SECONDS = 30
# Behind a load balancer, the nonce can come from a later block than the logs.
_LOGS_LAG_SECONDS = 3


class Mined(NamedTuple):
    """The transaction that the page named is in a block, and did not do what was asked."""

    is_ours: bool
    reverted: bool
    events: list[Event]


class Replaced:
    """The account's nonce went to another transaction, as when a wallet cancels one."""


class Prepared:
    """A preparatory transaction has had its effect."""


@dataclass
class PendingTx:
    account: str
    step: str
    proof: ExpectedEvent | None
    first_block: int
    prompt: Prompt | None = None
    # None for a contract wallet or the relay, whose transactions another account sends.
    nonce: int | None = None
    tx_hash: str | None = None
    began: Moment = field(default_factory=Moment.now)
    safe: SafeState | None = None  # As it was, if the wallet is a Safe.
    _nonce_spent: Moment | None = None

    @classmethod
    async def prepare(cls, chain: Chain, signatory: Signatory, prompt: Prompt) -> Self:
        """Raises if the transaction would revert, or the wallet cannot pay for it."""
        sender, transaction = prompt.sender, prompt.transaction
        reads: list[Request] = [
            ("eth_getCode", [sender, "latest"]),
            ("eth_getTransactionCount", [sender, "pending"]),
            ("eth_getBalance", [sender, "latest"]),
            ("eth_gasPrice", []),
        ]
        if value := sum(call.value for call in prompt.calls):
            # A node that is asked to estimate this would only refuse.
            _require_ether(chain, "This sends", value, (await chain.ask(reads[2]))[1][0])
        try:
            estimate = ("eth_estimateGas", [sent_by(sender, prompt.calls[0])])
            head, (code, nonce, balance, price, gas) = await chain.ask(*reads, estimate)
        except Revert:
            if prompt.is_wrapped and not transaction.after:  # A Safe hides Boros's reason.
                await chain.ask(("eth_estimateGas", [sent_by(signatory.account, transaction.call)]))
            raise
        # An account with code may have its gas paid by someone else.
        if code == "0x":
            cost = "With the network fee, this takes" if value else "The network fee is"
            _require_ether(chain, cost, gas * price + value, balance)
        if proof := transaction.proof:
            proof.from_block = head.number + 1
        if sends_itself(code) and (prompt.is_wrapped or not transaction.gas):
            # Some wallets use the bare estimate, which falls short once the state has moved.
            gas = gas * 3 // 2 + (transaction.gas or 0)
            prompt = replace(prompt, transaction=replace(transaction, gas=gas))
        own_nonce = nonce if sends_itself(code) else None
        pending = cls(
            signatory.account, transaction.step, proof, head.number + 1, prompt, own_nonce
        )
        pending.safe = signatory.safe if signatory.is_safe else None
        return pending

    @property
    def transaction(self) -> Transaction | None:
        return self.prompt.transaction if self.prompt else None

    @property
    def is_proposal(self) -> bool:
        return self.transaction is not None and self.nonce is None

    @property
    def is_last(self) -> bool:
        """A preparatory transaction can carry the proof of an earlier request, too."""
        return self.transaction is None or self.transaction.proof is not None

    @property
    def is_overdue(self) -> bool:
        return self.transaction is None and self.began.age > RELAY_SECONDS

    async def look(
        self, chain: Chain, claim: Callable[[Event], bool]
    ) -> Event | Prepared | Mined | Replaced | None:
        """`claim` takes an event for this action alone, or says that another has it."""
        sender = self.prompt.sender if self.prompt else self.account
        requests: list[Request] = [("eth_getTransactionCount", [sender, "latest"])]
        if self.tx_hash:
            requests += [
                ("eth_getTransactionByHash", [self.tx_hash]),
                ("eth_getTransactionReceipt", [self.tx_hash]),
            ]
        head, (count, *named) = await chain.ask(*requests)
        sent, receipt = named or (None, None)
        is_new = receipt is not None and receipt.block >= self.first_block
        events = events_in(receipt.logs) if receipt and is_new else []
        if proof := self.proof:
            fitting = [event for event in events if proof.fits(event)]
            for event in fitting or await proof.search(chain, head.number):
                if claim(event):
                    chain.note_receipt(event.block)
                    return event
        if self.transaction and self.transaction.until and await self.transaction.until():
            return Prepared()
        is_ours = sent is not None and self._is_ours(sent)
        if receipt:
            return Mined(is_new and is_ours, not receipt.succeeded, events)
        if sent and is_ours and self.nonce is not None:
            self.nonce = sent.nonce
        if not await self._has_lost_its_turn(chain, count):
            self._nonce_spent = None
        elif self._nonce_spent is None:
            self._nonce_spent = Moment.now()
        elif self._nonce_spent.age > _LOGS_LAG_SECONDS:
            return Replaced()
        return None

    async def _has_lost_its_turn(self, chain: Chain, count: int) -> bool:
        """A Safe's signers reject a proposal by carrying out another with its nonce."""
        if not (self.tx_hash and self.prompt):
            return False
        if self.safe is None:
            return self.nonce is not None and count > self.nonce
        now = await read_safe(chain, self.account)
        if now is None or now.nonce == self.safe.nonce:
            return False
        turn = self.prompt.place_in_queue(chain.network.chain_id, self.tx_hash, self.safe.nonce)
        return turn is not None and now.nonce > turn

    def _is_ours(self, sent: rpc_results.Transaction) -> bool:
        if self.prompt is None:
            return False
        call, found = self.prompt.calls[0], (sent.sender, sent.to, from_hex(sent.input))
        return found == (self.prompt.sender, call.to, call.data)


def _require_ether(chain: Chain, cost: str, needed: int, balance: int) -> None:
    if balance < needed:
        raise BorosError(
            "INSUFFICIENT_GAS",
            f"{cost} about {about(needed, 'ETH')}, and this wallet holds "
            f"{about(balance, 'ETH')} on {chain.network.name}.",
            hint="Send it a little ETH, then try again.",
        )
