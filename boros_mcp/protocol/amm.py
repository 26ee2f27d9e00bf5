"""An AMM's curve, for pricing many sizes from one read. What is signed is previewed on-chain."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from boros_mcp.protocol.abi import AMM, Call
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import WAD, Rate, Size

_BEYOND_RANGE = 1000 * WAD
_NEAR_EDGE = 0.02


def is_at_edge(state: Mapping[str, int]) -> bool:
    """Whether its rate has run to an end of its range, where it trades only one way."""
    rate = state["normFixedAmount"] * WAD / max(1, state["totalFloatAmount"])
    low, high = state["minAbsRate"], state["maxAbsRate"]
    return not low * (1 + _NEAR_EDGE) < rate < high * (1 - _NEAR_EDGE)


@dataclass(frozen=True, slots=True)
class Amm:
    """A swap keeps floating ** time_share * fixed constant, and the rate is fixed / floating."""

    floating: int
    fixed: int
    time_share: float
    sign: int  # A negative-rate AMM is the same curve with sizes and rates negated.
    fee_rate: Rate
    capacity: tuple[Size, Size]  # The most that a long and a short can take.

    @staticmethod
    def reads(address: str) -> list[Call]:
        """They revert once the AMM has passed its cut-off."""
        views = [AMM.call(address, name) for name in ("readState", "impliedRate", "feeRate")]
        return [*views, *(AMM.call(address, "calcSwapSize", s.sign * _BEYOND_RANGE) for s in Side)]

    @classmethod
    def from_reads(cls, results: Sequence[Any]) -> Self:
        state, rate, fee_rate, most_bought, most_sold = results
        maturity = state["maturity"]
        return cls(
            state["totalFloatAmount"],
            state["normFixedAmount"],
            (maturity - state["latestFTime"]) / (maturity - state["seedTime"]),
            -1 if rate < 0 else 1,
            fee_rate,
            (Size(max(most_bought, 0)), Size(max(-most_sold, 0))),
        )

    @classmethod
    def from_state(cls, state: Mapping[str, int], sign: int, fee_rate: Rate) -> Self:
        """Its capacity comes from its range, so nothing is read that could revert."""
        amm = cls.from_reads([state, sign, fee_rate, 2**127, -(2**127)])
        low, high = sorted(Rate(sign * state[edge]) for edge in ("minAbsRate", "maxAbsRate"))
        most = amm.size_until(Side.LONG, high), amm.size_until(Side.SHORT, low)
        return replace(amm, capacity=most)

    def scaled(self, part: int, whole: int) -> Self:
        """With only so much of its liquidity left."""
        long, short = (Size(each * part // whole) for each in self.capacity)
        floating, fixed = self.floating * part // whole, self.fixed * part // whole
        return replace(self, floating=floating, fixed=fixed, capacity=(long, short))

    def cost(self, signed_size: Size) -> int:
        """Size times rate per year, with the AMM's fee."""
        growth = math.expm1(-self.time_share * self._log_shrink(signed_size))
        return (
            round(self.fixed * growth / self.time_share) + abs(signed_size) * self.fee_rate // WAD
        )

    def rate_after(self, signed_size: Size) -> Rate:
        growth = math.exp(-(1 + self.time_share) * self._log_shrink(signed_size))
        return Rate(round(self.sign * self.fixed * WAD / self.floating * growth))

    def size_until(self, side: Side, rate: Rate) -> Size:
        """How much `side` can take before the AMM's rate reaches `rate`."""
        ratio = self.fixed * WAD / (self.floating * max(rate * self.sign, 1))
        size = -self.sign * self.floating * math.expm1(math.log(ratio) / (1 + self.time_share))
        return Size(min(max(round(size) * side.sign, 0), self.capacity[side]))

    def _log_shrink(self, signed_size: Size) -> float:
        return math.log1p(-self.sign * signed_size / self.floating)
