"""A guarded account's hot key on the chain: its nonce and ETH, and what a transaction offers."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.guard import Guard
from boros_mcp.protocol.ids import to_hex
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.signing import AgentIdentity
from boros_mcp.venue.chain import Chain, Head
from boros_mcp.venue.rpc import Attempt, Request

TAG_BYTES = 8
_NEVER = 2**64 - 1
_LOWEST_FEE = 2 * 10**7  # Wei. A development chain's base fee is 0, which nothing could outbid.


class HotKeyState(NamedTuple):
    head: Head
    sent: int  # How many of its transactions are in blocks, which is also the next nonce.
    balance: int  # Wei, as are all fees here.
    gas: int | Revert | None  # What the calls take, with Arbitrum's fee for data, if any are given.


class Bid(NamedTuple):
    """Arbitrum charges the base fee for the gas that is used, whatever more is offered."""

    nonce: int
    gas_limit: int
    max_fee: int
    tip: int

    @classmethod
    def of(cls, state: HotKeyState, nonce: int, rivals: Sequence[Bid]) -> Self:
        """`rivals` have the same nonce. A node that holds one gives it up only for more."""
        # By the time that it lands, an order may cross more of the book.
        gas_limit = state.gas * 3 // 2 if isinstance(state.gas, int) else 0
        base_fee = max(state.head.base_fee, _LOWEST_FEE)
        tip = max((2 * rival.tip + 1 for rival in rivals), default=0)
        wanted = max([2 * base_fee, *(rival.max_fee * 9 // 8 for rival in rivals)])
        # The last of the ETH must still be able to pay for a way out.
        max_fee = max(base_fee, min(wanted, state.balance // max(1, gas_limit)))
        return cls(nonce, gas_limit, max_fee, min(tip, max_fee))

    @property
    def most_paid(self) -> int:
        return self.gas_limit * self.max_fee


def addressed(
    key: AgentIdentity, calls: Sequence[Call], deadline: int, tag: bytes
) -> tuple[str, bytes]:
    """A transaction's target and data. With no calls it goes to the key, and only uses a nonce.

    The guard ignores the tag. It keeps two actions with the same calls from sharing a hash.
    """
    if not (calls and key.module):
        return key.agent, tag
    return key.module, Guard(key.module).execute([call.data for call in calls], deadline).data + tag


def sent_by(agent: str, block: int | None = None) -> Request:
    return "eth_getTransactionCount", [agent, "latest" if block is None else hex(block)]


async def read_hot_key(
    chain: Chain, key: AgentIdentity, calls: Sequence[Call] | None = None
) -> HotKeyState:
    """The estimate runs the guard, so it is also the guard's verdict on the calls."""
    requests = [sent_by(key.agent), ("eth_getBalance", [key.agent, "latest"])]
    if calls is not None:
        target, data = addressed(key, calls, _NEVER, b"\xff" * TAG_BYTES)
        asked = {"from": key.agent, "to": target, "data": to_hex(data)}
        requests.append(Attempt("eth_estimateGas", [asked]))
    head, (sent, balance, *estimate) = await chain.ask(*requests)
    gas = next(iter(estimate), None)
    if isinstance(gas, BorosError) and not isinstance(gas, Revert):
        # A node gives no data for a revert without a reason, such as for want of gas.
        if "revert" not in gas.details.get("upstream", "").lower():
            raise gas
        gas = Revert("0x")
    return HotKeyState(head, sent, balance, gas)


async def last_nonce(chain: Chain, key: AgentIdentity) -> int:
    """Of an agent, the Router's. Of a hot key, the number of its transactions."""
    if key.module:
        return int((await chain.ask(sent_by(key.agent)))[1][0])
    return int((await chain.read(chain.contracts.router("signerNonce", key.agent)))[0])
