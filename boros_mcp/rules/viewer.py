"""Reads the view for all rules, from one block and in one round trip."""

import asyncio
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from boros_mcp.agent.key import AgentIdentity
from boros_mcp.execution.known_stops import LiveStop
from boros_mcp.execution.last_known import LastKnown
from boros_mcp.execution.picture_reader import stop_state, with_held_stops
from boros_mcp.execution.simulator import Simulator
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.portfolio.amm_shares import room_in
from boros_mcp.portfolio.picture import KnownStop, Picture
from boros_mcp.portfolio.rolls import sizes_to_roll
from boros_mcp.portfolio.rule import Rule
from boros_mcp.protocol.abi import AMM, Call
from boros_mcp.protocol.ids import CROSS, MarketAcc, MarketStatus, from_hex, usual_amm_id
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.state import AccountState, MarketState
from boros_mcp.protocol.units import Cash, Rate
from boros_mcp.risk import usage
from boros_mcp.rules.successors import Successors
from boros_mcp.rules.view import BOOK_LEVELS, Amm, Budgets, OrderStatus, View, Wants
from boros_mcp.venue.api.budget import weekly_share
from boros_mcp.venue.cache import Cache
from boros_mcp.venue.chain import succeeded
from boros_mcp.venue.guard import Guarded
from boros_mcp.venue.holdings import Holdings
from boros_mcp.venue.rpc import RpcUnavailable

_MOST_READS = 12
_GUARD_SECONDS = 60  # Its corridors and its ETH are read only for warnings.

_Groups = dict[tuple[str, Any], Sequence[Call]]
_Answers = Mapping[tuple[str, Any], list[Any] | Revert]


class Viewer:
    def __init__(self, stops: StopReader, simulator: Simulator) -> None:
        self._profile, self._stops, self._simulator = stops.profile, stops, simulator
        self._holdings, self._contracts = stops.venue.holdings, stops.venue.chain.contracts
        self._known = LastKnown(self._profile.journal)
        self._signers: dict[str, str | None] = {}
        self._guard = Cache[Guarded | None]()
        self._successors = Successors(self._profile)

    async def read(
        self, owner: str, wants: Wants, rules: Sequence[Rule] = (), traded: Collection[int] = ()
    ) -> View:
        """The engine gets the facts of the `traded` markets, which saves an order a round trip."""
        # Before the chain, so that a stop which has left the journal is seen to have fired.
        listed = self._stops.log.known.live(owner) or ()
        new = self._stops.signers(stop for stop in listed if stop.order_id not in self._signers)
        self._signers = {
            s.order_id: self._signers.get(s.order_id) or new.get(s.order_id) for s in listed
        }
        identity = self._profile.keystore.identity()
        agent = identity.agent if identity else None
        agents = {agent, *(r.agent for r in rules), *self._signers.values()}
        may_land = self._known.may_land(owner)
        own = {order.market_id for rule in rules for order in rule.orders}
        markets = {*wants.all, *own, *self._known.markets(may_land)}
        groups = self._own_reads(owner, rules, filter(None, agents)) | self._market_reads(wants)
        for _ in range(_MOST_READS):
            amms = self._amm_reads(wants.amms)
            asked = groups | amms | self._engine_reads(owner, traded)
            later = await self._successors.listed(wants.successors)
            markets |= {m.market_id for each in later.values() for m in each.later}
            read, guard, successors = await asyncio.gather(
                self._holdings.read_along([*asked.values()], owner, markets, ()),
                self._guard.get(identity, _GUARD_SECONDS, self._profile.read_guard),
                self._successors.read(owner, later),
            )
            if not (read.held or read.found_more):
                break
            if read.held and amms.keys() == self._amm_reads(wants.amms).keys():
                answers = dict(zip(asked, read.results, strict=True))
                self._simulator.remember(dict(_of("fact", answers)))
                held = read.held
                # A large account is read apart, and must show each fill that the orders show.
                if held.head.block < read.head.block:
                    held = await self._holdings.read(owner, market_ids=markets)
                if held.head.block < read.head.block:
                    continue
                held = replace(held, head=read.head)
                picture = self._known.picture(owner, _deep(held, answers), may_land)
                picture = replace(picture.with_guard(guard), to_roll=sizes_to_roll(rules))
                view = replace(_view(owner, picture, answers), successors=successors, rules=rules)
                if wants.budgets:
                    view = replace(view, budgets=self._budgets(view.now))
                view = self._with_agents(view, listed, agent)
                return self._with_held(view, listed, rules) if guard else view
        raise RpcUnavailable("the whole account could not be read")

    def _budgets(self, now: int) -> Budgets:
        policy, units = self._profile.policy, weekly_share(self._profile.settings.cu_per_minute)
        return Budgets(policy.as_filed(), usage.Budgets(self._profile.journal).usage(now), units)

    def _with_agents(self, view: View, listed: Sequence[LiveStop], agent: str | None) -> View:
        def judged(stop: LiveStop) -> KnownStop:
            expiry = view.expiries.get(self._signers.get(stop.order_id) or "")
            return stop.as_known(stop_state(expiry, view.picture.gas))

        stops = None if view.picture.stops is None else tuple(map(judged, listed))
        expiry = view.expiries[agent] if agent else None
        picture = replace(view.picture, stops=stops, agent_expiry=expiry)
        return replace(view, picture=picture, agent=agent)

    def _with_held(self, view: View, stops: Sequence[LiveStop], rules: Sequence[Rule]) -> View:
        live = (stop.order_id for rule in rules for stop in rule.stops if stop.state == "live")
        fired = {id_ for id_ in live if self._stops.log.held.has_fired(view.owner, id_)}
        picture = with_held_stops(view.picture, stops, "held_by_runner")
        return replace(view, picture=picture, fired=fired)

    def _own_reads(self, owner: str, rules: Sequence[Rule], agents: Iterable[str]) -> _Groups:
        contracts, module = self._contracts, self._profile.keystore.module()
        groups: _Groups = {
            ("expiry", agent): [contracts.key_expiry(AgentIdentity(owner, agent, module))]
            for agent in agents
        }
        if orders := tuple((o.market_id, o.order_id) for rule in rules for o in rule.orders):
            groups["orders", orders] = [contracts.market(i, "getOrder", id_) for i, id_ in orders]
        if ids := tuple(s.order_id for rule in rules for s in rule.stops if s.state == "live"):
            groups["stops", ids] = [contracts.router("isActionExecuted", from_hex(i)) for i in ids]
        return groups

    def _market_reads(self, wants: Wants) -> _Groups:
        contracts = self._contracts
        groups: _Groups = {
            ("book", i): MarketState.reads(contracts, i, BOOK_LEVELS) for i in wants.books
        }
        for i in wants.funding:
            groups["funding", i] = [contracts.explorer("getMarketInfo", i)]
        return groups

    def _amm_reads(self, market_ids: Iterable[int]) -> _Groups:
        groups: _Groups = {}
        for pool in filter(None, map(self._holdings.pools.get, market_ids)):
            # By itself, as it reverts once the AMM has closed.
            groups["amm rate", pool] = [AMM.call(pool.root, "impliedRate")]
            groups["amm", pool] = [
                self._contracts.explorer("getUserInfo", pool),
                self._contracts.market(pool.market_id, "getDelevLiqNonce", pool),
                *(AMM.call(pool.root, name) for name in ("readState", "totalSupplyCap", "feeRate")),
            ]
        return groups

    def _engine_reads(self, owner: str, market_ids: Iterable[int]) -> _Groups:
        """The account's own read has most of these calls, and each is sent only once."""
        groups: _Groups = {}
        for i in self._holdings.markets.keys() & market_ids:
            groups["fact", i] = MarketState.reads(self._contracts, i)
            pool = self._holdings.pools.get(i)
            routing = [self._contracts.router("ammIdToAcc", usual_amm_id(i))]
            for call in (*routing, *([AMM.call(pool.root, "impliedRate")] if pool else ())):
                groups["fact", (call.target, call.data)] = [call]
            for where in (CROSS, i):
                acc = MarketAcc.of(owner, self._holdings.markets[i].token_id, where)
                groups["fact", acc] = [self._contracts.explorer("getUserInfo", acc)]
        return groups


def _of(kind: str, answers: _Answers) -> list[tuple[Hashable, list[Any] | Revert]]:
    return [(key, answer) for (its_kind, key), answer in answers.items() if its_kind == kind]


def _sound(kind: str, answers: _Answers) -> list[tuple[Any, list[Any]]]:
    """A market that cannot be read holds up only the rules that need it."""
    return [(key, answer) for key, answer in _of(kind, answers) if isinstance(answer, list)]


def _deep(held: Holdings, answers: _Answers) -> Holdings:
    books = {i: MarketState.from_reads(reads) for i, reads in _sound("book", answers)}
    return replace(held, markets={**held.markets, **books})


def _view(owner: str, picture: Picture, answers: _Answers) -> View:
    def pairs(kind: str) -> list[tuple[Any, Any]]:
        groups: Any = _of(kind, answers)
        return [pair for keys, each in groups for pair in zip(keys, succeeded(each), strict=True)]

    rates = {pool: rate for pool, (rate,) in _sound("amm rate", answers)}
    amms = {
        pool.market_id: _amm(pool, picture.held.markets[pool.market_id], rates.get(pool), reads)
        for pool, reads in _sound("amm", answers)
    }
    return View(
        owner,
        picture,
        amms,
        {i: info["underlyingApr"] for i, (info,) in _sound("funding", answers)},
        {key: (OrderStatus(order["status"]), order["size"]) for key, order in pairs("orders")},
        {order_id for order_id, has_fired in pairs("stops") if has_fired},
        {str(agent): succeeded(answer)[0] for agent, answer in _of("expiry", answers)},
    )


def _amm(pool: MarketAcc, market: MarketState, rate: Rate | None, reads: Sequence[Any]) -> Amm:
    info, interventions, state, supply_cap, fee_rate = reads
    trades = not interventions and market.settled_at < state["cutOffTimestamp"]
    room = room_in(supply_cap, state["totalLp"], AccountState.from_user_info(pool, info).equity)
    is_open = trades and market.status is MarketStatus.GOOD
    return Amm(rate if trades else None, fee_rate, state["totalFloatAmount"], Cash(room * is_open))
