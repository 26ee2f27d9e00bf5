"""Argument types that have a floor."""

from typing import Annotated

from pydantic import AfterValidator

from boros_mcp.protocol.units import WAD
from boros_mcp.tools.framework.params import Dollars, Rate, Ratio


def _at_least(floor: int, complaint: str) -> AfterValidator:
    def check(value: int) -> int:
        if value < floor:
            raise ValueError(complaint)
        return value

    return AfterValidator(check)


Notional = Annotated[Dollars, _at_least(10 * WAD, "Boros takes no order under $10")]
Price = Annotated[Dollars, _at_least(1, "it must be above zero")]
Share = Annotated[Rate, _at_least(0, "it cannot be negative")]
Multiple = Annotated[Ratio, _at_least(WAD, "it must be at least 1")]
