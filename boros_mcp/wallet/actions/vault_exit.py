"""Takes the owner's money out of vaults, with a key that is made for that and then destroyed.

LP tokens lie in sub-account 255 and cannot be transferred. The Router runs a wallet's own calls as
account 0, and takes an agent's only from Boros's relay. So this needs an agent, and the API.
After an emergency that must not be the assistant's, so the key gets a profile of its own.
"""

import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn

from pydantic import SecretStr

from boros_mcp.agent import enrolment
from boros_mcp.agent.key import AgentKey
from boros_mcp.agent.profile import Profile
from boros_mcp.execution.engine import Engine
from boros_mcp.execution.figures import AmmWithdrawal
from boros_mcp.execution.new_agent import once_accepted
from boros_mcp.execution.route import Ask
from boros_mcp.execution.simulator import Simulator
from boros_mcp.execution.steps.amm import RemoveLiquidity
from boros_mcp.execution.stops.api_key import ApiKeys
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.protocol.abi import ROUTER, Call
from boros_mcp.protocol.errors import BorosError, Problem
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.ids import MAIN_ACCOUNT, pack_account
from boros_mcp.protocol.units import HOUR, Cash
from boros_mcp.wallet.actions.remains import Remains
from boros_mcp.wallet.facts import Facts
from boros_mcp.wallet.network_fee import network_fee
from boros_mcp.wallet.proof import ExpectedEvent
from boros_mcp.wallet.screen import Row, Screen, Section
from boros_mcp.wallet.task import Ending, Form, Task, Transaction

_STEP = "Approve a one-time agent"
_ASK = Ask("remove_liquidity", {"all": True}, by="engine", way_out=True)
_LEAD = (
    "Boros lets only an agent take money out of a vault. Your wallet approves a one-time agent, "
    "which moves all of it to your cross margin, and is then destroyed."
)
_LATER = "The money stays yours. Reload this page to try again, or run the exit again later."
_POWERS = Section(
    "What you sign",
    points=[
        "The agent is approved for one hour. Your assistant never has its key.",
        "Boros charges each vault's transaction to your gas balance, or else to your collateral.",
        "The next page revokes the agent. You can then withdraw.",
    ],
)


def _no_wallet() -> NoReturn:
    raise AssertionError("Taking money out of a vault asks nothing of the wallet.")


async def _remove(engine: Engine[Any, Any, Any], step: RemoveLiquidity) -> Problem | None:
    return (await engine.execute([step], _ASK)).error


class VaultExit(Task):
    tool, title, button = "remove_liquidity", "Take your money out of vaults", "Take it out"
    is_way_out = True

    def __init__(self, profile: Profile, owner: str) -> None:
        super().__init__(profile.venue.chain, owner)
        self._settings, self._venue, self._key = profile.settings, profile.venue, AgentKey(owner)
        self._keystore = profile.keystore
        self._steps: dict[int, RemoveLiquidity] = {}
        self._rows: list[Row] = []

    async def screen(self, account: str | None) -> Screen:
        try:
            await self._plan()
        except BorosError as error:
            return Screen(_LEAD, obstacle=f"{error.message} {_LATER}")
        fee = await network_fee(self, self.owner, await self._approval())
        sections = [Section("Back to your cross margin", self._rows), _POWERS]
        obstacle = None if self._steps else f"No vault can be left just now. {_LATER}"
        return Screen(_LEAD, sections=sections, fee=fee, steps=[_STEP], obstacle=obstacle)

    async def next(self, account: str, form: Form) -> Transaction | Ending:
        await self._plan()
        if not self._steps:
            return await self._ending({})
        with suppress(OSError):
            self._keystore.note_one_time(self._key.identity.agent)
        proof = ExpectedEvent.of(
            self.chain.network.router,
            ROUTER["AgentApproved"],
            account=pack_account(account),
            agent=self._key.identity.agent,
        )
        return Transaction(_STEP, await self._approval(), proof)

    async def proved(self, account: str, event: Event) -> Ending:
        reasons = {}
        async with self._engine() as engine:
            while self._steps:  # Each is tried once, even if this is called again.
                market_id, step = self._steps.popitem()
                error = await once_accepted(partial(_remove, engine, step))
                reasons[market_id] = error.message if error else ""
        return await self._ending(reasons)

    async def _plan(self) -> None:
        """Made once, so that the least that the page showed is the least that is accepted."""
        if self._steps:
            return
        remains, steps, rows = await self._remains(), {}, []
        async with self._engine() as engine:
            for (market_id, share), row in zip(
                remains.held.amms.items(), remains.vaults, strict=True
            ):
                try:
                    step = RemoveLiquidity(market_id, share.lp)
                    out = (await engine.preview([step], _ASK)).expected.details
                except BorosError as error:
                    rows.append(row._replace(after="Stays", note=error.message))
                    continue
                assert isinstance(out, AmmWithdrawal)
                steps[market_id] = RemoveLiquidity(market_id, share.lp, Cash(out.min_cash_out))
                cash, least, fee = (
                    remains.amount(share.token_id, amount)
                    for amount in (out.cash_out, out.min_cash_out, out.fee)
                )
                rows.append(Row(row.label, cash, note=f"After a fee of {fee}. At least {least}."))
        self._steps, self._rows = steps, rows

    async def _approval(self) -> Call:
        owner, agent = self._key.identity.owner, self._key.identity.agent
        expiry = (await self.chain.head()).time + HOUR
        return self.chain.contracts.router("approveAgent", (owner, MAIN_ACCOUNT, agent, expiry))

    async def _remains(self) -> Remains:
        held = await self._venue.holdings.read(self._key.identity.owner)
        return Remains(held, self._venue.directory)

    async def _ending(self, reasons: dict[int, str]) -> Ending:
        remains = await self._remains()
        facts = remains.facts | Facts(agent_address=self._key.identity.agent)
        funds = Section("Still yours on Boros", remains.funds)
        if not remains.vaults:
            return Ending("Out of the vaults", "The money is in your cross margin.", facts, [funds])
        rows = zip(remains.held.amms, remains.vaults, strict=True)
        left = Section("Still in vaults", [r._replace(note=reasons.get(i, "")) for i, r in rows])
        text = "Some money could not be taken out of its vault."
        error = Problem("PARTIAL", text, "Call emergency_exit again, whose page leads here.")
        return Ending("Some of it remains", text, facts, [left, funds], error)

    @asynccontextmanager
    async def _engine(self) -> AsyncIterator[Engine[Any, Any, Any]]:
        """Its password is never stored, so what a crash leaves on the disk opens for nobody."""
        venue = self._venue
        async with AsyncExitStack() as stack:
            home = Path(stack.enter_context(TemporaryDirectory(prefix="boros-mcp-")))
            own = {"home": home, "key_password": SecretStr(secrets.token_urlsafe(32))}
            profile = Profile(self._settings.model_copy(update=own), lambda: venue, read_only=False)
            stack.callback(profile.close)
            await enrolment.enrol(profile, self._key)
            simulator = Simulator(venue.chain, venue.directory, venue.holdings)
            stops = StopReader(profile, ApiKeys(profile))
            engine = Engine[Any, Any, Any](profile, simulator, stops, _no_wallet, may_sign=True)
            stack.push_async_callback(engine.close)
            yield engine
