"""The owner's approval of one previewed action beyond the limits."""

import json

from eth_hash.auto import keccak

from boros_mcp.execution.figures import Expected
from boros_mcp.execution.records import Preview
from boros_mcp.protocol.network import Network
from boros_mcp.protocol.signing import BOROS_MCP, TypedData
from boros_mcp.risk.checks import Verdict


def approval_message(network: Network, preview: Preview) -> TypedData:
    """Binds the preview's id, which runs once, and every bound that will be signed."""
    request = preview.request
    plan = json.dumps([request.steps, request.atomic], sort_keys=True)
    return TypedData(
        network,
        "ApproveAction(address account,string[] action,string previewId,bytes32 plan)",
        {
            "account": request.owner,
            "action": preview.lines,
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
        self.message = approval_message(network, preview)
        self.expected = expected
        self.lines = preview.lines
        self.verdict = verdict
