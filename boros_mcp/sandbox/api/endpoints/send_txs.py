"""The relay's routes."""

from functools import partial

from boros_mcp.protocol.ids import from_hex
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.errors import ApiError
from boros_mcp.sandbox.api.params import Address, Hex, Params
from boros_mcp.sandbox.api.relay import (
    Nonce,
    RelayRecords,
    Submission,
    Trace,
    broadcast,
    call_statuses,
    relay,
    simulation_errors,
)
from boros_mcp.sandbox.api.routes import Json, Routes

routes = Routes()
_route = partial(routes.post, cost=5, status=201)

_SIGNED_APPROVAL = "0xffe6fb25"


class Approval(Params):
    approve_agent_calldata: Hex
    skip_receipt: bool = False


class TraceQuery(Params):
    agent: Address
    nonce: Nonce


@_route("/v1/send-txs/bulk-calls")
async def bulk_calls(ctx: Context, params: Submission) -> list[Json]:
    return await relay(ctx, params)


@_route("/v1/send-txs/approve")
async def approve(ctx: Context, params: Approval) -> Json:
    if not params.approve_agent_calldata.startswith(_SIGNED_APPROVAL):
        raise ApiError.plain(400, "Only approveAgent can be sent here")
    calls = [from_hex(params.approve_agent_calldata)]
    async with ctx.locks["relay"]:
        if errors := await simulation_errors(ctx, calls):
            raise ApiError.plain(400, f"Simulation reverted: {errors[0]}")
        receipt = await broadcast(ctx, calls, require_success=False)
    status = {} if params.skip_receipt else (await call_statuses(ctx, receipt, 1))[0]
    return {"approveAgentResult": {"txHash": receipt["transactionHash"]} | status}


@_route("/v1/send-txs/trace")
async def trace(ctx: Context, params: TraceQuery) -> Json:
    found = ctx.state(RelayRecords).traces.get(params.agent, {}).get(int(params.nonce), Trace())
    result = {"result": {"txHash": found.tx_hash}} if found.tx_hash else {}
    return {"submissionStatus": found.status, "nonceStatus": found.status, **result}
