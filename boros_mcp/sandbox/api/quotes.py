"""Markets as the API lists them."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from boros_mcp.protocol.abi import FINDEX_ORACLE
from boros_mcp.protocol.state import MarketState
from boros_mcp.protocol.units import DAY, POINT, WAD, Size
from boros_mcp.sandbox.api.amms import AmmState, read_amms
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.index import indexed
from boros_mcp.sandbox.api.index.records import MarketLog
from boros_mcp.sandbox.api.routes import Json
from boros_mcp.sandbox.world import Market
from boros_mcp.venue.chain import Head

_VOLATILITY_DAYS = 7
_MARKETS_AT_ONCE = 25  # Within the gas that a node allows one call.


def sync_status(head: Head) -> Json:
    return {"blockNumber": head.number, "timestamp": head.time}


async def market_rows(ctx: Context, markets: Sequence[Market]) -> list[Json]:
    index, amms = await indexed(ctx), await read_amms(ctx, markets)
    rows = []
    for first in range(0, len(markets), _MARKETS_AT_ONCE):
        some = markets[first : first + _MARKETS_AT_ONCE]
        reads = [
            call
            for market in some
            for call in (
                ctx.contracts.market(market.market_id, "descriptor"),
                ctx.contracts.market(market.market_id, "getOI"),
                ctx.contracts.market(market.market_id, "getImpliedRate"),
                FINDEX_ORACLE.call(market.oracle, "getConfig"),
                ctx.contracts.market(market.market_id, "getMarketConfig"),
            )
        ]
        snapshot = await ctx.chain.snapshot([market.market_id for market in some], extra=reads)
        for number, market in enumerate(some):
            descriptor, interest, implied, funding, config = snapshot.extra[5 * number :][:5]
            state, now = snapshot.markets[market.market_id], snapshot.head.time
            data = _rates(state, implied[0], amms.get(market.market_id))
            data |= _activity(index.markets[market.market_id], now)
            data |= _funding(ctx, market, state, now)
            data["notionalOI"] = interest / 2 / WAD
            rows.append(
                _description(market, state, descriptor[5], funding, config) | {"data": data}
            )
    return rows


def _description(
    market: Market, state: MarketState, floor_tick: int, funding: Any, config: Json
) -> Json:
    settle_fee_rate, period, max_delay = funding
    soft_cap = config["hardOICap"] * 0.475 / WAD
    config |= {key: str(config[key]) for key in ("hardOICap", "takerFee", "otcFee", "kIM", "kMM")}
    config["liqSettings"] = {key: str(value) for key, value in config["liqSettings"].items()}
    config |= {"softOICap": soft_cap, "cloLowerThresh": soft_cap * 0.98, "cloUpperThresh": soft_cap}
    platform_id = "-".join(leg.venue.lower() for leg in market.legs or ()) or market.venue
    amm = market.amm
    amm_terms = amm and {
        "ammAddress": amm.address,
        "ammId": amm.amm_id,
        "isPositiveAMM": amm.is_positive,
    }
    return {
        "marketId": market.market_id,
        "address": market.address,
        "tokenId": market.token_id,
        "imData": {
            "name": market.name,
            "symbol": market.symbol,
            "isIsolatedOnly": market.is_isolated_only,
            "maturity": market.maturity,
            "tickStep": market.tick_step,
            "iTickThresh": floor_tick,
            "marginFloor": state.rate_floor / WAD,
        },
        "config": config,
        "extConfig": {
            **(amm_terms or {}),
            "settleFeeRate": str(settle_fee_rate),
            "paymentPeriod": period,
            "maxUpdateDelay": max_delay,
        },
        "metadata": {
            "name": market.pair,
            "underlyingSymbol": market.asset,
            "fundingRateSymbol": market.feed,
            "maxLeverage": WAD / state.config.initial_factor,
            "isUiWhitelisted": True,
            "isSpreadMarket": bool(market.legs),
        },
        "platform": {"name": market.venue, "platformId": platform_id},
    }


def _rates(state: MarketState, last_traded: int, amm: AmmState | None) -> Json:
    sides = {"bestBid": state.bids, "bestAsk": state.asks}
    best = {name: levels[0].rate / WAD for name, levels in sides.items() if levels}
    without_book = amm.rate if amm else last_traded / WAD
    return {
        "markApr": state.mark / WAD,
        "lastTradedApr": last_traded / WAD,
        "midApr": fmean(best.values()) if len(best) == 2 else without_book,
        # Boros shows an empty side in either way: as 0, or not at all.
        "bestBid": 0,
        **best,
        **({"ammImpliedApr": amm.rate} if amm else {}),
    }


def _funding(ctx: Context, market: Market, state: MarketState, now: int) -> Json:
    floating = ctx.world.feeds[market.feed].apr(now - now % market.period + market.period)
    left = state.time_to_maturity
    return {
        "floatingApr": floating,
        "longYieldApr": (floating * WAD - state.mark) / max(abs(state.mark), state.rate_floor),
        **({"nextSettlementTime": state.settled_at + market.period} if left else {}),
        "timeToMaturity": left,
        "assetMarkPrice": ctx.world.usd_prices[market.asset],
        "rateSensitivity": state.value(Size(WAD), POINT) / WAD,
        "settlementsToMaturity": left // market.period,
    }


def _activity(log: MarketLog, now: int) -> Json:
    volume, by_day = 0, defaultdict[int, list[int]](list)
    for trade in reversed(log.trades):
        if (days_ago := (now - trade.at.time) // DAY) >= _VOLATILITY_DAYS:
            break
        by_day[days_ago].append(trade.rate)
        volume += abs(trade.size) if days_ago <= 0 else 0
    ranges = [(max(rates) - min(rates)) / WAD for rates in by_day.values()]
    seasoned = "ready" if len(ranges) >= _VOLATILITY_DAYS else "calibrating"
    return {
        "volume24h": volume / WAD,
        "dailyVolatility": fmean(ranges) if ranges else None,
        "dailyVolatilityState": seasoned if ranges else "new",
    }
