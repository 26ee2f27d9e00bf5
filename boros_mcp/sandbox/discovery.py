"""Builds the world from the chain alone, so that a fork is listed just as our own contracts are."""

import asyncio
import re
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from boros_mcp.protocol.abi import AMM, FINDEX_ORACLE, TOKEN, Call
from boros_mcp.protocol.ids import ZERO_ADDRESS, MarketAcc, to_hex
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.units import rate_number
from boros_mcp.sandbox.default_world import USD_PRICES
from boros_mcp.sandbox.world import Amm, Feed, Market, Perp, Token, World
from boros_mcp.venue.chain import Chain

_IDS_AT_ONCE = 16
_AMM_IDS_PER_MARKET = 10  # How far to look. AMM ids are sparse, and no view lists them.
_VENUES = {"OKX": "OKX", "KUCOIN": "KuCoin"}


async def discover(chain: Chain, known: World | None = None, *, afresh: bool = False) -> World:
    """Adds to `known` the markets after its last, or all `afresh`. Its prices and feeds stay."""
    world = known or World(network=chain.network, tokens={}, markets={}, feeds={}, usd_prices={})
    world.tokens = await _tokens(chain)
    first = 1 if afresh else max(world.markets, default=0) + 1
    markets, marks = await _markets(chain, first)
    await _amms(chain, markets, marks)
    world.markets = world.markets | markets
    # Outrights first, so that a spread makes up a feed only for a leg that has no market.
    for market in sorted(markets.values(), key=lambda market: bool(market.legs)):
        mark = round(rate_number(marks[market.market_id]), 3)
        for perp, mean in zip((market, *(market.legs or ())), (mark, mark, 0), strict=False):
            named = {"symbol": perp.feed, "venue": perp.venue, "asset": perp.asset}
            world.feeds.setdefault(perp.feed, Feed(**named, period=market.period, mean=mean))
    world.link_spreads()
    assets = [t.asset for t in world.tokens.values()] + [f.asset for f in world.feeds.values()]
    world.usd_prices = {name: USD_PRICES.get(name, 1.0) for name in assets} | world.usd_prices
    return world


async def _answers(chain: Chain, groups: dict[int, list[Call]]) -> dict[int, list[Any]]:
    """The results of the groups that do not revert."""
    calls = list(groups.values())
    # A fork fetches the storage of one call slot by slot, but serves several calls at once.
    parts = (calls[i : i + _IDS_AT_ONCE] for i in range(0, len(calls), _IDS_AT_ONCE))
    answers = await asyncio.gather(*map(chain.simulate, parts))
    results = [result for _, part in answers for result in part]
    pairs = zip(groups, results, strict=True)
    return {id_: result for id_, result in pairs if not isinstance(result, Revert)}


async def _scan(
    chain: Chain, start: int, reads: Callable[[int], list[Call]]
) -> dict[int, list[Any]]:
    """No view lists ids, so they are tried in turn until a whole run of them is unused."""
    found: dict[int, list[Any]] = {}
    for first in count(start, _IDS_AT_ONCE):
        more = await _answers(chain, {i: reads(i) for i in range(first, first + _IDS_AT_ONCE)})
        if not more:
            break
        found |= more
    return found


async def _tokens(chain: Chain) -> dict[int, Token]:
    reads = {i: [chain.contracts.hub("tokenData", i)] for i in range(1, _IDS_AT_ONCE + 1)}
    tokens = {}
    for token_id, (data,) in (await _answers(chain, reads)).items():
        if (address := data["token"]) != ZERO_ADDRESS:
            symbol, decimals = await chain.read(
                TOKEN.call(address, "symbol"), TOKEN.call(address, "decimals")
            )
            asset = "USDT" if "USD" in symbol else symbol.removeprefix("W")
            tokens[token_id] = Token(
                token_id=token_id, address=address, symbol=symbol, decimals=decimals, asset=asset
            )
    return tokens


async def _markets(chain: Chain, first: int) -> tuple[dict[int, Market], dict[int, int]]:
    """The markets from that id on, and their marks."""
    views = ("descriptor", "getMarketConfig", "name", "symbol", "getMarkRateView")
    found = await _scan(
        chain, first, lambda id_: [chain.contracts.market(id_, view) for view in views]
    )
    oracles = {id_: reads[1]["fIndexOracle"] for id_, reads in found.items()}
    configs = await _answers(
        chain, {id_: [FINDEX_ORACLE.call(oracle, "getConfig")] for id_, oracle in oracles.items()}
    )
    markets = {
        market_id: _market(chain.contracts.market_address(market_id), found[market_id], period)
        for market_id, ((_, period, _),) in configs.items()
    }
    return markets, {market_id: reads[-1] for market_id, reads in found.items()}


def _market(address: str, reads: Sequence[Any], period: int) -> Market:
    (isolated_only, token_id, market_id, maturity, tick_step, *_), config, name, symbol, _ = reads
    # Venue, pair and maturity: BINANCE-BTCUSDT-26SEP2025. A spread has two venues and pairs.
    subject = symbol.rpartition("-")[0] or symbol
    words, legs = subject.split("-"), None
    if " - " in name and len(words) == 4:
        legs = _perp(*words[:2]), _perp(*words[2:])
    perp = _spread(*legs) if legs else _perp(words[0], "-".join(words[1:]) or symbol)
    return Market(
        market_id=market_id,
        address=address,
        oracle=config["fIndexOracle"],
        token_id=token_id,
        name=name,
        symbol=symbol,
        is_isolated_only=isolated_only,
        maturity=maturity,
        tick_step=tick_step,
        period=period,
        legs=legs,
        **perp.model_dump(),
    )


def _perp(venue: str, pair: str) -> Perp:
    asset = re.sub("-?USD[TC]?$", "", pair) or pair
    return Perp(
        venue=_VENUES.get(venue, venue.title()),
        pair=f"{asset}USDC" if venue == "HYPERLIQUID" else pair,
        asset=asset,
        feed=pair if venue == "BINANCE" else f"{venue}-{asset}".lower(),
    )


def _spread(first: Perp, second: Perp) -> Perp:
    venues = f"{first.venue}-{second.venue}".upper().replace("HYPERLIQUID", "HL")
    feed = f"spread-{first.asset}-{venues}".lower()
    return Perp(venue=venues, pair=f"{first.asset} Spread", asset=first.asset, feed=feed)


async def _amms(chain: Chain, markets: dict[int, Market], marks: dict[int, int]) -> None:
    if not markets:
        return
    ids = range(
        (min(markets) - 1) * _AMM_IDS_PER_MARKET + 1, (max(markets) + 1) * _AMM_IDS_PER_MARKET
    )
    found = await _answers(chain, {i: [chain.contracts.router("ammIdToAcc", i)] for i in ids})
    accs = {amm_id: MarketAcc(packed) for amm_id, (packed,) in found.items()}
    accs = {amm_id: acc for amm_id, acc in accs.items() if acc.market_id in markets}
    rates = await _answers(chain, {i: [AMM.call(a.root, "impliedRate")] for i, a in accs.items()})
    for amm_id, acc in accs.items():
        # An AMM that has ended gives no rate, and no other view gives its sign.
        (rate,) = rates.get(amm_id, [marks[acc.market_id]])
        markets[acc.market_id].amm = Amm(
            amm_id=amm_id, address=acc.root, market_acc=to_hex(acc), is_positive=rate > 0
        )
