"""How near each margin account is to liquidation, and what would put that right."""

from typing import Annotated

from pydantic import Field

from boros_mcp.portfolio.amm_shares import Vault, read_vaults
from boros_mcp.protocol.ids import AMM_ACCOUNT, MAIN_ACCOUNT
from boros_mcp.protocol.units import DAY, WAD
from boros_mcp.strategies.account_risk import stress_test
from boros_mcp.strategies.stress import USUAL_MOVE, Scenario
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.paging import up_to
from boros_mcp.tools.framework.params import AccountId, Multiple, Params, Rate, UserAddress
from boros_mcp.tools.results.risk import RiskAssessment, risk_assessment
from boros_mcp.venue.api.directory import LIVE_SECONDS
from boros_mcp.venue.best_effort import or_warning
from boros_mcp.wiring import App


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


@tool("analysis", core=True, public=True, example={"rateMove": 0.05, "fundingApr": 0.4})
async def assess_risk(app: App, args: AssessRisk) -> RiskAssessment:
    """How close each margin account is to liquidation, a stress test, and how much to add.

    Worst account first: health (liquidated below 1), liquidation rates, days that current
    funding allows, health after rate moves, and the top-up or size cut for a scenario.
    """
    move = USUAL_MOVE if args.rate_move is None else args.rate_move
    scenario = Scenario(move, args.rate_move is None, args.funding_apr, round(args.days * DAY))
    target = args.target_health or WAD * 3 // 2
    owner = app.owner(args.user_address)
    picture = app.pictures.read(owner, args.account_id)
    test = await stress_test(app.venue, picture, scenario, target)
    held = [market_id for market_id, share in test.portfolio.held.amms.items() if share.lp]
    vaults = await or_warning(_vaults(app, owner, held), "The vaults' curves") if held else None
    return await risk_assessment(test, scenario, vaults or (), chart=args.chart)


async def _vaults(app: App, owner: str, market_ids: list[int]) -> list[Vault]:
    listed = await app.venue.directory.by_ids(market_ids, LIVE_SECONDS)
    listings = [each for each in listed.values() if each.amm_address]
    return await read_vaults(app.venue.chain, listings, owner, AMM_ACCOUNT)
