"""What an account holds now: balances, positions and entered markets."""

import asyncio
from typing import Annotated

from pydantic import Field

from boros_mcp.portfolio import positions
from boros_mcp.portfolio.positions import Portfolio, acc_fields
from boros_mcp.protocol.errors import InvalidParams, MarketNotFound
from boros_mcp.protocol.ids import MAIN_ACCOUNT, MarketAcc
from boros_mcp.protocol.state import AccountState, Position
from boros_mcp.protocol.units import rounded_text
from boros_mcp.tools.framework.definition import Data, tool
from boros_mcp.tools.framework.listing import Columns, Filter, Include, Row, Sort, arrange
from boros_mcp.tools.framework.paging import ResumeToken, page
from boros_mcp.tools.framework.params import (
    AccountId,
    MarketAccParam,
    MarketId,
    Params,
    TokenId,
    UserAddress,
)
from boros_mcp.wiring import App


class OfAccount(Params):
    user_address: UserAddress = None
    account_id: AccountId = MAIN_ACCOUNT


class GetPortfolioSummary(OfAccount):
    include_pnl: bool = False


@tool("account", core=True, public=True, example={})
async def get_portfolio_summary(app: App, args: GetPortfolioSummary) -> Data:
    """Balances, health, positions with liquidation rates, and the gas balance. Start here.

    Each collateral's cross account and each isolated account stands alone, and is liquidated
    below health 1. Amounts are in the row's collateral. AMM liquidity is in get_vault_info.
    """
    owner = app.owner(args.user_address)
    return await positions.overview(app, owner, args.account_id, with_pnl=args.include_pnl)


POSITIONS = Columns(
    shown="marketId marketSymbol isSpreadMarket "
    "side size signedSize collateral isCross isMatured fixedApr "
    "markApr liquidationApr unrealisedPnl cumulativePnl",
    optional="sizeUsd settlementPnl maturity initialMargin maintMargin marketAcc",
    unlisted="marketName marketAccDecoded positionValue openOrderCount",
    aliases={"sideLabel": "side", "fixedAprPercent": "fixedApr"},
)


class GetPositions(OfAccount):
    include: Annotated[Include, POSITIONS.include]
    filter: Annotated[Filter, POSITIONS.filter]
    sort: Annotated[Sort | None, POSITIONS.sort] = None
    resume_token: ResumeToken = None


@tool("account", core=True, public=True, example={})
async def get_positions(app: App, args: GetPositions) -> Data:
    """Positions as the chain has them now. A long pays fixedApr and receives funding.

    liquidationApr is the mark that would liquidate the account; null if none would.
    cumulativePnl is from trades alone: explain_pnl has the whole. A matured position is settled.
    """
    held = await positions.load(app, app.owner(args.user_address), args.account_id)
    rows = [held.position_row(*pair) for pair in held.held.positions()]
    chosen = POSITIONS.select(arrange(rows, args.filter, args.sort), args.include)
    return page(chosen, 30, args.resume_token)


_AMOUNTS = "netBalance totalCash availableInitialMargin availableMaintMargin initialMargin"
ACCOUNTS = Columns(
    shown=f"marketAcc collateral tokenId isCross marketId health {_AMOUNTS} maintMargin positions",
    unlisted="marketAccDecoded",
    aliases={f"{name}Formatted": name for name in _AMOUNTS.split()},
)
_ENTRIES = Columns(
    "marketId marketSymbol isSpreadMarket "
    "signedSize positionValue liquidationApr initialMargin maintMargin "
    "openOrderCount"
)


class GetCollateral(OfAccount):
    market_accs: list[MarketAccParam] = Field(
        default_factory=list, max_length=100, description="Read exactly these accounts"
    )
    filter: Annotated[Filter, ACCOUNTS.filter]
    sort: Annotated[Sort | None, ACCOUNTS.sort] = None
    resume_token: ResumeToken = None


@tool("account", public=True, example={})
async def get_collateral(app: App, args: GetCollateral) -> Data:
    """Exact cash and margin of each margin account, from the chain.

    netBalance is the balance. totalCash is not, as a long pays its fixed leg up front.
    availableInitialMargin is the most that can be withdrawn or moved.
    """
    reading = (
        app.venue.holdings.read_only(args.market_accs)
        if args.market_accs
        else app.venue.holdings.read(app.owner(args.user_address), args.account_id)
    )
    held = Portfolio(*await asyncio.gather(reading, positions.collaterals(app)))

    def row(account: AccountState) -> Row:
        in_use = (each for each in account.positions.values() if each.size or each.orders)
        entries = _ENTRIES.select(held.position_row(account, each) for each in in_use)
        return held.account_row(account) | {"positions": entries}

    rows = arrange(map(row, held.held.accounts.values()), args.filter, args.sort)
    return page(ACCOUNTS.select(rows), 20, args.resume_token)


PNL = Columns(
    shown="marketAcc marketId marketSymbol isSpreadMarket collateral unrealisedPnl allTimeTradePnl "
    "allTimeSettlementPnl allTimePnl netPnl",
    optional="marketName syncStatus",
    unlisted="marketAccDecoded",
)


class GetPnlByMarket(Params):
    market_id: MarketId
    market_acc: MarketAccParam | None = Field(None, description="Default: the owner's")
    include: Annotated[Include, PNL.include]


@tool("account", public=True, example={"marketId": 1})
async def get_pnl_by_market(app: App, args: GetPnlByMarket) -> Data:
    """Boros's own all-time PnL figures for one open position, before settlement fees.

    For closed positions, every fee and a check against the balance, use explain_pnl.
    """
    acc = args.market_acc
    owner, account_id = (acc.root, acc.account_id) if acc else (app.owner(), MAIN_ACCOUNT)
    held = await positions.load(app, owner, account_id)
    if args.market_id not in app.venue.holdings.markets:
        raise MarketNotFound(args.market_id)
    found = [
        (account, position)
        for account, position in held.held.positions()
        if position.market_id == args.market_id and acc in (None, account.acc)
    ]
    if len(found) > 1:
        raise InvalidParams(
            "marketAcc",
            "there is both a cross and an isolated position in this market.",
            hint="Pass one of details.candidates.",
            candidates=[acc_fields(account.acc) for account, _ in found],
        )
    if not found:
        return {"marketId": args.market_id, "message": "No position is open. See explain_pnl."}
    return PNL.select([_pnl_row(held, *found[0])], args.include)[0]


def _pnl_row(held: Portfolio, account: AccountState, position: Position) -> Row:
    past = held.indexed.get((account.acc, position.market_id))
    row = held.position_row(account, position)
    realised = past.cumulative_pnl + past.settlement_pnl if past else 0
    unrealised = held.unrealised(account, position) or 0
    return row | {
        "allTimeTradePnl": row["cumulativePnl"],
        "allTimeSettlementPnl": row["settlementPnl"],
        "allTimePnl": past and rounded_text(realised),
        "netPnl": past and rounded_text(realised + unrealised),
        "syncStatus": held.sync and held.sync.model_dump(by_alias=True),
    }


ENTERED = Columns(
    shown="marketId marketSymbol isSpreadMarket collateral maturity isMatured canExit marketAcc",
    unlisted="marketName",
)


class GetEnteredMarkets(OfAccount):
    market_acc: MarketAccParam | None = None
    token_id: TokenId | None = None
    filter: Annotated[Filter, ENTERED.filter]
    sort: Annotated[Sort | None, ENTERED.sort] = None


@tool("account", public=True, example={"tokenId": 2})
async def get_entered_markets(app: App, args: GetEnteredMarkets) -> Data:
    """Markets that cross accounts have entered. Each account has 10 slots.

    A matured market keeps its slot until enter_exit_markets exits it.
    """
    acc = args.market_acc
    owner = acc.root if acc else app.owner(args.user_address)
    reading = app.venue.holdings.read(owner, acc.account_id if acc else args.account_id)
    held = Portfolio(*await asyncio.gather(reading, positions.collaterals(app)))

    def is_wanted(each: MarketAcc) -> bool:
        return each == acc if acc else each.is_cross and args.token_id in (None, each.token_id)

    rows = []
    for account, position in held.held.entered():
        if is_wanted(account.acc):
            row = held.market_fields(position.market_id) | acc_fields(account.acc)
            rows.append(
                row | {"canExit": row["isMatured"] or not (position.size or position.orders)}
            )
    matured = sum(row["isMatured"] for row in rows)
    return {
        "items": ENTERED.select(arrange(rows, args.filter, args.sort)),
        "liveCount": len(rows) - matured,
        "maturedCount": matured,
    }
