"""Who controls a Safe, and whose signature speaks for an account."""

from typing import NamedTuple

from eth_abi.exceptions import DecodingError

from boros_mcp.protocol.abi import TOKEN
from boros_mcp.protocol.guard import Guard, GuardStatus
from boros_mcp.protocol.ids import from_hex, to_hex
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.safe import SAFE
from boros_mcp.protocol.signing import recover_signer
from boros_mcp.protocol.units import Cash
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.rpc import RpcRefused
from boros_mcp.venue.venue import Venue

_READS = ("getOwners", "getThreshold", "nonce")
_DELEGATED = "0xef0100"  # EIP-7702: an ordinary account that has code.


def sends_itself(code: str) -> bool:
    return code == "0x" or code.startswith(_DELEGATED)


class SafeState(NamedTuple):
    owners: tuple[str, ...]
    threshold: int
    nonce: int

    @property
    def signers(self) -> tuple[str, ...]:
        """The owners who can act for the Safe alone."""
        return self.owners if self.threshold == 1 else ()


async def read_safe(chain: Chain, address: str) -> SafeState | None:
    """None for an account that does not answer as a Safe does."""
    calls = [SAFE.call(address, name) for name in _READS]
    asked = [("eth_call", [{"to": address, "data": to_hex(c.data)}, "latest"]) for c in calls]
    try:
        _, (code, *answers) = await chain.ask(("eth_getCode", [address, "latest"]), *asked)
        if sends_itself(code):
            return None
        owners, threshold, nonce = (
            call.function.decode_output(from_hex(answer))
            for call, answer in zip(calls, answers, strict=True)
        )
    except DecodingError, Revert, RpcRefused:
        return None
    return SafeState(tuple(owner.lower() for owner in owners), threshold, nonce)


async def read_guard(chain: Chain, guard: Guard) -> GuardStatus | None:
    """None if it is not deployed."""
    if not await chain.code_at(guard.address):
        return None
    return GuardStatus.from_read((await chain.read(guard.status()))[0])


async def read_tokens(venue: Venue, holder: str) -> dict[int, Cash]:
    """The collaterals that an address holds outside Boros. Read some wallet's holdings first."""
    tokens = venue.holdings.token_addresses
    raw = await venue.chain.read(*(TOKEN.call(at, "balanceOf", holder) for at in tokens.values()))
    return {i: venue.holdings.scaled(i, each) for i, each in zip(tokens, raw, strict=True)}


async def is_authorised_by(chain: Chain, account: str, digest: bytes, signature: bytes) -> bool:
    """For messages that only this program checks.

    An owner who can act for a Safe alone may sign the message itself, so that the wallet shows its
    words. Through EIP-1271 it would show a hash.
    """
    if await chain.is_signed_by(account, digest, signature):
        return True
    signer = recover_signer(digest, signature)
    safe = await read_safe(chain, account) if signer else None
    return safe is not None and signer in safe.signers
