"""What follows any sending: how long it is waited for, and the account afterwards."""

from collections.abc import Sequence
from contextlib import suppress

from boros_mcp.execution.calls.proof import Prover
from boros_mcp.execution.expectation import account_after
from boros_mcp.execution.records import Action
from boros_mcp.execution.simulator import Simulation, Simulator
from boros_mcp.execution.snapshot import Facts, Results, Unread
from boros_mcp.execution.steps.step import After
from boros_mcp.protocol.clock import Moment

GIVE_UP_SECONDS = 25.0
PAUSES = (0.0, 0.2, 0.5, 1.0, 2.0, 3.0)  # Before each look at the chain.
MAX_RESENDS = 2


class Patience:
    def __init__(self) -> None:
        self.pauses, self._started = PAUSES, Moment.now()

    @property
    def is_over(self) -> bool:
        return self._started.age > GIVE_UP_SECONDS


class Sender[P: Prover]:
    """It never signs."""

    def __init__(self, prover: P, simulator: Simulator) -> None:
        self._prover, self._simulator = prover, simulator

    async def _conclude(
        self, action: Action, simulation: Simulation, results: Sequence[Results] | None
    ) -> None:
        """`results` are the simulation's facts, read again once the calls had landed."""
        old = simulation.snapshot
        accounts: After = {}
        if results is not None:
            facts: Facts = dict(zip(old.asked, results, strict=True))
            self._simulator.remember(facts)
            snapshot = self._simulator.snapshot(old.owner, old.limits, facts)
            with suppress(Unread):
                accounts = {acc: snapshot.account(acc) for acc in simulation.plan.accs}
                action.after = account_after(snapshot, action.legs, accounts)
                for leg in action.legs:
                    if leg.closing and action.calls[leg.call].proof:
                        account = accounts[snapshot.acc(leg.market_id, leg.cross)]
                        leg.position_after = account.position(leg.market_id).size
        if action.stage == "open" and all(call.status == "succeeded" for call in action.calls):
            # Accounts that are as previewed prove that nothing filled in between.
            if _holdings(accounts) == _holdings(simulation.trial.after):
                action.stage = "final"
            else:
                await self._prover.finalize(action)


def _holdings(accounts: After) -> list[object]:
    return [
        (account.cash, {market_id: held.size for market_id, held in account.positions.items()})
        for account in accounts.values()
    ]
