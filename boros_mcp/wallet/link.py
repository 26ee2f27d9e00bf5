"""One task behind one link: what the wallet has been asked, and how it ended."""

import asyncio
import contextlib
import json
import re
import secrets
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

from boros_mcp.protocol.clock import Moment
from boros_mcp.protocol.errors import BorosError, Problem
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.ids import from_hex
from boros_mcp.protocol.units import DAY
from boros_mcp.venue.lanes import way_out
from boros_mcp.venue.safes import is_authorised_by
from boros_mcp.wallet import failures
from boros_mcp.wallet.facts import Facts
from boros_mcp.wallet.outcomes import WAITING, Status, TrailEntry
from boros_mcp.wallet.pending_tx import Mined, PendingTx, Prepared, Replaced
from boros_mcp.wallet.proof import ExpectedEvent, Landing
from boros_mcp.wallet.repeats import Repeats
from boros_mcp.wallet.screen import Screen
from boros_mcp.wallet.signatory import NeedsMoreSigners, Signatory, not_the_owner
from boros_mcp.wallet.task import Ending, Form, Signature, Task

LIFETIME_SECONDS = 600
_SAFE_LIFETIME_SECONDS = DAY
_SIGNING_ON_CHAIN = "The Safe signs on the chain. This goes on once its signers have done that."
Phase = Literal["ready", "asked", "confirming", "over"]


class Link:
    def __init__(
        self,
        task: Task,
        origin: str,
        claim: Callable[[Event], bool],
        on_change: Callable[[Link], None],
    ) -> None:
        self.task = task
        self.token = secrets.token_urlsafe(32)
        # Outlives `token`, so that the result can be shown. It can ask nothing of the wallet.
        self.watch_token = secrets.token_urlsafe(32)
        self.url = f"{origin}/w/{self.token}"
        self.opened = Moment.now()
        self.lifetime = LIFETIME_SECONDS
        self.signatory: Signatory | None = None
        self.wallet_problem = ""
        """Why one of a Safe's owners cannot act for it."""
        self.pending: PendingTx | None = None
        self.landing: Landing | None = None
        self.repeats: Repeats | None = None
        self.phase: Phase = "ready"
        self.requests = 0
        self.step = ""
        self.steps_done: list[str] = []
        self.note = ""
        self.warning = ""
        self.trail: list[TrailEntry] = []
        self.version = 0
        self.version_shown: int | None = None
        self._claim = claim
        self._on_change = on_change
        self._signature: Signature | None = None
        self._signs_on_chain = False
        self.own_ending: Ending | None = None
        """How the action ended, apart from any repeats."""
        # The numbers of the requests for the last transaction that the wallet has not turned down.
        self._standing: set[int] = set()
        self._screen = Screen()
        self._busy = asyncio.Lock()
        self._changed = asyncio.Event()
        task.on_change = self.refresh

    @property
    def ending(self) -> Ending | None:
        own = self.own_ending
        if own and self.repeats and not own.error:
            return self.repeats.report(own, self.task.facts)
        return own

    @property
    def status(self) -> Status:
        return self.ending.status if self.ending else WAITING

    @property
    def error(self) -> Problem | None:
        return self.ending.error if self.ending else None

    @property
    def is_open(self) -> bool:
        return self.ending is None and self.opened.age < self.lifetime

    @property
    def may_land(self) -> bool:
        return bool(self.pending and self.pending.proof and self._standing)

    @property
    def prompts(self) -> int:
        """How many requests for the last transaction may yet land."""
        return len(self._standing) if self.may_land else 0

    @property
    def may_change(self) -> bool:
        """Whether the wallet can still alter the result."""
        return self.may_land or bool(self.landing and self.repeats and self.repeats.is_open)

    @property
    def is_deaf(self) -> bool:
        """It reads the chain through a wallet, and none is answering yet."""
        task = self.task
        return task.chain.rpc is task.wallet_rpc and not task.wallet_rpc.is_attended

    @property
    def leads_on(self) -> bool:
        """Whether its guide may offer a next step, which after a failure is the same one again."""
        return self.status in ("succeeded", "failed")

    @property
    def progress(self) -> str:
        if self.phase == "confirming" and self.pending and self.pending.is_proposal:
            return "Waiting for the contract wallet's signers to carry it out."
        return {
            "asked": f"Waiting in the wallet: {self.step}.",
            "confirming": f"Waiting for the chain: {self.step}.",
        }.get(self.phase, "Waiting for the owner on the page.")

    def expects(self, event: Event) -> bool:
        proof = self.pending.proof if self.pending and not self.ending else None
        return proof is not None and proof.fits(event)

    async def screen(self, account: str | None) -> Screen:
        """Stands still once the wallet is asked, so that "before" stays before."""
        if self.phase == "ready":
            try:
                with way_out(self.task.is_way_out):
                    fresh = await self.task.screen(self.task.owner or account)
                    if await self._meets_signer(account):
                        fresh = await self.task.screen(self.task.owner)
            except BorosError as error:
                return replace(self._screen, obstacle=error.message)
            if self.phase == "ready":
                self._screen = fresh
        return self._screen

    def refresh(self) -> None:
        self.version += 1
        self._changed.set()
        self._changed = asyncio.Event()

    async def changed_since(self, version: int, wait: float) -> None:
        if version == self.version:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._changed.wait()

    async def next(
        self,
        account: str,
        chain_id: int,
        form: Form,
        seen: int | None = None,
        *,
        batches: bool = False,
    ) -> dict[str, Any] | None:
        """The wallet's next request, or None if there is nothing to ask it now.

        `seen` is how many requests the tab knew of. One that has missed any has not warned of it.
        `batches` is whether the wallet takes several calls as one transaction.
        """
        async with self._busy:
            with way_out(self.task.is_way_out):
                await self._check_wallet(account, chain_id)
            await self._look()
            if self.phase in ("confirming", "over"):
                return None
            is_waiting = self.may_land or self.phase == "asked"
            if is_waiting and seen is not None and seen < self.requests:
                return None
            self.task.is_in_doubt = self.may_land
            with way_out(self.task.is_way_out):
                asked = await self.task.next(self.task.owner or account, form)
                if isinstance(asked, Ending):
                    await self._end(asked)
                    return None
                signatory = await self._admit(account)
            if isinstance(asked, Signature):
                self._signature, self._signs_on_chain = asked, False
                self.requests += 1
                typed = json.dumps(asked.message.to_json())
                request = {"method": "eth_signTypedData_v4", "params": [account, typed]}
            else:
                prompt = signatory.prompt(asked, batches=batches)
                pending = await PendingTx.prepare(self.task.chain, signatory, prompt)
                assert pending.prompt
                asked = pending.prompt.transaction
                together = {each.step for each in asked.after} - {asked.step}
                steps = [step for step in self._screen.steps if step not in together]
                self._screen = replace(self._screen, steps=steps)
                # With the earlier request's nonce, a wallet that heeds it can send only one.
                is_repeat = self.may_land and self.task.adds_up and pending.is_last
                nonce = self.pending.nonce if self.pending and is_repeat else None
                self.requests += 1
                self._follow(pending)
                request = pending.prompt.request(chain_id, nonce)
            self.task.owner, self.step, self.note = signatory.account, asked.step, ""
            if signatory.is_safe:
                self.lifetime = _SAFE_LIFETIME_SECONDS
            self._move("asked", f"Asked the wallet: {asked.step}")
            return request

    async def answer(self, result: str, number: int | None = None) -> None:
        """Takes what the wallet returned. A hash is only a hint: the event decides."""
        async with self._busy:
            if self.phase != "asked" or (self._signature and not self.is_open):
                return
            if self._signature and result == "0x" and self.signatory and self.signatory.is_safe:
                self._signs_on_chain, self.note = True, _SIGNING_ON_CHAIN
                self._move("asked", self.note)
            elif request := self._signature:
                self._signature = None
                await self._take_signature(request, result)
            elif self.pending and self._is_current(number):
                is_hash = re.fullmatch("0x[0-9a-fA-F]{64}", result)
                self.pending.tx_hash = result.lower() if is_hash else None
                self.pending.began = Moment.now()
                self._move("confirming", f"The wallet sent {self.pending.tx_hash or 'a proposal'}")
                with contextlib.suppress(BorosError):
                    await self._look()

    async def not_sent(
        self, number: int | None = None, *, rejected: bool, withheld: bool = False
    ) -> None:
        """The request was rejected, failed in the wallet, or was withheld from it by the page."""
        async with self._busy:
            number = self.requests if number is None else number
            if number in self._standing and (rejected or withheld):
                self._strike(number)
                if self.ending:
                    await self._reconsider()
            if number != self.requests:  # The wallet still has a later one.
                self._move(self.phase, "The wallet dropped an earlier request")
            elif rejected and self.phase in ("ready", "asked"):
                await self._close(failures.DECLINED)
            elif self.phase == "asked":
                self._signature = None
                self._move("ready", "The wallet did not carry out the request")

    async def close(self, ending: Ending = failures.EXPIRED) -> None:
        async with self._busy:
            await self._close(ending)

    async def look(self) -> None:
        async with self._busy:
            with contextlib.suppress(BorosError):
                await self._look_for_signature()
                await self._look()
            if not self.is_open:
                await self._close(failures.EXPIRED)

    async def _check_wallet(self, account: str, chain_id: int) -> None:
        network, owner = self.task.chain.network, self.task.owner
        if not self.task.needs_wallet:
            return
        if chain_id != network.chain_id:
            message = f"The wallet is on chain {chain_id}, not on {network.name}."
            raise BorosError("WRONG_CHAIN", message, hint="Switch it, then try again.")
        if not account:
            raise not_the_owner()
        if owner and account != owner:
            await self._admit(account)
        else:
            self.task.signer = None

    async def _admit(self, wallet: str) -> Signatory:
        task = self.task
        found = self.signatory = await Signatory.read(task.chain, wallet, task.owner or wallet)
        task.signer = wallet if found.is_signer else None
        return found

    async def _meets_signer(self, wallet: str | None) -> bool:
        """Whether the page must be drawn for another signer. A wallet is checked again to act."""
        task, self.wallet_problem = self.task, ""
        if not (wallet and task.owner) or wallet == task.signer or self.is_deaf:
            return False
        if wallet == task.owner:
            had_one, task.signer = task.signer is not None, None
            return had_one
        try:
            await self._admit(wallet)
        except BorosError as error:
            if error.code != "WRONG_ACCOUNT":
                raise
            if isinstance(error, NeedsMoreSigners):
                self.wallet_problem = f"{error.message} {error.hint}"
            return False
        return True

    async def _look_for_signature(self) -> None:
        """A message that a Safe has signed on the chain is valid with an empty signature."""
        request, task = self._signature, self.task
        if not (request and self._signs_on_chain and task.owner and self.is_open):
            return
        if await task.chain.is_signed_by(task.owner, request.message.digest, b""):
            self._signature, self.note = None, ""
            try:
                await self._take_signature(request, "0x")
            except BorosError as error:
                self.note = error.message
                self.refresh()

    def _is_current(self, number: int | None) -> bool:
        """Another tab's answer counts too, if it was asked for the same transaction."""
        same = self._standing if self.requests in self._standing else ()
        return number in (None, self.requests, *same)

    def _follow(self, pending: PendingTx) -> None:
        if self.may_land and self.pending and (earlier := self.pending.proof):
            # The earlier request may yet be confirmed, and its event must not be passed over.
            pending.first_block = self.pending.first_block
            pending.proof = pending.proof or earlier
            pending.proof.from_block = earlier.from_block
        self.pending, self._signature = pending, None
        if pending.proof and pending.is_last:
            self._standing.add(self.requests)
            if self.task.adds_up and (self.repeats or self.prompts > 1):
                self.repeats = Repeats(proof=pending.proof.model_copy(), asked=self.prompts)

    def _strike(self, number: int) -> None:
        self._standing.discard(number)
        if self.repeats:
            self.repeats.asked = len(self._standing)

    async def _reconsider(self) -> None:
        """After the link has ended, the wallet has turned down a request."""
        if self.status == "unknown" and not self.may_land:
            self.pending = None
            await self._end(failures.DECLINED)
        else:
            self._move("over", "The wallet dropped a request")

    async def _take_signature(self, request: Signature, text: str) -> None:
        task, account = self.task, self.task.owner
        assert account
        signature = from_hex(text) if re.fullmatch("0x([0-9a-fA-F]{2})*", text) else b""
        try:
            if not await is_authorised_by(task.chain, account, request.message.digest, signature):
                raise BorosError(
                    "INVALID_SIGNATURE",
                    "That is not this account's signature on what the page shows.",
                    hint="Check the account in the wallet, then try again. "
                    "A multisig must have all its confirmations first.",
                )
            self._move("confirming", f"The owner signed: {request.step}")
            result = await task.signed(request, signature)
        except BaseException:
            self._move("ready", "The signature was not used")
            raise
        if isinstance(result, ExpectedEvent):
            self._follow(PendingTx(account, request.step, result, result.from_block))
            self._move("confirming", "Sent to Boros's relay")
            with contextlib.suppress(BorosError):
                await self._look()
        elif result:
            await self._end(result)
        else:
            self.steps_done.append(request.step)
            self._move("ready", "Ready for the next step")

    async def _look(self) -> None:
        if not (pending := self.pending):
            await self._look_for_repeats()
            return
        seen = await pending.look(self.task.chain, self._claim)
        if isinstance(seen, Event):
            await self._succeed(pending, seen)
            await self._look_for_repeats()
        elif self.ending and not self.ending.unknown:
            return
        elif isinstance(seen, Prepared):
            earlier = replace(pending, prompt=None, nonce=None, tx_hash=None)
            self.pending = earlier if self.may_land else None
            self.steps_done.append(pending.step)
            self._move("ready", f"Confirmed: {pending.step}")
        elif isinstance(seen, Replaced):
            await self._fail(pending, failures.CANCELLED)
        elif isinstance(seen, Mined):
            await self._explain(pending, seen)
        elif self.phase == "confirming" and pending.is_overdue:
            self.note = "Boros's relay has not delivered the approval. You can send it yourself."
            self._move("ready", self.note)
            pending.began = Moment.now()

    async def _succeed(self, pending: PendingTx, event: Event) -> None:
        assert pending.proof
        ending = await self.task.proved(pending.account, event)
        self.pending, self.landing = None, Landing.of(pending.proof, event, self.task.facts_so_far)
        if self.repeats:
            self.repeats.count(event)
        await self._end(replace(ending, facts=ending.facts | Facts(tx_hash=event.tx_hash)))

    async def _look_for_repeats(self) -> None:
        if not (self.may_change and self.repeats and self.landing and self.task.owner):
            return
        repeats = self.repeats.model_copy(deep=True)
        event = await repeats.look(self.task.chain, self._claim)
        ending = await self.task.proved(self.task.owner, event) if event else None
        self.repeats = repeats  # Only now, so that a failed read is made again.
        if ending:
            first = Facts(tx_hash=self.landing.tx_hash)
            await self._end(replace(ending, facts=ending.facts | first))

    async def _fail(self, pending: PendingTx, ending: Ending) -> None:
        """One transaction came to nothing, which says nothing of the other requests."""
        if pending.is_last and self._standing:
            self._strike(max(self._standing))
        self.pending = replace(pending, prompt=None, tx_hash=None) if self.may_land else None
        await self._end(failures.UNKNOWN if self.may_land else ending)

    async def _explain(self, pending: PendingTx, mined: Mined) -> None:
        proof = pending.proof
        others = [e for e in mined.events if proof and proof.is_of_kind(e) and not proof.fits(e)]
        stray = await self.task.stray(others[0]) if others else None
        facts, pending.tx_hash = Facts(tx_hash=pending.tx_hash), None
        if stray and stray.account == pending.account and self._claim(others[0]):
            self.pending = None
            await self._end(replace(failures.mismatch(stray.happened), facts=facts))
        elif mined.is_ours and (mined.reverted or (pending.is_last and not mined.events)):
            await self._fail(pending, replace(failures.REVERTED, facts=facts))
        else:
            self.note = (
                "The transaction that the wallet named did not carry out this step"
                + (f": {stray.happened}" if stray else ".")
                + " Check the wallet's activity before you try again."
            )
            if not self.ending:
                self._move("ready", self.note)

    async def _close(self, ending: Ending) -> None:
        if not self.ending:
            if not self.may_land:
                self.pending = None
            await self._end(failures.UNKNOWN if self.may_land else ending)

    async def _end(self, ending: Ending) -> None:
        self.own_ending = ending
        self.task.release()
        self._move("over", (self.ending or ending).headline)
        if ending.status == "failed" and not self.pending:
            await self.task.abandon()

    def _move(self, phase: Phase, happened: str) -> None:
        self.phase = phase
        self.trail.append(TrailEntry(time.time(), happened))
        del self.trail[:-20]
        self._on_change(self)
        self.refresh()
