"""What standing rolls will carry past a maturity, so that no report takes that for an end."""

from collections import Counter
from collections.abc import Iterable

from boros_mcp.portfolio.rule import Rule

KIND = "standing_roll"


def sizes_to_roll(rules: Iterable[Rule]) -> Counter[int]:
    """By market. A rule that is paused or held up promises nothing."""
    sizes = Counter[int]()
    for rule in rules:
        if rule.kind == KIND and rule.status == "active" and not rule.state.get("held_up"):
            leg = rule.state.get("leg") or rule.terms["first"]
            sizes[leg["market_id"]] += leg["size"]
    return sizes
