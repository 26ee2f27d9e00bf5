"""The page that sets up a guarded account, and later moves its corridors or renews its key."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from boros_mcp.agent import enrolment
from boros_mcp.agent.key import AgentKey
from boros_mcp.agent.profile import Profile
from boros_mcp.execution.stops.listing import StopReader
from boros_mcp.notices import warn
from boros_mcp.protocol import safe
from boros_mcp.protocol.abi import GUARD
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.events import Event
from boros_mcp.protocol.guard import GuardLimit
from boros_mcp.protocol.ids import ZERO_ADDRESS
from boros_mcp.protocol.units import (
    DAY,
    WAD,
    Usd,
    about,
    amount_text,
    ceil_div,
    date_text,
    usd_text,
)
from boros_mcp.risk.stolen_key import Loss
from boros_mcp.venue.holdings import Holdings
from boros_mcp.venue.safes import read_safe
from boros_mcp.wallet import failures
from boros_mcp.wallet.actions import limits_form, revocation
from boros_mcp.wallet.actions.agent_search import SearchingTask
from boros_mcp.wallet.actions.guard import home as homes
from boros_mcp.wallet.actions.guard.home import Home
from boros_mcp.wallet.actions.guard.tenancy import Tenancy
from boros_mcp.wallet.actions.guard.terms import GuardForm
from boros_mcp.wallet.actions.limits_offer import Offer
from boros_mcp.wallet.actions.new_key import NewKey, read_days
from boros_mcp.wallet.actions.onboarding import Onboarding
from boros_mcp.wallet.facts import Facts
from boros_mcp.wallet.network_fee import network_fee
from boros_mcp.wallet.proof import ExpectedEvent
from boros_mcp.wallet.screen import Field, Fieldset, NetworkFee, Row, Screen, Section
from boros_mcp.wallet.signatory import Signatory
from boros_mcp.wallet.task import Ending, Form, Transaction

_KEY_WEI = WAD // 500
_ANY_KEY = "0x" + "11" * 20
_RENEWS_WITHIN = 3 * DAY
_CREATE, _SET = "Create your Safe", "Set the guard"
_ETHER = Field("keyEth", "Top up its ETH to", amount_text(_KEY_WEI), unit="ETH")
_LEAD = (
    "Your funds sit in a Safe, a contract wallet that you control. A guard in it lets a key on "
    "this computer trade on Boros, and the chain itself keeps that key within the limits below."
)
_POWERS = Section(
    "What the key can do",
    points=[
        "It can place and cancel orders in the markets that you tick, within their limits.",
        "It cannot withdraw, move tokens, use vaults or change these limits.",
        "Stop orders work only while this program runs, and only inside the rates to close.",
        "You can revoke it at any time, also from Safe's own app.",
    ],
)
_UNAUDITED = "The guard is a small contract of this program. It has not been audited."
_HOLDS = "a market's rate and its funding rate stay between the rates to close"
_NEW = "new"
_TO_RECOVER = (
    "To trade there instead, as after losing its key, put that address in the field for a Safe."
)
_SAME_KEY = (
    "It stays the same key, so any copy of it lasts as long. If it may have been copied, ask "
    "your assistant to replace it."
)
_CORRIDORS = (
    "The key never goes long above a market's highest rate, or short below its lowest. That "
    "range is the corridor. To close a position it may go further, as far as the rates to close. "
    "If a market drifts out of its corridor, ask your assistant to move it."
)


@dataclass(frozen=True)
class _Wanted:
    limits: Sequence[GuardLimit]
    expiry: int
    wei: int  # That the key is to hold.


@dataclass(frozen=True)
class _View:
    """One Safe as the page showed it."""

    home: Home
    form: GuardForm
    held: Holdings
    key: str | None  # The working key, if it stays.
    key_wei: int
    kept_expiry: int | None  # Unless the owner types another.


class GuardSetup(SearchingTask):
    tool, title, button = "setup_agent", "Set up a guarded account", "Set it up"
    is_way_out = False

    def __init__(
        self,
        profile: Profile,
        reader: StopReader,
        days: int,
        market_ids: Sequence[int],
        *,
        new_key: bool,
        cap: Usd | None = None,
    ) -> None:
        keystore = profile.keystore
        current = keystore.identity()
        self._old = current.agent if current else None
        facts = Facts(expiry_days=days, markets=tuple(market_ids))
        facts |= Facts(replaces=self._old) if new_key else Facts()
        facts |= Facts(proposed_cap_usd=cap) if cap else Facts()
        super().__init__(profile, current.owner if current else None, facts)
        self._profile, self._days, self._market_ids = profile, days, market_ids
        self._wants_new_key, self._new_key = new_key, NewKey(profile)
        # After a revocation, the funds are still in the same Safe.
        self._typed = (keystore.module() and keystore.owner()) or ""
        self._tenancy, self._cap = Tenancy(profile), cap
        self._earlier: dict[str, list[Home]] = {}  # The wallet's other Safes, by the one chosen.
        self._ended: tuple[str, str] | None = None  # Someone else's key, and that in words.
        self._forms: dict[str, GuardForm] = {}
        self._views: dict[str | None, _View] = {}
        self._offers: dict[str, Offer] = {}
        # One key for each Safe, so that two confirmed prompts set one key.
        self._keys: dict[str, AgentKey] = {}
        self._terms: enrolment.Terms | None = None
        if current:
            self.title, self.button = "Change the guard", "Change it"
        else:
            self.guide = Onboarding(profile, reader, guard=self)

    async def preview(self) -> Facts:
        view = await self._start()
        wanted = self._wanted(view, {})
        return self._facts(wanted, self._loss(view, wanted))

    async def begin(self) -> None:
        await self._start()

    async def screen(self, account: str | None) -> Screen:
        try:
            view, obstacle = await self._view(account), None
        except BorosError as error:
            if not self._typed or self._is_fixed(account):
                raise
            # The form stays, so that the address can be corrected.
            view, obstacle = await self._view(None), f"{error.message} {error.hint}"
        home, is_known = view.home, bool(account and not obstacle)
        form = [] if self._is_fixed(account) else [self._safe_fieldset()]
        form += [Fieldset("Markets", [], _CORRIDORS), *view.form.fieldsets]
        ether = "It pays the network fee of each order, from a little ETH that you give it here."
        ether += f" It holds {about(view.key_wei, 'ETH')}. {_SAME_KEY}" if view.key else ""
        form.append(Fieldset("The key", [self._days_field(view), _ETHER], ether))
        form += [] if view.key else await self._new_key.fieldsets()
        form.append(Fieldset("If the key is stolen", [], has_consequence=True))
        local = await self._offer(home.address).shown()
        also = Section("This program's own limits, which apply too", limits_form.rows(local, local))
        return Screen(
            _LEAD,
            sections=[
                *([self._proposed(view)] if is_known and home.guard else []),
                *([_safe_section(home)] if is_known else []),
                _POWERS,
                also._replace(folded=True),
            ],
            warnings=[*(await self._warnings(view) if is_known else ()), _UNAUDITED],
            form=form,
            consequence=self._sentence(view, {}),
            steps=[_CREATE, _SET] if home.creation else [_SET],
            obstacle=obstacle,
            fee=await self._fee(view, account) if account and is_known else NetworkFee(),
            other_costs=_ether_cost(view),
        )

    async def consequence(self, account: str | None, form: Form) -> str:
        """Also has the page drawn for the Safe that is being typed."""
        self._notes_typed(account, form)
        view = self._views.get(account) or await self._view(None)
        return self._sentence(view, form)

    async def next(self, account: str, form: Form) -> Transaction:
        self._new_key.require_no_other()
        if self._notes_typed(account, form):
            message = "The page now shows that Safe, and nothing was asked of the wallet yet."
            raise BorosError("INVALID_PARAMS", message, hint="Read it, then try again.")
        view = await self._view(account)
        home, wanted = view.home, self._wanted(view, form)
        password = None if view.key else await self._new_key.password(form)
        if home.creation:

            async def exists() -> bool:
                return await read_safe(self.chain, home.address) is not None

            return Transaction(_CREATE, home.creation, until=exists, is_wallets_own=True)
        self.owner = home.address
        if (ended := self._tenancy.foreign_key(home)) and (holder := self._tenancy.holder(home)):
            self._ended = ended, holder
        if not (agent := view.key):
            fresh = AgentKey(home.address, module=home.recipe.guard.address)
            key, offer = self._keys.setdefault(home.address, fresh), self._offer(home.address)
            limits, agent = await offer.to_sign(), key.identity.agent
            self._terms = await self._new_key.stage(key, limits, password, None, offer.serial)
        *first, last = await self._remaining(home.address, agent, wanted)
        prepared = [
            replace(step, until=partial(self._is_done, home.address, agent, wanted, step.step))
            for step in first
        ]
        return replace(last, after=prepared)

    async def proved(self, account: str, event: Event) -> Ending:
        """Reports the guard as the chain shows it."""
        if key := self._keys.get(account):
            assert self._terms
            old = [self._old] if self._old else []
            await self.return_ether(old)
            await enrolment.activate(self._profile, key, self._terms)
            if key.identity.agent not in self._keystore.known_agents():
                return failures.KEY_DELETED
            await revocation.forget(self._keystore, account, old)
        view = await self._view(account)
        guard, module = view.home.guard, view.home.recipe.guard.address
        assert guard
        offered = {line.market.market_id for line in view.form.lines}
        limits = [each.limit for market_id, each in guard.markets.items() if market_id in offered]
        wei = await self.chain.balance_of(guard.key)
        wanted = _Wanted(limits, guard.expiry, wei)
        loss = self._loss(view, wanted)
        if isinstance(self.guide, Onboarding):
            self.guide.token_ids = view.form.token_ids(limits)
        facts = self._facts(wanted, loss) | Facts(
            agent_address=guard.key,
            root_address=account,
            module_address=module,
            next_tool="agent_status",
        )
        notes = [await self._tenancy.left_alone(each) for each in self._earlier.get(account, ())]
        if self._ended:
            facts |= Facts(replaces=self._ended[0])
            notes.insert(0, f"This has ended {self._ended[1]}. A Safe has one key.")
        facts |= Facts(warnings=tuple(notes)) if notes else Facts()
        rows = [
            Row("Your Safe", account),
            Row("Guard", module),
            Row("Key", guard.key, note=f"It holds {about(wei, 'ETH')} for its fees."),
            Row("Works until", date_text(guard.expiry)),
            Row("If stolen, in a day", f"At most {usd_text(loss.in_a_day)}"),
            Row(
                "If stolen, until then",
                f"At most {usd_text(loss.until_expiry)}",
                note=f"Both hold while {_HOLDS}. Beyond them it can be all that you deposit.",
            ),
        ]
        text = "The chain now keeps your assistant within these limits. Note your Safe's address."
        sections = [Section("", rows, notes), Section("Corridors", view.form.rows(limits))]
        return Ending("The guard is set", text, facts, sections)

    async def abandon(self) -> None:
        for key in self._keys.values():
            await self._keystore.unstage(key.identity.agent)

    async def _remaining(self, address: str, key: str, wanted: _Wanted) -> list[Transaction]:
        """The calls that the Safe has yet to make. The last one has the proof."""
        home = await homes.existing(self.chain, address)
        wei = await self.chain.balance_of(key)
        guard, found, steps = home.recipe.guard, home.guard, []
        if not found:
            steps.append(Transaction("Deploy the guard", home.recipe.deployment))
        elif found.key not in (ZERO_ADDRESS, key):  # Before it could use the new limits.
            steps.append(Transaction("Revoke the old key", guard.revoke()))
        if not (found and found.enabled):
            enabling = safe.SAFE.call(address, "enableModule", guard.address)
            steps.append(Transaction("Enable the guard", enabling))
        if wei < wanted.wei:
            paying = safe.Transaction(key, value=wanted.wei - wei)
            steps.append(Transaction("Give the key its ETH", paying))
        in_force = [each.limit for each in found.markets.values()] if found else []
        has_key = found is not None and (found.key, found.expiry) == (key, wanted.expiry)
        if in_force != wanted.limits:
            call = guard.set_limits(wanted.limits)
            if has_key:
                (sent,) = call.function.decode_input(call.data)
                new = [row for row, x in zip(sent, wanted.limits, strict=True) if x not in in_force]
                proof = ExpectedEvent.of(guard.address, GUARD["LimitsSet"], limits=new or sent)
                return [*steps, Transaction(_SET, call, proof)]
            steps.append(Transaction("Set the corridors", call))
        proof = ExpectedEvent.of(guard.address, GUARD["KeySet"], key=key)
        return [*steps, Transaction(_SET, guard.set_key(key, wanted.expiry), proof)]

    async def _fee(self, view: _View, account: str) -> NetworkFee:
        """For what is proposed, with a stand-in for a key that is yet to be made."""
        home = view.home
        if home.creation:
            return await network_fee(self, account, home.creation)
        try:
            wanted = self._wanted(view, {})
        except BorosError:
            return NetworkFee()
        *first, last = await self._remaining(home.address, view.key or _ANY_KEY, wanted)
        whole = replace(last, after=first)
        return await network_fee(self, home.address, whole, self.signer or account)

    async def _is_done(self, address: str, key: str, wanted: _Wanted, step: str) -> bool:
        return all(each.step != step for each in await self._remaining(address, key, wanted))

    async def _start(self) -> _View:
        """Two profiles must not take one Safe from each other by turns."""
        view = await self._view(self.owner)
        if self._typed and await read_safe(self.chain, self._typed):
            home = view.home if self.owner else await homes.existing(self.chain, self._typed)
            if self._wants_new_key:
                for warning in self._tenancy.takeover(home):
                    warn(warning)
            elif self.owner:
                self._tenancy.refuse_taking_back(home)
            elif self._tenancy.foreign_key(home):
                self._typed = ""
        return view

    async def _view(self, account: str | None) -> _View:
        await homes.check_pinned_code(self.chain)
        home = await self._home(account)
        guard, venue = home.guard, self._profile.venue
        if home.address not in self._forms:
            in_force = {i: each.limit for i, each in guard.markets.items()} if guard else {}
            self._forms[home.address] = await GuardForm.propose(
                venue, in_force, self._market_ids, self._cap
            )
        held = await venue.holdings.read(home.address)
        # A key that the Safe has revoked, or whose guard it has switched off, is never used again.
        stays = guard and guard.enabled and guard.key == self._old and not self._wants_new_key
        key, wei, expiry = None, 0, None
        if guard and stays:
            wei = await self.chain.balance_of(guard.key)
            is_due = guard.expiry - held.head.time <= _RENEWS_WITHIN
            keeps = (self._market_ids or self._cap) and not is_due
            key, expiry = guard.key, guard.expiry if keeps else None
        view = self._views[account] = _View(home, self._forms[home.address], held, key, wei, expiry)
        return view

    async def _home(self, account: str | None) -> Home:
        if account and await read_safe(self.chain, account):
            return await homes.existing(self.chain, account)
        if not account or self._typed in ("", _NEW):
            own = await homes.own(self.chain, account or ZERO_ADDRESS)
            # One without a guard is still new: this page may have made it a moment ago.
            home = self._tenancy.first_free([h for h in own if not (self._typed and h.guard)])
            self._earlier[home.address] = [h for h in own if h.guard and h is not home]
            return home
        if not re.fullmatch("0x[0-9a-f]{40}", self._typed):
            needed = f"an address of 0x and 40 more characters, or the word {_NEW}"
            raise limits_form.invalid("Your Safe", needed)
        home = await homes.existing(self.chain, self._typed)
        await Signatory.read(self.chain, account, home.address)
        return home

    def _is_fixed(self, account: str | None) -> bool:
        view = self._views.get(account)
        return bool(self.owner or (view and view.home.address == account))

    def _notes_typed(self, account: str | None, form: Form) -> bool:
        """Only the owner names a Safe, and on the page: one that a stranger made can be a trap."""
        typed = form.get("safe", self._typed).strip().lower()
        if typed == self._typed or self._is_fixed(account):
            return False
        self._typed = typed
        self.on_change()
        return True

    def _proposed(self, view: _View) -> Section:
        rows, guard = view.form.proposals, view.home.guard
        assert guard
        until = date_text(view.held.head.time + self._days * DAY)
        if not view.key:
            rows.append(Row("A new key works until", until))
        elif not view.kept_expiry:
            rows.append(Row("The key works until", date_text(guard.expiry), until))
        points = [
            "You can edit all of it below." if rows else "No change, until you edit the form."
        ]
        return Section("What is proposed", rows, points)

    def _safe_fieldset(self) -> Fieldset:
        note = (
            "Leave it empty and the page picks a Safe that only your wallet controls, or type "
            f'"{_NEW}" for an unused one. '
            "Name only a Safe that you made yourself. "
            "If it needs several signatures, connect the Safe itself instead."
        )
        return Fieldset(
            "", [Field("safe", "A Safe that you already have", self._typed, "text", note=note)]
        )

    def _days_field(self, view: _View) -> Field:
        left = view.kept_expiry and ceil_div(view.kept_expiry - view.held.head.time, DAY)
        return Field("expiryDays", "It lasts", str(left or self._days), unit="days")

    def _wanted(self, view: _View, form: Form) -> _Wanted:
        shown = self._days_field(view)
        days = read_days(form, shown)
        expiry = view.kept_expiry if str(days) == shown.value else None
        wei = limits_form.number({_ETHER.name: _ETHER.value, **form}, _ETHER.name, _ETHER.label)
        return _Wanted(view.form.read(form), expiry or view.held.head.time + days * DAY, wei)

    def _loss(self, view: _View, wanted: _Wanted) -> Loss:
        lifetime, wei = wanted.expiry - view.held.head.time, max(wanted.wei, view.key_wei)
        return view.form.terms.loss(wanted.limits, view.held, lifetime, wei)

    def _sentence(self, view: _View, form: Form) -> str:
        try:
            wanted = self._wanted(view, form)
        except BorosError as invalid:
            return f"The most that a stolen key can lose is unknown. {invalid.message}"
        loss = self._loss(view, wanted)
        stated = (
            f"A thief could cost you at most {usd_text(loss.in_a_day)} in a day, and "
            f"{usd_text(loss.until_expiry)} if nobody revokes the key before it expires. Both "
            f"include the key's ETH, and hold while {_HOLDS}. A thief can push a thinly traded "
            "market beyond them. Each percentage point beyond adds up to "
            f"{usd_text(loss.per_point)}, and a liquidation there can take all that you deposit. "
            "A thief can also cancel your orders and close your hedges."
        )
        return " ".join([stated, *view.form.cautions(wanted.limits, view.held)])

    def _facts(self, wanted: _Wanted, loss: Loss) -> Facts:
        return Facts(
            markets=tuple(limit.market_id for limit in wanted.limits),
            expiry_date=wanted.expiry,
            stolen_key_day_usd=loss.in_a_day,
            stolen_key_total_usd=loss.until_expiry,
        )

    async def _warnings(self, view: _View) -> list[str]:
        home = view.home
        earlier = self._earlier.get(home.address, ())
        said = [f"{await self._tenancy.left_alone(each)} {_TO_RECOVER}" for each in earlier]
        if home.creation:
            return said
        said = self._tenancy.takeover(home) + said
        hot_key = home.guard.key if home.guard else ZERO_ADDRESS
        agents = [agent for agent in await self.approved(home.address) if agent != hot_key]
        said += [
            f"The agent {agent} is approved for this Safe, and no guard binds it. Ask your "
            "assistant to revoke it by its address."
            for agent in agents
        ]
        said += [
            f"The Safe has another module, {module}, which can move its funds."
            for module in home.other_modules
        ]
        if hot_key != ZERO_ADDRESS and not (view.key or self._tenancy.foreign_key(home)):
            said.append(f"A new key replaces {hot_key}. {revocation.KEYS_ETHER}")
        return said

    def _offer(self, address: str) -> Offer:
        policy = self._profile.policy
        fresh = Offer(self, policy, partial(policy.offer_for_agent, address))
        return self._offers.setdefault(address, fresh)


def _ether_cost(view: _View) -> list[Row]:
    missing = _KEY_WEI - view.key_wei
    note = "It pays the network fees of orders. You can set another amount below."
    return [Row("ETH for the key", about(missing, "ETH"), note=note)] if missing > 0 else []


def _safe_section(home: Home) -> Section:
    owners, threshold, _ = home.state
    checked = "Its code is what Safe published."
    rows = [Row("New Safe" if home.creation else "Safe", home.address, note=checked)]
    rows += [Row("Owner", owner) for owner in owners]
    if len(owners) > 1:
        rows.append(Row("Signatures needed", f"{threshold} of {len(owners)}"))
    only = "The contract that keeps the limits. This page adds nothing else to the Safe."
    rows.append(Row("Guard", home.recipe.guard.address, note=only))
    return Section("Where your funds " + ("are" if home.guard else "will be"), rows)
