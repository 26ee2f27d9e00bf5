"""Gets a way out past a short gas balance, by a small payment at the end of its submission.

The relay counts a `payTreasury` call as credit before it runs anything. The call goes last because
it needs full initial margin, which the calls before it may free.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from boros_mcp.execution.action_log import ActionLog
from boros_mcp.execution.gas_reserve import CENT, PER_CALL, KnownBalance, Shortfall
from boros_mcp.execution.records import Action, TopUp
from boros_mcp.execution.simulator import Simulation, Simulator
from boros_mcp.execution.snapshot import ChainSnapshot
from boros_mcp.execution.steps.cash import GasTopUp
from boros_mcp.notices import warn
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import DAY, WAD, Usd, amount_text, ceil_div
from boros_mcp.risk.limits import Price
from boros_mcp.risk.worst_cost import AUTOMATIC_GAS
from boros_mcp.venue.relay import BATCH_ABORTED, Relay

_USUAL, _LARGEST = WAD, 4 * WAD
_LOW_BALANCE_USD = 30 * CENT
_LARGEST_RISE = 4
_FACT = "top-ups"


class Payment(NamedTuple):
    call: Call
    top_up: TopUp
    atomic: bool  # How the submission that carries it is to be sent.


class _Payer(NamedTuple):
    step: GasTopUp
    snapshot: ChainSnapshot
    can_pay: bool


@dataclass(frozen=True)
class _Refill(GasTopUp):
    def fix_bounds(self, snapshot: ChainSnapshot) -> Self:
        """The chain's minimum cash is about $10, so it bounds what a false price can cost."""
        token_id = snapshot.market(self.market_id).token_id
        terms = snapshot.need(snapshot.contracts.hub("getCashFeeData", token_id))
        amount = super().fix_bounds(snapshot).amount
        return replace(self, amount=min(amount, terms["minCashCross"] or amount))

    def _price(self, counted: Price) -> int:
        """A falsely high price would shrink the payment until it got nothing through."""
        return min(counted.usd, _LARGEST_RISE * counted.signed)


class GasReserve:
    """The caller holds the trading lock."""

    def __init__(self, log: ActionLog, simulator: Simulator, relay: Relay) -> None:
        self._log, self._journal = log, log.journal
        self._simulator = simulator
        self._relay = relay

    def balance(self, owner: str) -> KnownBalance:
        return KnownBalance(self._journal, owner)

    async def refresh_if_old(self, owner: str) -> None:
        if self.balance(owner).is_old:
            await self._read(owner)

    async def shortfall(self, owner: str, cost: Usd, reserve: Usd) -> Shortfall | None:
        """Boros is asked only when the known balance, which errs low, would not do."""
        known = self.balance(owner).usd
        if known is None or known - cost >= reserve:
            return None
        read = await self._read(owner)
        balance = known if read is None else read
        return Shortfall(balance, cost, reserve) if balance - cost < reserve else None

    async def _read(self, owner: str) -> Usd | None:
        if (usd := await self._relay.gas_balance(owner)) is not None:
            self.balance(owner).note(usd)
        return usd

    async def is_known_empty(self, owner: str) -> bool:
        """The API is asked only after a refusal, so the usual way out costs no request more."""
        if not any(map(_lacked_gas, self._log.in_stage("open"))):
            return False
        return (await self._read(owner) or 0) < _LOW_BALANCE_USD

    async def payment(
        self, action: Action, simulation: Simulation, *, may_split: bool, must_pay: bool
    ) -> Payment | None:
        """None, with a warning, where no top-up would get the action through."""
        debt = min(max(0, -(await self._read(action.request.owner) or 0)), _LARGEST)
        wanted = max(_USUAL, PER_CALL * len(action.calls)) + ceil_div(debt, CENT) * CENT
        is_cancel = all(call.function == "bulkCancels" for call in action.calls)
        # Cancels and fences can be had in any number, so they cannot use up what a close needs.
        daily = AUTOMATIC_GAS // 2 if is_cancel or action.is_fence else AUTOMATIC_GAS
        left = daily - sum(self._recent(action.at).values())
        if (dollars := min(wanted, _LARGEST, left)) < 2 * PER_CALL:
            warn(
                "No gas top-up was added, because automatic ones have taken their "
                f"${amount_text(daily)} for 24 hours."
            )
            return None
        step, snapshot, can_pay = await self._payer(simulation, Usd(dollars))
        if must_pay and not can_pay:
            warn("No gas top-up was added, because no account has the free margin to pay for one.")
            return None
        atomic = action.request.atomic and len(action.calls) > 1
        if atomic and not can_pay and not may_split:
            warn(
                "No account has the free margin to pay for gas, and a failing top-up would undo "
                "an atomic batch. Send the entries one by one, or with atomic false."
            )
            return None
        token_id = snapshot.market(step.market_id).token_id
        top_up = TopUp(
            paid=step.amount,
            collateral=snapshot.labels.token(token_id),
            dollars=dollars,
            counted=snapshot.limits.dollars(token_id, step.amount) or dollars,
        )
        return Payment(step.calls(snapshot)[0], top_up, atomic and can_pay)

    def note(self, action: Action) -> None:
        """In the transaction that journals the action's top-up."""
        self._journal.set_fact(_FACT, [*dict.fromkeys([*self._recent(action.at), action.id])])

    def _recent(self, now: int) -> dict[str, int]:
        """By action, the dollars that were paid in the last 24 hours or that still could be."""
        actions = map(self._log.action, self._journal.fact(_FACT) or ())
        return {
            action.id: action.top_up.dollars
            for action in actions
            if action and action.top_up
            if action.stage == "open" or (action.may_have_paid and action.changed_at > now - DAY)
        }

    async def _payer(self, simulation: Simulation, dollars: Usd) -> _Payer:
        """The first account that can pay once the plan has run: its own, or another collateral's.

        If none can, the plan's own is named all the same. The relay then lets the rest through,
        and the balance goes below zero until the next top-up.
        """
        snapshot, steps = simulation.snapshot, simulation.plan.steps
        markets = [market_id for step in steps for market_id in step.markets]
        crosses = {snapshot.market(each).token_id: each for each in markets}
        own = [
            _Refill(acc.market_id, dollars, False)
            for acc in simulation.plan.accs
            if not acc.is_cross
        ]
        own += [_Refill(market_id, dollars) for market_id in crosses.values()]
        first = await self._first_that_pays(simulation, own)
        if first.can_pay:
            return first
        others = {
            listing.token_id: _Refill(listing.market_id, dollars)
            for listing in await self._simulator.listings()
            if listing.token_id in snapshot.limits.prices.keys() - crosses
        }
        with suppress(BorosError):
            other = await self._first_that_pays(simulation, [*others.values()]) if others else first
            return other if other.can_pay else first
        return first

    async def _first_that_pays(self, simulation: Simulation, payers: Sequence[GasTopUp]) -> _Payer:
        snapshot, steps = simulation.snapshot, simulation.plan.steps
        tried = await self._simulator.attempt([*steps, *payers], snapshot.owner, snapshot.limits)
        places = range(len(steps), len(tried.plan.steps))
        place = min(places, key=lambda each: each in tried.trial.failures)
        step = tried.plan.steps[place]
        assert isinstance(step, GasTopUp)
        return _Payer(step, tried.snapshot, place not in tried.trial.failures)


def refused_for_gas(action: Action) -> bool:
    return action.can_still_land and _codes(action) == {"INSUFFICIENT_GAS"}


def needs_signing_again(action: Action) -> bool:
    """Only its top-up held it back, and the relay will not take its nonces a second time."""
    if not (action.top_up and action.can_still_land):
        return False
    return _codes(action) == {BATCH_ABORTED} or (action.nonces_spent and refused_for_gas(action))


def warn_of_top_up(action: Action) -> None:
    if not action.top_up:
        return
    payment = f"{amount_text(action.top_up.paid)} {action.top_up.collateral}"
    if action.calls[-1].status == "succeeded":
        warn(f"The gas balance was low, so {payment} was paid into it. Add more with pay_gas.")
    elif action.status == "succeeded":
        warn(
            f"The gas balance is low, and the top-up of {payment} that was sent along has not "
            "landed. Stop orders need that balance: add to it with pay_gas or vault_pay_treasury."
        )


def _lacked_gas(action: Action) -> bool:
    return action.calls[-1].status != "succeeded" if action.top_up else refused_for_gas(action)


def _codes(action: Action) -> set[str | None]:
    return {
        call.error.code if call.error and call.status == "failed" else None
        for call in action.asked_calls
    }
