"""The part of the gas balance that is kept for firing every stop and closing every position."""

import time
from typing import NamedTuple

from pydantic import BaseModel

from boros_mcp.execution.assessment import Assessment
from boros_mcp.execution.simulator import Simulation
from boros_mcp.execution.steps.amm import RemoveLiquidity
from boros_mcp.portfolio.picture import Picture
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import HOUR, WAD, Usd, cents_text
from boros_mcp.store.journal import Journal

CENT = WAD // 100
# A relayed order takes about a cent of gas, and each further order in the same call less.
PER_CALL, _PER_ORDER = 3 * CENT, CENT
PER_EXIT = 10 * CENT  # Gas is dearest when everyone wants out.
_TOP_UP = "Add to it with pay_gas, or from the wallet with vault_pay_treasury."


class _Noted(BaseModel):
    usd: Usd
    at: int


class KnownBalance:
    """The balance as Boros last gave it, less a generous price for all that was sent since."""

    def __init__(self, journal: Journal, owner: str) -> None:
        self._journal, self._fact = journal, f"gas:{owner}"

    @property
    def usd(self) -> Usd | None:
        return known.usd if (known := self._read()) else None

    @property
    def is_old(self) -> bool:
        return not ((known := self._read()) and 0 <= time.time() - known.at < HOUR)

    def note(self, usd: Usd) -> None:
        self._journal.set_fact(self._fact, {"usd": usd, "at": int(time.time())})

    def spend(self, usd: Usd) -> None:
        if known := self._read():
            self._journal.set_fact(self._fact, {"usd": known.usd - usd, "at": known.at})

    def _read(self) -> _Noted | None:
        return self._journal.checked_fact(self._fact, _Noted.model_validate)


class Shortfall(NamedTuple):
    balance: Usd
    cost: Usd
    reserve: Usd

    @property
    def _words(self) -> str:
        return (
            f"The gas balance is {cents_text(self.balance)}. This may take "
            f"{cents_text(self.cost)}, and {cents_text(self.reserve)} is kept for firing stop "
            "orders and closing positions."
        )

    @property
    def warning(self) -> str:
        return f"{self._words} {_TOP_UP}"

    @property
    def refusal(self) -> BorosError:
        return BorosError(
            "INSUFFICIENT_GAS",
            f"{self._words} Nothing was sent.",
            hint=f"{_TOP_UP} Closing a whole position, or cancelling all of a market's orders, "
            "may use what is kept.",
        )


class GasNeed(NamedTuple):
    cost: Usd
    reserve: Usd  # Once the action has run.
    uses_own_share: bool  # It is one of the ways out that the reserve is kept for.
    has_stops: bool


def gas_need(simulation: Simulation, assessment: Assessment) -> GasNeed:
    exposure, plan = assessment.exposure, simulation.plan
    orders = exposure.orders + len(assessment.cancels)
    cost = Usd(PER_CALL * len(plan.flat_calls) + _PER_ORDER * orders)
    before, after = exposure.before, exposure.after
    if not (before and after):  # Nothing but a way out is signed then.
        return GasNeed(cost, Usd(0), uses_own_share=True, has_stops=False)
    pools_left = sum(
        isinstance(step, RemoveLiquidity) and (step.market_id, step.amount) == (market_id, share.lp)
        for step in plan.steps
        for market_id, share in before.held.amms.items()
    )
    reserve = Usd(reserve_for(after) - PER_EXIT * pools_left)
    # Orders that still rest keep the reserve as it was, although the position has been closed.
    ends_position = len(after.held.positions()) < len(before.held.positions())
    is_exit = exposure.reduces_risk and (ends_position or reserve < reserve_for(before))
    return GasNeed(cost, reserve, is_exit, before.stops != ())


def reserve_for(picture: Picture) -> Usd:
    """Resting orders take a cancel, and may become a position. Unknown stops count as one each."""
    held = picture.held
    live = [
        p
        for _, p in held.entered()
        if (p.size or p.orders) and held.markets[p.market_id].time_to_maturity
    ]
    cancels = sum(bool(position.orders) for position in live)
    stops = len(live) if picture.stops is None else len(picture.stops)
    return Usd(PER_EXIT * (len(live) + cancels + stops + len(held.amms)))
