"""Checks of Boros as it is today, against what this program expects of it."""

import asyncio
from typing import Any

from boros_mcp.cli.doctor.findings import REPORT_IT, Finding
from boros_mcp.protocol.abi import TOKEN
from boros_mcp.settings import Settings
from boros_mcp.tools.framework.dispatch import call_tool
from boros_mcp.venue.api.directory import PRICE_SECONDS, Listing
from boros_mcp.venue.chain import STALE_AFTER_SECONDS
from boros_mcp.wiring import App

# Nobody holds its key. It stands in for an owner, so that the samples need no account.
SAMPLE_OWNER = "0x000000000000000000000000000000000000dead"


async def rpc(app: App) -> Finding:
    head = await app.venue.chain.head()
    whose = "The public RPC" if app.settings.rpc_url == Settings().rpc_url else "Your RPC"
    return Finding(
        "ok", f"{whose} is on chain {app.venue.network.chain_id}, at block {head.number}."
    )


async def clock(app: App) -> Finding:
    head = await app.venue.chain.head()
    if head.is_stale:
        fix = "Set this computer's clock, or ARBITRUM_RPC to a node that is in sync."
        return Finding("failed", f"{head.clocks}, so only closes and cancels are signed.", fix)
    if app.venue.network.is_live and head.time - head.local_time > STALE_AFTER_SECONDS:
        return Finding("warning", f"{head.clocks}.", "Set this computer's clock.")
    return Finding("ok", f"It is {abs(head.local_time - head.time)} s from the latest block.")


async def contracts(app: App) -> Finding:
    pinned, call = app.venue.network, app.venue.chain.contracts
    expected = {
        "MarketHub's Router": (call.hub("ROUTER"), pinned.router),
        "MarketHub's factory": (call.hub("MARKET_FACTORY"), pinned.market_factory),
        "Explorer's Router": (call.explorer("ROUTER"), pinned.router),
        "Explorer's MarketHub": (call.explorer("MARKET_HUB"), pinned.market_hub),
    }
    answers = await app.venue.chain.read(*(read for read, _ in expected.values()))
    pairs = zip(expected.items(), answers, strict=True)
    if wrong := [name for (name, (_, address)), answer in pairs if answer != address]:
        return Finding("failed", f"Not the pinned address: {', '.join(wrong)}.", REPORT_IT)
    return Finding("ok", "The pinned contracts answer, and name each other.")


async def api(app: App) -> Finding:
    markets, assets = await asyncio.gather(live_markets(app), app.venue.directory.collaterals())
    if not markets or not assets:
        return Finding(
            "failed", "It lists no live market or no collateral.", "Check BOROS_API_URL."
        )
    return Finding("ok", f"It lists {len(markets)} live markets and {len(assets)} collaterals.")


async def live_markets(app: App) -> list[Listing]:
    return await app.venue.directory.markets(max_age=PRICE_SECONDS)


async def sample_market(app: App) -> Listing:
    """One that is far from maturity, and with an AMM where there is one."""
    return max(await live_markets(app), key=lambda market: (bool(market.amm_id), market.maturity))


async def listings(app: App) -> Finding:
    markets, assets = await live_markets(app), (await app.venue.directory.collaterals()).values()
    call, ids = app.venue.chain.contracts, [market.market_id for market in markets]
    snapshot, tokens, decimals = await asyncio.gather(
        app.venue.chain.snapshot(ids, extra=[call.hub("marketIdToAddress", id_) for id_ in ids]),
        app.venue.chain.read(*(call.hub("tokenData", asset.token_id) for asset in assets)),
        app.venue.chain.read(*(TOKEN.call(asset.address.lower(), "decimals") for asset in assets)),
    )
    wrong = []
    for market, address in zip(markets, snapshot.extra, strict=True):
        state = snapshot.markets[market.market_id]
        facts = ("token_id", "maturity", "tick_step", "isolated_only")
        differing = [fact for fact in facts if getattr(market, fact) != getattr(state, fact)]
        differing += ["address"] * (address != call.market_address(market.market_id))
        wrong += [f"market {market.market_id}'s {fact.replace('_', ' ')}" for fact in differing]
    for asset, token, places in zip(assets, tokens, decimals, strict=True):
        if (asset.address.lower(), asset.decimals) != (token["token"], places):
            wrong.append(f"token {asset.token_id}'s address or decimals")
    if wrong:
        detail = f"The API and the chain disagree on {', '.join(wrong[:10])}."
        return Finding("failed", detail, REPORT_IT)
    return Finding("ok", "The chain agrees with the API on every market and collateral.")


async def replies(app: App) -> Finding:
    market = {"marketId": (await sample_market(app)).market_id}
    account = {"userAddress": app.profile.keystore.owner() or SAMPLE_OWNER}
    samples: dict[str, dict[str, Any]] = {
        "get_markets": {},
        "get_orderbook": market,
        "get_market_trades": market,
        "get_market_ohlcv": market,
        "get_portfolio_summary": account,
        "get_transfer_logs": account,
        "get_gas_info": account,
    }
    answers = await asyncio.gather(*(call_tool(app, *sample) for sample in samples.items()))
    errors = {n: a.envelope["error"] for n, a in zip(samples, answers, strict=True) if not a.ok}
    if not errors:
        return Finding("ok", f"All {len(samples)} sample reads parse.")
    failures = ", ".join(f"{name} ({error['code']})" for name, error in errors.items())
    return Finding("failed", f"These reads fail: {failures}.", "Run one of them to see why.")
