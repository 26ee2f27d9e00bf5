"""Boros's API keys, which its stop-order service asks for. An approved agent manages them."""

import secrets
import time
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BaseModel, Field, StringConstraints

from boros_mcp.protocol.ids import to_hex
from boros_mcp.protocol.network import Address
from boros_mcp.protocol.signing import TypedData
from boros_mcp.venue.api.client import Api, ApiRefused, ApiUnavailable
from boros_mcp.venue.api.records import Record, parsed

MOST_KEYS = 6
_CLOCK_SLACK_SECONDS = 50  # Boros allows a token 120 seconds in all.

KeyId = Annotated[str, StringConstraints(pattern=r"^[\w-]{1,64}$")]
SignRequest = Callable[[str, str], tuple[TypedData, bytes]]


class ApiKey(BaseModel, frozen=True):
    """It shows which wallet is calling, and cannot trade."""

    key_id: KeyId = Field(alias="keyId")
    private_key: str = Field(alias="privateKey", repr=False)

    def token(self, method: str, path: str) -> str:
        # PyJWT loads OpenSSL, which only owners with stop orders should wait for.
        import jwt

        now = int(time.time())
        claims = {
            "iss": "pendle",
            "aud": "pendle-open-api",
            "sub": self.key_id,
            "jti": secrets.token_hex(16),
            "iat": now - _CLOCK_SLACK_SECONDS,
            "nbf": now - _CLOCK_SLACK_SECONDS,
            "exp": now + _CLOCK_SLACK_SECONDS,
            "uri": f"{method} {path}",
        }
        key = jwt.Key.load(self.private_key, "EdDSA")
        return jwt.encode(claims, key, headers={"kid": self.key_id})


class ListedKey(Record):
    key_id: KeyId
    name: str
    created_by_agent: Address | None = None


class KeyService:
    def __init__(self, api: Api, agent: str, sign: SignRequest) -> None:
        """`sign` takes an action and a key's id."""
        self._api, self._agent, self._sign = api, agent, sign

    async def listed(self) -> list[ListedKey]:
        """Every live key of the wallet, whoever made it."""
        return parsed(list[ListedKey], await self._api.get("api-keys", self._signed("list")))

    async def create(self, name: str, days: int) -> ApiKey:
        body = self._signed("create") | {"name": name, "expiresInDays": days}
        answer = await self._api.post("api-keys", body, cost=1)
        try:
            key = ApiKey.model_validate(answer)
            key.token("GET", "/")
        except Exception:  # Their texts would quote the secret.
            raise ApiUnavailable("the key that it issued is malformed") from None
        return key

    async def revoke(self, key_id: str) -> None:
        body = self._signed("revoke", key_id) | {"keyId": key_id}
        try:
            await self._api.post("api-keys/revoke", body, cost=1)
        except ApiRefused as refusal:
            if refusal.status != 404:  # It is gone already.
                raise

    def _signed(self, action: str, key_id: str = "") -> dict[str, Any]:
        message, signature = self._sign(action, key_id)
        return {
            "root": message.values["root"],
            "timestamp": message.values["timestamp"],
            "nonce": to_hex(message.values["nonce"]),
            "agent": self._agent,
            "signature": to_hex(signature),
        }
