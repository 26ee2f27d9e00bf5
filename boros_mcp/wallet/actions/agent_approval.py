"""The page on which the owner approves an agent or renews it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from boros_mcp.agent import enrolment
from boros_mcp.agent.key import AgentKey
from boros_mcp.agent.profile import Profile
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.protocol.abi import ROUTER, Call
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.ids import MAIN_ACCOUNT, ZERO_ADDRESS, pack_account, to_hex
from boros_mcp.protocol.signing import approve_agent_message, next_nonce, recover_signer
from boros_mcp.protocol.units import DAY, date_text
from boros_mcp.risk.limits import Limits
from boros_mcp.store.journal import JournalUnavailable
from boros_mcp.venue.api.stops import Stop
from boros_mcp.venue.best_effort import if_available
from boros_mcp.venue.relay import relay_approval
from boros_mcp.venue.safes import read_safe
from boros_mcp.wallet import failures
from boros_mcp.wallet.actions import limits_form, revocation, stop_sections
from boros_mcp.wallet.actions.limits_offer import Offer, WorstCost
from boros_mcp.wallet.actions.new_key import NewKey, read_days
from boros_mcp.wallet.actions.onboarding import Onboarding
from boros_mcp.wallet.facts import Facts
from boros_mcp.wallet.network_fee import network_fee
from boros_mcp.wallet.proof import ExpectedEvent
from boros_mcp.wallet.screen import Field, Fieldset, NetworkFee, Row, Screen, Section
from boros_mcp.wallet.task import Ending, Form, Signature, Task, Transaction

_DAYS = "The approval lasts"
_SIGN_LIMITS = "Sign the higher limits (no gas)"
_SIGN_APPROVAL = "Sign the approval (no gas)"
_SEND_APPROVAL = "Send the approval"
_POWERS = Section(
    "What the agent can do",
    points=[
        "It can trade, use vaults, fill the gas balance and move your collateral within Boros.",
        "It cannot withdraw, and cannot touch the tokens in your wallet.",
        "You can revoke it at any time.",
    ],
)
_RISK = (
    "This program keeps the limits below, and the chain does not. Someone who steals the key "
    "from this computer could trade away what you deposit, so deposit only what you can afford "
    "to lose."
)
_LEAD = (
    "Boros is an exchange for trading funding rates. Here your wallet approves a new agent: a key "
    "that stays encrypted on this computer and signs your assistant's trades."
)
_RENEWAL_LEAD = (
    "Your wallet approves a new agent in place of the old one, so that your assistant can go on "
    "trading on Boros. Your funds, positions and resting orders stay as they are."
)
_MOVING = "These move to the new agent"
_GAP = (
    "Revoking the old agent ends its stop orders, and the new one then places them again. That "
    "takes up to half a minute, in which they cannot fire. This page tells you how it went."
)


@dataclass
class _Choices:
    days: int
    limits: Limits
    password: str | None
    revokes_old: bool


class ApproveAgent(Task):
    tool, title, button = "setup_agent", "Let your assistant trade", "Approve the agent"

    def __init__(self, profile: Profile, reader: StopReader, days: int) -> None:
        """While an agent is set up, only its owner can replace it."""
        current = profile.keystore.identity()
        owner = current.owner if current else None
        super().__init__(profile.venue.chain, owner, Facts(expiry_days=days))
        self._profile, self._reader = profile, reader
        self._days = Field("expiryDays", _DAYS, str(days), unit="days")
        self._old = current.agent if current else None
        self._worst_cost = WorstCost(profile.venue)
        self._offers: dict[str, Offer] = {}
        self._new_key = NewKey(profile)
        self._limits_signed: tuple[Limits, int, str] | None = None
        self._choices: _Choices | None = None
        # One key for each account, so that two confirmed prompts approve one agent.
        self._staged: dict[str, tuple[AgentKey, enrolment.Terms]] = {}
        self._tries = 0
        self._relayed = False
        self._first_block = 0
        if current:
            self.title = "Renew the agent"
        else:
            self.guide = Onboarding(profile, reader)

    @property
    def summary(self) -> str:
        return self.title if self._old else "Approve an agent"

    async def preview(self) -> Facts:
        facts = Facts(replaces=self._old, offer=await self._offer(self.owner).shown())
        return facts | stop_sections.stops_ended(await self._old_stops()) if self._old else facts

    async def screen(self, account: str | None) -> Screen:
        offer = self._offer(account)
        limits, old = await offer.shown(), await self._old_approval()
        terms = [self._days]
        if old:
            note = (
                "Recommended, and the reason for the network fee. Otherwise the old key can trade "
                f"until {date_text(old)}. Even after that its stop orders stay live, and a thief "
                "could misuse the key."
            )
            terms.append(Field("revokeOld", "Revoke the old agent", "on", "checkbox", note=note))
        form = [Fieldset("", terms), *limits_form.fieldsets(limits, self._profile.venue.directory)]
        form += await self._new_key.fieldsets()
        stops = await self._old_stops() if self._old else []
        moving = await stop_sections.listed(self._profile.venue, self.owner or "", _MOVING, stops)
        return Screen(
            _RENEWAL_LEAD if self._old else _LEAD,
            sections=[_POWERS, *moving],
            warnings=[*offer.warnings, *([_GAP] if moving else []), _RISK],
            form=form,
            consequence=await self.consequence(account, {}),
            fee=await self._fee(account, renews=bool(old)),
        )

    async def consequence(self, account: str | None, form: Form) -> str:
        return await self._worst_cost.sentence(account, await self._offer(account).shown(), form)

    async def next(self, account: str, form: Form) -> Signature | Transaction:
        self._new_key.require_no_other()
        choices = self._choices = await self._read(account, form)
        policy, signed = self._profile.policy, self._limits_signed
        serial = self._offer(account).serial
        signature = signed[2] if signed and signed[:2] == (choices.limits, serial) else None
        if not signature and policy.needs_owner_signature(account, choices.limits):
            return Signature(_SIGN_LIMITS, policy.grant_message(account, choices.limits))
        # Fresh for each link: approving an old key again would revive all that it ever signed.
        ours = (key for key, _ in self._staged.values() if key.identity.owner == account)
        key = next(ours, None) or AgentKey(account)
        agent, router = key.identity.agent, self.chain.contracts.router
        snapshot = await self.chain.snapshot(extra=[router("signerNonce", account)])
        now, expiry = snapshot.head.time, snapshot.head.time + choices.days * DAY
        terms = await self._new_key.stage(key, choices.limits, choices.password, signature, serial)
        self._staged[agent] = (key, terms)
        if self._old:
            with suppress(JournalUnavailable):
                self._reader.log.expect_renewal(account, self._old, agent)
        self._tries += 1
        self._first_block = snapshot.head.number + 1
        if not (choices.revokes_old or self._relayed or await self._cannot_sign(account)):
            nonce = next_nonce(now, snapshot.extra[0])
            message = approve_agent_message(self.chain.network, account, agent, expiry, nonce)
            return Signature(_SIGN_APPROVAL, message)
        call = self._approval(account, agent, expiry, revokes_old=choices.revokes_old)
        return Transaction(_SEND_APPROVAL, call, self._proof(account))

    async def signed(self, request: Signature, signature: bytes) -> ExpectedEvent | None:
        assert self._choices and self.owner
        if request.step == _SIGN_LIMITS:
            self._limits_signed = (
                self._choices.limits,
                request.message.values["version"],
                to_hex(signature),
            )
            return None
        if recover_signer(request.message.digest, signature) == self.owner:
            # Hardware wallets end a signature with 0 or 1, which the Router refuses.
            signature = signature[:64] + bytes([27 + signature[64] % 27])
        call = self.chain.contracts.router("approveAgent", request.message.values, signature)
        self._relayed = True
        try:
            await relay_approval(self._profile.venue.api, call.data)
        except BorosError as error:
            # Without an answer it may have gone through, and the chain will tell.
            if error.code != "API_UNAVAILABLE":
                raise BorosError(
                    error.code,
                    f"Boros's relay did not take the approval. {error.message}",
                    hint="Try again to send it from your wallet, for a small fee in ETH.",
                ) from None
        return self._proof(self.owner)

    async def proved(self, account: str, event: Event) -> Ending:
        agent, expiry = event.args["agent"], event.args["expiry"]
        # The API key ends with the old agent's, so the stops are read while both still open.
        stops = await self._old_stops() if self._old else None
        await enrolment.activate(self._profile, *self._staged[agent])
        if agent not in self._profile.keystore.known_agents():
            return failures.KEY_DELETED
        if self._reader.keys.key_id(account):
            with suppress(OSError):
                await if_available(self._reader.keys.replace(account))
        facts = Facts(
            agent_address=agent, root_address=account, expiry_date=expiry, next_tool="agent_status"
        )
        rows = [Row("Agent", agent), Row("Approved until", date_text(expiry))]
        if self._old and await self._old_approval():
            message = f"The old agent {self._old} is still approved. See revoke_agent."
            facts |= Facts(message=message)
            rows.append(Row("Old agent, still approved", self._old))
        elif self._old:
            facts |= Facts(revoked=(self._old,), message="The old agent's stop orders have ended.")
            facts |= stop_sections.stops_ended(stops)
            await revocation.forget(self._profile.keystore, account, [self._old])
        moved, shown = await stop_sections.move(self, self._reader, account, agent, is_new=True)
        if facts.revoked and moved.stops_moved:
            facts |= Facts(message="The stop orders in stopsMoved were placed again, and are live.")
        text = "Your assistant can now trade for you, within your limits."
        headline = "Agent approved" + (", but a stop order is missing" if moved.warnings else "")
        return Ending(headline, text, facts | moved, [Section("", rows), *shown])

    async def abandon(self) -> None:
        if not self._relayed:
            for agent in self._staged:
                await self._profile.keystore.unstage(agent)

    def _approval(self, account: str, agent: str, expiry: int, *, revokes_old: bool) -> Call:
        router = self.chain.contracts.router
        call = router("approveAgent", (account, MAIN_ACCOUNT, agent, expiry))
        if not (revokes_old and self._old):
            return call
        revoke, _ = revocation.revoking(self.chain, account, [self._old])
        return router("tryAggregate", True, [revoke.data, call.data])

    def _proof(self, account: str) -> ExpectedEvent:
        proof = ExpectedEvent.of(
            self.chain.network.router,
            ROUTER["AgentApproved"],
            account=pack_account(account),
            agent=list(self._staged),
        )
        proof.from_block = self._first_block
        return proof

    async def _cannot_sign(self, account: str) -> bool:
        """The relay cannot wait for a multisig's signers, but a transaction can."""
        if await read_safe(self.chain, account):
            return True
        return self._tries >= 2 and bool(await self.chain.code_at(account))

    async def _fee(self, account: str | None, *, renews: bool) -> NetworkFee | None:
        if renews:
            assert self.owner
            expiry = (await self.chain.head()).time + DAY  # The fee is the same with any key.
            call = self._approval(self.owner, self.owner, expiry, revokes_old=True)
            return await network_fee(self, self.owner, call)
        return NetworkFee() if account and await read_safe(self.chain, account) else None

    def _offer(self, account: str | None) -> Offer:
        account, policy = account or ZERO_ADDRESS, self._profile.policy
        fresh = Offer(self, policy, partial(policy.offer_for_agent, account))
        return self._offers.setdefault(account, fresh)

    async def _old_stops(self) -> list[Stop] | None:
        assert self.owner and self._old
        return await stop_sections.stops_of(self._reader, self.owner, [self._old])

    async def _old_approval(self) -> int | None:
        if not (self._old and self.owner):
            return None
        return (await enrolment.approvals(self.chain, self.owner, [self._old])).get(self._old)

    async def _read(self, account: str, form: Form) -> _Choices:
        days, password = read_days(form, self._days), await self._new_key.password(form)
        revokes_old = form.get("revokeOld", "on") == "on" and bool(await self._old_approval())
        edited = await limits_form.read(form, self._profile.venue.directory)
        limits = edited(await self._offer(account).to_sign())
        return _Choices(days, limits, password, revokes_old)
