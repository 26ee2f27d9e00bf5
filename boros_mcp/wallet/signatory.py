"""How the connected wallet acts as the account: as itself, as a Safe, or as a Safe's signer.

A task says which calls the account must make. They become a wallet's request here alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from boros_mcp.protocol import safe
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import to_hex
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.safes import SafeState, read_safe
from boros_mcp.wallet.task import Transaction

_LONGEST_QUEUE = 50


class NeedsMoreSigners(BorosError):
    def __init__(self, threshold: int) -> None:
        super().__init__(
            "WRONG_ACCOUNT",
            f"This Safe needs {threshold} signatures, and your wallet gives one.",
            hint="Choose the Safe itself as the account, in a wallet that can, such as Rabby.",
        )


def not_the_owner() -> BorosError:
    message = "This is not the owner's wallet."
    return BorosError("WRONG_ACCOUNT", message, hint="Switch accounts, then try again.")


def _fields(call: Call | safe.Transaction) -> dict[str, str]:
    call = safe.Transaction.of(call) if isinstance(call, Call) else call
    return {"to": call.to, "data": to_hex(call.data), "value": hex(call.value)}


def sent_by(account: str, call: Call | safe.Transaction) -> dict[str, str]:
    return {"from": account, **_fields(call)}


@dataclass(frozen=True)
class Prompt:
    """One request of the wallet. Several calls are a Safe's batch."""

    transaction: Transaction
    sender: str
    calls: Sequence[safe.Transaction]
    is_wrapped: bool = False  # In a call to the Safe, by one of its signers.

    def request(self, chain_id: int, nonce: int | None) -> dict[str, Any]:
        fields: dict[str, Any] = {"from": self.sender, "chainId": hex(chain_id)}
        if len(self.calls) > 1:  # EIP-5792
            fields |= {"version": "2.0.0", "atomicRequired": True}
            fields["calls"] = list(map(_fields, self.calls))
            return {"method": "wallet_sendCalls", "params": [fields]}
        fields |= _fields(self.calls[0])
        if gas := self.transaction.gas:
            fields["gas"] = hex(gas)
        if nonce is not None:
            fields["nonce"] = hex(nonce)
        return {"method": "eth_sendTransaction", "params": [fields]}

    def place_in_queue(self, chain_id: int, safe_tx_hash: str, first: int) -> int | None:
        """The Safe's nonce at which its app proposed this, if the hash is of that proposal."""
        whole = safe.batch(self.calls)
        for nonce in range(first, first + _LONGEST_QUEUE):
            for gas in {0, self.transaction.gas or 0}:
                if safe.proposal_hash(chain_id, self.sender, whole, gas, nonce) == safe_tx_hash:
                    return nonce
        return None


@dataclass(frozen=True)
class Signatory:
    wallet: str
    account: str
    safe: SafeState | None

    @classmethod
    async def read(cls, chain: Chain, wallet: str, account: str) -> Self:
        """Raises unless the wallet can act as the account."""
        found = await read_safe(chain, account)
        if wallet == account or (found and wallet in found.signers):
            return cls(wallet, account, found)
        if found and wallet in found.owners:
            raise NeedsMoreSigners(found.threshold)
        raise not_the_owner()

    @property
    def is_signer(self) -> bool:
        return self.wallet != self.account

    @property
    def is_safe(self) -> bool:
        """The wallet is a Safe, whose signers may take their time."""
        return self.safe is not None and not self.is_signer

    def prompt(self, asked: Transaction, *, batches: bool) -> Prompt:
        """As much of `asked` as one request can carry. `batches` is what the wallet says it can."""
        steps = [*asked.after, asked]
        own = next((step for step in steps if step.is_wallets_own), None)
        if own or not (self.is_signer or (self.is_safe and batches)):
            first = replace(own or steps[0], after=())
            return Prompt(first, self.wallet, [first.plain])
        calls = [step.plain for step in steps]
        if not self.is_signer:
            return Prompt(asked, self.wallet, calls)
        call = safe.execution(self.account, safe.batch(calls), safe.senders_signature(self.wallet))
        # Ether that the Safe passes on comes with the call.
        wrapped = safe.Transaction.of(call, sum(each.value for each in calls))
        return Prompt(asked, self.wallet, [wrapped], is_wrapped=True)
