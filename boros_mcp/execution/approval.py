"""The owner's approval of one previewed action beyond the limits."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from eth_hash.auto import keccak

from boros_mcp.execution.figures import Expected
from boros_mcp.execution.records import Preview
from boros_mcp.protocol.network import Network
from boros_mcp.protocol.signing import BOROS_MCP, TypedData
from boros_mcp.risk.breaches import Breach
from boros_mcp.risk.checks import Verdict


class Approval(NamedTuple):
    signature: bytes
    breaches: Sequence[Breach]  # As the page showed them.


def approval_message(network: Network, preview: Preview, breaches: Sequence[Breach]) -> TypedData:
    """Binds the preview's id, which runs once, its bounds, and the breaches that are waived."""
    request = preview.request
    plan = json.dumps([request.steps, request.atomic], sort_keys=True)
    return TypedData(
        network,
        "ApproveAction(address account,string[] action,string[] beyondLimits,string previewId,"
        "bytes32 plan)",
        {
            "account": request.owner,
            "action": preview.lines,
            "beyondLimits": [breach.message for breach in breaches],
            "previewId": preview.id,
            "plan": keccak(plan.encode()),
        },
        BOROS_MCP,
    )


class NeedsApproval(Exception):
    def __init__(
        self, network: Network, preview: Preview, verdict: Verdict, expected: Expected
    ) -> None:
        super().__init__(preview.id)
        self.message = approval_message(network, preview, verdict.breaches)
        self.expected = expected
        self.lines = preview.lines
        self.verdict = verdict
