"""AMMs, who holds their LP tokens, and what those have earned. They earn swap fees only."""

from collections import Counter
from dataclasses import dataclass, field

from boros_mcp.protocol.ids import MarketAcc, from_hex
from boros_mcp.protocol.units import DAY, WAD, YEAR
from boros_mcp.sandbox.api.amms import AmmState, read_amms
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.endpoints.markets import ByIds, cost_of_ids
from boros_mcp.sandbox.api.index import Index, indexed
from boros_mcp.sandbox.api.params import Account, Address, Params
from boros_mcp.sandbox.api.routes import Json, Routes

routes = Routes()
_DEPOSITS = ("AddLiquidityDualToAmm", "AddLiquiditySingleCashToAmm")


class HolderQuery(Params):
    account: Account


class RewardsQuery(Params):
    user: Address | None = None


@dataclass
class Holders:
    """One AMM's events, summed by the 21 bytes of wallet and sub-account."""

    lp: Counter[bytes] = field(default_factory=Counter)
    bought: Counter[bytes] = field(default_factory=Counter)
    paid: Counter[bytes] = field(default_factory=Counter)
    fees: Counter[bytes] = field(default_factory=Counter)


def _holders(index: Index, amm: AmmState) -> Holders:
    holders, nobody = Holders(), bytes(21)
    for at in index.amm_events.get(amm.listing.amm_id, ()):
        name, args = at.event.name, at.event.args
        if name in _DEPOSITS:
            holders.bought[args["user"][:21]] += args["netLpOut"]
            holders.paid[args["user"][:21]] += args["netCashIn"]
        elif name == "BOROS20Transfer":
            holders.lp[args["from"][:21]] -= args["value"]
            holders.lp[args["to"][:21]] += args["value"]
        elif name == "Swap" and (supply := -holders.lp[nobody]):
            fee = args["fee"] * (amm.market.maturity - at.time) // YEAR
            holders.fees.update({who: fee * lp // supply for who, lp in (+holders.lp).items()})
    return holders


@routes.get("/v1/amm/states", cost=cost_of_ids)
async def states(ctx: Context, params: ByIds) -> Json:
    index, amms = await indexed(ctx), await read_amms(ctx, ctx.known_markets(params.market_ids))
    return {"results": [_state(index, amm) for amm in amms.values()]}


def _state(index: Index, amm: AmmState) -> Json:
    value, age = amm.account.equity, max(DAY, index.time - amm.state["seedTime"])
    flags = {"isCutOffReached": amm.is_cut_off, "disabled": amm.is_disabled}
    return {
        **_identity(amm),
        "state": {name: str(figure) for name, figure in amm.state.items()} | flags,
        "isPositive": amm.listing.is_positive,
        "feeRate": str(amm.fee_rate),
        "impliedRate": amm.rate,
        "totalLp": str(amm.state["totalLp"]),
        "totalValue": str(value),
        "totalSupplyCap": str(amm.supply_cap),
        "lpApy": _holders(index, amm).fees.total() / value * YEAR / age if value > 0 else 0,
        "lpPrice": amm.lp_price,
    }


def _identity(amm: AmmState) -> Json:
    market = amm.market
    return {"marketId": market.market_id, "tokenId": market.token_id, "ammId": amm.listing.amm_id}


@routes.get("/v1/accounts/amm-states")
async def holder_states(ctx: Context, params: HolderQuery) -> Json:
    index, account, rows = await indexed(ctx), from_hex(params.account), []
    for amm in (await read_amms(ctx, ctx.world.markets.values())).values():
        holders = _holders(index, amm)
        if (lp := holders.lp[account]) <= 0:
            continue
        cross = MarketAcc.of(params.account[:42], amm.market.token_id)
        free = (await ctx.chain.snapshot(accs=[cross])).accounts[cross].free_margin
        paid, bought = holders.paid[account], holders.bought[account] or 1
        held = {
            "averageLpPrice": paid / bought,
            "depositValue": str(paid * lp // bought),
            "totalLp": str(lp),
            "availableBalanceToDeposit": str(max(0, free)),
        }
        rows.append(_identity(amm) | held)
    return {"results": rows}


@routes.get("/v1/incentives/amm-incentives")
async def amm_incentives(ctx: Context, params: RewardsQuery) -> Json:
    index, rows, dollars = await indexed(ctx), [], 0.0
    markets = ctx.world.markets.values() if params.user else ()
    for market_id, amm in (await read_amms(ctx, markets)).items():
        holders = _holders(index, amm)
        if accounts := [who for who in holders.lp if who[:20] == from_hex(params.user or "")]:
            fees = sum(holders.fees[who] for who in accounts) / WAD
            dollars += fees * ctx.world.token_price(amm.market.token_id)
            earned = {"pendleRewards": 0, "swapFeeRewards": fees}
            rows.append({"marketId": market_id, "unclaimedRewards": "0", "allTimeRewards": earned})
    return {"accruedAmountInUsd": dollars, "unclaimedAmountInUsd": 0, "perMarket": rows}
