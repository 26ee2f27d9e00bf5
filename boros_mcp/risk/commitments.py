"""What an action would put at risk, and what that takes from the budgets."""

from dataclasses import dataclass, field
from typing import NamedTuple

from boros_mcp.protocol.units import WAD, Cash, Rate, Size, Usd
from boros_mcp.risk.limits import Limits


class Spend(NamedTuple):
    """Dollars taken from the 24-hour budgets."""

    margin: Usd = Usd(0)
    notional: Usd = Usd(0)
    cost: Usd = Usd(0)
    gas: Usd = Usd(0)

    def plus(self, other: "Spend", sign: int = 1) -> "Spend":
        return Spend(*(Usd(own + sign * theirs) for own, theirs in zip(self, other, strict=True)))

    def share(self, part: int, whole: int) -> "Spend":
        return Spend(*(Usd(own * part // whole) for own in self))


class Usage(NamedTuple):
    day: Spend = Spend()
    orders: int = 0  # In the last minute.
    submissions: int = 0

    @property
    def by_limit(self) -> dict[str, int]:
        return {f"daily_{name}": used for name, used in self.day._asdict().items()} | {
            "orders_per_minute": self.orders * WAD,
            "submissions_per_minute": self.submissions * WAD,
        }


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

    def spend(self, limits: Limits) -> Spend:
        opened = (0, 0) if self.reduces_risk else (self.margin, self.notional)
        return Spend(*(limits.dollars(self.token_id, x) for x in (*opened, self.cost, self.gas)))


class HealthChange(NamedTuple):
    before: int | None  # None with no position.
    after: int | None


@dataclass(frozen=True)
class Exposure:
    """An action with no commitment, such as a cancel, puts nothing at risk."""

    commitments: list[Commitment] = field(default_factory=list)
    health: list[HealthChange] = field(default_factory=list)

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
        total = Spend()
        for commitment in self.commitments:
            total = total.plus(commitment.spend(limits))
        return total
