"""A wallet's gas balance and its history, and a gas price that agrees with the relay's fee."""

import time

from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.gas import USD_PER_CALL, gas_ledger
from boros_mcp.sandbox.api.params import Address, Paged, Params, cost_of_page, page
from boros_mcp.sandbox.api.routes import Json, Routes
from boros_mcp.sandbox.default_world import USD_PRICES

routes = Routes()
_GAS_PER_ORDER = 400_000


class BalanceQuery(Params):
    root: Address


class HistoryQuery(Paged):
    root: Address


@routes.get("/v1/accounts/gas-balance")
async def gas_balance(ctx: Context, params: BalanceQuery) -> Json:
    return {"balanceInUSD": (await gas_ledger(ctx)).balances.get(params.root, 0.0)}


@routes.get("/v1/accounts/gas-consumption-history", cost=cost_of_page)
async def gas_history(ctx: Context, params: HistoryQuery) -> Json:
    return page((await gas_ledger(ctx)).entries.get(params.root, []), params)


@routes.get("/v1/gas-price/current")
async def gas_price(ctx: Context) -> Json:
    usd = USD_PER_CALL / _GAS_PER_ORDER
    return {
        "gasPriceWei": str(round(usd / USD_PRICES["ETH"] * 10**18)),
        "gasPriceUsd": usd,
        "estimatedOrderGasCostUsd": USD_PER_CALL,
        "timestamp": int(time.time()),
        "chainId": ctx.network.chain_id,
    }
