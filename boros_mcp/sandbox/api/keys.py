"""API keys, and the check of the token that a request carries. They live by the wall clock."""

import time

import jwt
from aiohttp import web
from pydantic import BaseModel

from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.errors import ApiError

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
            key.public_key,
            ["EdDSA"],
            {"require": ["jti", "nbf", "exp", "sub", "uri"], "strict_aud": True},
            audience="pendle-open-api",
            issuer="pendle",
            subject=key.key_id,
        )
    except (jwt.InvalidTokenError, KeyError):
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
