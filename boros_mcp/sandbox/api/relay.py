"""The relay: checks signed agent calls, simulates them and sends them in one tryAggregate."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StringConstraints

from boros_mcp.protocol.events import CallLog, decode_logs, split_by_call
from boros_mcp.protocol.ids import from_hex
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.rpc_results import Log
from boros_mcp.protocol.units import WAD
from boros_mcp.sandbox.actors import RELAYER
from boros_mcp.sandbox.api.calldata import decode
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.errors import ApiError
from boros_mcp.sandbox.api.gas import USD_PER_CALL, gas_ledger, record_gas
from boros_mcp.sandbox.api.params import Account, Address, Hash, Hex, Params
from boros_mcp.sandbox.api.routes import Json
from boros_mcp.sandbox.node import Receipt, router_calldata, succeeded

Nonce = Annotated[str, StringConstraints(pattern=r"^\d{1,20}$")]
_MOST_CALLS = 100
_ABORTED = "Batch aborted: requireSuccess=true but some calls failed"
# Boros words these errors of the contracts for people, and gives the others by name.
_WORDED = {
    "MMInsufficientIM()": "Not enough margin",
    "MMInsufficientMinCash()": "Top up at least ~$10 to trade",
    "MarketLastTradedRateTooFar()": "Executed Rate Out of Range",
    "MarketOrderFOKNotFilled()": "Insufficient liquidity",
    "MarketOrderRateOutOfBound()": "Rate Too Far Off",
    "TradeUndesiredRate()": "Slippage too high",
}
# The minimum order is a rule of Boros's backend, and not of its contracts.
TOO_SMALL = "Order value must be greater than 10 USD"
_SMALLEST_USD = 10


class Message(Params):
    account: Account
    connection_id: Hash
    nonce: Nonce


class SignedCall(Params):
    agent: Address
    message: Message
    signature: Hex
    calldata: Hex

    @property
    def nonce(self) -> int:
        return int(self.message.nonce)

    @property
    def root(self) -> str:
        return self.message.account[:42]

    @property
    def action(self) -> str:
        return decode(self.calldata)[0]

    @property
    def fields(self) -> tuple[Any, ...]:
        return decode(self.calldata)[1]

    @property
    def orders(self) -> list[tuple[int, int]]:
        """The market and size of each."""
        if self.action == "placeSingleOrder":
            _, market_id, _, _, _, size, _ = self.fields[0]
            return [(market_id, size)]
        bulks = self.fields[1] if self.action == "bulkOrders" else ()
        return [(market_id, size) for market_id, (_, _, sizes, _), _ in bulks for size in sizes]

    def encode(self) -> bytes:
        message = (from_hex(self.message.account), from_hex(self.message.connection_id), self.nonce)
        signed = (self.agent, message, from_hex(self.signature), from_hex(self.calldata))
        return router_calldata("agentExecute", *signed)


class Submission(Params):
    datas: list[SignedCall] = Field(min_length=1, max_length=_MOST_CALLS)
    require_success: bool = False
    skip_receipt: bool = False


class Trace(BaseModel):
    status: Literal["HAVENT_SEEN", "PROCESSING", "PROCESSED"] = "HAVENT_SEEN"
    tx_hash: str | None = None


class RelayRecords(BaseModel, title="relay"):
    traces: dict[str, dict[int, Trace]] = {}
    """By agent and nonce."""


async def relay(ctx: Context, submission: Submission) -> list[Json]:
    """One entry per call, in the order of the request."""
    async with ctx.locks["relay"]:
        await admit(ctx, submission.datas)
        mark(ctx, submission.datas, Trace(status="PROCESSING"))
        return await deliver(ctx, submission, await _simulate(ctx, submission))


async def deliver(ctx: Context, submission: Submission, errors: dict[int, str]) -> list[Json]:
    """Sends the calls that passed their simulation."""
    calls = submission.datas
    passed = [call for i, call in enumerate(calls) if i not in errors]
    sent = iter(await send(ctx, submission, passed) if passed else ())
    entries = [
        {"error": f"[SIMULATE] {errors[i]}"} if i in errors else next(sent)
        for i in range(len(calls))
    ]
    for call, entry in zip(calls, entries, strict=True):
        mark(ctx, [call], Trace(status="PROCESSED", tx_hash=entry.get("txHash")))
    return entries


async def send(ctx: Context, submission: Submission, calls: Sequence[SignedCall]) -> list[Json]:
    data = [call.encode() for call in calls]
    receipt = await broadcast(ctx, data, require_success=submission.require_success)
    tx_hash, block = receipt["transactionHash"], int(receipt["blockNumber"], 16)
    statuses = await call_statuses(ctx, receipt, len(calls))
    for call in calls:
        await record_gas(ctx, call.root, call.action, -USD_PER_CALL, tx_hash, block)
    return [{"txHash": tx_hash} | ({} if submission.skip_receipt else each) for each in statuses]


async def broadcast(ctx: Context, calls: Sequence[bytes], *, require_success: bool) -> Receipt:
    return await ctx.node.submit(RELAYER, ctx.router("tryAggregate", require_success, calls))


async def simulation_errors(ctx: Context, calls: Sequence[bytes]) -> dict[int, str]:
    """By position, why each call that would fail would."""
    results, _ = await ctx.node.read(RELAYER, ctx.router("tryAggregate", False, calls))
    return {i: _error_text(data) for i, (success, data) in enumerate(results) if not success}


def call_logs(ctx: Context, receipt: Receipt) -> list[CallLog]:
    return split_by_call(decode_logs(map(Log.model_validate, receipt["logs"])), ctx.network.router)


async def call_statuses(ctx: Context, receipt: Receipt, calls: int) -> list[Json]:
    if not succeeded(receipt):
        revert = await ctx.node.revert_of(receipt["transactionHash"])
        return [
            {"status": "reverted", "index": i, "error": f"{revert.name}()"} for i in range(calls)
        ]
    return [
        {"status": "success", "index": i}
        if log.error is None
        else {"status": "reverted", "index": i, "error": _error_text(log.error)}
        for i, log in enumerate(call_logs(ctx, receipt))
    ]


async def admit(ctx: Context, calls: Sequence[SignedCall]) -> None:
    traces = ctx.state(RelayRecords).traces
    for agent in {call.agent for call in calls}:
        nonces = [call.nonce for call in calls if call.agent == agent]
        if nonces != sorted(set(nonces)) or nonces[-1] >= 2**64:
            raise ApiError.plain(400, "Nonces must be 64-bit and in ascending order")
        (executed,) = await ctx.node.read(RELAYER, ctx.router("signerNonce", agent))
        # A call that failed its simulation counts too, although the chain never saw it.
        if nonces[0] <= max([executed, *traces.get(agent, ())]):
            raise ApiError.plain(400, f"Nonce {nonces[0]} has already been used")
    # Boros's builder has this minimum. Whether its relay has is unknown, so this one does.
    if any(is_too_small(ctx, *order) for call in calls for order in call.orders):
        raise ApiError.plain(400, TOO_SMALL)
    for root in {call.root for call in calls}:
        await _check_gas(ctx, root, [call for call in calls if call.root == root])


async def _check_gas(ctx: Context, root: str, calls: Sequence[SignedCall]) -> None:
    """Once, before anything runs. A payment counts wherever it stands, whatever its fate."""
    paid = sum(usd_value(ctx, *call.fields[1:]) for call in calls if call.action == "payTreasury")
    required = round(USD_PER_CALL * len(calls) - paid, 8)
    if required > max(0, (await gas_ledger(ctx)).balances.get(root, 0)):
        raise ApiError.plain(400, f"Insufficient gas balance {root}. Required: {required}")


async def _simulate(ctx: Context, submission: Submission) -> dict[int, str]:
    calls = submission.datas
    errors = await simulation_errors(ctx, [call.encode() for call in calls])
    aborted = range(len(calls) if errors and submission.require_success else 0)
    return dict.fromkeys(aborted, _ABORTED) | {i: _WORDED.get(e, e) for i, e in errors.items()}


def mark(ctx: Context, calls: Sequence[SignedCall], trace: Trace) -> None:
    for call in calls:
        ctx.state(RelayRecords).traces.setdefault(call.agent, {})[call.nonce] = trace


def _error_text(data: bytes) -> str:
    return f"{Revert.from_data(data).name}()"


def usd_value(ctx: Context, market_id: int, amount: int) -> float:
    return amount * ctx.world.token_price(ctx.market(market_id).token_id) / WAD


def is_too_small(ctx: Context, market_id: int, size: int) -> bool:
    return usd_value(ctx, market_id, size) < _SMALLEST_USD
