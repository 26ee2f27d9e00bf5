from hypothesis import given, settings
from hypothesis import strategies as st

from boros_mcp.protocol.units import DAY, WAD
from boros_mcp.strategies.stress import Funding, Projection, Scenario, StressedPosition
from tests.support import reference
from tests.support.reference import SETTLE_FEE, wad

PERIOD = 8 * 3600
rates = st.integers(-300, 600).map(lambda thousandths: thousandths / 1000)
sizes = st.integers(-500, 500).filter(bool)
seeded = settings(derandomize=True, max_examples=100, deadline=None)


@st.composite
def portfolios(draw):
    exposures = [
        StressedPosition(
            reference.market(draw(rates), draw(st.integers(1, 30)), market_id=market_id),
            wad(draw(sizes)),
            Funding(wad(draw(rates)), SETTLE_FEE, PERIOD),
        )
        for market_id in range(draw(st.integers(1, 3)))
    ]
    empty = Projection(0, exposures, 0).after(Scenario())
    return Projection(empty.shortfall(draw(st.integers(WAD, 4 * WAD))), exposures, 0)


def every_settlement(portfolio, scenario):
    times = range(0, scenario.seconds + 1, PERIOD)
    return {time: portfolio.after(scenario._replace(seconds=time)) for time in times}


@seeded
@given(portfolios())
def test_time_to_liquidation_is_the_first_unhealthy_settlement(portfolio):
    standings = every_settlement(portfolio, Scenario(seconds=30 * DAY)).items()
    first = next((time for time, s in standings if s.margin and s.equity < s.margin), None)
    assert portfolio.seconds_to_liquidation(Scenario()) == first


@seeded
@given(portfolios(), rates, rates, st.integers(0, 30))
def test_either_remedy_just_keeps_the_target_throughout(portfolio, move, funding, days):
    scenario, target = Scenario(wad(move) // 4, False, wad(funding), days * DAY), wad(1.5)

    def worst_shortfall(changed):
        return max(s.shortfall(target) for s in every_settlement(changed, scenario).values())

    top_up, cut = portfolio.top_up(scenario, target), portfolio.size_cut(scenario, target)
    if not top_up:
        assert worst_shortfall(portfolio) <= 100
        return
    cash, kept = portfolio.cash, []
    for exposure in portfolio.positions:
        market, closed = exposure.market, exposure.size * cut // WAD
        cash += market.value(closed, market.mark) - market.fee(closed, market.config.taker_fee)
        kept.append(exposure._replace(size=exposure.size - closed))
    assert abs(worst_shortfall(Projection(portfolio.cash + top_up, portfolio.positions, 0))) < 100
    assert abs(worst_shortfall(Projection(cash, kept, 0))) < 10**6
