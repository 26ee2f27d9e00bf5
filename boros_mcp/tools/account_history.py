"""An account's settlements, fills, transfers and gas, from Boros's indexer."""

import asyncio
from typing import Annotated, Literal

from boros_mcp.notices import wants_whole, warn
from boros_mcp.portfolio.history import lists
from boros_mcp.portfolio.history.liquidations import penalties
from boros_mcp.tools.account import OfAccount
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.listing import Columns, Include
from boros_mcp.tools.framework.paging import Limit, ResumeToken, page_size
from boros_mcp.tools.framework.params import MarginMode, MarketId, Params, TokenId, UserAddress
from boros_mcp.tools.results.gas import GasBalance, GasHistory, GasInfo, GasPrice
from boros_mcp.tools.results.history import Fill, History, Settlement, TransferLog
from boros_mcp.venue.api import indexer, payments, records
from boros_mcp.venue.best_effort import or_warning
from boros_mcp.wiring import App


class PageOfAccount(OfAccount):
    limit: Limit = 20
    resume_token: ResumeToken = None

    @property
    def rows(self) -> int:
        return page_size(self.limit, records.bulk_limit(self.resume_token))


SETTLEMENTS = Columns(
    shown="settledAt marketId marketSymbol isSpreadMarket side positionSize settlementRate "
    "settlement collateral cumulativeSettlementPnl",
    optional="yieldPaid yieldReceived fee sinceOpenSettlementPnl positionValue",
    unlisted="id marketName marketAcc timestamp",
    aliases={"sideLabel": "side", "settlementRatePercent": "settlementRate"},
)


class GetPnlHistory(PageOfAccount):
    market_id: MarketId | None = None
    include: Annotated[Include, *SETTLEMENTS.include]


@tool("account", public=True, example={"limit": 5})
async def get_pnl_history(app: App, args: GetPnlHistory) -> History[Settlement]:
    """Funding settlements, newest first. settlement is floating less fixed, net of its fee.

    cumulativeSettlementPnl is before fees. Do not add up pages: explain_pnl has the totals, and
    export_history every row.
    """
    venue, owner = app.venue, app.owner(args.user_address)
    feed = payments.settlements(owner, args.account_id).where(marketId=args.market_id)
    found = await lists.named(venue, await feed.read(venue.api, args.rows, args.resume_token))
    rows = (Settlement.read(*each) for each in found.rows)
    return History[Settlement].of(found, items=SETTLEMENTS.narrow(rows, args.include))


FILLS = Columns(
    shown="tradedAt marketId marketSymbol isSpreadMarket "
    "side tradeSize tradeRate tradeValue pnl fee collateral isLiquidation liquidationPenalty",
    optional="txHash orderId isLimitOrderTrade prevPositionS postPositionS",
    unlisted="id marketName marketAcc blockNumber timestamp prevPositionF postPositionF",
    aliases={"sideLabel": "side", "tradeRatePercent": "tradeRate"},
)


class GetTransactionHistory(PageOfAccount):
    market_id: MarketId | None = None
    margin_mode: MarginMode = "cross"
    include: Annotated[Include, *FILLS.include]


@tool("account", public=True, example={"limit": 5})
async def get_transaction_history(app: App, args: GetTransactionHistory) -> History[Fill]:
    """Fills, newest first, closed positions included. pnl is realised and net of the fee.

    marginMode applies with marketId. A trade takes some seconds to appear.
    """
    venue, owner, token = app.venue, app.owner(args.user_address), args.resume_token
    if args.market_id is None:
        page = await lists.fills_everywhere(venue, owner, args.account_id, args.limit, token)
    else:
        cross = args.margin_mode == "cross"
        feed = await lists.fills_of(venue, owner, args.account_id, args.market_id, cross=cross)
        page = await feed.read(venue.api, args.rows, token)
    found = await lists.named(venue, page)
    forced = await or_warning(penalties(venue, page.results), "Which fills were liquidations") or {}
    rows = (Fill.read(held_in, fill, forced.get(fill.id)) for held_in, fill in found.rows)
    return History[Fill].of(found, items=FILLS.narrow(rows, args.include))


TRANSFERS = Columns(
    shown="at transferType amount amountSymbol status fromType toType",
    optional="fromMarketId toMarketId tokenId",
    unlisted="transferLogId blockTimestamp",
)


class GetTransferLogs(PageOfAccount):
    token_id: TokenId | None = None
    include: Annotated[Include, *TRANSFERS.include]


@tool("account", public=True, example={"limit": 5})
async def get_transfer_logs(app: App, args: GetTransferLogs) -> History[TransferLog]:
    """Deposits, withdrawals and moves between margin accounts, newest first.

    A withdrawal is pending during its cooldown, and failed once cancelled. Cash that leaves a vault
    in the same second as a deposit to it is that deposit's change.
    """
    feed = indexer.transfers(app.owner(args.user_address), args.account_id)
    found, labels = await asyncio.gather(
        feed.where(tokenId=args.token_id).read(app.venue.api, args.rows, args.resume_token),
        app.venue.directory.labels(),
    )
    rows = TRANSFERS.narrow((TransferLog.read(row, labels) for row in found.results), args.include)
    return History[TransferLog].of(found, items=rows, resume_token=found.resume_token or None)


class GetGasInfo(Params):
    scope: Literal["all", "balance", "history", "price"] = "all"
    user_address: UserAddress = None
    limit: Limit = 20
    resume_token: ResumeToken = None


@tool("account", core=True, public=True, example={"scope": "balance"})
async def get_gas_info(app: App, args: GetGasInfo) -> GasInfo:
    """The dollar balance that pays Boros's relay for each trade, its history and an order's cost.

    It is apart from collateral. With none left, nothing can be sent: top it up with pay_gas.
    """
    parts = {"balance": _gas_balance, "history": _gas_history, "price": _gas_price}
    if args.scope != "all":
        return GasInfo.of(await parts[args.scope](app, args))
    app.owner(args.user_address)
    budget, history, price = await asyncio.gather(*(part(app, args) for part in parts.values()))
    return GasInfo.of(budget=budget, history=history, price=price)


async def _gas_balance(app: App, args: GetGasInfo) -> GasBalance:
    owner = app.owner(args.user_address)
    if owner == app.known_owner() and (guard := await app.profile.read_guard()):
        warn(f"A guarded account's gas is the ETH of its hot key, {guard.key.agent}.")
        balance = guard.balance_usd or 0
    else:
        balance = await indexer.gas_balance(app.venue.api, owner)
    return GasBalance.of(balance_in_usd=balance, low=balance < indexer.LOW_GAS_USD)


async def _gas_history(app: App, args: GetGasInfo) -> GasHistory:
    feed, api = indexer.gas_entries(app.owner(args.user_address)), app.venue.api
    token = args.resume_token
    found = await (feed.whole(api, token) if wants_whole() else feed.read(api, args.limit, token))
    return GasHistory.of_page(found)


async def _gas_price(app: App, _: GetGasInfo) -> GasPrice:
    return GasPrice.read(await indexer.gas_price(app.venue.api))
