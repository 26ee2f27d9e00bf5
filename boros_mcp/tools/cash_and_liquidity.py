"""Moving cash, buying gas balance, entering markets and providing liquidity."""

from functools import partial
from typing import Literal

from pydantic import Field

from boros_mcp.execution.guard_checks import refuse_barred
from boros_mcp.execution.steps.amm import AddLiquidity, RemoveLiquidity
from boros_mcp.execution.steps.cash import GasTopUp, Transfer
from boros_mcp.execution.steps.market_entry import MarketEntry
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.units import Cash
from boros_mcp.tools.choices import THE_ONLY_ONE, only_payer, only_vault
from boros_mcp.tools.framework.catalog import Effect
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.params import (
    Amount,
    Dollars,
    MarginMode,
    MarketId,
    Mode,
    RawAmount,
    Tokens,
    one_of,
)
from boros_mcp.tools.results.actions import Trade
from boros_mcp.tools.writes import Acknowledgement, Repeatable, Write, run
from boros_mcp.wiring import App

_RAW = "The same as an 18-decimal integer"
_DERIVED = "18-decimal integer. Default: 99% of the preview"


class CashTransfer(Repeatable):
    mode: Mode = "simulate"
    market_id: MarketId
    direction: Literal["cross_to_isolated", "isolated_to_cross"]
    human_amount: Tokens | None = None
    amount: RawAmount | None = Field(None, description=_RAW)
    all: bool = Field(False, description="Or empty the isolated account, once it is flat")


@tool(
    "trading",
    Effect.TRADES,
    core=True,
    example={"marketId": 6, "direction": "cross_to_isolated", "humanAmount": 100},
)
async def cash_transfer(app: App, args: CashTransfer) -> Trade:
    """Move cash between cross margin and one market's isolated account. Previews by default."""
    one_of(humanAmount=args.human_amount, amount=args.amount, all=args.all)
    inwards = args.direction == "cross_to_isolated"
    if amount := args.amount or args.human_amount:

        async def moving() -> list[Transfer]:
            cash = await app.amounts.cash(args.market_id, amount, "humanAmount")
            return [Transfer(args.market_id, Cash(cash if inwards else -cash))]

        return await run(app, args, moving)
    emptying = partial(app.amounts.transfers_to_empty, app.owner(), args.market_id, inwards=inwards)
    return await run(app, args, emptying)


class PayGas(Repeatable):
    amount: Dollars = Field(description="Dollars")
    market_id: MarketId | None = Field(None, description=f"Its collateral pays. {THE_ONLY_ONE}")
    margin_mode: MarginMode = "cross"


@tool("trading", Effect.TRADES, core=True, example={"amount": 2, "marketId": 1}, way_out=True)
async def pay_gas(app: App, args: PayGas) -> Trade:
    """Turn collateral into the gas balance that every trade draws on. It cannot be undone."""
    if args.amount <= 0:
        raise InvalidParams("amount", "it must be above zero.", hint="$2 pays for many orders.")
    cross = args.margin_mode == "cross"
    if (market_id := args.market_id) is None:
        if identity := app.profile.keystore.identity():
            refuse_barred(identity, [GasTopUp])
        market_id = await only_payer(app, args.amount, cross=cross)
    return await run(app, args, [GasTopUp(market_id, args.amount, cross)])


class EnterExitMarkets(Write):
    action: Literal["enter", "exit"]
    market_ids: list[MarketId] = Field(min_length=1, max_length=100)
    margin_mode: MarginMode = "cross"


@tool("trading", Effect.TRADES, example={"action": "enter", "marketIds": [4]})
async def enter_exit_markets(app: App, args: EnterExitMarkets) -> Trade:
    """Enter or leave markets. Orders enter by themselves; leaving frees one of 10 slots."""
    market_ids = tuple(dict.fromkeys(args.market_ids))
    step = MarketEntry(market_ids, args.action == "enter", args.margin_mode == "cross")
    return await run(app, args, [step])


class _Liquidity(Repeatable):
    mode: Mode = "simulate"
    acknowledge_no_slippage_protection: Acknowledgement = False


class Add(_Liquidity):
    market_id: MarketId
    human_cash: Tokens | None = None
    cash_amount: RawAmount | None = Field(None, description=_RAW)
    min_lp_out: RawAmount | None = Field(None, description=_DERIVED)


@tool("trading", Effect.TRADES, example={"marketId": 3, "humanCash": 0.2})
async def add_liquidity(app: App, args: Add) -> Trade:
    """Put cross-margin cash into a market's AMM, which holds a rate position and can lose.

    Previews by default.
    """
    cash = args.cash_amount or args.human_cash
    one_of(**{"humanCash or cashAmount": cash})

    async def adding() -> list[AddLiquidity]:
        amount = await app.amounts.cash(args.market_id, cash or 0, "humanCash")
        return [AddLiquidity(args.market_id, amount, args.min_lp_out)]

    return await run(app, args, adding)


class Remove(_Liquidity):
    market_id: MarketId | None = Field(None, description=THE_ONLY_ONE)
    human_lp: Amount | None = Field(None, description="Whole LP tokens")
    all: bool = Field(False, description="Or all that the account holds")
    lp_amount: RawAmount | None = Field(None, description=_RAW)
    min_cash_out: RawAmount | None = Field(None, description=_DERIVED)


@tool("trading", Effect.TRADES, example={"marketId": 3, "humanLp": 0.1}, way_out=True)
async def remove_liquidity(app: App, args: Remove) -> Trade:
    """Burn LP tokens and return the cash to cross margin. Previews by default."""
    lp = args.lp_amount or args.human_lp
    one_of(**{"humanLp or lpAmount": lp}, all=args.all)
    market_id = args.market_id or await only_vault(app)
    args = args.model_copy(update={"market_id": market_id})
    step = RemoveLiquidity(market_id, lp or 0, Cash(args.min_cash_out or 0) or None)
    return await run(app, args, [step] if lp else partial(app.amounts.all_lp, app.owner(), step))
