"""The dashboard's part on rules."""

from contextlib import suppress
from typing import NamedTuple

from boros_mcp.agent.lease import Lease
from boros_mcp.agent.profile import Profile
from boros_mcp.portfolio.rule import Rule
from boros_mcp.portfolio.rule_log import RuleLog
from boros_mcp.store.journal import JournalUnavailable

_MOST_LIVE = 30
_MOST_ENDED = 3


class RulesPart(NamedTuple):
    rows: list[Rule]
    more: int
    is_running: bool
    stays: bool


def load(profile: Profile, owner: str) -> RulesPart | None:
    """None where the journal cannot be read. What is paused comes first."""
    with suppress(JournalUnavailable):
        log = RuleLog(profile.journal)
        rules = sorted(log.open(owner), key=lambda r: (r.status != "paused", -r.starts_at))
        able = Lease(profile.settings.profile_dir).able_to_run(rules)
        rows = [*rules[:_MOST_LIVE], *log.closed(owner, _MOST_ENDED)]
        return RulesPart(rows, len(rules[_MOST_LIVE:]), bool(able), any(a.stays for a in able))
    return None
