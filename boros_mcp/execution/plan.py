"""Turns steps into unsigned calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from boros_mcp.execution.snapshot import ChainSnapshot
from boros_mcp.execution.steps.step import After, Step
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.ids import MarketAcc
from boros_mcp.protocol.reverts import Revert
from boros_mcp.venue.chain import account_states
from boros_mcp.venue.relay import MAX_CALLS

MAX_MARKETS = 10


@dataclass(frozen=True)
class Trial:
    """A plan's simulation: what each step's calls returned, and the accounts afterwards."""

    returns: list[list[Any]]
    failures: dict[int, Revert]  # By step.
    after: After


@dataclass(frozen=True)
class Plan:
    steps: list[Step]
    calls: list[list[Call]]  # By step.
    accs: list[MarketAcc]
    must_be_atomic: bool

    @classmethod
    def build(cls, steps: Sequence[Step], snapshot: ChainSnapshot) -> Plan:
        """The steps must be pinned."""
        snapshot.entered.clear()
        snapshot.has_dependent_calls = False
        calls = [step.calls(snapshot) for step in steps]
        if sum(map(len, calls)) > MAX_CALLS:
            raise InvalidParams("entries", f"they make over {MAX_CALLS} calls.", hint="Split them.")
        accs = list(dict.fromkeys(acc for step in steps for acc in step.margin_accounts(snapshot)))
        for acc in accs:
            snapshot.account(acc)
        dependent = snapshot.has_dependent_calls or any(len(own) > 1 for own in calls)
        return cls(list(steps), calls, accs, dependent)

    @property
    def flat_calls(self) -> list[tuple[int, Call]]:
        return [(index, call) for index, own in enumerate(self.calls) for call in own]

    def simulation(self, snapshot: ChainSnapshot) -> list[Call]:
        """tryAggregate around the calls shows which one failed, and lets the others run."""
        runs = groupby((call for _, call in self.flat_calls), key=lambda call: call.account)
        wrapped = [
            snapshot.contracts.router("tryAggregate", False, [c.data for c in run], account=account)
            for account, run in runs
        ]
        return wrapped + [snapshot.contracts.explorer("getUserInfo", acc) for acc in self.accs]

    def trial(self, results: Sequence[Any]) -> Trial:
        split = len(results) - len(self.accs)
        outcomes = [outcome for outcomes, _ in results[:split] for outcome in outcomes]
        returns: list[list[Any]] = [[] for _ in self.steps]
        failures: dict[int, Revert] = {}
        for (index, call), outcome in zip(self.flat_calls, outcomes, strict=True):
            if outcome["success"]:
                returns[index].append(call.function.decode_output(outcome["returnData"]))
            else:
                failures.setdefault(index, Revert.from_data(outcome["returnData"]))
        return Trial(returns, failures, account_states(self.accs, results[split:]))


def markets_of(steps: Sequence[Step]) -> list[int]:
    return list(dict.fromkeys(market_id for step in steps for market_id in step.markets))
