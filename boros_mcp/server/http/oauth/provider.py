"""The decisions behind the SDK's OAuth endpoints."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    AuthorizeError,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    RegistrationError,
    TokenError,
    construct_redirect_uri,
)
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import AnyUrl

from boros_mcp.protocol.text import clean
from boros_mcp.protocol.units import DAY
from boros_mcp.server.http.access import READ, SCOPES, TRADE
from boros_mcp.server.http.oauth.store import Grant, Kind, Secret, TokenStore
from boros_mcp.server.http.settings import MCP_PATH, is_loopback

CODE_SECONDS = 120
ACCESS_SECONDS = 3600
GRANT_SECONDS = 30 * DAY
# A client whose requests race may refresh twice. That is refused, but not taken for a theft.
RACE_SECONDS = 10

_UNSAFE_SCHEMES = {"about", "blob", "data", "file", "ftp", "javascript", "vbscript", "ws", "wss"}
_REDIRECT_LENGTH = 512

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Asking:
    """An authorization request that the owner has yet to answer."""

    client_id: str
    client_name: str
    wants_trade: bool
    params: AuthorizationParams


class Code(AuthorizationCode):
    secret: Secret


class Refresh(RefreshToken):
    secret: Secret


class Access(AccessToken):
    secret: Secret


class _Client(OAuthClientInformationFull):
    def validate_redirect_uri(self, redirect_uri: AnyUrl | None) -> AnyUrl:
        """A program on loopback gets a free port at each sign-in (RFC 8252, section 7.3)."""
        if redirect_uri and redirect_uri.scheme == "http" and _is_safe_redirect(redirect_uri):
            asked = _but_for_port(redirect_uri)
            if any(_but_for_port(uri) == asked for uri in self.redirect_uris or ()):
                return redirect_uri
        return super().validate_redirect_uri(redirect_uri)


def _but_for_port(uri: AnyUrl) -> tuple[str | None, ...]:
    return uri.scheme, uri.password, uri.host, uri.path, uri.query


def _is_safe_redirect(uri: AnyUrl) -> bool:
    """https, loopback, or an installed application's own scheme."""
    # A user name would let a link read as one host and lead to another.
    if uri.fragment is not None or uri.username or len(str(uri)) > _REDIRECT_LENGTH:
        return False
    return is_loopback(uri.host) if uri.scheme == "http" else uri.scheme not in _UNSAFE_SCHEMES


class Provider(OAuthAuthorizationServerProvider[Code, Refresh, Access]):
    def __init__(
        self, store: TokenStore, owner: str, origin: str, ask_owner: Callable[[Asking], str]
    ) -> None:
        """`ask_owner` gives the URL of the page on which the owner answers."""
        self._store = store
        self._owner = owner
        self._origin = origin
        self._resource = origin + MCP_PATH
        self._ask_owner = ask_owner

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        if not all(map(_is_safe_redirect, client_info.redirect_uris or [])):
            raise RegistrationError(
                "invalid_redirect_uri",
                "Use https, http on loopback or the application's own scheme, with no user name "
                f"or fragment, in at most {_REDIRECT_LENGTH} characters.",
            )
        # Anyone may register, so a secret would prove nothing that PKCE does not, and the SDK
        # could check it only if it were stored unhashed. RFC 7591 allows the substitution.
        client_info.token_endpoint_auth_method = "none"
        client_info.client_secret = client_info.client_secret_expires_at = None
        # The owner decides on the scopes at each sign-in.
        client_info.scope = " ".join(dict.fromkeys([*SCOPES, *(client_info.scope or "").split()]))
        self._store.add_client(client_info.client_id, client_info.model_dump_json())

    async def get_client(self, client_id: str) -> OAuthClientInformationFull | None:
        info = self._store.client(client_id)
        return _Client.model_validate_json(info) if info else None

    async def authorize(
        self, client: OAuthClientInformationFull, params: AuthorizationParams
    ) -> str:
        if params.resource and params.resource.rstrip("/").lower() not in (
            self._resource,
            self._origin,
        ):
            raise AuthorizeError("invalid_target", f"The only resource here is {self._resource}.")
        name = clean(client.client_name or "").strip() or "A client with no name"
        # Scopes that are not ours, such as offline_access, are ignored.
        asked = set(params.scopes or ()) & set(SCOPES)
        return self._ask_owner(Asking(client.client_id, name, asked != {READ}, params))

    def approve(self, asking: Asking, scopes: list[str]) -> str:
        """Call once the owner has signed. Gives the client's redirect, which holds the code."""
        now = int(time.time())
        grant = self._store.add_grant(
            asking.client_id,
            asking.client_name,
            self._owner,
            self._resource,
            " ".join(scopes),
            now + GRANT_SECONDS,
        )
        facts = asking.params.model_dump(mode="json", exclude={"state", "scopes", "resource"})
        logger.info("signed in", extra={"fields": {"client": grant.client_id, "scopes": scopes}})
        code = self._store.issue(grant, "code", now + CODE_SECONDS, **facts)
        return self._redirect(asking.params, code=code)

    def decline(self, asking: Asking) -> str:
        return self._redirect(asking.params, error="access_denied")

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> Code | None:
        if not (secret := self._find("code", authorization_code)):
            return None
        return Code(
            code=authorization_code,
            client_id=secret.grant.client_id,
            scopes=secret.grant.scopes.split(),
            expires_at=secret.expires,
            secret=secret,
            **secret.facts,
        )

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: Code
    ) -> OAuthToken:
        grant = authorization_code.secret.grant
        if not self._store.spend(authorization_code.code):
            raise self._stolen(grant, "code")
        return self._tokens(grant, authorization_code.scopes)

    async def load_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: str
    ) -> Refresh | None:
        if not (secret := self._find("refresh", refresh_token)):
            return None
        return Refresh(
            token=refresh_token,
            client_id=secret.grant.client_id,
            scopes=secret.grant.scopes.split(),
            expires_at=secret.expires,
            secret=secret,
        )

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: Refresh, scopes: list[str]
    ) -> OAuthToken:
        secret = refresh_token.secret
        if self._store.spend(refresh_token.token):
            return self._tokens(secret.grant, SCOPES if TRADE in scopes else [READ])
        if secret.used and time.time() - secret.used > RACE_SECONDS:
            raise self._stolen(secret.grant, "refresh token")
        raise TokenError("invalid_grant", "This refresh token has just been replaced.")

    async def load_access_token(self, token: str) -> Access | None:
        if not (secret := self._find("access", token)):
            return None
        return Access(
            token=token,
            client_id=secret.grant.client_id,
            scopes=secret.facts["scopes"],
            expires_at=secret.expires,
            resource=secret.grant.resource,
            subject=secret.grant.owner,
            secret=secret,
        )

    async def revoke_token(self, token: Access | Refresh) -> None:
        self._store.revoke(token.secret.grant.id)

    def _redirect(self, params: AuthorizationParams, **answer: str) -> str:
        uri = str(params.redirect_uri)
        return construct_redirect_uri(uri, state=params.state, iss=self._origin, **answer)

    def _find(self, kind: Kind, token: str) -> Secret | None:
        """What another owner granted, or was granted for another address, does not count."""
        secret = self._store.find(kind, token)
        ours = (self._owner, self._resource)
        return secret if secret and (secret.grant.owner, secret.grant.resource) == ours else None

    def _tokens(self, grant: Grant, scopes: list[str]) -> OAuthToken:
        now = int(time.time())
        expires = min(now + ACCESS_SECONDS, grant.ends)
        return OAuthToken(
            access_token=self._store.issue(grant, "access", expires, scopes=scopes),
            refresh_token=self._store.issue(grant, "refresh", grant.ends),
            expires_in=expires - now,
            scope=" ".join(scopes),
        )

    def _stolen(self, grant: Grant, what: str) -> TokenError:
        self._store.revoke(grant.id)
        logger.warning("A %s of client %s was used twice; it is signed out.", what, grant.client_id)
        return TokenError("invalid_grant", f"This {what} was used before. Sign in again.")
