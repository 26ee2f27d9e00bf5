"""Tightens the rates that closes sign, to what they may cost."""

from collections.abc import Callable
from dataclasses import replace

from boros_mcp.execution.assessment import Assessment
from boros_mcp.execution.plan import Plan
from boros_mcp.execution.simulator import Simulation
from boros_mcp.notices import warn
from boros_mcp.protocol.units import WAD, Rate
from boros_mcp.risk.close_cost import beyond_allowances, judge_closes
from boros_mcp.risk.commitments import Usage

_HELD = (
    "The close's average rate is held closer to the mark than was asked, because dailyCost has "
    "no room for more. The market fills it there at present."
)


def held_to_budget(
    simulation: Simulation,
    asked: Assessment,
    usage: Usage,
    assess: Callable[[Simulation], Assessment],
) -> tuple[Simulation, Assessment]:
    """No rate is held tighter than its simulated fill, so the simulation still stands.

    If even those fills cost too much, the rates stay as asked, for the owner to approve.
    """
    limits = simulation.snapshot.limits

    def fits(assessment: Assessment) -> bool:
        return not any(judge_closes(limits, usage, assessment.exposure.commitments))

    if not asked.exposure.reduces_risk or fits(asked):
        return simulation, asked
    tightest = _held(simulation, Rate(0))
    if not fits(least := assess(tightest)):
        return simulation, asked
    warn(_HELD)
    # What is left is shared as one further distance, and a hundredth stays spare for rounding.
    closes = least.exposure.commitments
    spare = max(0, limits.daily_cost - usage.day.cost) - beyond_allowances(limits, closes)
    snapshot, steps = (
        simulation.snapshot,
        zip(simulation.plan.steps, simulation.trial.returns, strict=True),
    )
    per_rate = sum(
        limits.dollars(fill.market.token_id, fill.market.value(fill.size, Rate(WAD)))
        for step, returns in steps
        if (fill := step.instant_fill(snapshot, returns))
    )
    roomy = _held(simulation, Rate(spare * 99 // 100 * WAD // per_rate if per_rate else 0))
    return (roomy, wider) if fits(wider := assess(roomy)) else (tightest, least)


def _held(simulation: Simulation, room: Rate) -> Simulation:
    snapshot, steps = simulation.snapshot, []
    for step, returns in zip(simulation.plan.steps, simulation.trial.returns, strict=True):
        fill = step.instant_fill(snapshot, returns)
        steps.append(step.held_to(Rate(fill.least_bound + fill.side.sign * room)) if fill else step)
    return replace(simulation, plan=Plan.build(steps, snapshot))
