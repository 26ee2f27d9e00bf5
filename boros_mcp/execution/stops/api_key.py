"""The profile's API key, which the agent creates, replaces and revokes.

Its secret is encrypted with the agent key, and ends with it. Its id is kept in the clear, so that
the next agent can revoke it, and so that a profile without one is recognised without unlocking.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Literal

from boros_mcp.agent.key import AgentIdentity
from boros_mcp.agent.profile import Profile
from boros_mcp.execution.guard_checks import refuse_stops
from boros_mcp.execution.signer import require_approved, sign_key_action
from boros_mcp.notices import report_progress, warn
from boros_mcp.protocol.errors import BorosError
from boros_mcp.store.lock import TradingLock
from boros_mcp.store.versioned import NewerFormat, Versioned
from boros_mcp.venue.api.client import ApiRefused, ApiUnavailable
from boros_mcp.venue.api.keys import MOST_KEYS, ApiKey, KeyService, ListedKey
from boros_mcp.venue.api.stops import ApiKeyRejected, StopService

_SECRET = "api-key"
_NAME = "boros-mcp "
_KEY_DAYS = 400  # Longer than any agent is approved for.
_NEW_KEY_SECONDS = 20  # Boros refuses a new key for some seconds. Pendle's SDK waits this long.
_PROBE_PAUSE_SECONDS = 1.5


class NoApiKey(BorosError):
    def __init__(self) -> None:
        super().__init__(
            "API_KEY_MISSING",
            "Stop orders need an API key from Boros, and this profile has none.",
            hint="The agent creates one at the next place_stop_order or cancel_stop_orders.",
        )


class _Issued(Versioned, frozen=True):
    version: Literal[1] = 1
    owner: str
    key_id: str
    created: float = 0


class ApiKeys:
    def __init__(self, profile: Profile) -> None:
        folder, venue = profile.settings.profile_dir, profile.venue
        self._path = folder / "api-key.json"
        # Apart from the trading lock, so that no close waits for a key.
        self._lock = TradingLock(folder / "api-key.lock")
        self._keystore, self._api, self._chain = profile.keystore, venue.api, venue.chain

    def key_id(self, owner: str) -> str | None:
        """A newer file counts as no key here, so that it stands in the way of no exit."""
        try:
            issued = self._issued(owner)
        except NewerFormat as newer:
            warn(f"Stop orders cannot be read. {newer.message} {newer.hint}")
            return None
        return issued.key_id if issued else None

    async def service(self, owner: str) -> StopService:
        if (key := await self._stored(owner)) is None:
            raise NoApiKey
        return StopService(self._api, key)

    async def working[T](self, owner: str, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeats an attempt that failed for want of a key. Do not hold the trading lock.

        The second round tells a new key that Boros is slow to load from one that is gone. Later
        ones are for a new key that only some of its servers have loaded.
        """
        rounds = 0
        while True:
            try:
                return await attempt()
            except NoApiKey, ApiKeyRejected:
                rounds += 1
                if rounds > 2 and not self._is_new(owner):
                    raise
            if rounds > 2:
                await asyncio.sleep(_PROBE_PAUSE_SECONDS)
            else:
                await self.replace(owner)
            await self._wait_until_accepted(owner)

    async def replace(self, owner: str) -> None:
        """Creates a key, unless the stored one is new or Boros still lists it."""
        service, identity = await self._service()
        async with self._lock:
            stored = await self._stored(owner)
            if stored and self._is_new(owner):
                return None
            # A lost reply leaves a key without a secret, which the second try revokes.
            with suppress(ApiUnavailable, ApiRefused):
                return await self._create(service, identity, stored)
            try:
                await self._create(service, identity, stored)
            except ApiRefused as refusal:
                raise await self._explained(refusal, identity) from None

    async def revoke(self, owner: str) -> str | None:
        """Gives the key's id. Until `forget`, a listing of stop orders gets itself a new key."""
        service, _ = await self._service()
        async with self._lock:
            if issued := self._issued(owner):
                await service.revoke(issued.key_id)
                issued.model_copy(update={"created": 0}).write(self._path)
        return issued.key_id if issued else None

    async def keep(self, owner: str, key: ApiKey, created: float) -> None:
        """The id comes first, so that a key whose secret is lost can still be revoked."""
        _Issued(owner=owner, key_id=key.key_id, created=created).write(self._path)
        await self._keystore.keep_secret(_SECRET, key.model_dump_json(by_alias=True).encode())

    def forget(self) -> None:
        with suppress(NewerFormat):
            _Issued.read_if_sound(self._path)
            self._path.unlink(missing_ok=True)

    async def _service(self) -> tuple[KeyService, AgentIdentity]:
        refuse_stops((key := await self._keystore.key()).identity)
        sign = partial(sign_key_action, key, self._chain.network)
        return KeyService(self._api, key.identity.agent, sign), key.identity

    async def _create(
        self, service: KeyService, identity: AgentIdentity, stored: ApiKey | None
    ) -> None:
        owner, listed = identity.owner, await service.listed()
        if stored and any(key.key_id == stored.key_id for key in listed):
            raise ApiKeyRejected
        # Boros allows a name once, so a request that arrives late cannot make a second key.
        name = _NAME + identity.agent[:22]
        spent = [key for key in listed if key.name == name or key.key_id == self.key_id(owner)]
        if not spent and len(listed) >= MOST_KEYS:
            spent = await self._orphans(owner, listed)
        for key in spent:
            await service.revoke(key.key_id)
        await self.keep(owner, await service.create(name, _KEY_DAYS), time.time())

    async def _orphans(self, owner: str, listed: list[ListedKey]) -> list[ListedKey]:
        """This program's keys whose agent is revoked, as after the loss of a computer."""
        ours = [
            (k, agent) for k in listed if k.name.startswith(_NAME) and (agent := k.created_by_agent)
        ]
        reads = (self._chain.contracts.agent_expiry(owner, agent) for _, agent in ours)
        expiries = await self._chain.read(*reads)
        return [key for (key, _), expiry in zip(ours, expiries, strict=True) if not expiry]

    async def _explained(self, refusal: ApiRefused, identity: AgentIdentity) -> BorosError:
        if refusal.status == 422:
            return BorosError(
                "API_KEY_LIMIT",
                "Boros allows six API keys for a wallet, and other programs or agents hold them.",
                hint="The owner can revoke one in Pendle's dashboard. Then try again.",
            )
        expiry = self._chain.contracts.agent_expiry(identity.owner, identity.agent)
        state = await self._chain.snapshot(extra=[expiry])
        require_approved(state.extra[0], state.head.time)
        if refusal.status != 401:
            return refusal
        return BorosError(
            "API_KEY_REJECTED",
            "Boros did not accept the agent's request for an API key.",
            hint="Check this computer's clock. An agent that was just approved may need a minute.",
            upstream=refusal.said,
        )

    async def _wait_until_accepted(self, owner: str) -> None:
        began = time.monotonic()
        while self._is_new(owner):
            with suppress(NoApiKey, ApiKeyRejected, ApiUnavailable):
                await (await self.service(owner)).probe()
                return
            await report_progress(
                time.monotonic() - began, None, "Waiting for Boros to accept the new API key"
            )
            await asyncio.sleep(_PROBE_PAUSE_SECONDS)

    def _is_new(self, owner: str) -> bool:
        issued = self._issued(owner)
        return bool(issued and abs(time.time() - issued.created) < _NEW_KEY_SECONDS)

    async def _stored(self, owner: str) -> ApiKey | None:
        secret = await self._keystore.secret(_SECRET) if self._issued(owner) else None
        key = ApiKey.model_validate_json(secret) if secret else None
        return key if key and key.key_id == self.key_id(owner) else None

    def _issued(self, owner: str) -> _Issued | None:
        issued = _Issued.read_if_sound(self._path)
        return issued if issued and issued.owner == owner else None
