"""A call that changes nothing but the key's nonce."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from boros_mcp.execution.snapshot import ChainSnapshot
from boros_mcp.execution.steps.step import After, Forecast, Step
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import MarketAcc


class NoFence(BorosError):
    def __init__(self) -> None:
        super().__init__(
            "NOTHING_TO_DO",
            "No call was found that would leave this account unchanged.",
            hint="Any other call that lands does as well, such as pay_gas.",
        )


@dataclass(frozen=True)
class Fence(Step):
    def margin_accounts(self, snapshot: ChainSnapshot) -> Sequence[MarketAcc]:
        return []

    def forecast(self, snapshot: ChainSnapshot, returns: Sequence[Any], after: After) -> Forecast:
        return Forecast(line="Send a call that changes nothing")


@dataclass(frozen=True)
class SendNothing(Fence, kind="SendNothing"):
    """A hot key's transaction to itself, which takes the nonce of the one that it replaces."""

    @property
    def markets(self) -> Sequence[int]:
        return []

    def calls(self, snapshot: ChainSnapshot) -> list[Call]:
        return []
