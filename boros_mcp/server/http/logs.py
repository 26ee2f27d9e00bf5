"""Logs as one JSON object a line, with secrets masked."""

import json
import logging
import re
import sys
import traceback
from datetime import UTC, datetime

from boros_mcp.server.http.settings import HttpSettings
from boros_mcp.venue.http import secrets_in

# Tokens, codes and link tokens are all 43 or more of these characters. Hashes start with 0x.
_TOKEN_LIKE = r"(?<![\w-])(?!0x[0-9a-fA-F]{64}\b)[\w-]{43,}|(?i:bearer)\s+\S+"


def _secrets(settings: HttpSettings) -> list[str]:
    found = [s.get_secret_value() for s in (settings.http_token, settings.key_password) if s]
    found += settings.notify.get_secret_value().split() if settings.notify else []
    found += secrets_in(settings.rpc_url)
    if settings.redis_url:
        found += secrets_in(settings.redis_url.get_secret_value())
    return sorted(found, key=len, reverse=True)


class JsonLines(logging.Formatter):
    """A record's `fields` are written as they are, so they hold none of a caller's text."""

    def __init__(self, settings: HttpSettings) -> None:
        super().__init__()
        self._secret = re.compile("|".join([_TOKEN_LIKE, *map(re.escape, _secrets(settings))]))

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": self._secret.sub("***", record.getMessage()),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[0]:
            # An exception's own text can hold anything. Its frames cannot.
            line["error"] = record.exc_info[0].__name__
            line["frames"] = "".join(traceback.format_tb(record.exc_info[2]))
        return json.dumps(line)


def log_as_json(settings: HttpSettings) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonLines(settings))
    # Below warnings, libraries log whole requests.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("boros_mcp").setLevel(settings.log_level.upper())
    logging.captureWarnings(True)
