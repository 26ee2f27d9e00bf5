"""Every kind of rule, by its stored name."""

from typing import Any

from boros_mcp.portfolio.rule import Rule
from boros_mcp.rules.alert import Alert
from boros_mcp.rules.bracket import Bracket
from boros_mcp.rules.held_stop import HeldStop
from boros_mcp.rules.kind import Kind
from boros_mcp.rules.ladder import LivingLadder
from boros_mcp.rules.protection import Protection
from boros_mcp.rules.standing_roll import StandingRoll
from boros_mcp.rules.work_order import WorkOrder

_ALL: list[type[Kind[Any]]] = [
    Alert,
    Bracket,
    HeldStop,
    StandingRoll,
    LivingLadder,
    Protection,
    WorkOrder,
]
KINDS = {kind.name: kind for kind in _ALL}


def parsed(rule: Rule) -> tuple[Kind[Any], Any]:
    """Its terms and its state."""
    kind = KINDS[rule.kind]
    return kind.model_validate(rule.terms), kind.State.model_validate(rule.state)
