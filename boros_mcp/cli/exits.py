"""What the exit code tells a script."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    REFUSED = 3
    UNKNOWN_OUTCOME = 4
    TRY_AGAIN = 5
    LOW_HEALTH = 6
    NO_AGENT = 7
    INTERRUPTED = 130


_BY_CODE = {
    "INVALID_PARAMS": Exit.BAD_INPUT,
    "INVALID_SETTING": Exit.BAD_INPUT,
    "MARKET_NOT_FOUND": Exit.BAD_INPUT,
    "GUARD_REFUSED": Exit.REFUSED,
    "LIMIT_EXCEEDED": Exit.REFUSED,
    "READ_ONLY": Exit.REFUSED,
    "REDUCE_ONLY": Exit.REFUSED,
    "WRONG_PASSWORD": Exit.NO_AGENT,
    "TOOL_DISABLED": Exit.REFUSED,
    "INTERRUPTED": Exit.INTERRUPTED,
}


def exit_code(envelope: Mapping[str, Any]) -> Exit:
    if envelope["ok"]:
        return Exit.OK
    error = envelope["error"]
    # First, because a script that retried this could trade twice.
    if envelope.get("data", {}).get("status") == "unknown":
        return Exit.UNKNOWN_OUTCOME
    if error["code"].startswith(("AGENT_", "KEY")):
        return Exit.NO_AGENT
    return _BY_CODE.get(error["code"], Exit.TRY_AGAIN if error["retryable"] else Exit.FAILED)
