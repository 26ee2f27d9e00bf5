"""Moving tokens between the owner's wallet and Boros."""

from typing import Annotated

from pydantic import Field

from boros_mcp.protocol.ids import CROSS
from boros_mcp.tools.framework.catalog import Effect
from boros_mcp.tools.framework.definition import Data, tool
from boros_mcp.tools.framework.params import Amount, Mode, RawAmount, TokenId, one_of
from boros_mcp.tools.writes import Write
from boros_mcp.wallet.actions.transfers.steps import withdrawable
from boros_mcp.wallet.route import request
from boros_mcp.wiring import App

_EXAMPLE = {"tokenId": 2, "humanAmount": 0.5}


class Transfer(Write):
    token_id: TokenId
    human_amount: Amount | None = Field(None, description="Whole tokens; past 15 digits, a string")
    amount: RawAmount | None = Field(None, description="Or in the token's smallest unit")

    def recipe(self) -> Data:
        one_of(amount=self.amount, humanAmount=self.human_amount)
        amounts = {"raw_amount": self.amount or 0, "human_amount": self.human_amount}
        return {"token_id": self.token_id, **amounts}


class Deposit(Transfer):
    mode: Mode = "simulate"
    market_id: Annotated[int, Field(ge=1, le=CROSS)] | None = Field(
        None, description="For that market's isolated margin; default: cross"
    )


@tool("wallet", Effect.ASKS_WALLET, core=True, example=_EXAMPLE)
async def deposit(app: App, args: Deposit) -> Data:
    """Move collateral from the owner's wallet to Boros. Executing returns a link to sign on."""
    return await request(app, "deposit", args.mode, **args.recipe(), market_id=args.market_id)


class Withdraw(Transfer):
    all: bool = Field(False, description="Or all that is free")


@tool("wallet", Effect.ASKS_WALLET, core=True, example=_EXAMPLE)
async def withdraw(app: App, args: Withdraw) -> Data:
    """Withdraw from cross margin to the owner's wallet. Returns a link to sign on.

    Boros pays out after a cooldown, which a second request restarts. Isolated cash must first
    go back with cash_transfer.
    """
    one_of(amount=args.amount, humanAmount=args.human_amount, all=args.all)
    if args.all:
        args = args.model_copy(update={"amount": await withdrawable(app, args.token_id)})
    return await request(app, "withdraw", args.mode, **args.recipe())


class CancelWithdraw(Write):
    token_id: TokenId
    force: bool = Field(False, description="Even if none is seen pending")


@tool("wallet", Effect.ASKS_WALLET, example={"tokenId": 2})
async def cancel_withdraw(app: App, args: CancelWithdraw) -> Data:
    """Put a withdrawal that is in its cooldown back into cross margin. Returns a link."""
    return await request(
        app, "cancel_withdraw", args.mode, token_id=args.token_id, force=args.force
    )


@tool("wallet", Effect.ASKS_WALLET, example={"tokenId": 3, "humanAmount": 5})
async def vault_pay_treasury(app: App, args: Transfer) -> Data:
    """Top up the gas balance from the owner's wallet, for good. Returns a link.

    pay_gas does it from margin, with no link.
    """
    return await request(app, "vault_pay_treasury", args.mode, **args.recipe())
