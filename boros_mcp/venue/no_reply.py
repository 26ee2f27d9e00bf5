"""Why a request got no usable answer, in words that name what stood in the way."""

import re
import ssl

import aiohttp

from boros_mcp.protocol.text import clean

_CHECK_PROXY = "Check HTTPS_PROXY and the system's proxy settings, or list the host in NO_PROXY."


class NoReply(Exception):
    """Holds no URL, because the address of an RPC or a proxy often contains its credential.

    One with a `hint` has a cause that trying again will not remove.
    """

    def __init__(
        self,
        reason: str,
        *,
        hint: str | None = None,
        maybe_received: bool = True,
        timed_out: bool = False,
        too_large: bool = False,
    ) -> None:
        super().__init__(reason)
        self.hint = hint
        self.timed_out = timed_out
        self.too_large = too_large
        self.maybe_received = maybe_received


class Blocked(NoReply):
    """`title` is the page's own text."""

    def __init__(self, status: int, page: bytes) -> None:
        super().__init__(
            f"a firewall or regional block refused the request (HTTP {status})",
            hint="The request was not at fault. Ask whoever runs this network, proxy or VPN, and "
            "check that the service is offered where you are.",
            maybe_received=False,
        )
        title = re.search(rb"<title>([^<]*)", page, re.IGNORECASE)
        self.title = clean(title[1].decode(errors="replace"), 200) if title else f"HTTP {status}"


def proxy_trouble(reason: str) -> NoReply:
    return NoReply(f"the proxy {reason}", hint=_CHECK_PROXY, maybe_received=False)


def proxy_refusal(status: int) -> NoReply:
    if status == 407:
        return proxy_trouble("wants a user name and password that it accepts (HTTP 407)")
    if status >= 500:
        return NoReply(f"the proxy could not reach it (HTTP {status})", maybe_received=False)
    return proxy_trouble(f"or its firewall refused the connection (HTTP {status})")


def explain(error: aiohttp.ClientError | TimeoutError) -> NoReply:
    """aiohttp's own text is never used, because it quotes addresses."""
    match error:
        case aiohttp.ClientConnectorCertificateError(certificate_error=cause):
            return _untrusted(cause)
        case aiohttp.ClientSSLError():
            return NoReply(
                "the TLS handshake failed, as when a firewall or a sign-in page intercepts it",
                maybe_received=False,
            )
        case aiohttp.ClientProxyConnectionError():
            return proxy_trouble("could not be reached")
        case aiohttp.ClientHttpProxyError(status=status):
            return proxy_refusal(status)
        case aiohttp.ClientConnectorDNSError():
            return NoReply(
                "no connection could be made (a name was not found)", maybe_received=False
            )
        case aiohttp.ClientConnectorError():
            return NoReply("no connection could be made", maybe_received=False)
        case TimeoutError():
            return NoReply("it timed out", timed_out=True)
    return NoReply("the connection broke")


def _untrusted(cause: Exception) -> NoReply:
    said = getattr(cause, "verify_message", "") if isinstance(cause, ssl.SSLError) else ""
    if re.search("expired|not yet valid", said):
        reason, hint = "has expired or is not valid yet", "Check this computer's clock."
    elif "mismatch" in said:
        reason, hint = "is for another host", "Check the address, and any Wi-Fi sign-in page."
    else:
        reason = "is not trusted by this computer"
        hint = "If this network inspects TLS, add its root certificate to the system's trust store."
    return NoReply(f"its TLS certificate {reason}", hint=hint, maybe_received=False)
