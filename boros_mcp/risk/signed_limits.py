"""The limits file: one grant of limits, with the proof of who made it."""

import time
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from boros_mcp.files import write_atomically
from boros_mcp.protocol.network import Network
from boros_mcp.protocol.signing import BOROS_MCP, TypedData
from boros_mcp.risk.limits import Limits


class SignedLimits(BaseModel, frozen=True):
    version: Literal[1] = 1
    owner: str = Field(pattern="^0x[0-9a-f]{40}$")
    serial: int = Field(ge=1, lt=2**64)  # Rises with each grant, so an older file shows.
    journal: str  # The journal's id, so a fresh journal cannot reset the budgets.
    limits: Limits
    granted_by: Literal["agent", "owner"]
    proof: str = Field("0x", pattern="^0x([0-9a-f]{2})*$")

    def message(self, network: Network) -> TypedData:
        return TypedData(
            network,
            "SetLimits(address account,uint64 version,string journal,string[] limits)",
            {
                "account": self.owner,
                "version": self.serial,
                "journal": self.journal,
                "limits": self.limits.lines(),
            },
            BOROS_MCP,
        )


class LimitsFile:
    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> SignedLimits | None:
        """None where the file is missing or is not a grant."""
        try:
            return SignedLimits.model_validate_json(self._path.read_bytes())
        except (OSError, ValidationError):
            return None

    def write(self, grant: SignedLimits, *, keep_old: bool) -> None:
        if keep_old and self._path.exists():
            self._path.replace(f"{self._path}.damaged-{time.time_ns()}")
        write_atomically(self._path, grant.model_dump_json(indent=2).encode())
