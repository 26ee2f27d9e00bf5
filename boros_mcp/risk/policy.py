"""The limits in force, and every way in which they may change.

The limits file holds limits that the owner signed or, for defaults and anything tighter, that
the agent key sealed. The journal holds their serial number and what was tightened since.
"""

import asyncio
import hmac
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from boros_mcp.files import may_exist
from boros_mcp.portfolio.picture import Picture
from boros_mcp.protocol.errors import AgentNotSetUp, BorosError
from boros_mcp.protocol.ids import from_hex, to_hex
from boros_mcp.protocol.signing import AgentIdentity, TypedData, next_nonce
from boros_mcp.protocol.units import Usd
from boros_mcp.risk.account_watch import AccountWatch
from boros_mcp.risk.limits import LIMITS, Limits, Price
from boros_mcp.risk.markets import Markets, narrowed
from boros_mcp.risk.max_exposure import exposure_usd
from boros_mcp.risk.price_highs import PriceHighs
from boros_mcp.risk.report import LimitsReport
from boros_mcp.risk.signed_limits import Grantor, SignedLimits
from boros_mcp.risk.usage import Budgets
from boros_mcp.store.journal import UNREADABLE, Journal
from boros_mcp.store.versioned import NewerFormat
from boros_mcp.venue.api.client import ApiUnavailable
from boros_mcp.venue.best_effort import if_available, or_warning
from boros_mcp.venue.holdings import Holdings
from boros_mcp.venue.hot_key import last_nonce
from boros_mcp.venue.safes import is_authorised_by
from boros_mcp.venue.venue import Venue


class Sealer(Protocol):
    """What the limits need of the agent key. It cannot sign."""

    identity: AgentIdentity

    def seal(self, data: bytes) -> bytes: ...


class Keys(Protocol):
    def identity(self) -> AgentIdentity | None: ...
    async def key_if_open(self) -> Sealer | None: ...


class ReduceOnly(BorosError):
    def __init__(self, reason: str, way_out: str, **details: Any) -> None:
        super().__init__(
            "REDUCE_ONLY",
            f"{reason} Until that is resolved, only cancels, closes, rescues of an account and "
            "gas top-ups are signed.",
            hint=way_out,
            **details,
        )


def _sign_again(reason: str) -> ReduceOnly:
    return ReduceOnly(
        reason, "Call change_limits with no figures: the owner signs the limits again on its link."
    )


def _void_signature() -> BorosError:
    return BorosError(
        "INVALID_SIGNATURE",
        "The signature is not the owner's, or the limits changed while the page was open.",
        hint="Call change_limits for a new link, and sign with the owner's wallet.",
    )


@dataclass(frozen=True)
class LimitsInForce:
    limits: Limits  # With each token at the higher of its signed price and its recent high.
    problem: BorosError | None = None
    granted_by: Grantor | None = None


class LimitPolicy:
    def __init__(self, path: Path, journal: Journal, keystore: Keys, venue: Venue) -> None:
        self._path = path
        self._journal = journal
        self._keystore = keystore
        self._chain = venue.chain
        self._directory = venue.directory
        self._holdings, self.watch = venue.holdings, AccountWatch(journal, venue)
        self._highs = PriceHighs(journal)
        self._verified: SignedLimits | None = None
        self._rejected: SignedLimits | None = None

    async def current(self, owner: str, key: Sealer | None) -> LimitsInForce:
        """Without the key sealed limits are taken on trust, which is enough to show them."""
        try:
            signed = self._read()
        except NewerFormat as newer:
            return await self._reduce_only(ReduceOnly(newer.message, newer.hint))
        problem = self._mismatch(signed, owner)
        if signed and not problem:
            if await self._is_authentic(signed, key):
                if self._highs.have_lapsed:
                    await if_available(self._directory.collaterals())
                return LimitsInForce(self.repriced(self._in_force(signed)), None, signed.granted_by)
            self._rejected, problem = signed, "The limits file has been changed."
        return await self._reduce_only(_sign_again(problem or ""))

    def repriced(self, limits: Limits) -> Limits:
        return limits.at_least(self.note_prices())

    def note_prices(self) -> dict[int, Usd]:
        """Keeps those that were lately fetched, and gives each token's high. It asks for none."""
        return self._highs.including(self._directory.recent_prices)

    def markets(self) -> Markets:
        """The file and the journal each hold the list, so that harm to one widens nothing."""
        filed = None
        with suppress(NewerFormat):
            filed = signed.limits.markets if (signed := self._read()) else None
        return narrowed(filed, self._state().get("markets"))

    def next_serial(self) -> int:
        """It rises with every change of the limits."""
        state = self._state()
        return int(max(state["serial"], state.get("offered", 0))) + 1

    async def require_sound(self, owner: str, key: Sealer | None) -> None:
        if problem := (await self.current(owner, key)).problem:
            raise problem

    async def default_limits(self) -> Limits:
        """At today's prices, or with none while the API is down."""
        prices: dict[int, Price] = {}
        with suppress(BorosError):
            prices = await self._prices()
        return Limits.defaults(prices)

    def foreign_use(self, agent: str, chain_nonce: int) -> BorosError | None:
        """A nonce that this journal never issued means that its budgets miss something."""
        known = self.last_nonce(agent) or self._journal.fact(f"enrolled:{agent}") or 0
        if chain_nonce <= known and not self._journal.fact(f"foreign:{agent}"):
            return None
        return _sign_again(
            "The agent key has signed calls that the journal does not hold: another program uses "
            "the key, or an older copy of the journal was restored."
        )

    def signed_price(self, token_id: int) -> Usd | None:
        """The price in the limits file, unverified: good for doubting another, and no more."""
        with suppress(NewerFormat):
            if (signed := self._read()) and (price := signed.limits.prices.get(token_id)):
                return price.usd
        return None

    def ether(self, wei: int) -> Usd | None:
        """For showing: at the last price that was fetched, or else at the signed one."""
        with suppress(NewerFormat):
            if (signed := self._read()) and (token_id := signed.limits.ether_token):
                return self._directory.known.usd(token_id, wei) or signed.limits.ether(wei)
        return None

    def as_filed(self) -> Limits:
        """The limits in force, unverified and without a request. With no file, the defaults."""
        with suppress(NewerFormat):
            if signed := self._read():
                return self.repriced(self._in_force(signed))
        return Limits.defaults({}).in_markets(self.markets())

    def last_nonce(self, agent: str) -> int:
        return self._journal.fact(f"nonce:{agent}") or 0

    def note_signed(self, agent: str, chain_nonce: int, signed_nonce: int) -> None:
        # Signing a cancel must not hide that someone else has used the key.
        if self.foreign_use(agent, chain_nonce):
            self._journal.set_fact(f"foreign:{agent}", True)
        # After a reorganisation, a hot key signs a nonce that it has signed before.
        self._journal.set_fact(f"nonce:{agent}", max(signed_nonce, self.last_nonce(agent)))

    async def offer(self, owner: str) -> Limits:
        """What a page shows for signing: the limits in force, or defaults, at today's prices."""
        return (await self._to_replace(owner)).limits.at_prices(await self._prices())

    async def offer_at_signed_prices(self, owner: str) -> Limits:
        """For a page that changes some limits, and nothing else."""
        in_force = await self._to_replace(owner)
        return await self.offer(owner) if in_force.problem else in_force.limits.as_signed()

    async def offer_for_agent(self, owner: str) -> Limits:
        """The owner's signature outlasts a renewal, which therefore lowers none of its prices."""
        in_force, today = await self._to_replace(owner), await self.offer(owner)
        if not in_force.limits.exceed_defaults:
            return today
        signed = in_force.limits.as_signed().prices
        higher = {i: p for i, p in signed.items() if p.usd > today.prices.get(i, p).usd}
        return today.at_prices(signed | today.prices | higher)

    def needs_owner_signature(self, owner: str, limits: Limits) -> bool:
        """Whether approving an agent with these limits takes a second signature."""
        return limits.exceed_defaults and not self._covered_by_owner(owner, limits)

    def install_for_agent(self, key: Sealer, limits: Limits) -> None:
        """For an agent that the owner has just approved, on a page that showed these limits."""
        owner, agent = key.identity.owner, key.identity.agent
        if self.needs_owner_signature(owner, limits):
            raise BorosError(
                "LIMIT_EXCEEDED",
                "Limits beyond the defaults need the owner's signature.",
                hint="Approve the agent first, then call change_limits.",
            )
        # A key from the original has nonces from this computer's clock, up to now.
        if not key.identity.module:
            self._journal.set_fact(f"enrolled:{agent}", next_nonce(int(time.time()) + 1, 0))
        if limits.exceed_defaults:
            self.tighten(limits.figures, limits.markets, limits.prices)
            return
        signed = self._next(owner, limits, granted_by="agent")
        seal = key.seal(signed.message(self._chain.network).digest)
        self._install(signed.model_copy(update={"proof": to_hex(seal)}))

    async def install_for_import(self, key: Sealer) -> None:
        """For a key of Pendle's server. It runs while that key is being opened."""
        limits = await self.default_limits()
        if not limits.prices:
            raise ApiUnavailable("it lists no prices, which the default limits need")
        self.install_for_agent(key, limits)

    def grant_message(self, owner: str, limits: Limits) -> TypedData:
        return self._next(owner, limits, granted_by="owner").message(self._chain.network)

    async def install_signed(
        self,
        owner: str,
        limits: Limits,
        signature: bytes,
        lines: Sequence[str] = (),
        *,
        at_new_prices: bool = True,
    ) -> None:
        """`lines` are those that the owner signed, if that may have been in another release."""
        signed = self._next(owner, limits, lines, granted_by="owner", proof=to_hex(signature))
        if not await self._is_authentic(signed, None):
            raise _void_signature()
        if identity := self._keystore.identity():
            # The owner's signature also accepts whatever the key has signed until now.
            nonce = await last_nonce(self._chain, identity)
            known = max(nonce, self.last_nonce(identity.agent))
            self._journal.set_fact(f"nonce:{identity.agent}", known)
            self._journal.set_fact(f"foreign:{identity.agent}", False)
        self._install(signed, at_new_prices=at_new_prices)

    def tighten(
        self,
        changes: Mapping[str, int],
        markets: Markets = None,
        prices: Mapping[int, Price] | None = None,
    ) -> None:
        """Takes effect at once. Whatever would loosen a limit has no effect."""
        with self._journal.transaction(durable=True):
            state = self._state()
            for name, figure in changes.items():
                if not LIMITS[name].is_looser(figure, state["tightened"].get(name, figure)):
                    state["tightened"][name] = figure
            state["markets"] = narrowed(markets, state.get("markets"))
            floors = state.setdefault("prices", {})
            for token_id, price in (prices or {}).items():
                floors[str(token_id)] = max(price.usd, floors.get(str(token_id), 0))
            # The serial stays, but limits that were offered before this are no longer valid.
            state["offered"] = self.next_serial()
            self._journal.set_fact("mandate", state)

    async def report(
        self, picture_of: Callable[[str, Holdings], Picture] | None = None
    ) -> LimitsReport:
        """`picture_of` adds what the journal knows to an owner's holdings, for maxExposure."""
        if (identity := self._keystore.identity()) is None:
            raise AgentNotSetUp
        in_force = await self.current(identity.owner, await self._keystore.key_if_open())
        with self.watch.looking(identity.owner) as logs:
            read, nonce, _ = await asyncio.gather(
                self._holdings.read_along([], identity.owner, (), ()),
                last_nonce(self._chain, identity),
                if_available(self._directory.collaterals()),
            )
        held = read.held or await or_warning(self._holdings.read(identity.owner), "The account")
        limits = self.repriced(in_force.limits)
        if held:
            usage = await self.watch.usage(identity.owner, limits, held, logs)
        else:
            usage = Budgets(self._journal).usage(read.head.time)
        halt = in_force.problem or self.foreign_use(identity.agent, nonce)
        problem = halt.problem if halt else None
        standing = {}
        if held and picture_of:
            standing["max_exposure"] = exposure_usd(limits, picture_of(identity.owner, held))
        return LimitsReport.of(limits, usage, in_force.granted_by, problem, standing)

    async def _reduce_only(self, problem: ReduceOnly) -> LimitsInForce:
        """Closes and top-ups still need a band and prices."""
        limits = (await self.default_limits()).in_markets(self.markets())
        return LimitsInForce(self.repriced(limits), problem)

    async def _to_replace(self, owner: str) -> LimitsInForce:
        self._read()  # The owner is not asked to sign what cannot replace a newer file.
        return await self.current(owner, await self._keystore.key_if_open())

    def _read(self) -> SignedLimits | None:
        return SignedLimits.read_if_sound(self._path)

    def _mismatch(self, signed: SignedLimits | None, owner: str) -> str | None:
        if signed is None:
            return "The limits file is missing or damaged."
        if signed.owner != owner:
            return "The limits file belongs to another account."
        if signed.journal != self._journal.fact("id"):
            return "The journal was lost or damaged, so what the budgets have left is unknown."
        if signed.serial < self._state()["serial"]:
            return "The limits file has been replaced with an older one."
        if self._journal.fact(UNREADABLE) != self._state().get("unreadable"):
            return "The journal holds a record that cannot be read, so an action may be missed."
        return None

    async def _is_authentic(self, signed: SignedLimits, key: Sealer | None) -> bool:
        if signed == self._verified:
            return True
        if not signed.limits.are_stated_by(signed.lines):
            return False
        digest, proof = signed.message(self._chain.network).digest, from_hex(signed.proof)
        if signed.granted_by == "owner":
            authentic = await is_authorised_by(self._chain, signed.owner, digest, proof)
        elif key is None:
            return True
        else:
            is_sealed = hmac.compare_digest(key.seal(digest), proof)
            authentic = is_sealed and not signed.limits.exceed_defaults
        self._verified = signed if authentic else None
        return authentic

    def _covered_by_owner(self, owner: str, limits: Limits) -> bool:
        signed = self._read()
        if signed is None or signed == self._rejected or self._mismatch(signed, owner):
            return False
        in_force = self._in_force(signed)
        counts_no_less = all(
            token_id in in_force.prices and price.usd >= in_force.prices[token_id].usd
            for token_id, price in limits.prices.items()
        )
        return (
            signed.granted_by == "owner" and counts_no_less and not limits.loosened_from(in_force)
        )

    def _state(self) -> dict[str, Any]:
        return self._journal.fact("mandate") or {"serial": 0, "tightened": {}}

    def _in_force(self, signed: SignedLimits) -> Limits:
        state = self._state()
        renewed = {
            i: Price(symbol=own.symbol, usd=max(own.usd, state.get("prices", {}).get(str(i), 0)))
            for i, own in signed.limits.prices.items()
        }
        limits = signed.limits.tightened(state["tightened"]).at_prices(renewed)
        return limits.in_markets(narrowed(limits.markets, state.get("markets")))

    def _next(
        self, owner: str, limits: Limits, lines: Sequence[str] = (), **fields: Any
    ) -> SignedLimits:
        fields |= {"journal": self._journal.fact("id"), "lines": lines or limits.lines()}
        return SignedLimits(owner=owner, serial=self.next_serial(), limits=limits, **fields)

    def _install(self, signed: SignedLimits, *, at_new_prices: bool = True) -> None:
        # After a crash between file and journal, the new limits hold with the old tightening.
        with self._journal.transaction(durable=True):
            if signed.serial != self.next_serial():
                raise _void_signature()
            old = self._read()
            damaged = old is None or old == self._rejected or self._mismatch(old, old.owner)
            if damaged and may_exist(self._path):
                self._path.replace(f"{self._path}.damaged-{time.time_ns()}")
            signed.write(self._path, indent=2)
            accepted, markets = self._journal.fact(UNREADABLE), signed.limits.markets
            state = {"serial": signed.serial, "tightened": {}, "unreadable": accepted}
            self._journal.set_fact("mandate", state | {"markets": markets})
            if at_new_prices:
                self._highs.forget()

    async def _prices(self) -> dict[int, Price]:
        assets = await self._directory.collaterals()
        return {i: Price(symbol=a.symbol, usd=Usd(a.price)) for i, a in assets.items() if a.price}
