"""The emergency exit. It needs no agent key, journal, API or relay, and not even our RPC."""

import asyncio
from collections.abc import Sequence
from typing import Literal

from boros_mcp.agent.profile import Profile
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.protocol.errors import BorosError, Problem
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import Size, about, rate_text
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.holdings import HoldingsReader
from boros_mcp.venue.rpc import RpcUnavailable
from boros_mcp.wallet.actions import exit_plan, revocation
from boros_mcp.wallet.actions.agent_search import SearchingTask
from boros_mcp.wallet.actions.exit_plan import ExitCall, OpenMarket
from boros_mcp.wallet.facts import Facts, Open, PlannedCall
from boros_mcp.wallet.screen import Row, Screen, Section
from boros_mcp.wallet.task import Ending, Form, Task, Transaction, WalletStep
from boros_mcp.wallet.wallet_rpc import WalletRpc

_PATIENCE_SECONDS = 3
_STEP = "Revoke, cancel and close"
_LEAD = (
    "One transaction from your wallet revokes every agent, cancels every order and closes every "
    "position. It does not use Boros's servers. Your funds stay on Boros until you withdraw them."
)
_LIQUIDITY = "AMM liquidity is not removed. Only a new agent can do that."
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


class ExitStep(WalletStep, frozen=True):
    kind: Literal["emergency_exit"] = "emergency_exit"
    owner: str | None = None

    async def task(self, profile: Profile, stops: StopReader) -> Task:
        return EmergencyExit(profile, self.owner or profile.keystore.owner())


class EmergencyExit(SearchingTask):
    tool, title, button = "emergency_exit", "Emergency exit", "Exit everything"
    dangerous = True

    def __init__(self, profile: Profile, owner: str | None) -> None:
        super().__init__(profile, owner)
        self.wallet_rpc: WalletRpc = WalletRpc()
        self._holdings = profile.venue.holdings
        self._asked: Sequence[str] = ()

    async def preview(self) -> Facts:
        if not self.owner:
            return Facts(message="The page finds all that the connected wallet has open.")
        await (search := self.search(self.owner)).catch_up()
        is_complete, (agents, calls) = search.is_complete, await self._plan(self.owner)
        planned = tuple(map(_planned, calls))
        return Facts(calls=planned, agents=tuple(agents), all_agents_found=is_complete)

    async def screen(self, account: str | None) -> Screen:
        await self._choose_node()
        warnings = [_OTHER_RPC] if self.chain.rpc is self.wallet_rpc else []
        if account is None or (warnings and not self.wallet_rpc.is_attended):
            return Screen(_LEAD, warnings=warnings)
        doubts = self.search(account).warnings  # Before the agents, which may grow meanwhile.
        try:
            agents, calls = await self._plan(account)
        except RpcUnavailable:
            if warnings:
                raise
            self._read_through_wallet()
            return await self.screen(account)
        revoked = (
            "Revoked" if calls and not calls[0].refusal else "Stays: another account manages it"
        )
        sections = [Section("Agents", [Row(agent, "Approved", revoked) for agent in agents])]
        for title, kind in (("Orders", "cancel"), ("Positions", "close")):
            rows = [_row(call, call.held) for call in calls if call.held and call.kind == kind]
            sections.append(Section(title, rows))
        found = "No agent, order or position was found."
        nothing = Section(
            "", points=[found if doubts else "This account has no agent, order or position."]
        )
        return Screen(
            _LEAD,
            sections=[section for section in sections if section.rows] or [nothing],
            warnings=[*warnings, *doubts, _LIQUIDITY],
            steps=[_STEP] if calls else [],
        )

    async def next(self, account: str, form: Form) -> Transaction | Ending:
        await self._choose_node()
        await self.search(account).catch_up()
        self._asked, calls = await self._plan(account)
        useful = [c for c in calls if not c.refusal and (c.kind != "close" or c.fill.size)]
        if not useful:
            return await self._ending(account)
        gas = await exit_plan.gas_for(self.chain, account, useful)
        return Transaction(_STEP, exit_plan.aggregate(self.chain, useful), useful[0].proof, gas=gas)

    async def proved(self, account: str, event: Event) -> Ending:
        await self.search(account).catch_up()
        return await self._ending(account, event.block)

    async def _choose_node(self) -> None:
        if self.chain.rpc is self.wallet_rpc:
            return
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                usable = not (await self.chain.head()).is_stale
        except (BorosError, TimeoutError):
            usable = False
        if not usable:
            self._read_through_wallet()

    def _read_through_wallet(self) -> None:
        self.chain = Chain(self.wallet_rpc, self.chain.network, self.chain.last_receipt)
        self._holdings = HoldingsReader(self.chain)
        self.release()
        self._searches.clear()

    async def _plan(self, account: str) -> tuple[list[str], list[ExitCall]]:
        agents, held = await asyncio.gather(self.approved(account), self._holdings.read(account))
        return list(agents), await exit_plan.plan(self.chain, account, list(agents), held)

    async def _ending(self, account: str, block: int = 0) -> Ending:
        """Reports what the chain shows now, not what was planned."""
        doubt = self.search(account).doubt
        agents, held = await asyncio.gather(self.approved(account), self._holdings.read(account))
        if held.head.number < block:
            raise RpcUnavailable(f"it does not have block {block} yet")
        revoked = [agent for agent in self._asked if agent not in agents]
        left = exit_plan.open_markets(held)
        facts = Facts(
            revoked=tuple(revoked),
            local_key_cleared=await revocation.forget(self._keystore, account, revoked),
            remaining=tuple(map(_open, left)),
            remaining_agents=tuple(agents),
            all_agents_found=not doubt,
            message=_LIQUIDITY + doubt,
        )
        if not agents and not left:
            text = f"No {'known ' if doubt else ''}agent, order or position remains.{doubt}"
            return Ending("You are out", text, facts)
        rows = [Row("Agent", agent) for agent in agents]
        rows += [Row(each.name, _held_text(each)) for each in left if each.position.size]
        rows += [Row(each.name, _orders_text(each)) for each in left if each.position.orders]
        text = "Not all could be closed" + (
            "." if agents or doubt else ", but no agent remains approved."
        )
        text += f"{doubt} The exit can be run again."
        hint = "See data.remaining. Call emergency_exit again once the market can take it."
        error = Problem("PARTIAL", text, hint)
        return Ending("Some of it remains", text, facts, [Section("Still open", rows)], error)
