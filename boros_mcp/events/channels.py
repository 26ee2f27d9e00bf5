"""The addresses in BOROS_NOTIFY. They hold secrets, so only their positions are ever named."""

import hashlib
import logging
from dataclasses import dataclass, field

import apprise
from apprise.utils.parse import parse_urls
from pydantic import SecretStr

from boros_mcp.events.messages import Message

_SEND_SECONDS = 20
_LONGEST_MESSAGE = 4000


@dataclass(frozen=True)
class Channel:
    position: int  # From 1.
    id: str
    service: apprise.NotifyBase | None = field(repr=False)  # None if Apprise does not know it.

    @property
    def room(self) -> int:
        return min(
            _LONGEST_MESSAGE, (self.service and self.service.body_maxlen) or _LONGEST_MESSAGE
        )

    def send(self, message: Message) -> bool:
        """It blocks. Apprise escapes plain text for a service that reads HTML or Markdown."""
        kind = apprise.NotifyType.WARNING if message.is_alarm else apprise.NotifyType.INFO
        sent = apprise.Apprise(self.service).notify(
            message.body,
            message.title,
            notify_type=kind,
            body_format=apprise.NotifyFormat.TEXT,
            timeout=_SEND_SECONDS,
        )
        return bool(sent)


def open_channels(addresses: SecretStr) -> list[Channel]:
    """It blocks while Apprise loads its services."""
    for name in ("apprise", "urllib3"):  # Their lines quote the address.
        logger = logging.getLogger(name)
        logger.propagate, logger.handlers = False, [logging.NullHandler()]
    urls = dict.fromkeys(parse_urls(addresses.get_secret_value()))  # type: ignore[no-untyped-call]
    return [
        Channel(i, hashlib.sha256(url.encode()).hexdigest()[:8], apprise.Apprise.instantiate(url))
        for i, url in enumerate(urls, 1)
    ]
