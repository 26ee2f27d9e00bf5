"""One row of the log. The journal stores it by field name."""

from enum import IntEnum
from typing import Literal, Self

from pydantic import BaseModel

from boros_mcp.protocol.units import Cash, Rate, Size

Kind = Literal[
    "fill",
    "stop_fired",
    "liquidation",
    "deleverage",
    "maturity",
    "order",  # It rests, or was cancelled or not filled.
    "stop",  # Placed or cancelled.
    "transfer",
    "wallet",
    "refusal",
    "unknown",
    "undone",  # A reorganisation of the chain took it back.
    "warning",
    "alert",
    "rule",
]
# "elsewhere" is another program or profile, or Boros's own app.
Asker = Literal["caller", "engine", "rule", "wallet", "elsewhere", "nobody"]


class Urgency(IntEnum):
    INFO = 0  # Only listed.
    NOTICE = 1  # The owner gets a message.
    URGENT = 2  # The assistant's next tool result carries it too.

    @property
    def word(self) -> str:
        return self.name.lower()


class Event(BaseModel, frozen=True):
    key: str  # Natural, so that finding the event twice records it once.
    owner: str
    at: int  # Chain time.
    kind: Kind
    urgency: Urgency = Urgency.INFO
    text: str = ""  # Our own words. A trade needs none, as its figures are put into words.
    next_step: str | None = None
    note: str | None = None  # Somebody else's words.
    by: Asker = "nobody"
    rule_id: str | None = None
    action_id: str | None = None
    code: str | None = None  # Of a refusal or a warning.
    market_id: int | None = None
    symbol: str | None = None
    collateral: str | None = None
    size: Size | None = None  # What traded. A long is positive.
    asked_size: Size | None = None  # Unsigned, and only where less than that traded.
    rate: Rate | None = None
    fee: Cash | None = None
    realised_pnl: Cash | None = None  # After the fee.
    penalty: Cash | None = None  # Of a liquidation. The realised PnL is net of it.
    position_after: Size | None = None
    amount: Cash | None = None  # Of a transfer.
    order_id: str | None = None
    tx_hash: str | None = None
    block: int | None = None
    is_correction: bool = False  # It replaces what the log said before.
    number: int = 0  # The log gives it. A correction gets a new one.

    @property
    def place(self) -> tuple[int, int, int]:
        """In time. A second has several blocks, and an event without one comes after them."""
        return self.at, 2**40 if self.block is None else self.block, self.number

    @property
    def booked_pnl(self) -> Cash | None:
        """As the history counts it, where a trade that closes nothing realises its fee."""
        if self.realised_pnl is not None or not (self.size and self.fee is not None):
            return self.realised_pnl
        after = self.position_after
        only_opens = after is not None and (after - self.size) * self.size >= 0
        return Cash(-self.fee) if only_opens else None

    def changed(self, **fields: object) -> Self:
        return self.model_copy(update=fields)

    def correcting(self, old: Event) -> Self:
        """Whoever was told of the old event is told of this one."""
        return self.changed(is_correction=True, urgency=max(self.urgency, old.urgency))
