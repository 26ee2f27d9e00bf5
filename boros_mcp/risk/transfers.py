"""What moving cash between two margin accounts puts at risk."""

from boros_mcp.protocol.units import Cash
from boros_mcp.risk.commitments import Commitment, HealthChange
from boros_mcp.risk.limits import Limits

# Less than this rescues nothing, and would be a way to send calls at any pace.
_LEAST_GAIN_PERCENT = 1


def transfer_commitment(
    limits: Limits, token_id: int, amount: Cash, source: HealthChange, target: HealthChange
) -> Commitment:
    """Cash that leaves positions or orders behind is margin committed, unless it is a rescue."""
    if _rescues(limits, source.after, target):
        return Commitment(token_id, reduces_risk=True)
    return Commitment(token_id, margin=Cash(0) if source.after is None else amount)


def _rescues(limits: Limits, source: int | None, target: HealthChange) -> bool:
    """The account that pays must stay the healthier of the two, and within the limit."""
    if target.before is None or target.after is None:
        return False
    helps = (target.after - target.before) * 100 > abs(target.before) * _LEAST_GAIN_PERCENT
    return helps and (source is None or source >= max(limits.min_health, target.after))
