"""The contracts' enums and packed identifiers."""

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple, Self

from boros_mcp.protocol.units import WAD, Rate, Size, trunc_div

CROSS = 0xFFFFFF  # In place of a market id, marks a token's cross margin account.
MAIN_ACCOUNT = 0
AMM_ACCOUNT = 255
ZERO_ADDRESS = "0x" + "00" * 20


def usual_amm_id(market_id: int) -> int:
    """Every AMM of Boros has been numbered so. Only the Router can confirm it."""
    return market_id * 10


class Side(IntEnum):
    LONG = 0
    SHORT = 1

    @classmethod
    def of(cls, signed_size: int) -> Side:
        return cls.LONG if signed_size > 0 else cls.SHORT

    @property
    def sign(self) -> int:
        return 1 if self is Side.LONG else -1

    @property
    def opposite(self) -> Side:
        return Side(1 - self)

    @property
    def word(self) -> str:
        return self.name.lower()


class TimeInForce(IntEnum):
    GTC = 0
    IOC = 1
    FOK = 2
    ALO = 3
    SOFT_ALO = 4

    @property
    def rests(self) -> bool:
        return self not in (TimeInForce.IOC, TimeInForce.FOK)

    @property
    def post_only(self) -> bool:
        return self in (TimeInForce.ALO, TimeInForce.SOFT_ALO)


class MarketStatus(IntEnum):
    PAUSED = 0
    CLOSE_ONLY = 1
    GOOD = 2


def to_hex(data: bytes) -> str:
    return "0x" + data.hex()


def from_hex(text: str) -> bytes:
    return bytes.fromhex(text.removeprefix("0x"))


def pack_account(root: str, account_id: int = MAIN_ACCOUNT) -> bytes:
    return from_hex(root) + bytes([account_id])


class MarketAcc(bytes):
    """One margin account: a wallet's sub-account, a token, and a market or CROSS."""

    __slots__ = ()

    @classmethod
    @lru_cache(maxsize=2048)
    def of(
        cls, root: str, token_id: int, market_id: int = CROSS, account_id: int = MAIN_ACCOUNT
    ) -> Self:
        return cls(pack_account(root, account_id) + token_id.to_bytes(2) + market_id.to_bytes(3))

    @property
    def root(self) -> str:
        return to_hex(self[:20])

    @property
    def account_id(self) -> int:
        return self[20]

    @property
    def token_id(self) -> int:
        return int.from_bytes(self[21:23])

    @property
    def market_id(self) -> int:
        return int.from_bytes(self[23:26])

    @property
    def is_cross(self) -> bool:
        return self.market_id == CROSS


def order_side(order_id: int) -> Side:
    return Side.SHORT if order_id >> 56 & 1 else Side.LONG


def order_tick(order_id: int) -> int:
    code = order_id >> 40 & 0xFFFF
    return 32767 - code if order_side(order_id) is Side.LONG else code - 32768


class Trade(NamedTuple):
    """A signed size and its cost, which is size times rate per year and not cash."""

    size: Size = Size(0)
    cost: int = 0

    @classmethod
    def unpack(cls, packed: int) -> Self:
        word = packed.to_bytes(32)
        size, cost = (int.from_bytes(half, signed=True) for half in (word[:16], word[16:]))
        return cls(Size(size), cost)

    @property
    def rate(self) -> Rate | None:
        return Rate(trunc_div(self.cost * WAD, self.size)) if self.size else None


class FIndex(NamedTuple):
    """A settlement point: its time, and the funding and fee accrued per unit of size."""

    time: int
    floating: int
    fee: int

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        return cls(
            int.from_bytes(packed[:4]),
            int.from_bytes(packed[4:18], signed=True),
            int.from_bytes(packed[18:]),
        )
