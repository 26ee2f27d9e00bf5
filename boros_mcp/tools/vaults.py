"""AMM pools, as a trader and as a provider of liquidity sees them."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field, field_validator

from boros_mcp.notices import warn
from boros_mcp.portfolio.amm_shares import Vault, read_vaults
from boros_mcp.protocol.errors import BorosError, InvalidParams
from boros_mcp.protocol.ids import AMM_ACCOUNT, MAIN_ACCOUNT, ZERO_ADDRESS, pack_account, to_hex
from boros_mcp.protocol.text import clean
from boros_mcp.protocol.units import WAD, amount_text, rate_number, rounded_text, time_text
from boros_mcp.tools.framework.definition import Data, tool
from boros_mcp.tools.framework.listing import Columns, Filter, Include, Row, Sort, arrange
from boros_mcp.tools.framework.paging import ResumeToken, first_row, paged, up_to
from boros_mcp.tools.framework.params import (
    AccountId,
    Address,
    MarketId,
    Params,
    SizeParam,
    UserAddress,
)
from boros_mcp.tools.market_rows import apr, from_api, heading, market_fields, present, units, usd
from boros_mcp.tools.sizing import size_in_yu
from boros_mcp.venue.api.directory import PRICE_SECONDS, Labels, Listing
from boros_mcp.wiring import App

_IDS_PER_REQUEST = 100
_NO_CAP = 2**126
_TIMES = ("maturity", "seedTime", "cutOffTimestamp", "latestFTime", "disabledAt")

State = Mapping[str, Any]


def _no_pool(what: str) -> BorosError:
    return BorosError(
        "AMM_NOT_FOUND", f"{what}.", hint="get_vault_info lists the markets that have one."
    )


async def _pooled(app: App, market_id: int) -> Listing:
    market = await app.venue.directory.market(market_id)
    if not market.amm_id:
        raise _no_pool(f"Market {market_id} has no AMM")
    return market


async def _states(app: App, market_ids: Sequence[int]) -> dict[int, State]:
    if not market_ids:
        return {}
    answer = await app.venue.api.get(
        "amm/states", {"marketIds": market_ids}, cost=min(2, len(market_ids))
    )
    return {state["marketId"]: state for state in answer["results"]}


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
    include: Annotated[Include, AMMS.include]


async def _market_of_pool(app: App, amm_id: int) -> Listing:
    for matured in (False, True):
        for market in await app.venue.directory.markets(matured=matured, max_age=PRICE_SECONDS):
            if market.amm_id == amm_id:
                return market
    raise _no_pool(f"There is no AMM {amm_id}")


@tool("market", public=True, example={"marketId": 3})
@from_api
async def get_amm_info(app: App, args: GetAmmInfo) -> Data:
    """A market's AMM as a trader sees it, by marketId or ammId: its rate, its fee and whether it
    quotes. For providing liquidity, use get_vault_info.
    """
    if args.market_id is not None:
        market = await _pooled(app, args.market_id)
    elif args.amm_id is not None:
        market = await _market_of_pool(app, args.amm_id)
    else:
        raise InvalidParams("marketId", "it or ammId is needed.", hint="Give one of the two.")
    states, labels = await asyncio.gather(
        _states(app, [market.market_id]), app.venue.directory.labels()
    )
    if (pool := states.get(market.market_id)) is None:
        raise _no_pool(f"Boros lists no AMM for market {market.market_id}")
    inner = pool["state"]
    if inner["disabled"] or inner["isCutOffReached"]:
        warn("This AMM no longer trades, so its rate is not a quote. It allows only withdrawals.")
    row = heading(market, labels) | {
        "marketName": market.name,
        "impliedRate": apr(pool["impliedRate"]),
        "impliedRatePercent": f"{pool['impliedRate']:.4%}",
        "feeRate": rate_number(int(pool["feeRate"])),
        "lpApy": apr(pool["lpApy"]),
        "lpPrice": units(pool["lpPrice"] or None),
        "disabledReason": clean(inner.get("disabledReason") or "") or None,
        "state": inner,
    }
    row |= {name: pool[name] for name in ("ammId", "isPositive")}
    row |= {name: inner[name] for name in ("disabled", "isCutOffReached")}
    row |= {name: time_text(int(inner[name])) for name in _TIMES if inner.get(name)}
    row |= {name: rate_number(int(inner[name])) for name in ("minAbsRate", "maxAbsRate")}
    row |= {n: amount_text(int(inner[n])) for n in ("totalFloatAmount", "normFixedAmount")}
    row |= {n: amount_text(int(pool[n])) for n in ("totalLp", "totalValue", "totalSupplyCap")}
    return AMMS.select([present(row)], args.include)[0]


class GetVaultInfo(Params):
    market_id: MarketId | None = None
    deposit: SizeParam | None = Field(None, description="To price going in and out: '$500'")
    user_address: UserAddress = None
    account_id: AccountId = MAIN_ACCOUNT
    full_detail: bool = False
    include_matured: bool = False
    limit: Annotated[int, up_to(_IDS_PER_REQUEST)] = 50
    resume_token: ResumeToken = None


async def _paid_prices(app: App, holder: str, account_ids: Sequence[int]) -> dict[int, float]:
    """What the holder paid for an LP token, by market. Boros does not say which id it files
    that under, so each is tried.
    """
    for account_id in account_ids:
        query = {"account": to_hex(pack_account(holder, account_id))}
        try:
            rows = (await app.venue.api.get("accounts/amm-states", query))["results"]
        except BorosError:
            break
        if rows:
            return {row["marketId"]: row["averageLpPrice"] for row in rows}
    return {}


def _vault_row(vault: Vault, labels: Labels, advertised: State | None, *, detailed: bool) -> Row:
    market, cost = vault.listing, vault.round_trip_cost
    is_capped = vault.supply_cap < _NO_CAP
    lp_apy = advertised["lpApy"] if advertised else None
    row = heading(market, labels) | {
        "tokenId": market.token_id,
        "ammId": market.amm_id,
        "acceptsDeposits": vault.accepts_deposits,
        "lpApy": apr(lp_apy),
        "lpPrice": rounded_text(vault.lp_price),
        "totalValue": rounded_text(vault.value),
        "totalValueUsd": usd(labels, market.token_id, vault.value),
        "filledFraction": rate_number(vault.total_lp * WAD // max(1, vault.supply_cap)),
        "room": rounded_text(vault.room) if is_capped else "unlimited",
        "cutOff": time_text(vault.cut_off),
        "roundTripCostFraction": None if cost is None else rate_number(cost),
    }
    if cost is not None and lp_apy and lp_apy > 0:
        row["daysToRecoverCost"] = round(365 * cost / WAD / lp_apy, 1)
    if detailed:
        low, high = vault.rate_range
        row |= {
            "totalLp": rounded_text(vault.total_lp),
            "totalSupplyCap": rounded_text(vault.supply_cap) if is_capped else None,
            "impliedRate": rate_number(vault.rate),
            "lowestRate": rate_number(low),
            "highestRate": rate_number(high),
            "distanceToEdgeApr": rate_number(min(vault.rate - low, high - vault.rate)),
            "poolPosition": rounded_text(vault.size),
            "valueChangePerPointFraction": rate_number(vault.sensitivity),
            "entranceFee": rounded_text(vault.entrance_fee),
        }
    return present(row)


def _deposit_row(vault: Vault, labels: Labels, amount: int) -> Row:
    back = vault.returned_at_once(amount)
    return {
        "amount": amount_text(amount),
        "fits": vault.accepts_deposits and amount <= vault.room,
        "backToday": None if back is None else rounded_text(back),
        "backTodayUsd": None if back is None else usd(labels, vault.listing.token_id, back),
    }


def _holding_row(vault: Vault, paid_price: float | None) -> Row:
    after_exit = vault.held_value_after_exit
    row: Row = {
        "totalLp": amount_text(vault.held),
        "value": rounded_text(vault.held_value),
        "valueAfterExit": None if after_exit is None else rounded_text(after_exit),
    }
    if not paid_price:
        warn("Boros has no record yet of what a holding cost, so its return is unknown.")
        return row
    paid = round(vault.held * paid_price)
    return row | {
        "averageLpPrice": units(paid_price),
        "paid": rounded_text(paid),
        "pnl": rounded_text(vault.held_value - paid),
        "returnFraction": apr(vault.held_value / max(1, paid) - 1),
        "returnAfterExitFraction": None
        if after_exit is None
        else apr(after_exit / max(1, paid) - 1),
    }


@tool("market", core=True, public=True, example={"marketId": 3})
@from_api
async def get_vault_info(app: App, args: GetVaultInfo) -> Data:
    """AMM vaults, or with marketId one in detail: the advertised lpApy, room, the cost of going
    in and out, and under `user` the holder's real return. Amounts are in the collateral.

    A vault holds a rate position, so principal can fall. For exact amounts and health
    afterwards, preview add_liquidity or remove_liquidity.
    """
    if args.market_id is not None:
        markets = [await _pooled(app, args.market_id)]
    elif args.deposit and args.deposit.unit != "usd":
        raise InvalidParams(
            "deposit", "vaults differ in their token.", hint="Give dollars, or a marketId."
        )
    else:
        listed = await app.venue.directory.markets(
            matured=args.include_matured, max_age=PRICE_SECONDS
        )
        markets = sorted((m for m in listed if m.amm_id), key=lambda m: -m.maturity)
    holder = app.known_owner(args.user_address)
    # The main account's liquidity is held by account 255.
    lp_account = AMM_ACCOUNT if args.account_id == MAIN_ACCOUNT else args.account_id
    first = first_row(args.resume_token) if args.market_id is None else 0
    chosen = markets[first : first + args.limit]
    vaults, states, labels = await asyncio.gather(
        read_vaults(app.venue.chain, chosen, holder, lp_account),
        _states(app, [market.market_id for market in chosen]),
        app.venue.directory.labels(),
    )
    paid = {}
    if holder and any(vault.held for vault in vaults):
        paid = await _paid_prices(app, holder, list(dict.fromkeys([args.account_id, lp_account])))
    detailed, rows = args.full_detail or args.market_id is not None, []
    for vault in vaults:
        market_id = vault.listing.market_id
        rows.append(_vault_row(vault, labels, states.get(market_id), detailed=detailed))
        if args.deposit:
            amount = await size_in_yu(app, market_id, args.deposit)
            rows[-1]["deposit"] = _deposit_row(vault, labels, amount)
        if vault.held:
            rows[-1]["user"] = _holding_row(vault, paid.get(market_id))
        elif holder and args.market_id is not None:
            rows[-1]["user"] = {"totalLp": "0"}
    basis = {
        "basis": "Values are at the mark rate, now. Costs are fees and spread at the best quotes, "
        "so a large amount pays more. "
        "lpApy is Boros's own figure, and no promise. "
        "Returns leave out PENDLE: see get_amm_user_rewards."
    }
    return ({"vault": rows[0]} if args.market_id else paged(rows, first, len(markets))) | basis


REWARDS = Columns(
    shown="marketId marketSymbol isSpreadMarket collateral pendleRewards swapFeeRewards"
)


class GetAmmUserRewards(Params):
    user_address: UserAddress = None
    filter: Annotated[Filter, REWARDS.filter]
    sort: Annotated[Sort | None, REWARDS.sort] = None

    @field_validator("user_address")
    @classmethod
    def _someone(cls, address: Address | None) -> Address | None:
        if address == ZERO_ADDRESS:
            raise ValueError("the zero address is nobody's wallet")
        return address


@tool("market", public=True)
@from_api
async def get_amm_user_rewards(app: App, args: GetAmmUserRewards) -> Data:
    """A wallet's lifetime LP rewards: USD totals, and by market PENDLE and swap fees (in the
    collateral). Claim them in Boros's app.
    """
    user = app.owner(args.user_address)
    answer = await app.venue.api.get("incentives/amm-incentives", {"user": user})
    labels = await app.venue.directory.labels([row["marketId"] for row in answer["perMarket"]])
    rows = [
        market_fields(labels, row["marketId"])
        | {name: units(row["allTimeRewards"][name]) for name in ("pendleRewards", "swapFeeRewards")}
        for row in answer["perMarket"]
    ]
    return {
        "userAddress": user,
        "accruedAmountInUsd": units(answer["accruedAmountInUsd"], 2),
        "unclaimedAmountInUsd": units(answer["unclaimedAmountInUsd"], 2),
        "items": arrange(rows, args.filter, args.sort),
    }
