"""The limit on all that is held, if every resting order filled."""

from collections.abc import Iterator

from boros_mcp.portfolio.picture import Picture
from boros_mcp.portfolio.worst_case import largest_sizes
from boros_mcp.protocol.units import Usd
from boros_mcp.risk.breaches import Breach, over
from boros_mcp.risk.commitments import Exposure
from boros_mcp.risk.limits import Limits


def exposure_usd(limits: Limits, picture: Picture) -> Usd:
    held = sum(limits.dollars(*each) for each in largest_sizes(picture).items())
    return Usd(held + sum(action.amm_notional for action in picture.unlanded))


def judge_exposure(limits: Limits, exposure: Exposure, token_id: int) -> Iterator[Breach]:
    """An account that is beyond it already may still do what does not raise it."""
    if exposure.before and exposure.after:
        before, after = (exposure_usd(limits, each) for each in (exposure.before, exposure.after))
        yield from over(limits, "max_exposure", after - before, before, token_id)
