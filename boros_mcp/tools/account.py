"""What an account holds now: balances, positions and entered markets."""

import asyncio
from typing import Annotated

from pydantic import Field

from boros_mcp.agent.elsewhere import funds_elsewhere
from boros_mcp.portfolio import positions
from boros_mcp.protocol.errors import InvalidParams, MarketNotFound
from boros_mcp.protocol.ids import MAIN_ACCOUNT, MarketAcc
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.listing import Columns, Filter, Include, Sort, arranged
from boros_mcp.tools.framework.paging import ResumeToken
from boros_mcp.tools.framework.params import (
    AccountId,
    MarketAccParam,
    MarketId,
    Params,
    TokenId,
    UserAddress,
)
from boros_mcp.tools.results.account import (
    EnteredMarket,
    EnteredMarkets,
    MarginAccount,
    MarginAccounts,
    PortfolioSummary,
    Position,
    PositionPnl,
    Positions,
    account_key,
)
from boros_mcp.tools.results.standing import standing
from boros_mcp.wiring import App


class OfAccount(Params):
    user_address: UserAddress = None
    account_id: AccountId = MAIN_ACCOUNT


class GetPortfolioSummary(OfAccount):
    include_pnl: bool = False


@tool("account", core=True, public=True, example={})
async def get_portfolio_summary(app: App, args: GetPortfolioSummary) -> PortfolioSummary:
    """Balances, health, positions, vaults, stops, gas, and what needs attention. Start here.

    Each collateral's cross account and each isolated account stands alone, and is liquidated
    below health 1. Amounts are in the row's collateral. Net balances include vaults.
    """
    owner = app.owner(args.user_address)
    picture = app.pictures.read(owner, args.account_id)
    loading = positions.load(app.venue, owner, args.account_id, picture)
    if app.public or args.account_id:
        return PortfolioSummary.read(await loading, owner, args.account_id, args.include_pnl)
    now, elsewhere = await asyncio.gather(loading, funds_elsewhere(app.profile, owner))
    return PortfolioSummary.read(now, owner, args.account_id, args.include_pnl, elsewhere)


POSITIONS = Columns(
    shown="marketId marketSymbol isSpreadMarket side size signedSize collateral isCross isMatured "
    "fixedApr markApr liquidationApr unrealisedPnl cumulativePnl",
    optional="sizeUsd settlementPnl maturity initialMargin maintMargin marketAcc",
    unlisted="marketName marketAccDecoded positionValue openOrderCount",
    aliases={"sideLabel": "side", "fixedAprPercent": "fixedApr"},
)


class GetPositions(OfAccount):
    include: Annotated[Include, *POSITIONS.include]
    filter: Annotated[Filter, *POSITIONS.filter]
    sort: Annotated[Sort | None, *POSITIONS.sort] = None
    resume_token: ResumeToken = None


@tool("account", core=True, public=True, example={})
async def get_positions(app: App, args: GetPositions) -> Positions:
    """Positions as the chain has them now. A long pays fixedApr and receives funding.

    liquidationApr is the mark that would liquidate the account; null if none is in reach.
    cumulativePnl is from trades alone: explain_pnl has the whole. A matured position is settled.
    """
    owner = app.owner(args.user_address)
    picture = app.pictures.read(owner, args.account_id, exact_gas=False)
    now = await positions.load(app.venue, owner, args.account_id, picture)
    rows = arranged((Position.read(now, each) for each in now.positions), args.filter, args.sort)
    shown = POSITIONS.narrow(rows, args.include)
    more = {} if args.resume_token else standing(now)
    return Positions.cut(shown, 30, args.resume_token, warnings=now.warnings, **more)


_AMOUNTS = "netBalance totalCash availableInitialMargin availableMaintMargin initialMargin"
ACCOUNTS = Columns(
    shown=f"marketAcc collateral tokenId isCross marketId health healthIfFilled {_AMOUNTS} "
    "maintMargin positions",
    unlisted="marketAccDecoded",
    aliases={f"{name}Formatted": name for name in _AMOUNTS.split()},
)


class GetCollateral(OfAccount):
    market_accs: list[MarketAccParam] = Field(
        default_factory=list, max_length=100, description="Read exactly these accounts"
    )
    filter: Annotated[Filter, *ACCOUNTS.filter]
    sort: Annotated[Sort | None, *ACCOUNTS.sort] = None
    resume_token: ResumeToken = None


@tool("account", public=True, example={})
async def get_collateral(app: App, args: GetCollateral) -> MarginAccounts:
    """Exact cash and margin of each margin account, from the chain.

    netBalance is the balance. totalCash is not, as a long pays its fixed leg up front.
    availableInitialMargin is the most that can be withdrawn or moved.
    """
    if args.market_accs:
        now = await positions.priced(app.venue, app.venue.holdings.read_only(args.market_accs))
    else:
        picture = app.pictures.read(app.owner(args.user_address), args.account_id, exact_gas=False)
        now = await positions.priced(app.venue, picture)
    rows = (MarginAccount.read(now, account) for account in now.held.accounts.values())
    shown = ACCOUNTS.narrow(arranged(rows, args.filter, args.sort))
    more = {} if args.resume_token or args.market_accs else standing(now)
    return MarginAccounts.cut(shown, 20, args.resume_token, **more)


PNL = Columns(
    shown="marketAcc marketId marketSymbol isSpreadMarket collateral unrealisedPnl allTimeTradePnl "
    "allTimeSettlementPnl allTimePnl netPnl",
    optional="marketName syncStatus",
    unlisted="marketAccDecoded",
)


class GetPnlByMarket(Params):
    market_id: MarketId
    market_acc: MarketAccParam | None = Field(None, description="Default: the owner's")
    include: Annotated[Include, *PNL.include]


@tool("account", public=True, example={"marketId": 1})
async def get_pnl_by_market(app: App, args: GetPnlByMarket) -> PositionPnl:
    """Boros's own all-time PnL figures for one open position, before settlement fees.

    For closed positions, every fee and a check against the balance, use explain_pnl.
    """
    acc = args.market_acc
    owner, account_id = (acc.root, acc.account_id) if acc else (app.owner(), MAIN_ACCOUNT)
    now = await positions.load(app.venue, owner, account_id)
    if args.market_id not in app.venue.holdings.markets:
        raise MarketNotFound(args.market_id)
    in_market = (each for each in now.positions if each.market.market_id == args.market_id)
    found = [each for each in in_market if acc in (None, each.account.acc)]
    if len(found) > 1:
        raise InvalidParams(
            "marketAcc",
            "there is both a cross and an isolated position in this market.",
            hint="Pass one of details.candidates.",
            candidates=[account_key(each.account.acc).to_json() for each in found],
        )
    pnl = PositionPnl.read(now, args.market_id, found[0] if found else None)
    return PNL.narrow([pnl], [*args.include, "message"])[0]


ENTERED = Columns(
    shown="marketId marketSymbol isSpreadMarket collateral maturity isMatured canExit marketAcc",
    unlisted="marketName",
)


class GetEnteredMarkets(OfAccount):
    market_acc: MarketAccParam | None = None
    token_id: TokenId | None = None
    filter: Annotated[Filter, *ENTERED.filter]
    sort: Annotated[Sort | None, *ENTERED.sort] = None


@tool("account", public=True, example={"tokenId": 2})
async def get_entered_markets(app: App, args: GetEnteredMarkets) -> EnteredMarkets:
    """Markets that cross accounts have entered. Each account has 10 slots.

    A matured market keeps its slot until enter_exit_markets exits it.
    """
    acc = args.market_acc
    owner = acc.root if acc else app.owner(args.user_address)
    reading = app.venue.holdings.read(owner, acc.account_id if acc else args.account_id)
    now = await positions.priced(app.venue, reading)

    def is_wanted(each: MarketAcc) -> bool:
        return each == acc if acc else each.is_cross and args.token_id in (None, each.token_id)

    rows = [EnteredMarket.read(each) for each in now.entered if is_wanted(each.account.acc)]
    matured = sum(row.is_matured for row in rows)
    items = ENTERED.narrow(arranged(rows, args.filter, args.sort))
    return EnteredMarkets.of(items=items, live_count=len(rows) - matured, matured_count=matured)
