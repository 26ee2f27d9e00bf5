"""How a host is reached: through the system's proxy, and trusting what the system trusts."""

import ipaddress
import ssl
from dataclasses import dataclass
from urllib.parse import SplitResult, urlsplit
from urllib.request import getproxies, proxy_bypass

import truststore

from boros_mcp.venue.no_reply import proxy_trouble


@dataclass(frozen=True, eq=False, repr=False)
class Route:
    """aiohttp pools connections by their TLS context, so a new route reuses none of the old."""

    proxy: str | None
    tls: ssl.SSLContext

    @classmethod
    def to(cls, url: SplitResult) -> Route:
        return cls(_proxy_for(url), truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT))


def _proxy_for(url: SplitResult) -> str | None:
    """aiohttp's `trust_env` would also proxy loopback, and send passwords from .netrc."""
    if _is_loopback(url.hostname or ""):
        return None
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(url.netloc.rpartition("@")[2]):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    try:
        parts = urlsplit(proxy)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return proxy
    except ValueError:
        pass
    raise proxy_trouble("is not set to a valid http:// or https:// address")


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
