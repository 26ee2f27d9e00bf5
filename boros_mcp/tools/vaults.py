"""AMMs, as a trader and as a provider of liquidity sees them."""

import asyncio
from typing import Annotated

from pydantic import Field, field_validator

from boros_mcp.portfolio import amms
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.ids import MAIN_ACCOUNT, ZERO_ADDRESS
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.listing import Columns, Filter, Include, Sort, arranged
from boros_mcp.tools.framework.paging import ResumeToken, first_row, leading, page_size, up_to
from boros_mcp.tools.framework.params import (
    AccountId,
    Address,
    MarketId,
    Params,
    SizeParam,
    UserAddress,
)
from boros_mcp.tools.results.markets import heading
from boros_mcp.tools.results.vaults import (
    BASIS,
    ORDER,
    AmmInfo,
    AmmRewards,
    MarketRewards,
    Vault,
    VaultInfo,
)
from boros_mcp.venue.api.directory import PRICE_SECONDS
from boros_mcp.venue.api.incentives import amm_rewards
from boros_mcp.wiring import App

_IDS_PER_REQUEST = 100

AMMS = Columns(
    shown="ammId marketId marketName collateral isPositive feeRate impliedRate disabled "
    "isCutOffReached",
    optional="minAbsRate maxAbsRate cutOffTimestamp totalValue totalLp lpPrice lpApy state",
    unlisted="impliedRatePercent totalFloatAmount normFixedAmount maturity seedTime latestFTime "
    "disabledAt disabledReason totalSupplyCap",
)


class GetAmmInfo(Params):
    market_id: MarketId | None = None
    amm_id: int | None = Field(None, ge=1)
    include: Annotated[Include, *AMMS.include]


@tool("market", public=True, example={"marketId": 3})
async def get_amm_info(app: App, args: GetAmmInfo) -> AmmInfo:
    """A market's AMM as a trader sees it, by marketId or ammId: its rate, its fee and whether it
    quotes. For providing liquidity, use get_vault_info.
    """
    if args.market_id is not None:
        market = await amms.market(app.venue, args.market_id)
    elif args.amm_id is not None:
        market = await amms.market_of(app.venue, args.amm_id)
    else:
        raise InvalidParams("marketId", "it or ammId is needed.", hint="Give one of the two.")
    state, labels = await asyncio.gather(
        amms.state(app.venue, market.market_id), app.venue.directory.labels()
    )
    return AMMS.narrow([AmmInfo.read(state, market, labels)], args.include)[0]


VAULTS = Columns(
    shown="marketId marketSymbol isSpreadMarket collateral tokenId ammId acceptsDeposits lpApy "
    "lpPrice totalValue totalValueUsd filledFraction room cutOff roundTripCostFraction "
    "daysToRecoverCost distanceToEdgeApr lossAtFivePointsFraction dailyCarryFraction deposit user"
)


class GetVaultInfo(Params):
    market_id: MarketId | None = None
    deposit: SizeParam | None = Field(None, description="To price going in and out: '$500'")
    user_address: UserAddress = None
    account_id: AccountId = MAIN_ACCOUNT
    full_detail: bool = False
    include_matured: bool = False
    limit: Annotated[int, up_to(_IDS_PER_REQUEST)] = 50
    resume_token: ResumeToken = None


@tool("market", core=True, public=True, example={"marketId": 3})
async def get_vault_info(app: App, args: GetVaultInfo) -> VaultInfo:
    """AMM vaults, or with marketId one in detail: the advertised lpApy, room, the cost of going
    in and out, and under `user` the holder's real return. Amounts are in the collateral.

    A vault holds a rate position, so principal can fall. For exact amounts and health
    afterwards, preview add_liquidity or remove_liquidity.
    """
    if args.market_id is not None:
        markets = [await amms.market(app.venue, args.market_id, PRICE_SECONDS)]
    elif args.deposit and args.deposit.unit != "usd":
        raise InvalidParams(
            "deposit", "vaults differ in their token.", hint="Give dollars, or a marketId."
        )
    else:
        markets = await amms.markets(app.venue, matured=args.include_matured)
    holder, single = app.known_owner(args.user_address), args.market_id is not None
    first = 0 if single else first_row(args.resume_token)
    chosen = markets[first : first + page_size(args.limit, _IDS_PER_REQUEST)]
    vaults, labels = await asyncio.gather(
        amms.vaults(app.venue, chosen, holder, args.account_id),
        app.venue.directory.labels(market.market_id for market in chosen),
    )
    rows = []
    for vault in vaults:
        deposit = args.deposit and await app.amounts.size(vault.listing.market_id, args.deposit)
        rows.append(Vault.read(vault, labels, deposit, single and holder is not None))
    warnings = [text for vault in vaults for text in vault.warnings]
    if single:
        return VaultInfo.of(vault=rows[0], basis=BASIS, warnings=warnings)
    shown = leading(rows if args.full_detail else VAULTS.narrow(rows), args.limit)
    return VaultInfo.at(shown, first, len(markets), basis=BASIS, order=ORDER, warnings=warnings)


REWARDS = Columns(
    shown="marketId marketSymbol isSpreadMarket collateral pendleRewards swapFeeRewards"
)


class GetAmmUserRewards(Params):
    user_address: UserAddress = None
    filter: Annotated[Filter, *REWARDS.filter]
    sort: Annotated[Sort | None, *REWARDS.sort] = None

    @field_validator("user_address")
    @classmethod
    def _someone(cls, address: Address | None) -> Address | None:
        if address == ZERO_ADDRESS:
            raise ValueError("the zero address is nobody's wallet")
        return address


@tool("market", public=True)
async def get_amm_user_rewards(app: App, args: GetAmmUserRewards) -> AmmRewards:
    """A wallet's lifetime LP rewards: USD totals, and by market PENDLE and swap fees (in the
    collateral). Claim them in Boros's app.
    """
    user = app.owner(args.user_address)
    found = await amm_rewards(app.venue.api, user)
    labels = await app.venue.directory.labels([row.market_id for row in found.per_market])
    rows = (MarketRewards.of(row, **heading(labels, row.market_id)) for row in found.per_market)
    return AmmRewards.of(found, user_address=user, items=arranged(rows, args.filter, args.sort))
