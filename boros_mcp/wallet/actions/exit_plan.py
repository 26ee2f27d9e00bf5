"""The one transaction with which the owner revokes, cancels and closes. It needs only a node."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from boros_mcp.protocol.abi import MARKET, ROUTER, Call
from boros_mcp.protocol.ids import Side, TimeInForce, Trade, from_hex, usual_amm_id
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.state import AccountState, MarketState, Position
from boros_mcp.protocol.ticks import limit_tick
from boros_mcp.protocol.units import Rate
from boros_mcp.risk.limits import Limits
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.holdings import Holdings
from boros_mcp.wallet.actions.revocation import revoking
from boros_mcp.wallet.proof import ExpectedEvent
from boros_mcp.wallet.signatory import sent_by

_NO_AVERAGE_LIMIT = 2**127 - 1  # The tick is the limit.


@dataclass(frozen=True)
class OpenMarket:
    """A live market in which a margin account has a position or orders."""

    account: AccountState
    position: Position
    market: MarketState
    name: str
    symbol: str

    @property
    def worst_rate(self) -> Rate:
        """The bound on any close, and within the market's own limits even if the mark drifts."""
        market, side = self.market, Side.of(self.position.size).opposite
        allowed = min(abs(market.rate_bound(side) - market.mark), market.max_deviation) * 9 // 10
        band = Limits.defaults({}).close_band(market.mark)
        return Rate(market.mark + side.sign * min(allowed, band))


@dataclass(frozen=True)
class ExitCall:
    kind: Literal["revoke", "cancel", "close"]
    call: Call
    proof: ExpectedEvent
    held: OpenMarket | None = None
    refusal: Revert | None = None
    fill: Trade = Trade()  # noqa: RUF009
    amm_id: int = 0
    fee: int = 0

    @property
    def cost(self) -> int:
        """How much a close takes off the account's value: its fee, and its gap to the mark."""
        if not self.held or self.fill.rate is None:
            return 0
        market = self.held.market
        return self.fee + market.value(self.fill.size, Rate(self.fill.rate - market.mark))


def open_markets(held: Holdings) -> list[OpenMarket]:
    return [
        OpenMarket(
            account,
            position,
            market,
            held.names[market.market_id].symbol,
            held.token_name(market.token_id),
        )
        for account, position in held.entered()
        if (position.size or position.orders)
        and (market := held.markets[position.market_id]).time_to_maturity
    ]


def _cancel(chain: Chain, held: OpenMarket) -> ExitCall:
    market_id, ids = held.market.market_id, [order.id for order in held.position.orders]
    call = chain.contracts.router("bulkCancels", (held.account.acc.is_cross, market_id, True, []))
    market = chain.contracts.market_address(market_id)
    return ExitCall(
        "cancel", call, ExpectedEvent.of(market, MARKET["LimitOrderCancelled"], orderIds=ids), held
    )


def _close(chain: Chain, held: OpenMarket, amm_id: int, *, fully: bool = False) -> ExitCall:
    """Leaving the market makes a full close revert rather than flip a position that has shrunk."""
    acc, market, size = held.account.acc, held.market, held.position.size
    side = Side.of(size).opposite
    tick = limit_tick(held.worst_rate, side, market.tick_step)
    request = {
        "order": (acc.is_cross, market.market_id, amm_id, side, TimeInForce.IOC, abs(size), tick),
        "enterMarket": False,
        "idToStrictCancel": 0,
        "exitMarket": fully,
        "isolated_cashIn": 0,
        "isolated_cashTransferAll": fully and not acc.is_cross,
        "desiredMatchRate": side.sign * _NO_AVERAGE_LIMIT,
    }
    event = ROUTER["SingleOrderExecuted"]
    proof = ExpectedEvent.of(chain.network.router, event, user=acc, marketId=market.market_id)
    call = chain.contracts.router("placeSingleOrder", request)
    return ExitCall("close", call, proof, held, amm_id=amm_id)


def aggregate(chain: Chain, calls: Sequence[ExitCall], *, all_or_nothing: bool = False) -> Call:
    return chain.contracts.router("tryAggregate", all_or_nothing, [c.call.data for c in calls])


async def _tried(chain: Chain, owner: str, calls: Sequence[ExitCall]) -> list[ExitCall]:
    def judged(each: ExitCall, result: dict[str, Any]) -> ExitCall:
        if not result["success"]:
            return replace(each, refusal=Revert.from_data(result["returnData"]))
        if each.kind != "close":
            return each
        matched, fee, *_ = each.call.function.decode_output(result["returnData"])
        return replace(each, fill=Trade.unpack(matched), fee=fee)

    call = aggregate(chain, calls)
    _, (answer,) = await chain.ask(("eth_call", [sent_by(owner, call), "latest"]))
    results, _ = call.function.decode_output(from_hex(answer))
    return [judged(*pair) for pair in zip(calls, results, strict=True)]


async def plan(chain: Chain, owner: str, agents: Sequence[str], has: Holdings) -> list[ExitCall]:
    """Each call with what a trial run made of it. The revocation comes first.

    A close takes from the AMM as well as the book, unless the book alone does better. The Router
    refuses an AMM that is missing or belongs to another market.
    """
    open_ = open_markets(has)
    calls = [ExitCall("revoke", *revoking(chain, owner, agents))] if agents else []
    calls += [_cancel(chain, each) for each in open_ if each.position.orders]
    held = [each for each in open_ if each.position.size]
    on_book = [_close(chain, each, 0) for each in held]
    with_amm = [_close(chain, each, usual_amm_id(each.market.market_id)) for each in held]
    trials = await asyncio.gather(
        *(_tried(chain, owner, calls + way) for way in (on_book, with_amm))
    )
    calls = [
        amm if not amm.refusal and abs(amm.fill.size) >= abs(book.fill.size) else book
        for book, amm in zip(*trials, strict=True)
    ]
    guarded = [
        _close(chain, each.held, each.amm_id, fully=True)
        if each.held and each.kind == "close" and each.fill.size == -each.held.position.size
        else each
        for each in calls
    ]
    retried = await _tried(chain, owner, guarded)
    return [
        plain if better.refusal else better for plain, better in zip(calls, retried, strict=True)
    ]


async def gas_for(chain: Chain, owner: str, calls: Sequence[ExitCall]) -> int:
    """A wallet's own estimate would be too low: a call that runs out of gas reverts nothing."""
    strict = aggregate(chain, calls, all_or_nothing=True)
    _, (gas,) = await chain.ask(("eth_estimateGas", [sent_by(owner, strict)]))
    return int(gas) * 3 // 2
