"""An event as the assistant reads it, in `get_events` or beside any other result."""

from typing import Literal, Self

from boros_mcp.events.event import Asker, Event, Kind
from boros_mcp.events.wording import sentence
from boros_mcp.protocol.ids import Side
from boros_mcp.tools.framework.results import (
    Amount,
    Apr,
    Estimate,
    Named,
    Part,
    SideWord,
    Time,
)


class AccountEvent(Part):
    number: int
    time: Time
    kind: Kind
    urgency: Named[Literal["info", "notice", "urgent"]]
    text: str
    by: Asker
    next_step: str | None = None
    note: str | None = None
    is_correction: bool = False
    code: str | None = None
    rule_id: str | None = None
    action_id: str | None = None
    market_id: int | None = None
    collateral: str | None = None
    side: SideWord | None = None
    size: Amount | None = None
    asked_size: Amount | None = None
    apr: Apr | None = None
    fee: Estimate | None = None
    realised_pnl: Estimate | None = None
    penalty: Estimate | None = None
    position_after: Amount | None = None
    amount: Amount | None = None
    order_id: str | None = None
    tx_hash: str | None = None

    @classmethod
    def read(cls, event: Event) -> Self:
        side, size = (Side.of(event.size), abs(event.size)) if event.size else (None, None)
        text = sentence(event)
        return cls.of(
            event,
            time=event.at,
            text=text,
            side=side,
            size=size,
            apr=event.rate,
            realised_pnl=event.booked_pnl,
        )
