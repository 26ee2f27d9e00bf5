"""Simulates a plan on the chain. When the known facts still hold, that takes one round trip."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from boros_mcp.execution.plan import MAX_MARKETS, Plan, Trial, markets_of
from boros_mcp.execution.refusals import explained
from boros_mcp.execution.snapshot import ChainSnapshot, Facts, Unread
from boros_mcp.execution.steps.step import Step
from boros_mcp.notices import warn
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.clock import Moment
from boros_mcp.protocol.errors import BorosError, InvalidParams, Problem
from boros_mcp.protocol.guard import Guard
from boros_mcp.protocol.ids import MarketAcc
from boros_mcp.protocol.signing import AgentIdentity
from boros_mcp.protocol.state import MarketState
from boros_mcp.protocol.units import (
    POINT,
    WAD,
)
from boros_mcp.risk.limits import Limits
from boros_mcp.venue.api.directory import (
    LIVE_SECONDS,
    NAMES_SECONDS,
    PRICE_SECONDS,
    Directory,
    Listing,
)
from boros_mcp.venue.best_effort import if_available
from boros_mcp.venue.chain import Chain, Head, market_state, succeeded
from boros_mcp.venue.holdings import Holdings, HoldingsReader, Joined
from boros_mcp.venue.hot_key import Bid, HotKeyState, read_hot_key

_MAX_READS = 8
_MAX_FACTS = 512
# Until a market has been read its token is unknown, so the accounts of all of these are read.
LIKELY_TOKENS = range(1, 6)


@dataclass(frozen=True)
class Simulation:
    plan: Plan
    snapshot: ChainSnapshot
    head: Head
    trial: Trial
    left_out: dict[int, Problem] = field(default_factory=dict)
    held: Holdings | None = None  # The whole account, where it was asked for and could be read.
    key: AgentIdentity | None = None
    hot_key: HotKeyState | None = None
    bid: Bid | None = None  # For the hot key's transaction. The signer adds it.

    @property
    def nonce(self) -> int:
        """The key's last, as `SignedCall` counts them."""
        return self.hot_key.sent if self.hot_key else self._key_facts[-1]

    @property
    def expiry(self) -> int:
        return int(self._key_facts[0])

    @property
    def _key_facts(self) -> list[Any]:
        return [*map(self.snapshot.need, _key_reads(self.snapshot, self.key))]


class Simulator:
    def __init__(self, chain: Chain, directory: Directory, holdings: HoldingsReader) -> None:
        self._holdings = holdings
        self._chain = chain
        self._directory = directory
        self._known: Facts = {}
        self._api_missed: Moment | None = None

    def snapshot(
        self, owner: str, limits: Limits, facts: Facts | None = None, guard: Guard | None = None
    ) -> ChainSnapshot:
        known = self._known if facts is None else facts
        limits = limits.at_least(self._directory.recent_prices)
        return ChainSnapshot(
            self._chain.contracts, owner, limits, self._directory.known, known, guard
        )

    def remember(self, facts: Facts) -> None:
        for key, results in facts.items():
            self._known.pop(key, None)
            self._known[key] = results
        while len(self._known) > _MAX_FACTS:
            del self._known[next(iter(self._known))]

    async def token_id(self, market_id: int) -> int:
        """A market's collateral, from the chain. It never changes."""
        if not isinstance(results := self._known.get(market_id), list):
            reads = MarketState.reads(self._chain.contracts, market_id)
            _, (results,) = await self._chain.simulate([reads])
            self.remember({market_id: results})
        return market_state(market_id, results).token_id

    async def listings(self) -> list[Listing]:
        """The markets that the API has named, the last to mature last."""
        with suppress(BorosError):
            await self._directory.markets(max_age=NAMES_SECONDS)
        return sorted(self._directory.known.markets.values(), key=lambda each: each.maturity)

    async def simulate(
        self,
        steps: Sequence[Step],
        owner: str,
        limits: Limits,
        *,
        agent: AgentIdentity | None = None,
        atomic: bool = True,
        prelude: Sequence[Call] = (),
        also: Sequence[int] = (),
    ) -> Simulation:
        """Raises the reason where the plan would fail. `prelude` runs first in the simulation.

        For an `agent`, the whole account is read in the same request, with the markets in `also`.
        """
        simulation = await self.attempt(steps, owner, limits, agent, prelude, also)
        failures = simulation.trial.failures
        if not failures:
            return simulation
        tried = simulation.snapshot, simulation.plan.steps
        errors = {i: explained(*tried, i, revert) for i, revert in failures.items()}
        if atomic or simulation.plan.must_be_atomic or len(failures) == len(steps):
            raise next(iter(errors.values()))
        # A call that is known to fail is not signed, because it could still land later.
        rest = [step for i, step in enumerate(simulation.plan.steps) if i not in failures]
        again = await self.simulate(rest, owner, limits, agent=agent, prelude=prelude, also=also)
        return replace(again, left_out={index: error.problem for index, error in errors.items()})

    async def attempt(
        self,
        steps: Sequence[Step],
        owner: str,
        limits: Limits,
        agent: AgentIdentity | None = None,
        prelude: Sequence[Call] = (),
        also: Sequence[int] = (),
    ) -> Simulation:
        """A step that would revert is left in the trial's failures."""
        if len(market_ids := markets_of(steps)) > MAX_MARKETS:
            raise InvalidParams(
                "marketIds", f"one action covers at most {MAX_MARKETS} markets.", hint="Split it."
            )
        guard = Guard(agent.module) if agent and agent.module else None
        snapshot, plan = self.snapshot(owner, limits, None, guard), None
        # What old facts refuse may well be allowed by now.
        with suppress(Unread, BorosError):
            plan = Plan.build([step.fix_bounds(snapshot) for step in steps], snapshot)
        whole = {*market_ids, *also} if agent else None
        for left in reversed(range(_MAX_READS)):
            self._ask_for_basics(snapshot, market_ids, agent)
            read, facts, trial, hot_key = await self._read(
                snapshot, plan, market_ids, prelude, whole, agent
            )
            guess, plan, snapshot = plan, None, self.snapshot(owner, limits, facts, guard)
            self._ask_for_basics(snapshot, market_ids, agent)
            with suppress(Unread):
                # From here on the bounds stay, however the market moves between two reads.
                steps = _keeping([step.fix_bounds(snapshot) for step in steps], guess, trial)
                plan = Plan.build(steps, snapshot)
            if read.found_more and left:
                continue
            if plan and guess and trial and plan.calls == guess.calls and snapshot.is_complete:
                _report_mismatches(snapshot, market_ids)
                if not trial.failures:
                    pairs = zip(steps, trial.returns, strict=True)
                    bounded = [step.with_minimums(snapshot, returns) for step, returns in pairs]
                    plan = plan if bounded == steps else Plan.build(bounded, snapshot)
                return Simulation(plan, snapshot, read.head, trial, {}, read.held, agent, hot_key)
        raise BorosError(
            "BUSY", "The account kept changing while it was previewed.", hint="Try again."
        )

    def _ask_for_basics(
        self, snapshot: ChainSnapshot, market_ids: Sequence[int], agent: AgentIdentity | None
    ) -> None:
        for market_id in market_ids:
            known = isinstance(snapshot.want_market(market_id), list)
            tokens = [snapshot.market(market_id).token_id] if known else LIKELY_TOKENS
            for token_id in tokens:
                snapshot.want_account(MarketAcc.of(snapshot.owner, token_id))
                snapshot.want_account(MarketAcc.of(snapshot.owner, token_id, market_id))
            if not known and market_id in snapshot.facts and snapshot.facts is not self._known:
                snapshot.market(market_id)  # Raises why it could not be read.
        # A simulation skips authorization, so the agent is read beside it.
        for call in _key_reads(snapshot, agent):
            snapshot.want(call)

    async def _hot_key(self, agent: AgentIdentity | None, plan: Plan | None) -> HotKeyState | None:
        if not (agent and agent.module and plan):
            return None
        return await read_hot_key(self._chain, agent, [call for _, call in plan.flat_calls])

    async def _labels(self, market_ids: Sequence[int], *, is_optional: bool) -> None:
        """A guarded account trades without the API, so it waits little, and once a minute."""
        if not is_optional:
            await self._directory.labels(market_ids, PRICE_SECONDS)
        elif not (self._api_missed and self._api_missed.age < PRICE_SECONDS):
            labels = await if_available(self._directory.labels(market_ids, PRICE_SECONDS))
            self._api_missed = None if labels and labels.assets else Moment.now()

    async def _read(
        self,
        snapshot: ChainSnapshot,
        plan: Plan | None,
        market_ids: Sequence[int],
        prelude: Sequence[Call],
        whole: Iterable[int] | None,
        agent: AgentIdentity | None,
    ) -> tuple[Joined, Facts, Trial | None, HotKeyState | None]:
        keys = list(snapshot.asked)
        groups = [*snapshot.asked.values(), [*prelude, *plan.simulation(snapshot)] if plan else []]

        async def ask() -> Joined:
            if whole is None:
                return Joined(*await self._chain.simulate(groups), None)
            changing = plan.accs if plan else ()
            return await self._holdings.read_along(groups, snapshot.owner, whole, changing)

        labels = self._labels(market_ids, is_optional=snapshot.guard is not None)
        read, _, hot_key = await asyncio.gather(ask(), labels, self._hot_key(agent, plan))
        *results, simulated = read.results
        facts = dict(zip(keys, results, strict=True))
        self.remember(facts)
        trial = plan.trial(succeeded(simulated)[len(prelude) :]) if plan else None
        return read, facts, trial, hot_key


def _key_reads(snapshot: ChainSnapshot, key: AgentIdentity | None) -> list[Call]:
    """Its expiry, and then an agent's nonce or a hot key's limits."""
    if key is None:
        return []
    contracts, guard = snapshot.contracts, snapshot.guard
    second = guard.status() if guard else contracts.router("signerNonce", key.agent)
    return [contracts.key_expiry(key), second]


def _keeping(pinned: list[Step], guess: Plan | None, trial: Trial | None) -> list[Step]:
    if guess is None or trial is None or trial.failures:
        return pinned
    rows = zip(pinned, guess.steps, trial.returns, strict=True)
    return guess.steps if all(new.accepts(old, returns) for new, old, returns in rows) else pinned


def _report_mismatches(snapshot: ChainSnapshot, market_ids: Sequence[int]) -> None:
    for market_id in market_ids:
        if (listing := snapshot.labels.markets.get(market_id)) is None:
            warn(
                f"Boros's API gave no listing for market {market_id}. The chain's values are used."
            )
            continue
        market = snapshot.market(market_id)
        mark_is_current = listing.mark_apr is not None and listing.fetched.age < LIVE_SECONDS
        differences = {
            "token": listing.token_id != market.token_id,
            "tick step": listing.tick_step != market.tick_step,
            "maturity": listing.maturity != market.maturity,
            "AMM": (listing.amm_id or 0) != snapshot.amm_id(market_id),
            "mark rate": mark_is_current
            and abs((listing.mark_apr or 0) * WAD - market.mark) > POINT,
        }
        if wrong := [name for name, differs in differences.items() if differs]:
            warn(
                f"Boros's API and the chain disagree on the {', '.join(wrong)} of market "
                f"{market_id}. The chain's values are used."
            )
