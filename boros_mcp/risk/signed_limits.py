"""The limits file: the lines that were signed, their figures, and the proof of who signed them."""

from typing import Literal

from pydantic import Field

from boros_mcp.protocol.network import Network
from boros_mcp.protocol.signing import BOROS_MCP, TypedData
from boros_mcp.risk.limits import Limits
from boros_mcp.store.migrations import limits_v2
from boros_mcp.store.versioned import Versioned

Grantor = Literal["agent", "owner"]


class SignedLimits(Versioned, frozen=True):
    upgrades = (limits_v2.add_lines,)
    version: Literal[2] = 2
    owner: str = Field(pattern="^0x[0-9a-f]{40}$")
    serial: int = Field(ge=1, lt=2**64)  # Rises with each signing, so an older file shows.
    journal: str  # The journal's id, so a fresh journal cannot reset the budgets.
    limits: Limits
    lines: tuple[str, ...]  # Word for word as signed, whatever the limits are called today.
    granted_by: Grantor
    proof: str = Field("0x", pattern="^0x([0-9a-f]{2})*$")

    def message(self, network: Network) -> TypedData:
        return TypedData(
            network,
            "SetLimits(address account,uint64 version,string journal,string[] limits)",
            {
                "account": self.owner,
                "version": self.serial,
                "journal": self.journal,
                "limits": list(self.lines),
            },
            BOROS_MCP,
        )
