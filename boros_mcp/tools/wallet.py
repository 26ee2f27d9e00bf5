"""Moving tokens between the owner's wallet and Boros."""

from typing import Annotated

from pydantic import Field

from boros_mcp.execution.guard_checks import refuse_barred
from boros_mcp.execution.steps.cash import GasTopUp
from boros_mcp.protocol.ids import CROSS
from boros_mcp.tools.choices import THE_ONLY_ONE, Whereabouts, only_token
from boros_mcp.tools.framework.catalog import Effect
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.params import Mode, RawAmount, TokenId, Tokens, UserAddress, one_of
from boros_mcp.tools.results.wallet import Transfer, WalletResult
from boros_mcp.tools.writes import Write, ask
from boros_mcp.wallet.actions.transfers.steps import TransferKind, TransferStep
from boros_mcp.wallet.task import WalletStep
from boros_mcp.wiring import App

_EXAMPLE = {"tokenId": 2, "humanAmount": 0.5}


async def to_wallet[Result: WalletResult](
    app: App, args: Write, step: WalletStep, result: type[Result]
) -> Result:
    act = app.engine.preview if args.mode == "simulate" else app.engine.execute
    return result.of_wallet(await act([step], ask(app, args)))


class _Amount(Write):
    human_amount: Tokens | None = None
    amount: RawAmount | None = Field(None, description="Or in the token's smallest unit")

    async def step(
        self, app: App, kind: TransferKind, token_id: int, market_id: int | None = None
    ) -> TransferStep:
        one_of(amount=self.amount, humanAmount=(given := self.human_amount))
        human = await app.amounts.tokens(token_id, given, "humanAmount") if given else None
        return TransferStep(
            kind=kind,
            token_id=token_id,
            raw_amount=self.amount or 0,
            human_amount=human,
            market_id=market_id,
        )


class Payment(_Amount):
    token_id: TokenId


class Deposit(Payment):
    mode: Mode = "simulate"
    market_id: Annotated[int, Field(ge=1, le=CROSS)] | None = Field(
        None, description="For that market's isolated margin; default: cross"
    )


@tool("wallet", Effect.ASKS_WALLET, core=True, example=_EXAMPLE)
async def deposit(app: App, args: Deposit) -> Transfer:
    """Move collateral from the owner's wallet to Boros. Executing returns a link to sign on."""
    step = await args.step(app, "deposit", args.token_id, args.market_id)
    return await to_wallet(app, args, step, Transfer)


class Withdraw(_Amount):
    token_id: TokenId | None = Field(None, description=THE_ONLY_ONE)
    all: bool = Field(False, description="Or all that is free")
    from_safe: bool = Field(False, description="Guarded: send on what Boros has paid the Safe")
    user_address: UserAddress = None


@tool("wallet", Effect.ASKS_WALLET, core=True, example=_EXAMPLE)
async def withdraw(app: App, args: Withdraw) -> Transfer:
    """Withdraw from cross margin to the owner's wallet. Returns a link to sign on.

    Boros pays out after a cooldown, which a second request restarts. Isolated cash must first
    go back with cash_transfer.
    """
    one_of(amount=args.amount, humanAmount=args.human_amount, all=args.all)
    where: Whereabouts = "paid to the Safe" if args.from_safe else "held as margin"
    token_id = args.token_id or await only_token(app, args.user_address, where)
    if args.all:
        step = TransferStep(kind="withdraw", token_id=token_id, all=True)
    else:
        step = await args.step(app, "withdraw", token_id)
    step = step.model_copy(update={"from_safe": args.from_safe, "owner": args.user_address})
    return await to_wallet(app, args, await step.sized(app.profile), Transfer)


class CancelWithdraw(Write):
    token_id: TokenId | None = Field(None, description=THE_ONLY_ONE)
    force: bool = Field(False, description="Even if none is seen pending")
    user_address: UserAddress = None


@tool("wallet", Effect.ASKS_WALLET, example={"tokenId": 2})
async def cancel_withdraw(app: App, args: CancelWithdraw) -> Transfer:
    """Put a withdrawal that is in its cooldown back into cross margin. Returns a link."""
    token_id = args.token_id or await only_token(app, args.user_address, "being withdrawn")
    step = TransferStep(
        kind="cancel_withdraw", token_id=token_id, force=args.force, owner=args.user_address
    )
    return await to_wallet(app, args, step, Transfer)


@tool("wallet", Effect.ASKS_WALLET, example={"tokenId": 3, "humanAmount": 5})
async def vault_pay_treasury(app: App, args: Payment) -> Transfer:
    """Top up the gas balance from the owner's wallet, for good. Returns a link.

    pay_gas does it from margin, with no link.
    """
    if identity := app.profile.keystore.identity():
        refuse_barred(identity, [GasTopUp])
    step = await args.step(app, "vault_pay_treasury", args.token_id)
    return await to_wallet(app, args, step, Transfer)
