"""The limits in force, beside what has been used of them."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, Self

from boros_mcp.protocol.errors import Problem
from boros_mcp.protocol.units import Size, Usd
from boros_mcp.risk.commitments import Usage
from boros_mcp.risk.limits import LIMITS, Limits, Unit
from boros_mcp.risk.markets import Markets
from boros_mcp.risk.signed_limits import Grantor


class LimitUse(NamedTuple):
    limit: str
    label: str
    unit: Unit
    value: int
    used: int | None  # Only budgets and counts have one.

    @property
    def left(self) -> int | None:
        return None if self.used is None else max(0, self.value - self.used)


class SignedPrice(NamedTuple):
    token_id: int
    collateral: str
    usd_price: Usd  # As it counts now.
    signed_usd_price: Usd
    max_order_size: Size


class LimitsReport(NamedTuple):
    items: tuple[LimitUse, ...]
    markets: Markets
    prices: tuple[SignedPrice, ...]
    granted_by: Grantor | None
    reduce_only: Problem | Literal[False]
    limits: Limits

    @classmethod
    def of(
        cls,
        limits: Limits,
        usage: Usage,
        by: Grantor | None,
        halt: Problem | None,
        standing: Mapping[str, int] | None = None,
    ) -> Self:
        """`standing` is the use of the limits that go by the account, and not by the journal."""
        figures, used = limits.figures, {**usage.by_limit, **(standing or {})}
        items = tuple(
            LimitUse(limit.wire_name, limit.label, limit.unit, figures[name], used.get(name))
            for name, limit in LIMITS.items()
        )
        prices = tuple(
            SignedPrice(i, p.symbol, p.usd, p.signed, Size(limits.tokens(i, limits.order_notional)))
            for i, p in limits.prices.items()
        )
        return cls(items, limits.markets, prices, by, halt or False, limits)
