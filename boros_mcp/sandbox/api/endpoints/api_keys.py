"""API keys, which live by the wall clock: their routes, and the check of a request's token."""

import secrets
import time
from typing import Annotated

import jwt
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)
from pydantic import BaseModel, Field, StringConstraints

from boros_mcp.protocol.ids import from_hex
from boros_mcp.protocol.stops import api_key_message
from boros_mcp.protocol.units import DAY
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.errors import ApiError
from boros_mcp.sandbox.api.params import Address, Hash, Hex, Params
from boros_mcp.sandbox.api.routes import Json, Routes

routes = Routes()

_MOST_KEYS = 6
_FRESH_SECONDS = 300
_LONGEST_TOKEN_SECONDS = 120
NEW_KEY_SECONDS = 5  # Boros's gateway loads keys on a timer, and refuses a new one until then.


class Key(BaseModel):
    key_id: str
    root: str
    name: str
    public_key: str
    created_at: int
    expires_at: int | None
    made: float = 0  # As `created_at`, but not rounded.
    agent: str | None = None

    @property
    def is_live(self) -> bool:
        return self.expires_at is None or self.expires_at > time.time()


class ApiKeys(BaseModel, title="api-keys"):
    keys: dict[str, Key] = {}
    nonces: set[str] = set()

    def of(self, root: str) -> list[Key]:
        return [key for key in self.keys.values() if key.root == root and key.is_live]


class UsedTokens(dict[str, float]):
    """By `jti`, when each expires."""


def caller(ctx: Context, request: web.Request) -> str:
    """The wallet whose key signed the request's token."""
    refused = ApiError.plain(401, "Unauthorized")
    token = request.headers.get("x-pendle-auth", "")
    try:
        key = ctx.state(ApiKeys).keys[jwt.get_unverified_header(token)["kid"]]
        claims = jwt.decode(
            token,
            jwt.Key.load(key.public_key, "EdDSA"),
            options={"require": ["jti", "nbf", "exp", "sub", "uri"], "strict_aud": True},
            audience="pendle-open-api",
            issuer="pendle",
            subject=key.key_id,
        )
    except jwt.InvalidTokenError, KeyError:
        raise refused from None
    used = ctx.cache(UsedTokens)
    if (
        not key.is_live
        or time.time() < key.made + NEW_KEY_SECONDS
        or claims["uri"] != f"{request.method} {request.path}"
        or not 1 <= claims["exp"] - claims["nbf"] <= _LONGEST_TOKEN_SECONDS
        or claims["jti"] in used
    ):
        raise refused
    used[claims["jti"]] = claims["exp"]
    while used[oldest := next(iter(used))] < time.time() - _LONGEST_TOKEN_SECONDS:
        del used[oldest]
    return key.root


class Signed(Params):
    root: Address
    timestamp: int = Field(ge=0, lt=2**64)
    nonce: Hash
    signature: Hex
    agent: Address | None = None


class Creation(Signed):
    name: Annotated[str, StringConstraints(pattern="^[ -~]{1,32}$")]
    expires_in_days: int | None = Field(None, ge=1)


class Revocation(Signed):
    key_id: str


async def _authorised(ctx: Context, signed: Signed, action: str, key_id: str = "") -> ApiKeys:
    message = api_key_message(
        ctx.network, signed.root, action, key_id, signed.timestamp, from_hex(signed.nonce)
    )
    signer = signed.agent or signed.root
    valid = await ctx.chain.is_signed_by(signer, message.digest, from_hex(signed.signature))
    if valid and signed.agent:
        state = await ctx.chain.snapshot(extra=[ctx.contracts.agent_expiry(signed.root, signer)])
        valid = state.extra[0] > state.head.time
    keys = ctx.state(ApiKeys)
    fresh = abs(signed.timestamp / 1000 - time.time()) <= _FRESH_SECONDS
    if not valid or not fresh or signed.nonce in keys.nonces:
        raise ApiError.plain(401, "Unauthorized")
    keys.nonces.add(signed.nonce)
    return keys


def _row(key: Key) -> Json:
    expiry = {} if key.expires_at is None else {"expiresAt": key.expires_at}
    maker = {"createdByAgent": key.agent} if key.agent else {}
    return {"keyId": key.key_id, "name": key.name, "createdAt": key.created_at, **expiry, **maker}


@routes.post("/v1/api-keys", status=201)
async def create(ctx: Context, params: Creation) -> Json:
    keys = await _authorised(ctx, params, "create")
    live = keys.of(params.root)
    if len(live) >= _MOST_KEYS or any(key.name == params.name for key in live):
        raise ApiError.plain(422, "Key limit reached, or the name is already in use")
    secret, now = Ed25519PrivateKey.generate(), int(time.time())
    public = secret.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    key = Key(
        key_id=f"pdk_{secrets.token_hex(8)}",
        root=params.root,
        name=params.name,
        public_key=public.decode(),
        created_at=now,
        expires_at=params.expires_in_days and now + params.expires_in_days * DAY,
        made=time.time(),
        agent=params.agent,
    )
    keys.keys[key.key_id] = key
    pem = secret.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return _row(key) | {"root": key.root, "privateKey": pem.decode()}


@routes.get("/v1/api-keys")
async def listed(ctx: Context, params: Signed) -> list[Json]:
    return [_row(key) for key in (await _authorised(ctx, params, "list")).of(params.root)]


@routes.post("/v1/api-keys/revoke", status=204)
async def revoke(ctx: Context, params: Revocation) -> None:
    keys = await _authorised(ctx, params, "revoke", params.key_id)
    if all(key.key_id != params.key_id for key in keys.of(params.root)):
        raise ApiError.plain(404, "No live key with that id belongs to this root")
    del keys.keys[params.key_id]
