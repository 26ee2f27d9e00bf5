"""One method for each tool. `make generate` writes this file from their definitions."""

# mypy: disable-error-code="empty-body"
# ruff: noqa: E501, RUF100

# The results load late, and without this `inspect.signature` would fail on their names.
from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from functools import wraps
from typing import TYPE_CHECKING, Any, Literal, cast, overload

if TYPE_CHECKING:
    from boros_mcp.tools.framework.paging import Page
    from boros_mcp.tools.framework.results import Result
    from boros_mcp.tools.results.account import (
        EnteredMarkets,
        MarginAccounts,
        PortfolioSummary,
        PositionPnl,
        Positions,
    )
    from boros_mcp.tools.results.account_orders import Orders
    from boros_mcp.tools.results.actions import Quote, StopAction, Trade
    from boros_mcp.tools.results.agent import AgentStatus, OwnerLimits
    from boros_mcp.tools.results.arbitrage import ArbitragePlan
    from boros_mcp.tools.results.backtest import BacktestReport
    from boros_mcp.tools.results.events import AccountEvents
    from boros_mcp.tools.results.gas import GasInfo
    from boros_mcp.tools.results.hedge import HedgePlan
    from boros_mcp.tools.results.history import Fill, History, Settlement, TransferLog
    from boros_mcp.tools.results.ladder import LadderPlan
    from boros_mcp.tools.results.market_data import Candles, Indicators, MarketTrades, OrderBook
    from boros_mcp.tools.results.markets import Asset, FundingFeed, Glossary, Markets
    from boros_mcp.tools.results.overview import (
        ContractEvent,
        Leaderboard,
        Liquidations,
        LockedValue,
        MakerIncentives,
        SettlementSummary,
        Strategy,
    )
    from boros_mcp.tools.results.pnl import ExportedHistory, PnlExplanation, Statement
    from boros_mcp.tools.results.risk import RiskAssessment
    from boros_mcp.tools.results.roll import RollPlan
    from boros_mcp.tools.results.rules import ChangedRules, RuleAction, RuleList
    from boros_mcp.tools.results.screen import MarketScreen
    from boros_mcp.tools.results.vaults import AmmInfo, AmmRewards, VaultInfo
    from boros_mcp.tools.results.wallet import (
        Action,
        AgentSetup,
        DashboardLink,
        Exit,
        LimitChange,
        RecentActions,
        Revocation,
        Transfer,
    )

Number = Decimal | int | float | str
When = date | int | str


def _tool[Method: Callable[..., Any]](declared: Method) -> Method:
    """Only the keywords that were given reach the tool, which applies its own defaults."""

    @wraps(declared)
    async def method(self: ToolMethods, **keywords: object) -> Result:
        return await self._call(declared.__name__, keywords)

    return cast(Method, method)


class ToolMethods:
    async def _call(self, name: str, keywords: Mapping[str, object]) -> Result:
        raise NotImplementedError

    @_tool
    async def boros_glossary(self) -> Glossary:
        """What Boros's terms mean (YU, implied APR, health, margin), with links to its docs."""

    @_tool
    async def get_amm_info(
        self,
        *,
        market_id: int | str | None = None,
        market: str | None = None,
        amm_id: int | None = None,
        include: Sequence[str] | None = None,
    ) -> AmmInfo:
        """A market's AMM as a trader sees it, by market_id or amm_id: its rate, its fee and
        whether it quotes. For providing liquidity, use get_vault_info.

        market: Or in words: 'ETH Binance March'
        include: More fields: all min_abs_rate max_abs_rate cut_off_timestamp total_value
        total_lp lp_price lp_apy state
        """

    @_tool
    async def get_amm_user_rewards(
        self,
        *,
        user_address: str | None = None,
        filter: Sequence[Mapping[str, object]] | None = None,
        sort: Mapping[str, object] | None = None,
    ) -> AmmRewards:
        """A wallet's lifetime LP rewards: USD totals, and by market PENDLE and swap fees (in the
        collateral). Claim them in Boros's app.

        user_address: Default: the owner
        """

    @_tool
    async def get_assets(
        self,
        *,
        include_non_collateral: bool = False,
        filter: Sequence[Mapping[str, object]] | None = None,
        sort: Mapping[str, object] | None = None,
        resume_token: str | None = None,
    ) -> Page[Asset]:
        """List the tokens that can be deposited as collateral, with token_id and usd_price."""

    @_tool
    async def get_funding_rate_symbols(
        self,
        *,
        filter: Sequence[Mapping[str, object]] | None = None,
        resume_token: str | None = None,
    ) -> Page[FundingFeed]:
        """List the perp funding feeds (funding_rate_symbol, asset_symbol, exchange). A feed is not
        a market: filter get_markets by funding_rate_symbol for its maturities.
        """

    @_tool
    async def get_leaderboard(
        self,
        *,
        token_id: int | str | None = None,
        token: str | None = None,
        period: Literal["7d", "30d", "all_time"] = "7d",
        user_address: str | None = None,
        account_id: int = 0,
        limit: int = 20,
        offset: int = 0,
        resume_token: str | None = None,
    ) -> Leaderboard:
        """Traders of one collateral token ranked by return, from a daily snapshot.

        token: Needed: token_id, or its symbol: 'USDT'
        user_address: Look up this wallet only
        """

    @_tool
    async def get_liquidation_events(
        self,
        *,
        from_timestamp: When | None = None,
        to_timestamp: When | None = None,
        market_id: int | str | None = None,
        market: str | None = None,
        limit: int = 20,
    ) -> Liquidations:
        """Anyone's liquidations, newest first. side is the lost position's, size is in YU, and
        rate was the mark. To go further back, lower to_timestamp.

        from_timestamp: Unix seconds, or a date
        to_timestamp: Unix seconds, or a date
        market: Or in words: 'ETH Binance March'
        """

    @_tool
    async def get_maker_incentives(
        self,
        *,
        market_id: int | str | None = None,
        market: str | None = None,
        maker: str | None = None,
    ) -> MakerIncentives:
        """A market's maker rewards this epoch: hourly PENDLE for orders within incentive_range of
        mid (the capped figure is what is paid), PENDLE for fills, and a fee rebate in the
        collateral. quote_ladder plans the orders.

        market: Needed: market_id, or in words: 'ETH Binance March'
        maker: Default: the owner
        """

    @_tool
    async def get_market_indicators(
        self,
        *,
        market_id: int | str | None = None,
        market: str | None = None,
        time_frame: Literal["5m", "1h", "1d", "1w"] = "1h",
        limit: int = 20,
        start_timestamp: When | None = None,
        end_timestamp: When | None = None,
        select: Sequence[Literal["u", "fp", "fgi", "ap", "udma"]],
        udma_periods: Sequence[int] = (7, 30),
        chart: bool = False,
    ) -> Indicators:
        """History with a summary. select: u, the venue's funding APR; udma, its averages over
        udma_periods days; fp, futures premium; fgi, fear and greed; ap, the asset's USD price.

        chart draws implied against funding. Past funding is no forecast.

        market: Needed: market_id, or in words: 'ETH Binance March'
        start_timestamp: Unix seconds, or a date
        end_timestamp: Unix seconds, or a date
        """

    @_tool
    async def get_market_ohlcv(
        self,
        *,
        market_id: int | str | None = None,
        market: str | None = None,
        time_frame: Literal["5m", "1h", "1d", "1w"] = "1h",
        limit: int = 50,
        start_timestamp: When | None = None,
        end_timestamp: When | None = None,
    ) -> Candles:
        """Candles of the traded fixed rate, oldest first, with a summary. Volume is in YU. A
        `synthetic` candle had no trade and repeats the last close. No candle is a quote.

        market: Needed: market_id, or in words: 'ETH Binance March'
        start_timestamp: Unix seconds, or a date
        end_timestamp: Unix seconds, or a date
        """

    @_tool
    async def get_market_trades(
        self,
        *,
        market_id: int | str | None = None,
        market: str | None = None,
        limit: int = 20,
        resume_token: str | None = None,
    ) -> MarketTrades:
        """Everyone's latest trades in a market, newest first. direction is the taker's; size is
        YU.

        market: Needed: market_id, or in words: 'ETH Binance March'
        """

    @_tool
    async def get_markets(
        self,
        *,
        market_ids: Sequence[int | str] | None = None,
        filter: Sequence[Mapping[str, object]] | None = None,
        sort: Mapping[str, object] | None = None,
        limit: int = 20,
        skip: int = 0,
        resume_token: str | None = None,
        include_matured: bool = False,
        include: Sequence[str] | None = None,
        full_detail: bool = False,
    ) -> Markets:
        """List markets, or fetch market_ids (matured ones too). mark_apr is the fixed rate that
        the market trades at; floating_apr is the venue's latest funding. A spread market pays
        its symbol's first venue minus its second.

        Sizes are in YU, units of each market's collateral: compare markets by the Usd fields.

        include: More fields: all platform funding_rate_symbol mid_apr best_bid best_ask amm_id
        notional_oi notional_oi_usd volume24h_usd time_to_maturity payment_period
        next_settlement_time rate_sensitivity daily_volatility asset_mark_price config
        """

    @_tool
    async def get_on_chain_events(
        self,
        *,
        event_name: str | None = None,
        source_address: str | None = None,
        from_block_number: int | None = None,
        to_block_number: int | None = None,
        limit: int = 20,
        resume_token: str | None = None,
    ) -> Page[ContractEvent]:
        """Raw events of Boros's contracts, newest first, for debugging. Their numbers are
        unscaled.

        event_name: Such as Liquidate
        source_address: The contract, not a user
        """

    @_tool
    async def get_orderbook(
        self,
        *,
        market_id: int | str | None = None,
        market: str | None = None,
        tick_size: Number = 0.001,
        include_amm: bool = True,
        top_n: int = 20,
        min_size: Number = 0,
        chart: bool = False,
    ) -> OrderBook:
        """Depth of a market, best first, in buckets of tick_size. `long` holds the bids, which a
        short trades against; `short` holds the asks. Sizes and running totals are in YU.

        For the exact rate of a size, preview the order.

        market: Needed: market_id, or in words: 'ETH Binance March'
        min_size: YU
        """

    @_tool
    async def get_settlement_summary(
        self,
        *,
        from_timestamp: When,
        to_timestamp: When,
        market_ids: Sequence[int | str] | None = None,
        filter: Sequence[Mapping[str, object]] | None = None,
        sort: Mapping[str, object] | None = None,
        resume_token: str | None = None,
    ) -> SettlementSummary:
        """Market-wide funding settlements whose period starts in a window, newest first, with
        totals by market. Amounts are in each market's collateral. For an account's own:
        get_pnl_history.

        from_timestamp: Unix seconds, or a date
        to_timestamp: Unix seconds, or a date
        """

    @_tool
    async def get_strategies(self, *, resume_token: str | None = None) -> Page[Strategy]:
        """Boros's own list of rate spreads between venues. They assume mid rates and up to 10x
        leverage, so they overstate the return: find_arbitrage nets every cost at a size.
        """

    @_tool
    async def get_tvl(self) -> LockedValue:
        """The collateral that Boros holds, in USD and by token."""

    @_tool
    async def get_vault_info(
        self,
        *,
        market_id: int | str | None = None,
        market: str | None = None,
        deposit: Number | None = None,
        user_address: str | None = None,
        account_id: int = 0,
        full_detail: bool = False,
        include_matured: bool = False,
        limit: int = 50,
        resume_token: str | None = None,
    ) -> VaultInfo:
        """AMM vaults, or with market_id one in detail: the advertised lp_apy, room, the cost of
        going in and out, and under `user` the holder's real return. Amounts are in the
        collateral.

        A vault holds a rate position, so principal can fall. For exact amounts and health
        afterwards, preview add_liquidity or remove_liquidity.

        market: Or in words: 'ETH Binance March'
        deposit: To price going in and out: '$500'
        user_address: Default: the owner
        """

    @_tool
    async def simulate_place_order(
        self,
        *,
        market_id: int | str | None = None,
        market: str | None = None,
        limit_apr: Number | None = None,
        slippage: Number | None = None,
        time_in_force: Literal["GTC", "IOC", "FOK", "ALO", "SOFT_ALO"] | None = None,
        include_amm: bool = True,
        side: Literal["long", "short", "LONG", "SHORT"],
        size: Number | None = None,
        margin: Number | None = None,
        order_type: Literal["market", "limit"],
        user_address: str | None = None,
    ) -> Quote:
        """Quote an order of any size on the chain, with no account: fill, fee, margin, break-even.

        market: Needed: market_id, or in words: 'ETH Binance March'
        limit_apr: 0.08 is 8%. Needed for limit; an extra worst rate for market
        slippage: APR distance from mid; default 0.005
        time_in_force: Default FOK for market, GTC for limit. ALO is post-only
        size: YU (units of the collateral): '0.5'; or dollars: '$5k'
        margin: Or the margin it takes: '0.1 ETH', '$500'
        user_address: Adds this account's health afterwards
        """

    @overload
    async def get_action(self, *, action_id: str, wait_seconds: Number = 0) -> Action: ...
    @overload
    async def get_action(self) -> RecentActions: ...
    @_tool
    async def get_action(
        self, *, action_id: str | None = None, wait_seconds: Number = 0
    ) -> Action | RecentActions:
        """The state of an action, with what was asked, previewed, judged, signed and proved.

        Use it to wait for a wallet link, and to settle an "unknown" outcome.

        action_id: Default: list the recent actions
        wait_seconds: Wait for a result, at most 45
        """

    @_tool
    async def get_collateral(
        self,
        *,
        user_address: str | None = None,
        account_id: int = 0,
        market_accs: Sequence[str] | None = None,
        filter: Sequence[Mapping[str, object]] | None = None,
        sort: Mapping[str, object] | None = None,
        resume_token: str | None = None,
    ) -> MarginAccounts:
        """Exact cash and margin of each margin account, from the chain.

        net_balance is the balance. total_cash is not, as a long pays its fixed leg up front.
        available_initial_margin is the most that can be withdrawn or moved.

        user_address: Default: the owner
        market_accs: Read exactly these accounts
        """

    @_tool
    async def get_entered_markets(
        self,
        *,
        user_address: str | None = None,
        account_id: int = 0,
        market_acc: str | None = None,
        token_id: int | str | None = None,
        token: str | None = None,
        filter: Sequence[Mapping[str, object]] | None = None,
        sort: Mapping[str, object] | None = None,
    ) -> EnteredMarkets:
        """Markets that cross accounts have entered. Each account has 10 slots.

        A matured market keeps its slot until enter_exit_markets exits it.

        user_address: Default: the owner
        token: Or its symbol: 'USDT'
        """

    @_tool
    async def get_events(
        self,
        *,
        since: When | None = None,
        before: When | None = None,
        min_urgency: Literal["info", "notice", "urgent"] = "info",
        kind: str | None = None,
        limit: int = 20,
        resume_token: str | None = None,
    ) -> AccountEvents:
        """What happened to the account, newest first, also while nothing was running.

        Fills, fired stops, liquidations, maturities, transfers, refusals and warnings, with who
        asked.

        since: Such as 2027-03-26
        before: Such as 2027-03-26
        kind: Such as 'fill,liquidation'
        """

    @_tool
    async def get_gas_info(
        self,
        *,
        scope: Literal["all", "balance", "history", "price"] = "all",
        user_address: str | None = None,
        limit: int = 20,
        resume_token: str | None = None,
    ) -> GasInfo:
        """The dollar balance that pays Boros's relay for each trade, its history and an order's
        cost.

        It is apart from collateral. With none left, nothing can be sent: top it up with
        pay_gas.

        user_address: Default: the owner
        """

    @_tool
    async def get_orders(
        self,
        *,
        user_address: str | None = None,
        account_id: int = 0,
        market_id: int | str | None = None,
        market: str | None = None,
        is_active: bool | None = True,
        order_type: Sequence[int] | None = None,
        sort: Literal["updated", "placed"] = "updated",
        limit: int = 20,
        resume_token: str | None = None,
        include: Sequence[str] | None = None,
    ) -> Orders:
        """Open orders as the chain has them now, with stop orders; or past ones. Newest first.

        size is as placed and unfilled is what still rests. Pass order_id on as a string.

        user_address: Default: the owner
        market: Or in words: 'ETH Binance March'
        is_active: false: finished; null: both
        order_type: 0 limit, 1 market, 2 take-profit, 3 stop-loss
        include: More fields: all is_cross placed_at updated_at placed_tx_hash margin_required
        tick
        """

    @_tool
    async def get_pnl_by_market(
        self,
        *,
        market_id: int | str | None = None,
        market: str | None = None,
        market_acc: str | None = None,
        include: Sequence[str] | None = None,
    ) -> PositionPnl:
        """Boros's own all-time PnL figures for one open position, before settlement fees.

        For closed positions, every fee and a check against the balance, use explain_pnl.

        market: Needed: market_id, or in words: 'ETH Binance March'
        market_acc: Default: the owner's
        include: More fields: all market_name sync_status
        """

    @_tool
    async def get_pnl_history(
        self,
        *,
        user_address: str | None = None,
        account_id: int = 0,
        limit: int = 20,
        resume_token: str | None = None,
        market_id: int | str | None = None,
        market: str | None = None,
        include: Sequence[str] | None = None,
    ) -> History[Settlement]:
        """Funding settlements, newest first. settlement is floating less fixed, net of its fee.

        cumulative_settlement_pnl is before fees. Do not add up pages: explain_pnl has the
        totals, and export_history every row.

        user_address: Default: the owner
        market: Or in words: 'ETH Binance March'
        include: More fields: all yield_paid yield_received fee since_open_settlement_pnl
        position_value
        """

    @_tool
    async def get_portfolio_summary(
        self, *, user_address: str | None = None, account_id: int = 0, include_pnl: bool = False
    ) -> PortfolioSummary:
        """Balances, health, positions, vaults, stops, gas, and what needs attention. Start here.

        Each collateral's cross account and each isolated account stands alone, and is
        liquidated below health 1. Amounts are in the row's collateral. Net balances include
        vaults.

        user_address: Default: the owner
        """

    @_tool
    async def get_positions(
        self,
        *,
        user_address: str | None = None,
        account_id: int = 0,
        include: Sequence[str] | None = None,
        filter: Sequence[Mapping[str, object]] | None = None,
        sort: Mapping[str, object] | None = None,
        resume_token: str | None = None,
    ) -> Positions:
        """Positions as the chain has them now. A long pays fixed_apr and receives funding.

        liquidation_apr is the mark that would liquidate the account; null if none is in reach.
        cumulative_pnl is from trades alone: explain_pnl has the whole. A matured position is
        settled.

        user_address: Default: the owner
        include: More fields: all size_usd settlement_pnl maturity initial_margin maint_margin
        market_acc
        """

    @_tool
    async def get_rules(
        self,
        *,
        rule_id: str | None = None,
        include_ended: bool = True,
        limit: int = 20,
        resume_token: str | None = None,
    ) -> RuleList:
        """The rules that act unattended, their progress, and whether anything is running them."""

    @_tool
    async def get_transaction_history(
        self,
        *,
        user_address: str | None = None,
        account_id: int = 0,
        limit: int = 20,
        resume_token: str | None = None,
        market_id: int | str | None = None,
        market: str | None = None,
        margin_mode: Literal["cross", "isolated"] = "cross",
        include: Sequence[str] | None = None,
    ) -> History[Fill]:
        """Fills, newest first, closed positions included. pnl is realised and net of the fee.

        margin_mode applies with market_id. A trade takes some seconds to appear.

        user_address: Default: the owner
        market: Or in words: 'ETH Binance March'
        include: More fields: all tx_hash order_id is_limit_order_trade prev_position_s
        post_position_s
        """

    @_tool
    async def get_transfer_logs(
        self,
        *,
        user_address: str | None = None,
        account_id: int = 0,
        limit: int = 20,
        resume_token: str | None = None,
        token_id: int | str | None = None,
        token: str | None = None,
        include: Sequence[str] | None = None,
    ) -> History[TransferLog]:
        """Deposits, withdrawals and moves between margin accounts, newest first.

        A withdrawal is pending during its cooldown, and failed once cancelled. Cash that leaves
        a vault in the same second as a deposit to it is that deposit's change.

        user_address: Default: the owner
        token: Or its symbol: 'USDT'
        include: More fields: all from_market_id to_market_id token_id
        """

    @_tool
    async def open_dashboard(self) -> DashboardLink:
        """A link to the owner's live page: health, positions, orders, PnL, limits, events."""

    @_tool
    async def add_liquidity(
        self,
        *,
        mode: Literal["simulate", "execute"] = "simulate",
        client_order_id: str | None = None,
        acknowledge_no_slippage_protection: bool = False,
        market_id: int | str | None = None,
        market: str | None = None,
        human_cash: Number | None = None,
        cash_amount: Number | None = None,
        min_lp_out: Number | None = None,
    ) -> Trade:
        """Put cross-margin cash into a market's AMM, which holds a rate position and can lose.

        Previews by default.

        client_order_id: An id runs only once: a new one per action
        acknowledge_no_slippage_protection: Ignored: never lifts a limit
        market: Needed: market_id, or in words: 'ETH Binance March'
        human_cash: Whole tokens, or '$2k'; past 15 digits, a string
        cash_amount: The same as an 18-decimal integer
        min_lp_out: 18-decimal integer. Default: 99% of the preview
        """

    @_tool
    async def cancel_orders(
        self,
        *,
        margin_mode: Literal["cross", "isolated"] = "cross",
        mode: Literal["simulate", "execute"] = "execute",
        market_id: int | str | None = None,
        market: str | None = None,
        order_ids: Sequence[Number] = (),
        cancel_all: bool = False,
        atomic: bool = True,
    ) -> Trade:
        """Cancel resting orders in one market. Only ids under cancelled_order_ids were cancelled.

        margin_mode: Left out: isolated where cross is barred
        market_id: Default: the only one
        market: Or in words: 'ETH Binance March'
        order_ids: Or cancel_all
        """

    @_tool
    async def cancel_rules(
        self, *, rule_ids: Sequence[str] = (), cancel_all: bool = False
    ) -> ChangedRules:
        """End rules, and cancel their resting orders. Positions and stop orders stay.

        rule_ids: Or cancel_all
        """

    @_tool
    async def cancel_stop_orders(
        self,
        *,
        mode: Literal["simulate", "execute"] = "execute",
        order_ids: Sequence[str] = (),
        cancel_all: bool = False,
        market_id: int | str | None = None,
        market: str | None = None,
    ) -> StopAction:
        """Cancel stop-loss and take-profit orders, which get_orders lists.

        cancel_all without market_id removes the protection of every position.

        order_ids: Or cancel_all
        market: Or in words: 'ETH Binance March'
        """

    @_tool
    async def cash_transfer(
        self,
        *,
        mode: Literal["simulate", "execute"] = "simulate",
        client_order_id: str | None = None,
        market_id: int | str | None = None,
        market: str | None = None,
        direction: Literal["cross_to_isolated", "isolated_to_cross"],
        human_amount: Number | None = None,
        amount: Number | None = None,
        all: bool = False,
    ) -> Trade:
        """Move cash between cross margin and one market's isolated account. Previews by default.

        client_order_id: An id runs only once: a new one per action
        market: Needed: market_id, or in words: 'ETH Binance March'
        human_amount: Whole tokens, or '$2k'; past 15 digits, a string
        amount: The same as an 18-decimal integer
        all: Or empty the isolated account, once it is flat
        """

    @_tool
    async def close_position(
        self,
        *,
        market_id: int | str | None = None,
        market: str | None = None,
        limit_apr: Number | None = None,
        slippage: Number | None = None,
        time_in_force: Literal["GTC", "IOC", "FOK", "ALO", "SOFT_ALO"] | None = None,
        include_amm: bool = True,
        margin_mode: Literal["cross", "isolated"] = "cross",
        mode: Literal["simulate", "execute"] = "simulate",
        client_order_id: str | None = None,
        side: Literal["long", "short", "LONG", "SHORT"] | None = None,
        size: Number | None = None,
        close_type: Literal["market", "limit"] = "market",
    ) -> Trade:
        """Close all or part of a position, never more than is held. A usual close needs no budget.

        Previews by default: then confirm_action. Beside a stop order, use a take_profit and not
        a limit close. Stops are cancelled with the position.

        market_id: Default: the only one
        market: Or in words: 'ETH Binance March'
        limit_apr: 0.08 is 8%. Needed for limit; an extra worst rate for market
        slippage: APR distance from mid; default 0.005
        time_in_force: Default FOK for market, GTC for limit. ALO is post-only
        margin_mode: Left out: isolated where cross is barred
        client_order_id: An id runs only once: a new one per action
        side: Of the position. Default: the one held
        size: YU, or dollars as '$5k'. Default: all of it
        """

    @_tool
    async def confirm_action(self, *, preview_id: str) -> Action:
        """Run a preview, once, within 10 minutes, at no worse than its bounds.

        Beyond the owner's limits it returns a link on which the owner approves that one action.
        """

    @_tool
    async def enter_exit_markets(
        self,
        *,
        mode: Literal["simulate", "execute"] = "execute",
        action: Literal["enter", "exit"],
        market_ids: Sequence[int | str],
        margin_mode: Literal["cross", "isolated"] = "cross",
    ) -> Trade:
        """Enter or leave markets. Orders enter by themselves; leaving frees one of 10 slots."""

    @_tool
    async def pay_gas(
        self,
        *,
        mode: Literal["simulate", "execute"] = "execute",
        client_order_id: str | None = None,
        amount: Number,
        market_id: int | str | None = None,
        market: str | None = None,
        margin_mode: Literal["cross", "isolated"] = "cross",
    ) -> Trade:
        """Turn collateral into the gas balance that every trade draws on. It cannot be undone.

        client_order_id: An id runs only once: a new one per action
        amount: Dollars
        market_id: Its collateral pays. Default: the only one
        market: Or in words: 'ETH Binance March'
        """

    @_tool
    async def place_order(
        self,
        *,
        market_id: int | str | None = None,
        market: str | None = None,
        limit_apr: Number | None = None,
        slippage: Number | None = None,
        time_in_force: Literal["GTC", "IOC", "FOK", "ALO", "SOFT_ALO"] | None = None,
        include_amm: bool = True,
        side: Literal["long", "short", "LONG", "SHORT"],
        size: Number | None = None,
        margin: Number | None = None,
        order_type: Literal["market", "limit"],
        margin_mode: Literal["cross", "isolated"] = "cross",
        mode: Literal["simulate", "execute"] = "simulate",
        client_order_id: str | None = None,
        stop_loss_apr: Number | None = None,
        take_profit_apr: Number | None = None,
        trailing_stop: bool = False,
        acknowledge_high_rate: bool = False,
    ) -> Trade:
        """Open or add to a position. A long pays the fixed rate and receives funding.

        Previews by default: then confirm_action. To reduce a position, use close_position.
        Isolated margin needs a cash_transfer first: simulate_place_order gives margin_required.
        If the status is "unknown", the order may still land: do not place it again, call
        get_action. With stop_loss_apr or take_profit_apr, tell the owner rule.runner.

        market: Needed: market_id, or in words: 'ETH Binance March'
        limit_apr: 0.08 is 8%. Needed for limit; an extra worst rate for market
        slippage: APR distance from mid; default 0.005
        time_in_force: Default FOK for market, GTC for limit. ALO is post-only
        size: YU (units of the collateral): '0.5'; or dollars: '$5k'
        margin: Or the margin it takes: '0.1 ETH', '$500'
        margin_mode: Left out: isolated where cross is barred
        client_order_id: An id runs only once: a new one per action
        stop_loss_apr: Armed for what fills. Long: below entry
        trailing_stop: The stop-loss follows gains at its distance
        acknowledge_high_rate: Ignored: never lifts a limit
        """

    @_tool
    async def place_orders(
        self,
        *,
        mode: Literal["simulate", "execute"] = "execute",
        client_order_id: str | None = None,
        entries: Sequence[Mapping[str, object]],
        atomic: bool = True,
        acknowledge_high_rate: bool = False,
    ) -> Trade:
        """Place up to 100 orders in one transaction. It executes at once unless mode is simulate.

        A single entry needs market_id, side, size, time_in_force and, if it can rest, a rate. A
        bulk entry has cross and bulks, trades on the book only and can cancel first.

        client_order_id: An id runs only once: a new one per action
        atomic: One failure undoes all
        acknowledge_high_rate: Ignored: never lifts a limit
        """

    @_tool
    async def place_stop_order(
        self,
        *,
        mode: Literal["simulate", "execute"] = "execute",
        market_id: int | str | None = None,
        market: str | None = None,
        type: Literal["stop_loss", "take_profit"],
        stop_apr: Number | None = None,
        pnl: Number | None = None,
        size: Number | None = None,
        margin_mode: Literal["cross", "isolated"] | None = None,
    ) -> StopAction:
        """Have Boros close an open position when the rate reaches a trigger, even with this server
        off.

        A long's stop_loss is below the mark and its take_profit above; a short's the reverse.
        It fills at any rate, or not at all. It turns a resting close into a take_profit, and is
        cancelled when the position ends. Nothing is protected unless the status is succeeded.
        On a guarded account the runner holds it instead, so it fires only while that runs.

        market_id: Default: the only one
        market: Or in words: 'ETH Binance March'
        stop_apr: The trigger: 0.08 is 8%
        pnl: Or the loss or profit against entry, positive, in the collateral
        size: YU, or '$5k'. Default: the whole position
        """

    @_tool
    async def protect_account(
        self,
        *,
        mode: Literal["simulate", "execute"] = "simulate",
        health_below: Number,
        target_health: Number | None = None,
        market_id: int | str | None = None,
        market: str | None = None,
        max_cut: Number | None = None,
        max_add_usd: Number | None = None,
        days: Number = 90,
    ) -> RuleAction:
        """A rule against liquidation: below a health, cancel orders, add margin, then cut
        positions.

        It does just enough to reach the target.

        health_below: Liquidation is at 1
        target_health: Default: a quarter above
        market_id: Default: every position
        market: Or in words: 'ETH Binance March'
        max_cut: Share of today's positions; default 1
        max_add_usd: From other margin accounts; default none
        """

    @_tool
    async def remove_liquidity(
        self,
        *,
        mode: Literal["simulate", "execute"] = "simulate",
        client_order_id: str | None = None,
        acknowledge_no_slippage_protection: bool = False,
        market_id: int | str | None = None,
        market: str | None = None,
        human_lp: Number | None = None,
        all: bool = False,
        lp_amount: Number | None = None,
        min_cash_out: Number | None = None,
    ) -> Trade:
        """Burn LP tokens and return the cash to cross margin. Previews by default.

        client_order_id: An id runs only once: a new one per action
        acknowledge_no_slippage_protection: Ignored: never lifts a limit
        market_id: Default: the only one
        market: Or in words: 'ETH Binance March'
        human_lp: Whole LP tokens
        all: Or all that the account holds
        lp_amount: The same as an 18-decimal integer
        min_cash_out: 18-decimal integer. Default: 99% of the preview
        """

    @_tool
    async def resume_rules(self, *, rule_ids: Sequence[str]) -> ChangedRules:
        """Let rules that a refusal has paused go on, within their first terms."""

    @_tool
    async def set_alert(
        self,
        *,
        mode: Literal["simulate", "execute"] = "execute",
        market_id: int | str | None = None,
        market: str | None = None,
        mark_above: Number | None = None,
        mark_below: Number | None = None,
        funding_above: Number | None = None,
        funding_below: Number | None = None,
        other_market_id: int | str | None = None,
        spread_above: Number | None = None,
        spread_below: Number | None = None,
        health_below: Number | None = None,
        room_above: Number | None = None,
        vault_loss_above: Number | None = None,
        note: str | None = None,
        days: Number = 90,
    ) -> RuleAction:
        """Tell the owner, once, when a rate, spread, health or vault's room or loss reaches a
        level.

        market: Or in words: 'ETH Binance March'
        mark_above: 0.08 is 8%
        spread_above: market_id's mark less other_market_id's
        room_above: In the vault, in its collateral
        vault_loss_above: Of what it cost: 0.1 is 10%
        note: Goes in the message
        """

    @_tool
    async def work_order(
        self,
        *,
        mode: Literal["simulate", "execute"] = "simulate",
        market_id: int | str | None = None,
        market: str | None = None,
        other_market_id: int | str | None = None,
        side: Literal["long", "short", "LONG", "SHORT"] | None = None,
        close: bool = False,
        size: Number | None = None,
        limit_apr: Number,
        hours: Number = 48,
        slice: Number | None = None,
    ) -> RuleAction:
        """Enter or leave a large size over hours, in one market or as a two-leg spread.

        A rule rests each slice, and takes it when overdue, within limit_apr. No leg gets more
        than a slice ahead.

        market: Needed: market_id, or in words: 'ETH Binance March'
        other_market_id: A second leg, on the other side
        side: In market_id. Or close
        close: Leave what is held; all of it without size
        size: Of each leg: YU, or '$300k'
        limit_apr: Worst average rate; with two legs, market_id's less the other's
        slice: Default: a twentieth
        """

    @_tool
    async def agent_status(
        self,
        *,
        agent_address: str | None = None,
        user_address: str | None = None,
        account_id: int = 0,
    ) -> AgentStatus:
        """Start here. A checklist of agent, collateral, gas balance and expiry, with the next
        step.

        agent_address: Look up this agent instead
        user_address: Default: the owner
        """

    @_tool
    async def cancel_withdraw(
        self,
        *,
        mode: Literal["simulate", "execute"] = "execute",
        token_id: int | str | None = None,
        token: str | None = None,
        force: bool = False,
        user_address: str | None = None,
    ) -> Transfer:
        """Put a withdrawal that is in its cooldown back into cross margin. Returns a link.

        token_id: Default: the only one
        token: Or its symbol: 'USDT'
        force: Even if none is seen pending
        user_address: Default: the owner
        """

    @_tool
    async def change_limits(
        self,
        *,
        mode: Literal["simulate", "execute"] = "execute",
        order_margin: Number | None = None,
        order_notional: Number | None = None,
        daily_margin: Number | None = None,
        daily_notional: Number | None = None,
        daily_cost: Number | None = None,
        rate_band: Number | None = None,
        rate_band_share: Number | None = None,
        max_slippage: Number | None = None,
        amm_min_output: Number | None = None,
        min_health: Number | None = None,
        gas_top_up: Number | None = None,
        daily_gas: Number | None = None,
        orders_per_minute: Number | None = None,
        submissions_per_minute: Number | None = None,
        max_exposure: Number | None = None,
        daily_loss: Number | None = None,
        markets: Sequence[str] | None = None,
    ) -> LimitChange:
        """Tighten limits at once, or get a link on which the owner signs looser ones.

        Budgets are in dollars and rates are fractions; get_limits explains each. With no
        figures, the owner edits and signs them all on the link.

        markets: Ids or words; or all
        """

    @_tool
    async def deposit(
        self,
        *,
        mode: Literal["simulate", "execute"] = "simulate",
        human_amount: Number | None = None,
        amount: Number | None = None,
        token_id: int | str | None = None,
        token: str | None = None,
        market_id: int | str | None = None,
        market: str | None = None,
    ) -> Transfer:
        """Move collateral from the owner's wallet to Boros. Executing returns a link to sign on.

        human_amount: Whole tokens, or '$2k'; past 15 digits, a string
        amount: Or in the token's smallest unit
        token: Needed: token_id, or its symbol: 'USDT'
        market_id: For that market's isolated margin; default: cross
        market: Or in words: 'ETH Binance March'
        """

    @_tool
    async def emergency_exit(
        self, *, mode: Literal["simulate", "execute"] = "execute", user_address: str | None = None
    ) -> Exit:
        """Revoke every agent, cancel every order and close every position. Returns a link.

        The owner's wallet sends it, so it works with Boros's API down or the key lost.

        user_address: Default: the owner
        """

    @_tool
    async def get_limits(self) -> OwnerLimits:
        """The owner's limits on what the agent signs, what is left of each, and the worst day."""

    @_tool
    async def revoke_agent(
        self,
        *,
        mode: Literal["simulate", "execute"] = "execute",
        agent_address: str | None = None,
        account_id: Literal[0] = 0,
    ) -> Revocation:
        """End an agent's approval and its stop orders. Returns a link; the wallet pays gas in ETH.

        Positions and resting orders stay.

        agent_address: Default: the local agent
        """

    @_tool
    async def setup_agent(
        self,
        *,
        mode: Literal["simulate", "execute"] = "execute",
        expiry_days: int = 30,
        force: bool = False,
        guarded: bool | None = None,
        market_ids: Sequence[int | str] | None = None,
        cap_usd: Number | None = None,
    ) -> AgentSetup:
        """Connect the owner's account, renew its agent key, or unlock it. Returns a link.

        There the owner sets limits and signs; a first approval takes no gas. Never ask for a
        password or a key. Use one --profile per strategy.

        expiry_days: A later expiry renews
        force: Replace an agent that is still approved
        guarded: Funds in a Safe, with limits that the chain enforces; or renew its key
        market_ids: Guarded: markets to add, or whose corridor to move
        cap_usd: Guarded: position cap to propose
        """

    @_tool
    async def vault_pay_treasury(
        self,
        *,
        mode: Literal["simulate", "execute"] = "execute",
        human_amount: Number | None = None,
        amount: Number | None = None,
        token_id: int | str | None = None,
        token: str | None = None,
    ) -> Transfer:
        """Top up the gas balance from the owner's wallet, for good. Returns a link.

        pay_gas does it from margin, with no link.

        human_amount: Whole tokens, or '$2k'; past 15 digits, a string
        amount: Or in the token's smallest unit
        token: Needed: token_id, or its symbol: 'USDT'
        """

    @_tool
    async def withdraw(
        self,
        *,
        mode: Literal["simulate", "execute"] = "execute",
        human_amount: Number | None = None,
        amount: Number | None = None,
        token_id: int | str | None = None,
        token: str | None = None,
        all: bool = False,
        from_safe: bool = False,
        user_address: str | None = None,
    ) -> Transfer:
        """Withdraw from cross margin to the owner's wallet. Returns a link to sign on.

        Boros pays out after a cooldown, which a second request restarts. Isolated cash must
        first go back with cash_transfer.

        human_amount: Whole tokens, or '$2k'; past 15 digits, a string
        amount: Or in the token's smallest unit
        token_id: Default: the only one
        token: Or its symbol: 'USDT'
        all: Or all that is free
        from_safe: Guarded: send on what Boros has paid the Safe
        user_address: Default: the owner
        """

    @_tool
    async def assess_risk(
        self,
        *,
        user_address: str | None = None,
        account_id: int = 0,
        rate_move: Number | None = None,
        funding_apr: Number | None = None,
        days: Number = 3,
        target_health: Number | None = None,
        chart: bool = False,
    ) -> RiskAssessment:
        """How close each margin account is to liquidation, a stress test, and how much to add.

        Worst account first: health (liquidated below 1), liquidation rates, days that current
        funding allows, health after rate moves, and the top-up or size cut for a scenario.

        user_address: Default: the owner
        rate_move: Added to every mark: 0.05 is up 5 points. Default: 5 against each
        funding_apr: Funding in the scenario. Default: as now
        days: How long the scenario lasts
        target_health: For top_up; default 1.5
        chart: Picture of health against the rate
        """

    @_tool
    async def backtest(
        self,
        *,
        side: Literal["long", "short", "LONG", "SHORT"],
        size: Number,
        markets: str = "",
        market_ids: Sequence[int | str] | None = None,
        days_before_maturity: Number | None = None,
        start_timestamp: When = 0,
        fixed_apr: Number | None = None,
        margin: Number | None = None,
        folder: str | None = None,
        terms_like: int | None = None,
        chart: bool = False,
        resume_token: str | None = None,
    ) -> BacktestReport:
        """What a position held to maturity would have made in past markets, and whether it would
        have been liquidated: PnL, drawdown, lowest health and gaps in the data. Daily rows go
        to a file.

        If finished is false, repeat the same call.

        size: YU (units of the collateral): '0.5'; or dollars: '$5k'
        markets: Words, 'Hyperliquid BTC': every market that fits
        days_before_maturity: When to enter. Default: at listing
        start_timestamp: Enter no earlier
        fixed_apr: Enter at this rate, not the book's
        margin: Per market, in size's unit
        folder: Local archive files, to work offline
        terms_like: Market to stand in for unknown fees
        """

    @_tool
    async def explain_pnl(
        self,
        *,
        user_address: str | None = None,
        account_id: int = 0,
        since: When | None = None,
        before: When | None = None,
        market_id: int | str | None = None,
        market: str | None = None,
    ) -> PnlExplanation:
        """Why the account is up or down, by token and by market, closed positions included.

        total_pnl = carry (funding less the fixed rate) + unrealised_pnl (the mark's move) +
        realised_trades + entrance_fees + vault_pnl. With opening_balance, transfers,
        gas_top_ups and remainder it comes to closing_balance. market_id narrows by_market only.
        Never add tokens.

        user_address: Default: the owner
        since: Such as 2027-03-26
        before: Such as 2027-03-26
        market: Or in words: 'ETH Binance March'
        """

    @_tool
    async def export_history(
        self,
        *,
        user_address: str | None = None,
        account_id: int = 0,
        since: When | None = None,
        before: When | None = None,
    ) -> ExportedHistory:
        """Writes every trade, settlement, transfer and fee to a new CSV file, and returns its
        path.

        Dates are UTC. The year 2026 is since 2026-01-01, before 2027-01-01.

        user_address: Default: the owner
        since: Such as 2027-03-26
        before: Such as 2027-03-26
        """

    @_tool
    async def find_arbitrage(
        self,
        *,
        notional_usd: Number | None = None,
        capital_usd: Number | None = None,
        coin: str | None = None,
        venues: Sequence[str] | None = None,
        market_ids: Sequence[int | str] | None = None,
        perp_fee: Number | None = None,
        perp_slippage: Number | None = None,
        leverage: Number | None = None,
    ) -> ArbitragePlan:
        """Find the best fixed return between two venues' funding, net of every cost.

        Short the perp where funding is dear, long where it is cheap, and fix the gap in two
        markets or in one spread market. Boros does not know perp costs or leverage: pass the
        user's. confirm_action(preview_id) places all Boros legs or none; the perps are the
        user's to place. Where a spread is held, it says first whether to hold or unwind.

        notional_usd: Of each leg
        capital_usd: Or the most margin, perps' included
        coin: Such as ETH
        perp_fee: Per perp trade: 0.0005 is 5 bp
        perp_slippage: Per perp trade
        leverage: On each perp
        """

    @_tool
    async def get_statement(
        self,
        *,
        user_address: str | None = None,
        account_id: int = 0,
        since: When | None = None,
        before: When | None = None,
        month: str | None = None,
    ) -> Statement:
        """A month's opening value, transfers, PnL, fees and closing value, by token and in
        dollars.

        Also writes it as a CSV file for an accountant. Give month, or since and before, in UTC.

        user_address: Default: the owner
        since: Such as 2027-03-26
        before: Such as 2027-03-26
        month: Such as 2027-01, 'last month', 2027 or 2027-01..2027-03
        """

    @_tool
    async def plan_hedge(
        self,
        *,
        venue: str | None = None,
        coin: str | None = None,
        side: Literal["long", "short", "LONG", "SHORT"] | None = None,
        size: Number | None = None,
        until: Number | None = None,
        market_id: int | str | None = None,
        market: str | None = None,
        rate_move: Number | None = None,
        count_held: bool = True,
        perps: Sequence[Mapping[str, object]] | None = None,
        csv: str | None = None,
        csv_path: str | None = None,
        cash_and_carry: Mapping[str, object] | None = None,
    ) -> HedgePlan:
        """Fix a perp's funding, or lock in a cash-and-carry. Describe the perp, not the hedge.

        Picks the market, side and size, less what is already held, and gives the all-in rate,
        cost and collateral. Give opposite perps on two venues as perps: a spread market may
        cover both. confirm_action(preview_id) places it.

        venue: Where the perp is
        coin: ETH, or ETHUSDT
        side: Of the perp
        size: Of the perp: coins, or '$50k'
        until: 2027-03-26, March, or '3 months'
        market: Or in words: 'ETH Binance March'
        rate_move: To survive; default 0.05
        csv: Open perps, as CSV or an exchange's JSON
        cash_and_carry: If spot is held against a short
        """

    @_tool
    async def quote_ladder(
        self,
        *,
        margin: Number,
        market_id: int | str | None = None,
        market: str | None = None,
        levels: int = 5,
        sides: Literal["both", "long", "short"] = "both",
        width: Number | None = None,
        requotes_per_day: int = 24,
        days: Number | None = None,
        max_position: Number | None = None,
        drift: Number | None = None,
        lean: Number | None = None,
    ) -> LadderPlan:
        """Plan a maker's ladder of post-only orders, where its margin earns the most PENDLE.

        Gives each level, PENDLE a day after dilution, gas, and health if one side fills.
        confirm_action(preview_id) replaces your resting orders on those sides in one
        transaction. With days it then follows the market unattended.

        margin: For its orders and the position: '2 ETH' or '$5k'
        market_id: Default: the one that pays most
        market: Or in words: 'ETH Binance March'
        levels: On each side
        width: APR from mid; default: the incentive range
        requotes_per_day: At most
        days: Keep it alive this long, as a rule
        max_position: Default: what margin carries
        drift: APR that requotes; default: width/4
        lean: Against the position, 0 to 1; default 0.5
        """

    @_tool
    async def roll_position(
        self,
        *,
        market_id: int | str | None = None,
        market: str | None = None,
        to_market_id: int | str | None = None,
        size: Number | None = None,
        side: Literal["long", "short", "LONG", "SHORT"] | None = None,
        until: Number | None = None,
        limit_apr: Number | None = None,
        days_before: Number = 3,
        user_address: str | None = None,
    ) -> RollPlan:
        """Move a position to a later maturity of the same funding, and say what that costs.

        Compares rolling now, at the forward rate, with waiting for maturity.
        confirm_action(preview_id) closes the near leg, opens the far one and tidies up, all or
        nothing. With until, which needs limit_apr, a rule rolls it before each maturity, with
        its stop orders.

        market_id: Held now. Default: the first to mature
        market: Or in words: 'ETH Binance March'
        to_market_id: Default: the next maturity
        size: YU or '$5k'; default: all of it
        side: With size, to price a position not held
        until: 2027-03-26, March, or '3 months'
        limit_apr: Needed with until: worst all-in forward rate
        days_before: With until: of each maturity
        user_address: Default: the owner
        """

    @_tool
    async def screen_markets(
        self,
        *,
        notional_usd: Number | None = None,
        coin: str | None = None,
        venue: str | None = None,
        collateral: str | None = None,
        limit: int = 8,
        chart: bool = False,
    ) -> MarketScreen:
        """Rank live markets by edge: past funding against the fixed rate you can get, after fees.

        Walks each book and AMM for the size, and gives the side, the edge against 7-day and
        30-day mean funding, and the depth. Act on a row with place_order.

        notional_usd: Size to price; default 10000
        coin: Such as ETH
        chart: Picture of the term structure
        """
