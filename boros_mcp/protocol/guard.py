"""Codes the calls of the guard: the Safe module in contracts/BorosGuard.sol."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

from eth_abi.abi import encode

from boros_mcp.assets import ABI_DIR
from boros_mcp.protocol.abi import GUARD, Call
from boros_mcp.protocol.ids import ZERO_ADDRESS, Side
from boros_mcp.protocol.network import Network
from boros_mcp.protocol.safe import CREATE2_DEPLOYER, SAFE, Transaction, create2_address
from boros_mcp.protocol.ticks import tick_to_rate
from boros_mcp.protocol.units import Rate, Size

CODE_FILE = ABI_DIR / "guard_code.hex"
_SALT = bytes(32)


@dataclass(frozen=True, slots=True)
class GuardLimit:
    """What the key may do in one market. The corridors are in the market's ticks."""

    market_id: int
    cross: bool
    close_low: int
    low: int
    high: int
    close_high: int
    daily_size: Size
    cap: Size

    def worst_tick(self, side: Side, *, closes: bool) -> int:
        """A close is a single IOC or FOK order that leaves no position on its own side."""
        if side is Side.LONG:
            return self.close_high if closes else self.high
        return self.close_low if closes else self.low

    def worst_rate(self, side: Side, tick_step: int, *, closes: bool) -> Rate:
        return tick_to_rate(self.worst_tick(side, closes=closes), tick_step)


class Standing(NamedTuple):
    """What is left in one market. Room is under the cap, and negative once that is exceeded."""

    limit: GuardLimit
    allowance: Size
    long_room: Size
    short_room: Size


class GuardStatus(NamedTuple):
    key: str
    expiry: int
    enabled: bool  # As a module of the Safe.
    markets: Mapping[int, Standing]

    @classmethod
    def from_read(cls, read: Sequence[Any]) -> Self:
        key, expiry, enabled, rows = read
        standings = [
            Standing(
                GuardLimit(*x["limit"].values()), x["allowance"], x["longRoom"], x["shortRoom"]
            )
            for x in rows
        ]
        return cls(key, expiry, enabled, {each.limit.market_id: each for each in standings})


@dataclass(frozen=True)
class Guard:
    """A deployed guard."""

    address: str

    def execute(self, calls: Sequence[bytes], deadline: int) -> Call:
        """The key's transaction: Router calldata, all or none, in a block up to `deadline`.

        In the receipt, the Safe's `ExecutionFromModuleSuccess` ends each call's logs.
        """
        return GUARD.call(self.address, "execute", calls, deadline)

    def status(self) -> Call:
        return GUARD.call(self.address, "status")

    def expiry_of(self, key: str) -> Call:
        """As the Router's `agentExpiry`: 0 for a key that has no power."""
        return GUARD.call(self.address, "expiryOf", key)

    def set_key(self, key: str, expiry: int) -> Call:
        return GUARD.call(self.address, "setKey", key, expiry)

    def revoke(self) -> Call:
        return self.set_key(ZERO_ADDRESS, 0)

    def set_limits(self, limits: Sequence[GuardLimit]) -> Call:
        """Replaces the whole list."""
        return GUARD.call(self.address, "setLimits", [astuple(limit) for limit in limits])


@dataclass(frozen=True)
class GuardRecipe:
    """Each Safe has its own guard, at an address that is known before either exists."""

    network: Network
    safe: str

    @cached_property
    def creation_code(self) -> bytes:
        arguments = [self.safe, self.network.router, self.network.market_hub]
        return bytes.fromhex(CODE_FILE.read_text()) + encode(["address"] * 3, arguments)

    @cached_property
    def guard(self) -> Guard:
        return Guard(create2_address(CREATE2_DEPLOYER.address, _SALT, self.creation_code))

    @property
    def deployment(self) -> Transaction:
        """Anyone may send it, once. The address commits to the code, whoever does."""
        return Transaction(CREATE2_DEPLOYER.address, _SALT + self.creation_code)

    def calls(
        self, key: str, expiry: int, limits: Sequence[GuardLimit], found: GuardStatus | None
    ) -> list[Transaction]:
        """The whole set-up, for one transaction of the Safe. `found` is None without a guard."""
        guard = self.guard
        calls = [guard.set_limits(limits), guard.set_key(key, expiry)]
        if found is None or not found.enabled:
            calls.insert(0, SAFE.call(self.safe, "enableModule", guard.address))
        return [*([self.deployment] if found is None else []), *map(Transaction.of, calls)]
