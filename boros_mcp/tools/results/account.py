"""What an account holds now: balances, positions and entered markets."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Self

from boros_mcp.notices import wants_whole
from boros_mcp.portfolio.positions import HeldPosition, Portfolio, total_or_none
from boros_mcp.protocol.ids import MarketAcc
from boros_mcp.protocol.state import AccountState
from boros_mcp.tools.framework.listing import Columns
from boros_mcp.tools.framework.paging import Page
from boros_mcp.tools.framework.results import (
    Amount,
    Apr,
    Available,
    Dollars,
    Estimate,
    Hex,
    IfGiven,
    Part,
    Result,
    SideWord,
    Time,
)
from boros_mcp.tools.results.guard import FundsElsewhere
from boros_mcp.tools.results.standing import Standing, standing

FineRatio = Apr

_OPEN_ONLY = (
    "This PnL is of open positions only. For what the account has made or lost, with closed "
    "positions and vaults, call explain_pnl."
)
_MOST_ROWS = 20
_IN_SUMMARY = Columns(
    "marketId marketSymbol isSpreadMarket side size collateral isCross fixedApr markApr "
    "liquidationApr unrealisedPnl"
)
_IN_ACCOUNT = Columns(
    "marketId marketSymbol isSpreadMarket signedSize positionValue liquidationApr initialMargin "
    "maintMargin openOrderCount isMatured"
)


class DecodedAccount(Part):
    root: str
    account_id: int
    token_id: int
    market_id: int | None


class AccountKey(Part):
    market_acc: Hex
    market_acc_decoded: DecodedAccount
    is_cross: bool


@lru_cache(maxsize=256)
def account_key(acc: MarketAcc) -> AccountKey:
    decoded = DecodedAccount.of(acc, market_id=None if acc.is_cross else acc.market_id)
    return AccountKey.of(acc, market_acc=acc, market_acc_decoded=decoded)


class InMarket(Part):
    market_id: int
    market_symbol: str
    is_spread_market: bool | None


class Position(InMarket):
    side: SideWord | None
    size: Amount
    signed_size: Amount
    collateral: str
    is_cross: bool
    is_matured: bool
    fixed_apr: Apr | None
    mark_apr: Apr
    liquidation_apr: Apr | None
    unrealised_pnl: Estimate | None
    cumulative_pnl: Estimate | None
    size_usd: Dollars | None
    settlement_pnl: Estimate | None
    maturity: Time
    initial_margin: Estimate
    maint_margin: Estimate
    market_acc: Hex
    market_name: str
    market_acc_decoded: DecodedAccount
    position_value: Estimate
    open_order_count: int

    @classmethod
    def read(cls, portfolio: Portfolio, held: HeldPosition) -> Self:
        state, market, indexed = held.state, held.market, held.indexed
        sources = (held, held.held_in, state, market, account_key(held.account.acc))
        return cls.of(
            *sources,
            size=abs(state.size),
            signed_size=state.size,
            size_usd=portfolio.usd(market.token_id, abs(state.size)),
            mark_apr=market.mark,
            cumulative_pnl=indexed and indexed.cumulative_pnl,
            settlement_pnl=indexed and indexed.settlement_pnl,
            position_value=state.value,
            maint_margin=state.maintenance_margin,
            open_order_count=len(state.orders),
        )


class Positions(Standing, Page[Position]):
    pass


class MarginAccount(Part):
    """Exact, since people withdraw and transfer these amounts."""

    market_acc: Hex
    collateral: str
    token_id: int
    is_cross: bool
    market_id: int | None = None
    health: FineRatio | None
    health_if_filled: FineRatio | None = None
    net_balance: Amount
    total_cash: Amount
    available_initial_margin: Amount
    available_maint_margin: Amount
    initial_margin: Amount
    maint_margin: Amount
    positions: tuple[Position, ...]
    market_acc_decoded: DecodedAccount

    @classmethod
    def read(cls, portfolio: Portfolio, account: AccountState) -> Self:
        key = account_key(account.acc)
        in_use = (p for p in portfolio.entered_by(account) if p.state.size or p.state.orders)
        sources = (account, key, key.market_acc_decoded)
        return cls.of(
            *sources,
            collateral=portfolio.token(account.acc.token_id),
            net_balance=account.equity,
            health_if_filled=portfolio.health_if_filled(account),
            total_cash=account.cash,
            available_initial_margin=account.free_margin,
            available_maint_margin=account.equity - account.maintenance_margin,
            maint_margin=account.maintenance_margin,
            positions=_IN_ACCOUNT.narrow(Position.read(portfolio, each) for each in in_use),
        )


class MarginAccounts(Standing, Page[MarginAccount]):
    pass


class AccountTotals(Part):
    net_balance_usd: Dollars | None
    in_vaults_usd: IfGiven[Dollars] = None
    being_withdrawn_usd: IfGiven[Dollars] = None  # Beside the net balance, as is the next.
    total_value_usd: IfGiven[Dollars] = None
    lowest_health: FineRatio | None
    lowest_health_if_filled: FineRatio | None = None
    open_position_count: int
    open_order_count: int
    gas_balance_usd: Dollars | None


class TokenBalance(Part):
    collateral: str
    token_id: int
    net_balance: Estimate
    in_vaults: Estimate | None = None  # Part of the net balance.
    initial_margin: Estimate
    available_margin: Available
    unrealized_pnl: IfGiven[Estimate] = None
    pending_withdrawal: Amount | None = None
    withdrawal_ready_at: Time | None = None

    @classmethod
    def read(cls, portfolio: Portfolio, token_id: int, with_pnl: bool) -> Self:
        balance = portfolio.balance(token_id)
        amount, ready_at = balance.withdrawal or (None, None)
        pnl = {"unrealized_pnl": balance.unrealised_pnl} if with_pnl else {}
        return cls.of(
            balance,
            net_balance=balance.net_balance + balance.in_vaults,
            in_vaults=balance.in_vaults or None,
            pending_withdrawal=amount,
            withdrawal_ready_at=ready_at,
            **pnl,
        )


class AccountBalance(Part):
    collateral: str
    is_cross: bool
    market_id: int | None = None
    net_balance: Estimate
    available_margin: Available
    health: FineRatio | None
    health_if_filled: FineRatio | None = None

    @classmethod
    def read(cls, portfolio: Portfolio, account: AccountState) -> Self:
        return cls.of(
            account,
            account.acc,
            collateral=portfolio.token(account.acc.token_id),
            market_id=None if account.acc.is_cross else account.acc.market_id,
            net_balance=account.equity,
            available_margin=account.free_margin,
            health_if_filled=portfolio.health_if_filled(account),
        )


class OmittedHoldings(Part):
    accounts: int
    positions: int
    hint: str


class PortfolioSummary(Standing, Result):
    """Accounts and positions come with the least healthy first."""

    user_address: str
    account_id: int
    as_of: Time
    summary: AccountTotals
    summary_by_token: tuple[TokenBalance, ...]
    accounts: tuple[AccountBalance, ...]
    positions: tuple[Position, ...]
    omitted: OmittedHoldings | None = None
    pnl_basis: str | None = None
    funds_elsewhere: tuple[FundsElsewhere, ...] = ()

    @classmethod
    def read(
        cls,
        now: Portfolio,
        owner: str,
        account_id: int,
        with_pnl: bool,
        elsewhere: Iterable[object] = (),
    ) -> Self:
        accounts = now.accounts
        live = [each for account in accounts for each in now.entered_by(account) if each.is_open]
        orders = sum(len(each.state.orders) for each in now.entered if not each.is_matured)
        most = len(accounts) + len(live) if wants_whole() else _MOST_ROWS
        hint = "The totals cover them. get_collateral and get_positions list them all."
        left = OmittedHoldings(accounts=len(accounts[most:]), positions=len(live[most:]), hint=hint)
        pnl = ("cumulativePnl", "settlementPnl") if with_pnl else ()
        apart = {"in_vaults_usd": now.vaults_usd} if now.held.amms else {}
        if now.held.withdrawals:
            apart["being_withdrawn_usd"] = leaving = now.pending_withdrawals_usd
            apart["total_value_usd"] = total_or_none([now.net_balance_usd, leaving])
        return cls.of(
            warnings=now.warnings,
            user_address=owner,
            account_id=account_id,
            as_of=now.held.head.time,
            summary=AccountTotals.of(
                now,
                open_position_count=len(live),
                open_order_count=orders,
                gas_balance_usd=now.picture.gas,
                **apart,
            ),
            summary_by_token=[TokenBalance.read(now, i, with_pnl) for i in now.token_ids],
            accounts=[AccountBalance.read(now, account) for account in accounts[:most]],
            positions=_IN_SUMMARY.narrow((Position.read(now, each) for each in live[:most]), pnl),
            omitted=left if left.accounts or left.positions else None,
            pnl_basis=_OPEN_ONLY if with_pnl else None,
            funds_elsewhere=tuple(map(FundsElsewhere.of, elsewhere)),
            **standing(now),
        )


class SyncStatus(Part):
    block_number: int
    timestamp: int


class PositionPnl(Result):
    """Where no position is open, it has only `market_id` and `message`."""

    market_acc: Hex | None = None
    market_id: int
    market_symbol: str | None = None
    is_spread_market: IfGiven[bool] = None
    collateral: str | None = None
    unrealised_pnl: IfGiven[Estimate] = None
    all_time_trade_pnl: IfGiven[Estimate] = None
    all_time_settlement_pnl: IfGiven[Estimate] = None
    all_time_pnl: IfGiven[Estimate] = None
    net_pnl: IfGiven[Estimate] = None
    market_name: str | None = None
    sync_status: IfGiven[SyncStatus] = None
    market_acc_decoded: DecodedAccount | None = None
    message: str | None = None

    @classmethod
    def read(cls, portfolio: Portfolio, market_id: int, held: HeldPosition | None) -> Self:
        if held is None:
            message = "No position is open. See explain_pnl."
            return cls(market_id=market_id, message=message, warnings=portfolio.warnings)
        past = held.indexed
        realised = past.cumulative_pnl + past.settlement_pnl if past else None
        sources = (portfolio, held, held.held_in, account_key(held.account.acc))
        return cls.of(
            *sources,
            all_time_trade_pnl=past and past.cumulative_pnl,
            all_time_settlement_pnl=past and past.settlement_pnl,
            all_time_pnl=realised,
            net_pnl=None if realised is None else realised + (held.unrealised_pnl or 0),
            sync_status=portfolio.indexed and portfolio.indexed.sync_status,
        )


class EnteredMarket(InMarket):
    collateral: str
    maturity: Time
    is_matured: bool
    can_exit: bool
    market_acc: Hex
    market_name: str

    @classmethod
    def read(cls, held: HeldPosition) -> Self:
        can_exit = held.is_matured or not (held.state.size or held.state.orders)
        return cls.of(held, held.held_in, held.market, can_exit=can_exit)


class EnteredMarkets(Result):
    items: tuple[EnteredMarket, ...]
    live_count: int
    matured_count: int
