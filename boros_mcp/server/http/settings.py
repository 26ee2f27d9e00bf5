"""The settings that only `serve --http` has."""

import ipaddress
from typing import Annotated

from pydantic import (
    AfterValidator,
    AnyHttpUrl,
    BeforeValidator,
    Field,
    IPvAnyNetwork,
    SecretStr,
    field_validator,
)

from boros_mcp.protocol.errors import InvalidSetting
from boros_mcp.settings import Settings, as_list

MCP_PATH = "/mcp"
_TOKEN_LENGTH = 24


def is_loopback(host: str | None) -> bool:
    try:
        return ipaddress.ip_address((host or "").strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _origin(text: str) -> str:
    """In the spelling that a browser sends: lower case, and no default port."""
    url = AnyHttpUrl(text)
    path = (url.path or "").rstrip("/")
    if url.username or url.password or url.query or url.fragment or path not in ("", MCP_PATH):
        raise ValueError("give only a scheme, host and port, such as https://boros.example.com")
    return str(url).removesuffix(url.path or "")


_Origin = Annotated[str, AfterValidator(_origin)]


class HttpSettings(Settings):
    http_host: str = "127.0.0.1"
    http_port: int = Field(8750, ge=0, le=65535)
    public: bool = False
    public_url: _Origin | None = None
    owner: Annotated[str, BeforeValidator(str.lower), Field(pattern="^0x[0-9a-f]{40}$")] | None = (
        None
    )
    allowed_origins: Annotated[tuple[_Origin, ...], BeforeValidator(as_list)] = ()
    trusted_proxies: Annotated[tuple[IPvAnyNetwork, ...], BeforeValidator(as_list)] = ()
    requests_per_minute: int = Field(120, ge=1)
    redis_url: SecretStr | None = None

    @field_validator("redis_url")
    @classmethod
    def _redis_scheme(cls, value: SecretStr) -> SecretStr:
        if not value.get_secret_value().startswith(("redis://", "rediss://", "unix://")):
            raise ValueError("it starts with redis://, rediss:// or unix://, for Valkey too")
        return value

    def origin(self, port: int) -> str:
        host = f"[{self.http_host}]" if ":" in self.http_host else self.http_host
        return self.public_url or _origin(f"http://{host}:{port}")

    def check(self) -> None:
        """Refuses what would be unsafe, or could not work."""
        if self.public_url is None and not is_loopback(self.http_host):
            raise InvalidSetting(
                f"Listening on {self.http_host} needs BOROS_PUBLIC_URL.",
                "Set it to the address that clients use, such as https://boros.example.com.",
            )
        url = AnyHttpUrl(self.origin(self.http_port))
        if not (self.public or url.scheme == "https" or is_loopback(url.host)):
            raise InvalidSetting(
                "BOROS_PUBLIC_URL: tokens and wallet pages are served only over https.",
                "Put a proxy with a certificate in front, and give its https address.",
            )
        exposed = not (is_loopback(url.host) and is_loopback(self.http_host))
        if exposed and self.http_token and len(self.http_token) < _TOKEN_LENGTH:
            raise InvalidSetting(
                f"BOROS_HTTP_TOKEN: beyond loopback it needs {_TOKEN_LENGTH} characters or more.",
                "Make one with `openssl rand -hex 32`.",
            )
        if self.redis_url and not self.public:
            raise InvalidSetting(
                "BOROS_REDIS_URL is for replicas in public mode. An agent key has one host.",
                "Add --public, or unset BOROS_REDIS_URL.",
            )
