"""The emergency exit. It needs no agent key, journal, API or relay, and not even our RPC."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from boros_mcp.agent.profile import Profile
from boros_mcp.execution.known_stops import LiveStop
from boros_mcp.execution.picture_reader import PictureReader
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.portfolio.picture import KnownStop
from boros_mcp.protocol.errors import BorosError, Problem
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.ids import Side, to_hex
from boros_mcp.protocol.units import Rate, Size, about, rate_text
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.holdings import HoldingsReader
from boros_mcp.venue.rpc import RpcUnavailable
from boros_mcp.wallet.actions import exit_plan, revocation, stop_sections
from boros_mcp.wallet.actions.agent_search import SearchingTask
from boros_mcp.wallet.actions.exit_plan import ExitCall, OpenMarket
from boros_mcp.wallet.actions.remains import Remains
from boros_mcp.wallet.actions.vault_exit import VaultExit
from boros_mcp.wallet.facts import Facts, Open, PlannedCall
from boros_mcp.wallet.network_fee import network_fee
from boros_mcp.wallet.screen import Guidance, NetworkFee, Row, Screen, Section
from boros_mcp.wallet.task import Ending, Form, Task, Transaction, WalletStep
from boros_mcp.wallet.wallet_rpc import WalletRpc

_PATIENCE_SECONDS = 3
_STEP = "Revoke, cancel and close"
_LEAD = (
    "One transaction from your wallet revokes every agent, cancels every order and closes every "
    "position that can be closed. It does not use Boros's servers. Your funds stay on Boros "
    "until you withdraw them."
)
_VAULTS = "Your wallet cannot take money out of a vault by itself. The next page does that."
_VAULTS_HINT = (
    "See data.remainingVaults. The owner takes it out from the page's result, with Continue. "
    "emergency_exit gives that page again."
)
_STAYS = (
    "Not all can be closed just now. Once the agent is revoked, no stop order protects the rest."
)
_WITHDRAW = "To get your collateral back into your wallet, ask your assistant to withdraw it."
_OTHER_RPC = "The configured RPC is not usable, so this page reads the chain through your wallet."


def _held_text(each: OpenMarket) -> str:
    size = each.position.size
    return f"{Side.of(size).word.capitalize()} {about(abs(size), each.symbol)}"


def _orders_text(each: OpenMarket) -> str:
    count = len(each.position.orders)
    return f"{count} order{'s' if count > 1 else ''}"


def _row(call: ExitCall, each: OpenMarket) -> Row:
    now = _orders_text(each) if call.kind == "cancel" else _held_text(each)
    if call.refusal:
        return Row(each.name, now, "Stays", call.refusal.message)
    if call.kind == "cancel":
        return Row(each.name, now, "Cancelled")
    left, worst = abs(each.position.size + call.fill.size), rate_text(each.worst_rate)
    if call.fill.rate is None:
        return Row(each.name, now, "Stays", f"Nobody offers {worst} or better.")
    rates = f"At about {rate_text(call.fill.rate)}, and at worst {worst}."
    return Row(each.name, now, f"{about(left)} stays" if left else "Closed", rates)


def _closing_costs(calls: Sequence[ExitCall], remains: Remains) -> list[Row]:
    costs = Counter[int]()
    for call in calls:
        if call.held:
            costs[call.held.market.token_id] += call.cost
    note = "Trading fees, and the gap to the mark rate. It comes out of your collateral."
    return [
        Row("Closing positions", f"About {remains.amount(token_id, cost)}", note=note)
        for token_id, cost in (+costs).items()
    ]


def _leaves_some(call: ExitCall) -> bool:
    return bool(call.kind == "close" and call.held and call.held.position.size + call.fill.size)


def _open(each: OpenMarket) -> Open:
    size = each.position.size
    return Open(
        market_id=each.market.market_id,
        is_cross=each.account.acc.is_cross,
        side=Side.of(size).word if size else None,
        size=Size(abs(size)),
        open_orders=len(each.position.orders),
    )


def _planned(call: ExitCall) -> PlannedCall:
    closed = call.held if call.kind == "close" else None
    return PlannedCall(
        call=call.kind,
        held=_open(call.held) if call.held else None,
        refusal=call.refusal.message if call.refusal else None,
        filled_size=Size(abs(call.fill.size)) if closed else None,
        amm_id=call.amm_id if closed else None,
        worst_apr=closed.worst_rate if closed else None,
    )


def _useful(calls: Sequence[ExitCall]) -> list[ExitCall]:
    return [c for c in calls if not c.refusal and (c.kind != "close" or c.fill.size)]


def _as_live(stop: KnownStop) -> LiveStop:
    where = (to_hex(stop.acc), stop.market_id, stop.side)
    return LiveStop(stop.order_id, *where, stop.size, stop.kind, stop.trigger or Rate(0), 0)


def _stops_ended(stops: Sequence[LiveStop] | None) -> Facts:
    return stop_sections.stops_ended(None if stops is None else (s.as_listed() for s in stops))


def _unprotected(each: OpenMarket, ended: Sequence[LiveStop] | None) -> str:
    book = (each.account.acc, each.market.market_id)
    had_one = any((stop.acc, stop.market_id) == book for stop in ended or ())
    cause = "Its stop order has ended" if had_one else "No stop order can work"
    return (
        f"Nothing protects your {Side.of(each.position.size).word} in {each.name}. {cause}, "
        "because no agent is approved."
    )


def _filled(*sections: Section) -> list[Section]:
    return [section for section in sections if section.rows or section.points]


class ExitStep(WalletStep, frozen=True):
    kind: Literal["emergency_exit"] = "emergency_exit"
    owner: str | None = None

    async def task(self, profile: Profile, stops: StopReader) -> Task:
        return EmergencyExit(profile, stops, self.owner or profile.keystore.owner())


class EmergencyExit(SearchingTask):
    tool, title, button = "emergency_exit", "Emergency exit", "Exit everything"
    dangerous = True

    def __init__(self, profile: Profile, stops: StopReader, owner: str | None) -> None:
        super().__init__(profile, owner)
        self.wallet_rpc: WalletRpc = WalletRpc()
        self._holdings = profile.venue.holdings
        self._asked: Sequence[str] = ()
        self._profile, self._reader = profile, stops
        self._stops: dict[str, list[LiveStop]] = {}
        self._pictures = PictureReader(profile.venue, stops)
        self._has_vaults = False
        self._obstacles: dict[str, str] = {}  # To closing, by the market's name.
        self.guide = self

    async def preview(self) -> Facts:
        if not self.owner:
            return Facts(message="The page finds all that the connected wallet has open.")
        await (search := self.search(self.owner)).catch_up()
        is_complete, (agents, calls, remains) = search.is_complete, await self._plan(self.owner)
        planned = tuple(map(_planned, calls))
        facts = Facts(calls=planned, agents=tuple(agents), all_agents_found=is_complete)
        return facts | remains.facts | _stops_ended(await self._read_stops(self.owner))

    async def screen(self, account: str | None) -> Screen:
        await self._choose_node()
        warnings = [_OTHER_RPC] if self.chain.rpc is self.wallet_rpc else []
        if account is None or (warnings and not self.wallet_rpc.is_attended):
            return Screen(_LEAD, warnings=warnings, fee=NetworkFee())
        doubts = self.search(account).warnings  # Before the agents, which may grow meanwhile.
        try:
            agents, calls, remains = await self._plan(account)
        except RpcUnavailable:
            if warnings:
                raise
            self._read_through_wallet()
            return await self.screen(account)
        is_refused = not calls or calls[0].refusal
        fates = {True: "Stays: another account manages it", False: "Revoked"}
        rows = [
            Row(a, "Approved", fates[bool(is_refused) and a not in self.hot_keys]) for a in agents
        ]
        sections = [Section("Agents", rows)]
        for title, kind in (("Orders", "cancel"), ("Positions", "close")):
            rows = [_row(call, call.held) for call in calls if call.held and call.kind == kind]
            sections.append(Section(title, rows))
        found = "No agent, order or position was found."
        nothing = Section(
            "", points=[found if doubts else "This account has no agent, order or position."]
        )
        stops, useful = await self._read_stops(account), _useful(calls)
        staying = _filled(
            remains.stops("Stop orders that end with their agent", stops or ()),
            Section("Vaults, which take one more step", remains.vaults),
            Section("Stays on Boros, and stays yours", remains.funds),
        )
        call = exit_plan.aggregate(self.chain, useful, all_or_nothing=True) if useful else None
        asked = Transaction(_STEP, call) if call else None
        if guard := self.guard_revocation(account, agents):
            asked = guard.then(asked)
        warnings += [_STAYS] if any(map(_leaves_some, calls)) else []
        return Screen(
            _LEAD,
            sections=[*(_filled(*sections) or [nothing]), *staying],
            warnings=[*warnings, *doubts, *([_VAULTS] if remains.vaults else [])],
            steps=[_STEP] if calls or agents else [],
            fee=await network_fee(self, account, asked) if call or agents else None,
            other_costs=_closing_costs(useful, remains),
        )

    async def next(self, account: str, form: Form) -> Transaction | Ending:
        await self._choose_node()
        await self.search(account).catch_up()
        self._asked, calls, _ = await self._plan(account)
        self._obstacles = {
            call.held.name: _row(call, call.held).note
            for call in calls
            if call.held and call.kind == "close" and not call.fill.size
        }
        await self._read_stops(account)
        guard = self.guard_revocation(account, self._asked)
        if not (useful := _useful(calls)):
            return replace(guard, step=_STEP).then(None) if guard else await self._ending(account)
        gas = await exit_plan.gas_for(self.chain, account, useful)
        whole = Transaction(
            _STEP, exit_plan.aggregate(self.chain, useful), useful[0].proof, gas=gas
        )
        return guard.then(whole) if guard else whole

    async def proved(self, account: str, event: Event) -> Ending:
        await self.search(account).catch_up()
        return await self._ending(account, event.block)

    async def guidance(self, owner: str | None) -> Guidance:
        if not self._has_vaults:
            return Guidance((), "", "")
        lead = "It takes two more transactions, and Boros's servers. You see the amounts first."
        return Guidance((), "Next: take your money out of vaults", lead, has_next=True)

    async def follow(self, owner: str, form: Form) -> Task:
        task = VaultExit(self._profile, owner)
        task.guide = _BackToExit(self._profile, self._reader)
        return task

    async def _read_stops(self, account: str) -> list[LiveStop] | None:
        """As last known, since the exit waits for nothing but the chain. None if unknown."""
        if self._stops.get(account) is None and self.chain.rpc is not self.wallet_rpc:
            with suppress(BorosError, OSError):
                picture = await self._pictures.read(account, ask_boros=False)
                if picture.stops is not None:
                    self._stops[account] = [
                        _as_live(stop)
                        for stop in picture.stops
                        if stop.state != "void" or picture.position(stop.acc, stop.market_id).size
                    ]
        return self._stops.get(account)

    async def _choose_node(self) -> None:
        if self.chain.rpc is self.wallet_rpc:
            return
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                usable = not (await self.chain.head()).is_stale
        except BorosError, TimeoutError:
            usable = False
        if not usable:
            self._read_through_wallet()

    def _read_through_wallet(self) -> None:
        self.chain = Chain(self.wallet_rpc, self.chain.network, self.chain.last_receipt)
        self._holdings = HoldingsReader(self.chain)
        self.release()
        self._searches.clear()

    async def _plan(self, account: str) -> tuple[list[str], list[ExitCall], Remains]:
        agents, held = await asyncio.gather(self.approved(account), self._holdings.read(account))
        plain = [agent for agent in agents if agent not in self.hot_keys]
        calls = await exit_plan.plan(self.chain, account, plain, held)
        return list(agents), calls, Remains(held, self._profile.venue.directory)

    async def _ending(self, account: str, block: int = 0) -> Ending:
        """Reports what the chain shows now, not what was planned."""
        doubt = self.search(account).doubt
        agents, held = await asyncio.gather(self.approved(account), self._holdings.read(account))
        if held.head.number < block:
            raise RpcUnavailable(f"it does not have block {block} yet")
        revoked = [agent for agent in self._asked if agent not in agents]
        revocation.end_rules(self._profile, account)
        await self.return_ether(revoked)
        left = exit_plan.open_markets(held)
        remains, stops = Remains(held, self._profile.venue.directory), self._stops.get(account)
        self._has_vaults = any(share.lp for share in held.amms.values())
        facts = remains.facts | Facts(
            revoked=tuple(revoked),
            local_key_cleared=await revocation.forget(self._keystore, account, revoked),
            remaining=tuple(map(_open, left)),
            remaining_agents=tuple(agents),
            all_agents_found=not doubt,
            message=(_WITHDRAW if remains.funds else "") + doubt or None,
        )
        ended = stops if revoked else []
        facts |= _stops_ended(ended)
        bare = [each for each in left if each.position.size and not agents]
        facts |= Facts(warnings=tuple(_unprotected(each, ended) for each in bare))
        rows = [Row("Agent", agent) for agent in agents]
        rows += [
            Row(each.name, _held_text(each), note=self._obstacles.get(each.name, ""))
            for each in left
            if each.position.size
        ]
        rows += [Row(each.name, _orders_text(each)) for each in left if each.position.orders]
        sections = _filled(
            Section("Still open", rows),
            Section("Still in vaults", remains.vaults),
            remains.stops("Stop orders that have ended", ended or ()),
            Section("Still yours on Boros", remains.funds, [_WITHDRAW] if remains.funds else []),
        )
        if rows:
            text = "Not all could be closed"
            text += "." if agents or doubt else ", but no agent remains approved."
            text += f"{doubt} The exit can be run again."
            hint = "See data.remaining. Call emergency_exit again once the market can take it."
            error = Problem("PARTIAL", text, f"{hint} {_VAULTS_HINT}" if remains.vaults else hint)
            return Ending("Some of it remains", text, facts, sections, error)
        text = f"No {'known ' if doubt else ''}agent, order or position remains.{doubt}"
        if not remains.vaults:
            return Ending("You are out", text, facts, sections)
        text += " Your money in vaults is still at risk there."
        error = Problem("PARTIAL", text, _VAULTS_HINT)
        return Ending("Money remains in vaults", text, facts, sections, error)


class _BackToExit:
    """The exit revokes the one-time agent, and says what is left."""

    def __init__(self, profile: Profile, stops: StopReader) -> None:
        self._profile, self._stops = profile, stops

    async def guidance(self, owner: str | None) -> Guidance:
        lead = "It revokes the one-time agent, if you approved it, and shows what is left."
        return Guidance((), "Next: finish the exit", lead, has_next=True)

    async def follow(self, owner: str, form: Form) -> Task:
        return EmergencyExit(self._profile, self._stops, owner)
