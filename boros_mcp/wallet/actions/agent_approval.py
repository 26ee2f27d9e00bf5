"""The pages on which the owner approves an agent, renews it and unlocks its key."""

from contextlib import suppress
from dataclasses import dataclass

from boros_mcp.agent import enrolment
from boros_mcp.agent.key import AgentKey
from boros_mcp.agent.key_errors import PasswordRequired
from boros_mcp.protocol.abi import ROUTER
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.ids import MAIN_ACCOUNT, ZERO_ADDRESS, pack_account, to_hex
from boros_mcp.protocol.signing import approve_agent_message, next_nonce, recover_signer
from boros_mcp.protocol.units import DAY, WAD, expiry_text
from boros_mcp.risk.limits import Limits
from boros_mcp.venue.api.stops import Stop
from boros_mcp.venue.best_effort import if_available
from boros_mcp.wallet.actions import ending_stops, limits_form, revocation
from boros_mcp.wallet.actions.onboarding import Onboarding
from boros_mcp.wallet.proof import ExpectedEvent
from boros_mcp.wallet.screen import Field, Fieldset, Row, Screen, Section, date_text
from boros_mcp.wallet.task import Data, Ending, Form, Signature, Task, Transaction, obstacle
from boros_mcp.wiring import App

DEFAULT_DAYS, MOST_DAYS = 30, 365
_SHORTEST_PASSWORD = 8
_DAYS = "The approval lasts"
_SIGN_LIMITS = "Sign the higher limits (no gas)"
_SIGN_APPROVAL = "Sign the approval (no gas)"
_SEND_APPROVAL = "Send the approval"
_POWERS = Section(
    "What the agent can do",
    points=[
        "It can trade, provide liquidity, pay for gas and move margin between your Boros accounts.",
        "It cannot withdraw, and cannot touch the tokens in your wallet.",
        "You can revoke it at any time.",
    ],
)
_RISK = (
    "The limits are kept by this program, not by the chain. Someone who steals the key from this "
    "computer could trade away what you deposit, so deposit only what you can afford to lose."
)


@dataclass
class _Choices:
    days: int
    limits: Limits
    password: str | None
    revokes_old: bool


class ApproveAgent(Task):
    tool, title, button = "setup_agent", "Let your assistant trade", "Approve the agent"

    def __init__(self, app: App, days: int) -> None:
        """While an agent is set up, only its owner can replace it."""
        current = app.profile.keystore.identity()
        super().__init__(app.venue.chain, current.owner if current else None, {"expiryDays": days})
        self._app = app
        self._days = days
        self._old = current.agent if current else None
        self._offers: dict[str, Limits] = {}
        self._needs_password: bool | None = None
        self._limits_signed: tuple[Limits, str] | None = None
        self._choices: _Choices | None = None
        # Every key that the wallet was asked to approve. It may confirm any of them.
        self._staged: dict[str, tuple[AgentKey, enrolment.Terms]] = {}
        self._relayed = False
        self._first_block = 0
        if current:
            self.title = "Renew the agent"
        else:
            self.guide = Onboarding(app)

    @property
    def summary(self) -> str:
        return self.title if self._old else "Approve an agent"

    async def preview(self) -> Data:
        limits = await self._offer(self.owner)
        ending = ending_stops.ended(await self._old_stops()) if self._old else {}
        return {"replaces": self._old, "limits": limits.lines(), **ending}

    async def screen(self, account: str | None) -> Screen:
        limits, old = await self._offer(account), await self._old_approval()
        terms = [Field("expiryDays", _DAYS, str(self._days), unit="days")]
        if old:
            note = (
                f"One transaction, with a small fee in ETH. Otherwise the old key works until "
                f"{date_text(old)}, and its stop orders stay live even after that."
            )
            terms.append(Field("revokeOld", "Revoke the old agent", "on", "checkbox", note=note))
        form = [Fieldset("", terms), *limits_form.fieldsets(limits)]
        if await self._wants_password():
            fields = [
                Field("password", "Password", kind="new-password"),
                Field("passwordAgain", "Password again", kind="new-password"),
            ]
            note = "There is no keychain here, so a password encrypts the key. Tell no one."
            form.append(Fieldset("Protect the key", fields, note))
        stops = ending_stops.in_words(await self._old_stops()) if old else []
        ending = Section("Revoking the old agent ends", points=stops) if stops else None
        return Screen(
            "Your wallet approves a new agent: a key that stays encrypted on this computer, and "
            "signs your assistant's trades on Boros.",
            sections=[_POWERS, ending] if ending else [_POWERS],
            warnings=[_RISK],
            form=form,
        )

    async def next(self, account: str, form: Form) -> Signature | Transaction:
        current = self._app.profile.keystore.identity()
        if current and current.agent != self._old:
            changed = "Another agent has been set up since this link was made."
            raise obstacle("AGENT_CHANGED", changed, "Decline this one.")
        choices = self._choices = await self._read(account, form)
        policy, signed = self._app.profile.policy, self._limits_signed
        signature = signed[1] if signed and signed[0] == choices.limits else None
        if not signature and policy.needs_owner_signature(account, choices.limits):
            return Signature(_SIGN_LIMITS, policy.grant_message(account, choices.limits))
        # Always a fresh key: approving an old one again would revive all that it ever signed.
        key = AgentKey(account)
        agent, router = key.identity.agent, self.chain.contracts.router
        snapshot = await self.chain.snapshot(extra=[router("signerNonce", account)])
        now, expiry = snapshot.head.time, snapshot.head.time + choices.days * DAY
        try:
            terms = await enrolment.stage(
                self._app.profile, key, choices.limits, choices.password, signature
            )
        except PasswordRequired:
            self._needs_password = True  # The keychain is there, but would not take the secret.
            raise
        except OSError as error:
            raise obstacle(
                "STORAGE_FAILED",
                f"The key could not be saved ({error.strerror}), so it is not put up for approval.",
                "Make room on the disk, then try again.",
            ) from None
        self._staged[agent] = (key, terms)
        self._first_block = snapshot.head.number + 1
        if not (choices.revokes_old or self._relayed or await self._cannot_sign(account)):
            nonce = next_nonce(now, snapshot.extra[0])
            message = approve_agent_message(self.chain.network, account, agent, expiry, nonce)
            return Signature(_SIGN_APPROVAL, message)
        call = router("approveAgent", (account, MAIN_ACCOUNT, agent, expiry))
        if choices.revokes_old and self._old:
            revoke, _ = revocation.revoking(self.chain, account, [self._old])
            call = router("tryAggregate", True, [revoke.data, call.data])
        return Transaction(_SEND_APPROVAL, call, self._proof(account))

    async def signed(self, request: Signature, signature: bytes) -> ExpectedEvent | None:
        assert self._choices and self.owner
        if request.step == _SIGN_LIMITS:
            self._limits_signed = (self._choices.limits, to_hex(signature))
            return None
        if recover_signer(request.message.digest, signature) == self.owner:
            # Hardware wallets end a signature with 0 or 1, which the Router refuses.
            signature = signature[:64] + bytes([27 + signature[64] % 27])
        call = self.chain.contracts.router("approveAgent", request.message.values, signature)
        self._relayed = True
        try:
            body = {"approveAgentCalldata": to_hex(call.data)}
            await self._app.venue.api.post("send-txs/approve", body, cost=5)
        except BorosError as error:
            # Without an answer it may have gone through, and the chain will tell.
            if error.code != "API_UNAVAILABLE":
                raise obstacle(
                    error.code,
                    f"Boros's relay did not take the approval. {error.message}",
                    "Try again to send it from your wallet, for a small fee in ETH.",
                ) from None
        return self._proof(self.owner)

    async def proved(self, account: str, event: Event) -> Ending:
        agent, expiry = event.args["agent"], event.args["expiry"]
        # The API key ends with the old agent's, so the stops are read while both still open.
        stops = await self._old_stops() if self._old else None
        await enrolment.activate(self._app.profile, *self._staged[agent])
        if self._app.api_keys.key_id(account):
            with suppress(OSError):
                await if_available(self._app.api_keys.replace(account))
        data: Data = {
            "agentAddress": agent,
            "rootAddress": account,
            "expiryDate": expiry_text(expiry),
        }
        rows = [Row("Agent", agent), Row("Approved until", date_text(expiry))]
        if self._old and await self._old_approval():
            data["message"] = f"The old agent {self._old} is still approved. See revoke_agent."
            rows.append(Row("Old agent, still approved", self._old))
        elif self._old:
            data |= {"revoked": [self._old], "message": "The old agent's stop orders have ended."}
            data |= ending_stops.ended(stops)
            await revocation.forget(self._app.profile.keystore, account, [self._old])
        text = "Your assistant can now trade for you, within your limits."
        return Ending(
            "Agent approved", text, data | {"nextTool": "agent_status"}, [Section("", rows)]
        )

    async def abandon(self) -> None:
        if not self._relayed:
            for agent in self._staged:
                await self._app.profile.keystore.unstage(agent)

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
        """A Safe can answer "0x" and sign later, and by then a retry is for another key."""
        if len(self._staged) < 2:
            return False
        _, (code,) = await self.chain.ask(("eth_getCode", [account, "latest"]))
        return bool(code != "0x")

    async def _offer(self, account: str | None) -> Limits:
        """Kept, so that the prices that are signed are those that were shown."""
        account = account or ZERO_ADDRESS
        if account not in self._offers:
            self._offers[account] = await self._app.profile.policy.offer(account)
        return self._offers[account]

    async def _wants_password(self) -> bool:
        if self._needs_password is None:
            self._needs_password = await self._app.profile.keystore.needs_password()
        return self._needs_password

    async def _old_stops(self) -> list[Stop] | None:
        assert self.owner and self._old
        return await ending_stops.stops_of(self._app, self.owner, [self._old])

    async def _old_approval(self) -> int | None:
        if not (self._old and self.owner):
            return None
        return (await enrolment.approvals(self.chain, self.owner, [self._old])).get(self._old)

    async def _read(self, account: str, form: Form) -> _Choices:
        typed = limits_form.number({"expiryDays": str(self._days), **form}, "expiryDays", _DAYS)
        days, part = divmod(typed, WAD)
        if part or not 1 <= days <= MOST_DAYS:
            raise limits_form.invalid(_DAYS, f"a whole number from 1 to {MOST_DAYS}")
        password = form.get("password") or None
        if password or await self._wants_password():
            if len(password or "") < _SHORTEST_PASSWORD:
                raise limits_form.invalid("Password", f"at least {_SHORTEST_PASSWORD} characters")
            if password != form.get("passwordAgain"):
                raise limits_form.invalid("Password again", "the same password")
        limits = limits_form.read(await self._offer(account), form)
        revokes_old = form.get("revokeOld", "on") == "on" and bool(await self._old_approval())
        return _Choices(days, limits, password, revokes_old)


class Unlock(Task):
    tool, title, button = "unlock", "Unlock the agent", "Unlock"
    needs_wallet = False

    def __init__(self, app: App) -> None:
        super().__init__(app.venue.chain, app.profile.keystore.owner())
        self._app = app

    async def screen(self, account: str | None) -> Screen:
        return Screen(
            "Enter the password that you chose for the agent key. Your assistant can then trade, "
            "within your limits, until this server stops.",
            form=[Fieldset("", [Field("password", "Password", kind="password")])],
        )

    async def next(self, account: str, form: Form) -> Ending:
        if not (password := form.get("password")):
            raise limits_form.invalid("Password", "to be filled in")
        await unlock(self._app, password)
        return Ending("Unlocked", "Your assistant can trade again.", {"locked": False})


async def unlock(app: App, password: str) -> None:
    """A key whose set-up was cut short is newer than the working one, so it goes first."""
    if await enrolment.recover(app.profile):
        try:
            await enrolment.recover(app.profile, password)
        except BorosError:
            if app.profile.keystore.identity() is None:
                raise
    await app.profile.keystore.unlock(password)


class AlreadySetUp(Task):
    tool = "setup_agent"

    async def begin(self) -> Ending:
        advice = "An approved agent is already in use. To replace it, pass force=true."
        return Ending("", data={"message": advice, "nextTool": "agent_status"})


async def setup_task(app: App, days: int, force: bool) -> Task:
    if force:
        return ApproveAgent(app, days)
    if await enrolment.recover(app.profile):
        return Unlock(app)
    if not (current := app.profile.keystore.identity()):
        return ApproveAgent(app, days)
    read = app.venue.chain.contracts.agent_expiry(current.owner, current.agent)
    snapshot = await app.venue.chain.snapshot(extra=[read])
    if (expiry := snapshot.extra[0]) <= snapshot.head.time:
        return ApproveAgent(app, days)
    try:
        await app.profile.keystore.key()
    except BorosError as error:
        if error.code == "AGENT_LOCKED":
            return Unlock(app)
        raise
    facts = {"agentAddress": current.agent, "rootAddress": current.owner}
    return AlreadySetUp(app.venue.chain, current.owner, facts | {"expiryDate": expiry_text(expiry)})
