"""What an action would put at risk, and what that takes from the budgets."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple, Self

from boros_mcp.portfolio.picture import Picture
from boros_mcp.portfolio.worst_case import health_if_filled
from boros_mcp.protocol.ids import MarketAcc
from boros_mcp.protocol.units import WAD, Cash, Rate, Size, Usd
from boros_mcp.risk.limits import Limits


class Spend(NamedTuple):
    """Dollars taken from the 24-hour budgets."""

    margin: Usd = Usd(0)
    notional: Usd = Usd(0)
    cost: Usd = Usd(0)
    gas: Usd = Usd(0)

    @staticmethod
    def total(spends: Iterable[Spend]) -> Spend:
        return reduce(Spend.plus, spends, Spend())

    def plus(self, other: Spend, sign: int = 1) -> Spend:
        return Spend(*(Usd(own + sign * theirs) for own, theirs in zip(self, other, strict=True)))

    def share(self, part: int, whole: int) -> Spend:
        return Spend(*(Usd(own * part // whole) for own in self))


class Usage(NamedTuple):
    day: Spend = Spend()
    orders: int = 0  # In the last minute.
    submissions: int = 0
    loss: Usd | None = None  # Of value in 24 hours. None where it was not worked out.

    @property
    def by_limit(self) -> dict[str, int]:
        day = self.day._asdict() | ({} if self.loss is None else {"loss": self.loss})
        return {f"daily_{name}": used for name, used in day.items()} | {
            "orders_per_minute": self.orders * WAD,
            "submissions_per_minute": self.submissions * WAD,
        }


class Allowance(NamedTuple):
    """What a close may cost whatever the budget has left, and the rate at which it does."""

    cost: Cash
    rate: Rate


@dataclass(frozen=True)
class Commitment:
    """One order, AMM call, fee or top-up, in its collateral token and at its worst signed rate."""

    token_id: int
    margin: Cash = Cash(0)
    notional: Size = Size(0)
    cost: Cash = Cash(0)
    gas: Cash = Cash(0)
    is_order: bool = False
    reduces_risk: bool = False
    mark: Rate = Rate(0)
    beyond_mark: Rate = Rate(0)  # From the mark to the worst rate, on the losing side.
    slippage: Rate = Rate(0)
    output_share: int | None = None  # An AMM call's minimum, as a share of its preview.
    allowance: Allowance | None = None  # If it closes.

    @property
    def beyond_allowance(self) -> Cash:
        return Cash(max(0, self.cost - self.allowance.cost) if self.allowance else 0)

    def spend(self, limits: Limits) -> Spend:
        opened = (0, 0) if self.reduces_risk else (self.margin, self.notional)
        return Spend(*(limits.dollars(self.token_id, x) for x in (*opened, self.cost, self.gas)))

    def waived(self, limits: Limits) -> Spend:
        waived = (self.margin, self.notional) if self.reduces_risk else ()
        return Spend(*(limits.dollars(self.token_id, x) for x in waived))


class HealthChange(NamedTuple):
    before: int | None  # None with no position.
    after: int | None

    @classmethod
    def if_filled(cls, before: Picture, after: Picture, acc: MarketAcc) -> Self:
        return cls(health_if_filled(before, acc), health_if_filled(after, acc))

    @property
    def is_lowered(self) -> bool:
        return self.after is not None and (self.before is None or self.after < self.before)


@dataclass(frozen=True)
class Exposure:
    """An action with no commitment, such as a cancel, puts nothing at risk."""

    commitments: list[Commitment] = field(default_factory=list)
    health: dict[MarketAcc, HealthChange] = field(default_factory=dict)  # Of those it changes.
    before: Picture | None = None  # None where the account could not be read.
    after: Picture | None = None

    @property
    def health_changes(self) -> Iterator[HealthChange]:
        """At once, and if all that rests has filled."""
        yield from self.health.values()
        if self.before and self.after:
            yield from (HealthChange.if_filled(self.before, self.after, acc) for acc in self.health)

    def without(self, action_ids: Collection[str]) -> Self:
        """Once these earlier actions can no longer land."""
        before, after = (each and each.without(action_ids) for each in (self.before, self.after))
        return replace(self, before=before, after=after)

    @property
    def reduces_risk(self) -> bool:
        return all(commitment.reduces_risk for commitment in self.commitments)

    @property
    def only_buys_gas(self) -> bool:
        return all(commitment.gas or commitment.reduces_risk for commitment in self.commitments)

    @property
    def orders(self) -> int:
        return sum(commitment.is_order for commitment in self.commitments)

    def spend(self, limits: Limits) -> Spend:
        return Spend.total(commitment.spend(limits) for commitment in self.commitments)
