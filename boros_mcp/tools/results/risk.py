"""The result of assess_risk."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Annotated, Literal

from boros_mcp.portfolio.amm_shares import Vault
from boros_mcp.portfolio.attention import needs_attention
from boros_mcp.portfolio.picture import Picture
from boros_mcp.portfolio.positions import Portfolio
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import (
    DAY,
    POINT,
    WAD,
    Rate,
    about,
    amount_text,
    health_number,
    percent_text,
    rate_text,
)
from boros_mcp.strategies.account_risk import AccountRisk, PositionRisk, StressTest
from boros_mcp.strategies.stress import Scenario
from boros_mcp.tools import charts
from boros_mcp.tools.framework.paging import leading
from boros_mcp.tools.framework.results import (
    Amount,
    Estimate,
    Health,
    IfGiven,
    OrUnknown,
    Part,
    Ratio,
    RoughApr,
    SideWord,
    as_number,
)
from boros_mcp.tools.results.answers import Answer, days
from boros_mcp.tools.results.standing import Standing, standing

_TABLE_POINTS = (-10, -5, -2, 2, 5, 10)
_CHART_STEPS = 60


class InScenario(Part):
    lowest_health: Health
    equity_after: Estimate
    top_up: Amount
    size_cut_fraction: Ratio | None


class PositionAtRisk(Part):
    market_id: int
    symbol: str | None
    is_spread_market: bool | None
    side: SideWord
    size: Amount
    mark_apr: RoughApr
    floating_apr: RoughApr | None
    per_point: Estimate
    next_settlement_carry: OrUnknown[Estimate]
    daily_carry: OrUnknown[Estimate]
    liquidation_apr: RoughApr | None
    other_liquidation_apr: RoughApr | None = None
    distance_points: Ratio | None = None
    distance_in_daily_ranges: IfGiven[Annotated[Decimal, *as_number(1)]] = None
    liquidation_penalty: Estimate | None = None


class AfterMove(Part):
    move_points: int
    health: Health | None
    equity: Estimate


class AccountAtRisk(Part):
    account: str
    collateral: str
    health: Health | None
    health_if_filled: Health | None = None
    equity: Estimate
    maintenance_margin: Estimate
    days_to_liquidation: float | Literal["unknown"] | None  # None is never.
    top_up_now: Amount
    scenario: InScenario
    positions: tuple[PositionAtRisk, ...]
    stress: tuple[AfterMove, ...]


class VaultAfterMove(Part):
    move_points: int
    value: Estimate


class VaultAtRisk(Part):
    market_id: int
    collateral: str
    value: Estimate
    value_in_scenario: Estimate
    stress: tuple[VaultAfterMove, ...]


class RiskAssessment(Standing, Answer):
    worst_health: Health | None
    worst_health_if_filled: Health | None = None
    rescue_blockers: tuple[str, ...] = ()
    items: tuple[AccountAtRisk, ...]
    vault_stress: tuple[VaultAtRisk, ...] = ()


async def risk_assessment(
    test: StressTest, scenario: Scenario, vaults: Sequence[Vault], *, chart: bool
) -> RiskAssessment:
    now = test.portfolio
    beyond = _beyond_positions(now) + _vaults_in_words(vaults, scenario, now)
    shared = standing(now) | {
        "as_of": now.held.head.time,
        "worst_health_if_filled": now.lowest_health_if_filled,
        "vault_stress": [_vault_row(vault, scenario, now) for vault in vaults if vault.held],
    }
    if not (accounts := test.accounts):
        nothing = "No account holds a live position" + (
            " yet." if now.if_filled else ", so nothing can be liquidated."
        )
        return RiskAssessment.of(decision=nothing + beyond, worst_health=None, items=(), **shared)
    worst = accounts[0]
    if chart:
        await charts.attach("stress", _stress_curve(accounts, worst.scenario))
    rows = leading([_account_row(account, now) for account in accounts], len(accounts))
    held = [position.held for account in accounts for position in account.positions]
    unknown = sorted({each.market.market_id for each in held if each.funding is None})
    return RiskAssessment.of(
        **shared,
        decision=_decision(accounts, rows[0].positions) + beyond,
        worst_health=worst.state.health or 0,
        rescue_blockers=_rescue_blockers(now.picture),
        items=rows,
        assumptions=[
            "Health is equity over maintenance margin; Boros's app shows 1 - 1/health instead. "
            "Each account stands alone.",
            f"Scenario: {_in_words(worst.scenario)}. topUp and sizeCutFraction are two ways to "
            f"keep health at {amount_text(worst.target)} through it; the cut is priced at the "
            "mark.",
            "liquidationApr moves one mark and holds the others. The stress rows move all marks "
            "together, at once.",
            not all(each.is_outright for each in held)
            and "A spread, or a market of unknown kind, does not follow the others. It takes each "
            "move, and the scenario's funding, with the sign that hurts its position.",
            "Carry is funding less the mark, before settlement fees. daysToLiquidation keeps "
            "marks and funding as now; null is never.",
            now.if_filled
            and "Resting orders are left out, except in the figures named ifFilled. Boros may "
            "cancel them before it liquidates.",
        ],
        gaps=[
            unknown
            and f"Boros's API gave no funding rate for markets {unknown}, so only the rate move "
            "is applied to them.",
            len(rows) < len(accounts) and f"The {len(accounts) - len(rows)} safest are left out.",
        ],
    )


def _rescue_blockers(picture: Picture) -> Iterator[str]:
    if picture.gas is None:
        yield "The gas balance is unknown. Without Boros's API, only emergency_exit closes."
    blocking = ("low_gas", "agent_ending", "agent_ended")
    yield from (each.text for each in needs_attention(picture) if each.kind in blocking)


def _beyond_positions(now: Portfolio) -> str:
    """What can lose money although it is no position today."""
    words = ""
    if (first := next(iter(now.if_filled), None)) and first.health is not None:
        words = f" If resting orders fill, health can be {health_number(first.health)}"
        rate, where = first.liquidation_apr, f"market {first.market_id}"
        words += "." if rate is None else f", with liquidation at {rate_text(rate)} in {where}."
    if now.held.amms:
        words += " What is in vaults moves with their rates, and is no margin for any position."
    return words


def _vault_change(vault: Vault, scenario: Scenario) -> int:
    moves = (scenario.move, -scenario.move) if scenario.adverse else (scenario.move,)
    return min(vault.change_after(move, scenario.funding, scenario.seconds) for move in moves)


def _vault_row(vault: Vault, scenario: Scenario, now: Portfolio) -> VaultAtRisk:
    value = vault.total_value * vault.held // vault.total_lp
    return VaultAtRisk.of(
        market_id=vault.market.market_id,
        collateral=now.token(vault.market.token_id),
        value=value,
        value_in_scenario=value + _vault_change(vault, scenario),
        stress=[
            VaultAfterMove.of(move_points=points, value=value + vault.change_after(points * POINT))
            for points in _TABLE_POINTS
        ],
    )


def _vaults_in_words(vaults: Sequence[Vault], scenario: Scenario, now: Portfolio) -> str:
    if not (held := [vault for vault in vaults if vault.held]):
        return " Vaults are left out of this test." * bool(now.held.amms)
    worst = min(held, key=lambda v: _vault_change(v, scenario) / max(1, v.held * v.lp_price))
    change, market = _vault_change(worst, scenario), worst.market
    return (
        f" The scenario {'costs' if change < 0 else 'gains'} the holding in the vault of "
        f"market {market.market_id} {about(abs(change), now.token(market.token_id))}."
    )


def _name(account: AccountRisk) -> str:
    acc = account.state.acc
    return f"{account.collateral} {'cross' if acc.is_cross else f'isolated #{acc.market_id}'}"


def _account_row(account: AccountRisk, now: Portfolio) -> AccountAtRisk:
    projection, scenario = account.projection, account.scenario
    equity, cut = projection.after(scenario).equity, projection.size_cut(scenario, account.target)
    seconds = projection.seconds_to_liquidation(Scenario())
    is_known = all(held.funding for held in projection.positions)
    stressed = {n: projection.after(Scenario(Rate(n * POINT))) for n in _TABLE_POINTS}
    return AccountAtRisk.of(
        account,
        account.state,
        account=_name(account),
        health_if_filled=now.health_if_filled(account.state),
        days_to_liquidation=(seconds and days(seconds)) if is_known else "unknown",
        scenario=InScenario.of(account, equity_after=equity, size_cut_fraction=cut),
        positions=map(_position_row, account.positions),
        stress=[AfterMove.of(after, move_points=points) for points, after in stressed.items()],
    )


def _position_row(position: PositionRisk) -> PositionAtRisk:
    market, size, funding, _ = held = position.held
    return PositionAtRisk.of(
        position,
        position.liquidation,
        market_id=market.market_id,
        side=Side.of(size),
        size=abs(size),
        mark_apr=market.mark,
        floating_apr=funding and funding.rate,
        per_point=held.sensitivity,
        next_settlement_carry=funding and held.carry(funding.period),
        daily_carry=held.carry(DAY),
        liquidation_apr=position.liquidation and position.liquidation.liquidation_apr,
    )


def _in_words(scenario: Scenario) -> str:
    points = amount_text(abs(scenario.move) * 100)
    way = "against its position" if scenario.adverse else "down" if scenario.move < 0 else "up"
    return f"each mark moves {points} points {way}, then {_funding_in_words(scenario)}"


def _funding_in_words(scenario: Scenario) -> str:
    rate = "as now" if scenario.funding is None else f"at {percent_text(scenario.funding)}"
    return f"{days(scenario.seconds):g} days of funding {rate}"


def _nearest_liquidation(positions: Sequence[PositionAtRisk]) -> str:
    if not (exposed := [row for row in positions if row.liquidation_apr is not None]):
        return ", and no one mark in reach can liquidate it."
    row = min(exposed, key=lambda row: row.distance_points or 0)
    return (
        f", and is liquidated if market {row.market_id}'s mark moves "
        f"{row.distance_points:.2f} points, to {row.liquidation_apr:.2%}."
    )


def _decision(accounts: Sequence[AccountRisk], weakest_positions: Sequence[PositionAtRisk]) -> str:
    health, target = accounts[0].state.health or 0, amount_text(accounts[0].target)
    now = f"The weakest account, {_name(accounts[0])}, has health {health_number(health)}"
    now += (
        " and can be liquidated now." if health < WAD else _nearest_liquidation(weakest_positions)
    )
    if not (short := [account for account in accounts if account.top_up]):
        return f"{now} Every account stays above {target} in the scenario."
    weakest = min(short, key=lambda account: account.lowest_health)
    lowest = weakest.lowest_health
    fate = "is liquidated" if lowest < WAD else "survives"
    way = "deposit" if weakest.state.acc.is_cross else "cash_transfer"
    return (
        f"{now} In the scenario, {_name(weakest)} falls to health {health_number(lowest)} and "
        f"{fate}: add {amount_text(weakest.top_up)} {weakest.collateral} with {way} to "
        f"keep {target}." + (f" {len(short) - 1} more need a top-up." if len(short) > 1 else "")
    )


def _stress_curve(accounts: Sequence[AccountRisk], scenario: Scenario) -> charts.Chart:
    reach = max(abs(scenario.move) * 3 // 2, 10 * POINT)
    moves = [reach * step // _CHART_STEPS for step in range(-_CHART_STEPS, _CHART_STEPS + 1)]

    def curve(account: AccountRisk, seconds: int) -> list[charts.Point]:
        tried = (Scenario(Rate(move), False, scenario.funding, seconds) for move in moves)
        healths = ((each.move, account.projection.after(each).health) for each in tried)
        return [(move / POINT, health / WAD) for move, health in healths if health is not None]

    ceiling = max(3, 2 * (accounts[0].state.health or 0) / WAD)
    drawn = [each for each in accounts if min(y for _, y in curve(each, 0)) < ceiling][:4]
    series = []
    for account, colour in zip(drawn, charts.COLOURS, strict=False):
        series.append(charts.Series(_name(account), curve(account, 0), "line", colour))
        series.append(charts.Series("", curve(account, scenario.seconds), "dashed", colour))
    safer = f". Not drawn: {len(accounts) - len(drawn)} safer" if len(drawn) < len(accounts) else ""
    return charts.Chart(
        f"Health under a rate move{f': {_name(accounts[0])}' if len(drawn) == 1 else ''}",
        series,
        "Move of every mark, in points of APR",
        "Health (equity / maintenance margin)",
        "number",
        note=f"Solid: at once. Dashed: after {_funding_in_words(scenario)}{safer}",
        x_marks={"now": 0},
        y_marks={"liquidation": 1},
        y_range=(0, ceiling),
    )
