"""assess_risk: how near each margin account is to liquidation, and what would mend it."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from boros_mcp.protocol import margin
from boros_mcp.protocol.ids import MAIN_ACCOUNT, Side
from boros_mcp.protocol.state import AccountState
from boros_mcp.protocol.ticks import tick_to_rate
from boros_mcp.protocol.units import (
    DAY,
    POINT,
    WAD,
    amount_text,
    health_number,
    percent_text,
    time_text,
)
from boros_mcp.strategies import stress
from boros_mcp.strategies.markets import reported, scaled
from boros_mcp.strategies.stress import Exposure, Funding, Portfolio, Scenario
from boros_mcp.tools import charts
from boros_mcp.tools.framework.definition import Data, tool
from boros_mcp.tools.framework.paging import fitting, up_to
from boros_mcp.tools.framework.params import AccountId, Params, Rate, UserAddress
from boros_mcp.tools.jobs import answers
from boros_mcp.tools.jobs.answers import amount, apr, ratio
from boros_mcp.tools.jobs.bounded import Multiple
from boros_mcp.venue.api.directory import LIVE_SECONDS, Listing
from boros_mcp.venue.api.indexer import gas_balance
from boros_mcp.venue.api.kinds import Kind, Outright, Unknown, kind_of_symbol
from boros_mcp.venue.best_effort import if_available
from boros_mcp.venue.holdings import Holdings
from boros_mcp.wiring import App

_DEFAULT_MOVE = 5 * POINT
_TABLE_POINTS = (-10, -5, -2, 2, 5, 10)
_CHART_STEPS = 60
_LOW_GAS_USD = WAD
_EXPIRY_NOTICE = 3 * DAY


class AssessRisk(Params):
    user_address: UserAddress = None
    account_id: AccountId = MAIN_ACCOUNT
    rate_move: Rate | None = Field(
        None, description="Added to every mark: 0.05 is up 5 points. Default: 5 against each"
    )
    funding_apr: Rate | None = Field(None, description="Funding in the scenario. Default: as now")
    days: Annotated[float, up_to(365, 0)] = Field(3, description="How long the scenario lasts")
    target_health: Multiple | None = Field(None, description="For topUp; default 1.5")
    chart: bool = Field(False, description="Picture of health against the rate")


@dataclass(frozen=True)
class _Account:
    state: AccountState
    portfolio: Portfolio
    collateral: str

    @property
    def name(self) -> str:
        acc = self.state.acc
        return f"{self.collateral} {'cross' if acc.is_cross else f'isolated #{acc.market_id}'}"


@tool("analysis", core=True, public=True, example={"rateMove": 0.05, "fundingApr": 0.4})
async def assess_risk(app: App, args: AssessRisk) -> Data:
    """How close each margin account is to liquidation, a stress test, and how much to add.

    Worst account first: health (liquidated below 1), liquidation rates, days that current
    funding allows, health after rate moves, and the top-up or size cut for a scenario.
    """
    owner = app.owner(args.user_address)
    (held, listings), blockers = await asyncio.gather(
        _read(app, owner, args.account_id), _rescue_blockers(app, owner)
    )
    accounts = sorted(_accounts(held, listings), key=lambda account: account.state.health or 0)
    move = _DEFAULT_MOVE if args.rate_move is None else args.rate_move
    scenario = Scenario(move, args.rate_move is None, args.funding_apr, round(args.days * DAY))
    target = args.target_health or WAD * 3 // 2
    if not accounts:
        nothing = "No account holds a live position, so nothing can be liquidated."
        return answers.answer(nothing, {"worstHealth": None, "items": []}, (), (), held.head.time)
    if args.chart:
        await charts.attach("stress", _stress_curve(accounts, scenario))
    rows = fitting([_account_row(each, held, listings, scenario, target) for each in accounts])
    exposures = [e for account in accounts for e in account.portfolio.exposures]
    unknown = sorted({e.market.market_id for e in exposures if e.funding is None})
    resting = any(position.orders for _, position in held.entered())
    return answers.answer(
        _decision(accounts, rows[0]["positions"], scenario, target),
        {
            "worstHealth": health_number(accounts[0].state.health or 0),
            **({"rescueBlockers": blockers} if blockers else {}),
            "items": rows,
        },
        [
            "Health is equity over maintenance margin; Boros's app shows 1 - 1/health instead. "
            "Each account stands alone.",
            f"Scenario: {_in_words(scenario)}. topUp and sizeCutFraction are two ways to keep "
            f"health at {amount_text(target)} through it; the cut is priced at the mark.",
            "liquidationApr moves one mark and holds the others. The stress rows move all marks "
            "together, at once.",
            not all(exposure.is_outright for exposure in exposures)
            and "A spread, or a market of unknown kind, does not follow the others. It takes each "
            "move, and the scenario's funding, with the sign that hurts its position.",
            "Carry is funding less the mark, before settlement fees. daysToLiquidation keeps "
            "marks and funding as now; null is never.",
            resting and "Resting orders are left out. Boros may cancel them before it liquidates.",
        ],
        [
            unknown
            and f"Boros's API gave no funding rate for markets {unknown}, so only the rate move "
            "is applied to them.",
            len(rows) < len(accounts) and f"The {len(accounts) - len(rows)} safest are left out.",
        ],
        held.head.time,
    )


async def _read(app: App, owner: str, account_id: int) -> tuple[Holdings, dict[int, Listing]]:
    """The chain alone gives health and liquidation rates, so the API may fail."""
    held = await app.venue.holdings.read(owner, account_id)
    return held, await if_available(app.venue.directory.by_ids(held.markets, LIVE_SECONDS)) or {}


async def _rescue_blockers(app: App, owner: str) -> list[str]:
    async def gas() -> str | None:
        if (balance := scaled(await if_available(gas_balance(app.venue.api, owner)))) is None:
            return "The gas balance is unknown. Without Boros's API, only emergency_exit closes."
        low = f"The gas balance is ${answers.dollars(balance)}. Top it up with pay_gas."
        return low if balance < _LOW_GAS_USD else None

    async def agent() -> str | None:
        identity = None if app.public else app.profile.keystore.identity()
        if identity is None or identity.owner != owner:
            return None
        call = app.venue.chain.contracts.agent_expiry(owner, identity.agent)
        read = await app.venue.chain.snapshot(extra=[call])
        if (expiry := read.extra[0]) > read.head.time + _EXPIRY_NOTICE:
            return None
        when = f"ends at {time_text(expiry)}" if expiry > read.head.time else "has ended"
        return f"The agent's approval {when}. Renew it with setup_agent."

    return [found for found in await asyncio.gather(gas(), agent()) if found]


def _kind(held: Holdings, market_id: int, listing: Listing | None) -> Kind:
    name = held.names.get(market_id)
    return listing.kind if listing else kind_of_symbol(name.symbol) if name else Unknown()


def _accounts(held: Holdings, listings: dict[int, Listing]) -> Iterator[_Account]:
    def funding(market_id: int) -> Funding | None:
        listing = listings.get(market_id)
        if listing is None or (rate := reported(listing, "floatingApr")) is None:
            return None
        return Funding(rate, listing.settle_fee_rate, max(listing.period, 1))

    for acc, state in held.accounts.items():
        exposures = [
            Exposure(
                margin.as_charged(held.markets[i], position),
                position.size,
                funding(i),
                isinstance(_kind(held, i, listings.get(i)), Outright),
            )
            for i, position in state.positions.items()
            if position.maintenance_margin
        ]
        if exposures:
            symbol = held.token_symbols.get(acc.token_id, f"token {acc.token_id}")
            yield _Account(state, Portfolio(state.cash, exposures, held.head.time), symbol)


def _top_up(account: _Account, scenario: Scenario, target: int) -> str:
    return amount_text(stress.depositable(account.portfolio.top_up(scenario, target)))


def _lowest_health(account: _Account, scenario: Scenario) -> int:
    return min(s.health for s in account.portfolio.path(scenario) if s.health is not None)


def _account_row(
    account: _Account, held: Holdings, listings: dict[int, Listing], scenario: Scenario, target: int
) -> Data:
    state, portfolio = account.state, account.portfolio
    seconds = portfolio.seconds_to_liquidation(Scenario())
    lifetime: float | str | None = None if seconds is None else answers.days(seconds)
    if any(exposure.funding is None for exposure in portfolio.exposures):
        lifetime = answers.UNKNOWN
    stressed = {points: portfolio.after(Scenario(points * POINT)) for points in _TABLE_POINTS}
    return {
        "account": account.name,
        "collateral": account.collateral,
        "health": health_number(state.health),
        "equity": amount(state.equity),
        "maintenanceMargin": amount(state.maintenance_margin),
        "daysToLiquidation": lifetime,
        "topUpNow": _top_up(account, Scenario(), target),
        "scenario": {
            "lowestHealth": health_number(_lowest_health(account, scenario)),
            "equityAfter": amount(portfolio.after(scenario).equity),
            "topUp": _top_up(account, scenario, target),
            "sizeCutFraction": ratio(portfolio.size_cut(scenario, target)),
        },
        "positions": [
            _position_row(state, exposure, held, listings.get(exposure.market.market_id))
            for exposure in portfolio.exposures
        ],
        "stress": [
            {
                "movePoints": points,
                "health": health_number(after.health),
                "equity": amount(after.equity),
            }
            for points, after in stressed.items()
        ],
    }


def _position_row(
    account: AccountState, exposure: Exposure, held: Holdings, listing: Listing | None
) -> Data:
    market, size, funding, _ = exposure
    name = held.names.get(market.market_id)
    row: Data = {
        "marketId": market.market_id,
        "symbol": name and name.symbol,
        "isSpreadMarket": _kind(held, market.market_id, listing).is_spread,
        "side": Side.of(size).word,
        "size": amount_text(abs(size)),
        "markApr": apr(market.mark),
        "floatingApr": apr(funding.rate if funding else None),
        "perPoint": amount(exposure.sensitivity),
        "nextSettlementCarry": amount(exposure.carry(funding.period) if funding else None),
        "dailyCarry": amount(exposure.carry(DAY)),
        "liquidationApr": None,
    }
    roots = margin.liquidation_rates(account, market)
    if (nearest := roots.nearest(market.mark)) is None:
        return row
    health = min(account.health or 0, WAD)
    distance = abs(nearest - market.mark) if health == WAD else 0
    daily_range = (listing and reported(listing, "dailyVolatility")) or 0
    has_moved = daily_range >= tick_to_rate(1, market.tick_step)
    at_liquidation = replace(market, mark=nearest) if distance else market
    others = [root for root in roots if root not in (None, nearest)]
    return row | {
        "liquidationApr": apr(nearest),
        **({"otherLiquidationApr": apr(others[0])} if others else {}),
        "distancePoints": ratio(distance * 100),
        "distanceInDailyRanges": round(distance / daily_range, 1) if has_moved else None,
        "liquidationPenalty": amount(stress.liquidation_penalty(at_liquidation, size, health)),
    }


def _in_words(scenario: Scenario) -> str:
    points = amount_text(abs(scenario.move) * 100)
    way = "against its position" if scenario.adverse else "down" if scenario.move < 0 else "up"
    return f"each mark moves {points} points {way}, then {_funding_in_words(scenario)}"


def _funding_in_words(scenario: Scenario) -> str:
    rate = "as now" if scenario.funding is None else f"at {percent_text(scenario.funding)}"
    return f"{answers.days(scenario.seconds):g} days of funding {rate}"


def _nearest_liquidation(positions: Sequence[Data]) -> str:
    if not (exposed := [row for row in positions if row["liquidationApr"] is not None]):
        return ", and no one mark can liquidate it."
    row = min(exposed, key=lambda row: row["distancePoints"])
    return (
        f", and is liquidated if market {row['marketId']}'s mark moves "
        f"{row['distancePoints']:.2f} points, to {row['liquidationApr']:.2%}."
    )


def _decision(
    accounts: Sequence[_Account], weakest_positions: Sequence[Data], scenario: Scenario, target: int
) -> str:
    worst = accounts[0]
    health = worst.state.health or 0
    now = f"The weakest account, {worst.name}, has health {health_number(health)}"
    now += (
        " and can be liquidated now." if health < WAD else _nearest_liquidation(weakest_positions)
    )
    if not (short := [each for each in accounts if each.portfolio.top_up(scenario, target)]):
        return f"{now} Every account stays above {amount_text(target)} in the scenario."
    weakest = min(short, key=lambda account: _lowest_health(account, scenario))
    lowest = _lowest_health(weakest, scenario)
    fate = "is liquidated" if lowest < WAD else "survives"
    way = "deposit" if weakest.state.acc.is_cross else "cash_transfer"
    return (
        f"{now} In the scenario, {weakest.name} falls to health {health_number(lowest)} and "
        f"{fate}: add {_top_up(weakest, scenario, target)} {weakest.collateral} with {way} to "
        f"keep {amount_text(target)}."
        + (f" {len(short) - 1} more need a top-up." if len(short) > 1 else "")
    )


def _stress_curve(accounts: Sequence[_Account], scenario: Scenario) -> charts.Chart:
    reach = max(abs(scenario.move) * 3 // 2, 10 * POINT)
    moves = [reach * step // _CHART_STEPS for step in range(-_CHART_STEPS, _CHART_STEPS + 1)]

    def curve(account: _Account, seconds: int) -> list[charts.Point]:
        tried = (Scenario(move, False, scenario.funding, seconds) for move in moves)
        healths = ((each.move, account.portfolio.after(each).health) for each in tried)
        return [(move / POINT, health / WAD) for move, health in healths if health is not None]

    ceiling = max(3, 2 * (accounts[0].state.health or 0) / WAD)
    drawn = [each for each in accounts if min(y for _, y in curve(each, 0)) < ceiling][:4]
    series = []
    for account, colour in zip(drawn, charts.COLOURS, strict=False):
        series.append(charts.Series(account.name, curve(account, 0), "line", colour))
        series.append(charts.Series("", curve(account, scenario.seconds), "dashed", colour))
    safer = f". Not drawn: {len(accounts) - len(drawn)} safer" if len(drawn) < len(accounts) else ""
    return charts.Chart(
        f"Health under a rate move{f': {accounts[0].name}' if len(drawn) == 1 else ''}",
        series,
        "Move of every mark, in points of APR",
        "Health (equity / maintenance margin)",
        "number",
        note=f"Solid: at once. Dashed: after {_funding_in_words(scenario)}{safer}",
        x_marks={"now": 0},
        y_marks={"liquidation": 1},
        y_range=(0, ceiling),
    )
