"""Follows a transaction from the moment that the wallet is asked for it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from boros_mcp.protocol import rpc_results
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.clock import Moment
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.events import Event, decode_logs
from boros_mcp.protocol.ids import from_hex, to_hex
from boros_mcp.protocol.units import about
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.rpc import Request
from boros_mcp.wallet.proof import ExpectedEvent
from boros_mcp.wallet.task import Transaction

RELAY_SECONDS = 30
# Behind a load balancer, the nonce can come from a later block than the logs.
_LOGS_LAG_SECONDS = 3
_DELEGATED = "0xef0100"  # EIP-7702: an ordinary account that has code.


def sent_by(account: str, call: Call) -> dict[str, str]:
    return {"from": account, "to": call.target, "data": to_hex(call.data)}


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
    transaction: Transaction | None = None
    # None for a contract wallet or the relay, whose transactions another account sends.
    nonce: int | None = None
    tx_hash: str | None = None
    began: Moment = field(default_factory=Moment.now)
    _nonce_spent: Moment | None = None

    @classmethod
    async def prepare(cls, chain: Chain, account: str, transaction: Transaction) -> Self:
        """Raises if the transaction would revert, or the wallet cannot pay for it."""
        head, (code, nonce, balance, price, gas) = await chain.ask(
            ("eth_getCode", [account, "latest"]),
            ("eth_getTransactionCount", [account, "pending"]),
            ("eth_getBalance", [account, "latest"]),
            ("eth_gasPrice", []),
            ("eth_estimateGas", [sent_by(account, transaction.call)]),
        )
        fee = gas * price
        # An account with code may have its gas paid by someone else.
        if code == "0x" and balance < fee:
            raise BorosError(
                "INSUFFICIENT_GAS",
                f"The network fee is about {about(fee, 'ETH')}, and this wallet holds "
                f"{about(balance, 'ETH')} on {chain.network.name}.",
                hint="Send it a little ETH, then try again.",
            )
        sends_itself = code == "0x" or code.startswith(_DELEGATED)
        own_nonce = nonce if sends_itself else None
        proof = transaction.proof
        if proof:
            proof.from_block = head.number + 1
        if sends_itself and not transaction.gas:
            # Some wallets use the bare estimate, which falls short once the state has moved.
            transaction = replace(transaction, gas=gas * 3 // 2)
        return cls(account, transaction.step, proof, head.number + 1, transaction, own_nonce)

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

    def request(self, chain_id: int, nonce: int | None) -> dict[str, Any]:
        assert self.transaction
        fields = sent_by(self.account, self.transaction.call)
        fields |= {"value": "0x0", "chainId": hex(chain_id)}
        if gas := self.transaction.gas:
            fields["gas"] = hex(gas)
        if nonce is not None:
            fields["nonce"] = hex(nonce)
        return {"method": "eth_sendTransaction", "params": [fields]}

    async def look(
        self, chain: Chain, claim: Callable[[Event], bool]
    ) -> Event | Prepared | Mined | Replaced | None:
        """`claim` takes an event for this action alone, or says that another has it."""
        requests: list[Request] = [("eth_getTransactionCount", [self.account, "latest"])]
        if self.tx_hash:
            requests += [
                ("eth_getTransactionByHash", [self.tx_hash]),
                ("eth_getTransactionReceipt", [self.tx_hash]),
            ]
        head, (count, *named) = await chain.ask(*requests)
        sent, receipt = named or (None, None)
        is_new = receipt is not None and receipt.block >= self.first_block
        events = decode_logs(receipt.logs) if receipt and is_new else []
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
        if not self.tx_hash or self.nonce is None or count <= self.nonce:
            self._nonce_spent = None
        elif self._nonce_spent is None:
            self._nonce_spent = Moment.now()
        elif self._nonce_spent.age > _LOGS_LAG_SECONDS:
            return Replaced()
        return None

    def _is_ours(self, sent: rpc_results.Transaction) -> bool:
        call = self.transaction.call if self.transaction else None
        found = (sent.sender, sent.to, from_hex(sent.input))
        return call is not None and found == (self.account, call.target, call.data)
