"""An account's settlements, fills, transfers and gas, from Boros's indexer."""

import asyncio
import re
from typing import Annotated, Any, Literal

from boros_mcp.notices import warn
from boros_mcp.portfolio.positions import acc_fields
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.ids import CROSS, MarketAcc
from boros_mcp.protocol.text import clean
from boros_mcp.protocol.units import amount_text, rate_number, rounded_text, time_text, to_wad
from boros_mcp.tools.account import OfAccount
from boros_mcp.tools.framework.definition import Data, tool
from boros_mcp.tools.framework.listing import Columns, Include, Row
from boros_mcp.tools.framework.paging import Limit, ResumeToken, upstream_page
from boros_mcp.tools.framework.params import MarginMode, MarketId, Params, TokenId, UserAddress
from boros_mcp.venue.api import indexer
from boros_mcp.venue.api.directory import Labels
from boros_mcp.wiring import App

_MOST_MARKETS = 20  # Each costs a compute unit.


def held_in_fields(labels: Labels, acc: MarketAcc, market_id: int) -> Row:
    listing = labels.markets.get(market_id)
    return acc_fields(acc) | {
        "marketId": market_id,
        "marketSymbol": labels.market(market_id),
        "isSpreadMarket": labels.is_spread(market_id),
        "marketName": listing and listing.name,
        "collateral": labels.token(acc.token_id),
    }


def _listed(rows: list[Row], found: indexer.Page[Any]) -> Data:
    upto = {"indexedUntil": time_text(found.sync_status.timestamp)} if found.sync_status else {}
    return upstream_page(rows, found.resume_token) | upto


class PageOfAccount(OfAccount):
    limit: Limit = 20
    resume_token: ResumeToken = None


SETTLEMENTS = Columns(
    shown="settledAt marketId marketSymbol isSpreadMarket "
    "side positionSize settlementRate settlement collateral "
    "cumulativeSettlementPnl",
    optional="yieldPaid yieldReceived fee sinceOpenSettlementPnl positionValue",
    unlisted="id marketName marketAcc timestamp",
    aliases={"sideLabel": "side", "settlementRatePercent": "settlementRate"},
)


class GetPnlHistory(PageOfAccount):
    market_id: MarketId | None = None
    include: Annotated[Include, SETTLEMENTS.include]


@tool("account", public=True, example={"limit": 5})
async def get_pnl_history(app: App, args: GetPnlHistory) -> Data:
    """Funding settlements, newest first. settlement is floating less fixed, net of its fee.

    Do not add up pages: explain_pnl has the totals, and export_history every row.
    """
    feed = indexer.settlements(app.owner(args.user_address), args.account_id)
    found = await feed.read(app.venue.api, args.limit, args.resume_token, marketId=args.market_id)
    labels = await app.venue.directory.labels({each.market_id for each in found.results})
    rows = (
        held_in_fields(labels, each.market_acc, each.market_id)
        | {
            "id": each.id,
            "settledAt": time_text(each.timestamp),
            "timestamp": each.timestamp,
            "side": each.side.word,
            "positionSize": amount_text(abs(each.position_size)),
            "positionValue": rounded_text(each.position_value),
            "settlementRate": round(each.settlement_rate, 8),
            "settlement": amount_text(each.settlement),
            "yieldPaid": amount_text(each.yield_paid),
            "yieldReceived": amount_text(each.yield_received),
            "fee": amount_text(each.fee),
            "cumulativeSettlementPnl": rounded_text(each.cumulative_settlement_pnl),
            "sinceOpenSettlementPnl": rounded_text(each.since_open_settlement_pnl),
        }
        for each in found.results
    )
    return _listed(SETTLEMENTS.select(rows, args.include), found)


FILLS = Columns(
    shown="tradedAt marketId marketSymbol isSpreadMarket "
    "side tradeSize tradeRate tradeValue pnl fee collateral",
    optional="txHash orderId isLimitOrderTrade prevPositionS postPositionS",
    unlisted="id marketName marketAcc blockNumber timestamp prevPositionF postPositionF",
    aliases={"sideLabel": "side", "tradeRatePercent": "tradeRate"},
)


class GetTransactionHistory(PageOfAccount):
    market_id: MarketId | None = None
    margin_mode: MarginMode = "cross"
    include: Annotated[Include, FILLS.include]


@tool("account", public=True, example={"limit": 5})
async def get_transaction_history(app: App, args: GetTransactionHistory) -> Data:
    """Fills, newest first, closed positions included. pnl is realised and net of the fee.

    marginMode applies with marketId. A trade takes some seconds to appear.
    """
    owner = app.owner(args.user_address)
    if args.market_id is None:
        found = await _fills_everywhere(app, owner, args)
    else:
        listing = await app.venue.directory.market(args.market_id)
        isolated = listing.isolated_only or args.margin_mode == "isolated"
        where = args.market_id if isolated else CROSS
        acc = MarketAcc.of(owner, listing.token_id, where, args.account_id)
        found = await indexer.fills(acc, args.market_id).read(
            app.venue.api, args.limit, args.resume_token
        )
    labels = await app.venue.directory.labels({each.market_id for each in found.results})
    rows = (
        held_in_fields(labels, each.market_acc, each.market_id)
        | {
            "id": each.id,
            "tradedAt": time_text(each.timestamp),
            "timestamp": each.timestamp,
            "blockNumber": each.block_number,
            "txHash": each.tx_hash,
            "side": each.side.word,
            "tradeSize": amount_text(each.trade_size),
            "tradeRate": round(each.trade_rate, 8),
            "tradeValue": rounded_text(each.trade_value),
            "pnl": amount_text(each.pnl),
            "fee": amount_text(each.fee),
            "orderId": each.order_id or None,
            "isLimitOrderTrade": each.is_limit_order_trade,
            "prevPositionS": amount_text(each.prev_position_s),
            "postPositionS": amount_text(each.post_position_s),
            "prevPositionF": rate_number(each.prev_position_f),
            "postPositionF": rate_number(each.post_position_f),
        }
        for each in found.results
    )
    return _listed(FILLS.select(rows, args.include), found)


async def _fills_everywhere(
    app: App, owner: str, args: GetTransactionHistory
) -> indexer.Page[indexer.Fill]:
    """Boros lists one market at a time. The token is a block, and how much of it was shown."""
    token = re.fullmatch("block-([0-9]{1,15})-([0-9]{1,3})", args.resume_token or "")
    if args.resume_token and not token:
        raise InvalidParams(
            "resumeToken",
            "it is not one that this tool gave without marketId.",
            hint="Pass data.resumeToken back with the same arguments, or leave it out.",
        )
    block, skip = (int(token[1]), int(token[2])) if token else (None, 0)
    pairs = await app.venue.holdings.ever_entered(owner, args.account_id)
    pairs.sort(key=lambda pair: -app.venue.holdings.markets[pair[1]].maturity)
    if older := sorted({market_id for _, market_id in pairs[_MOST_MARKETS:]}):
        warn(f"Earlier markets are left out: {older}. Pass marketId, or use export_history.")
    end = skip + args.limit
    feeds = (indexer.fills(*pair) for pair in pairs[:_MOST_MARKETS])
    pages = await asyncio.gather(
        *(feed.read(app.venue.api, end, toBlockNumber=block) for feed in feeds)
    )
    fills = sorted((f for each in pages for f in each.results), key=lambda f: -f.block_number)
    shown, resume = fills[:end], None
    if shown and (len(fills) > end or any(each.resume_token for each in pages)):
        last = shown[-1].block_number
        resume = f"block-{last}-{sum(fill.block_number == last for fill in shown)}"
    sync = pages[0].sync_status if pages else None
    return indexer.Page.model_construct(results=shown[skip:], resume_token=resume, sync_status=sync)


TRANSFERS = Columns(
    shown="at transferType amount amountSymbol status fromType toType",
    optional="fromMarketId toMarketId tokenId",
    unlisted="transferLogId blockTimestamp",
)


class GetTransferLogs(PageOfAccount):
    token_id: TokenId | None = None
    include: Annotated[Include, TRANSFERS.include]


@tool("account", public=True, example={"limit": 5})
async def get_transfer_logs(app: App, args: GetTransferLogs) -> Data:
    """Deposits, withdrawals and moves between margin accounts, newest first.

    A withdrawal is pending during its cooldown, and failed once cancelled.
    """
    feed = indexer.transfers(app.owner(args.user_address), args.account_id)
    found, labels = await asyncio.gather(
        feed.read(app.venue.api, args.limit, args.resume_token, tokenId=args.token_id),
        app.venue.directory.labels(),
    )
    rows = (
        {
            "at": time_text(each.block_timestamp),
            "transferType": clean(each.kind),
            "amount": amount_text(each.amount),
            "amountSymbol": labels.token(each.token_id),
            "status": each.status,
            "fromType": clean(each.source.fund_type),
            "toType": clean(each.target.fund_type),
            "fromMarketId": each.source.market_id,
            "toMarketId": each.target.market_id,
            "tokenId": each.token_id,
            "transferLogId": each.transfer_log_id,
            "blockTimestamp": each.block_timestamp,
        }
        for each in found.results
    )
    return _listed(TRANSFERS.select(rows, args.include), found)


class GetGasInfo(Params):
    scope: Literal["all", "balance", "history", "price"] = "all"
    user_address: UserAddress = None
    limit: Limit = 20
    resume_token: ResumeToken = None


@tool("account", core=True, public=True, example={"scope": "balance"})
async def get_gas_info(app: App, args: GetGasInfo) -> Data:
    """The dollar balance that pays Boros's relay for each trade, its history and an order's cost.

    It is apart from collateral. With none left, nothing can be sent: top it up with pay_gas.
    """
    parts = {"balance": _gas_balance, "history": _gas_history, "price": _gas_price}
    if args.scope != "all":
        return await parts[args.scope](app, args)
    app.owner(args.user_address)
    answers = await asyncio.gather(*(part(app, args) for part in parts.values()))
    return dict(zip(("budget", "history", "price"), answers, strict=True))


def _dollars(amount: float) -> str:
    return rounded_text(to_wad(amount), 6)


async def _gas_balance(app: App, args: GetGasInfo) -> Data:
    balance = await indexer.gas_balance(app.venue.api, app.owner(args.user_address))
    return {"balanceInUSD": _dollars(balance), "low": balance < indexer.LOW_GAS_USD}


async def _gas_history(app: App, args: GetGasInfo) -> Data:
    feed = indexer.gas_entries(app.owner(args.user_address))
    found = await feed.read(app.venue.api, args.limit, args.resume_token)
    rows = [
        {
            "at": time_text(each.block_timestamp),
            "actionType": clean(each.action_type),
            "amountUsd": _dollars(each.top_up_amount or -each.gas_fee),
            "txHash": each.tx_hash,
        }
        for each in found.results
    ]
    return upstream_page(rows, found.resume_token)


async def _gas_price(app: App, _: GetGasInfo) -> Data:
    price = await indexer.gas_price(app.venue.api)
    wei, order, sampled = price.gas_price_wei, price.estimated_order_gas_cost_usd, price.timestamp
    return {
        "gwei": None if wei is None else amount_text(wei, 9),
        "orderCostUsd": None if order is None else _dollars(order),
        "gasPriceUsd": price.gas_price_usd,
        # Boros has sent both seconds and milliseconds here.
        "sampledAt": sampled and time_text(sampled / 1000 if sampled > 10**12 else sampled),
    }
