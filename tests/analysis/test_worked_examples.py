"""Figures worked out apart from this code. O1 to O19 are the examples in Boros's documentation.

Where a page's own figure is wrong (O8, O11, O12, O13, O18), the test holds the right one.
"""

from dataclasses import replace

import pytest

from boros_mcp.protocol import margin, payoff
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.state import OpenOrder
from boros_mcp.protocol.ticks import tick_to_rate
from boros_mcp.protocol.units import DAY, WAD, YEAR, rounded_text
from boros_mcp.strategies import arbitrage, stress
from boros_mcp.strategies.arbitrage import OutsideCosts
from boros_mcp.strategies.coins import Contract
from boros_mcp.strategies.hedge import carry
from boros_mcp.strategies.hedge.position import Hedge, Perp
from boros_mcp.strategies.roll import Roll
from boros_mcp.strategies.stress import Funding, Projection, Scenario, StressedPosition
from tests.support import reference
from tests.support.reference import SETTLE_FEE, TAKER_FEE, wad

HOUR = 3600
FEES = (TAKER_FEE, SETTLE_FEE)
ETH = Contract("ETH", None)


def reads(raw, figure):
    """Whether a value rounds to the figure, at the figure's own number of decimals."""
    assert rounded_text(raw, len(figure.partition(".")[2])) == rounded_text(wad(figure), 18)
    return True


def hedge_of(coins, market):
    return Hedge(market, Perp("Binance", ETH, wad(coins)).size_in(market), ())


def test_o1_taker_fee():
    assert reads(reference.market(days=90).fee(wad(100), TAKER_FEE), "0.01232877")


def test_o2_settlement_fee():
    held = StressedPosition(reference.market(mark=0), wad(50), Funding(0, wad(0.002), 8 * HOUR))
    assert reads(Projection(0, [held], 0).after(Scenario(seconds=8 * HOUR)).equity, "-0.0000913242")


@pytest.mark.parametrize(("size", "payment"), [(100, "0.01"), (-100, "-0.01")])
def test_o3_settlement(size, payment):
    held = StressedPosition(reference.market(mark=0), wad(size), Funding(wad(0.1095), 0, 8 * HOUR))
    assert Projection(0, [held], 0).after(Scenario(seconds=8 * HOUR)).equity == wad(payment)


def test_o4_ticks():
    rate = wad("0.010049914580074618")
    assert [tick_to_rate(tick, 2) for tick in (0, 100, -100)] == [0, rate, -rate]


@pytest.mark.parametrize(
    ("side", "size", "rate", "weight"),
    [(Side.LONG, 500, 0.045, 72.5), (Side.SHORT, 600, 0.055, 50), (Side.SHORT, 2500, 0.06, 100)],
    ids=["O5", "O6", "O7"],
)
def test_only_the_worse_side_needs_margin(side, size, rate, weight):
    order = OpenOrder(side << 56, wad(size), wad(rate))
    market = reference.market(mark=0.05, floor=0)
    assert margin.order_weight(market, wad(1000), [order]) == wad(weight)


LITE_PAPER = reference.market(
    mark=0.12,
    days=182.5,
    floor=0.1,
    kIM=wad(0.5),
    kMM=wad(0.25),
    takerFee=0,
    liqSettings={"base": wad(0.1), "slope": wad(0.8)},
)
A_MONTH_ON = replace(LITE_PAPER, mark=wad(0.05), settled_at=YEAR // 12)


def lite_paper_after_a_month():
    held = StressedPosition(LITE_PAPER, wad(10), Funding(wad(0.1), 0, HOUR))
    return Projection(wad(-0.2), [held], 0).after(Scenario(wad(-0.07), seconds=YEAR // 12))


def test_o8_a_position_has_value_but_no_profit_when_opened():
    account = reference.after_taking(0.4, LITE_PAPER, 10)
    assert (account.cash, account.position(1).value) == (wad(-0.2), wad(0.6))
    assert account.equity == wad(0.4)
    assert (account.initial_margin, account.maintenance_margin) == (wad(0.3), wad(0.15))
    assert reads(account.health, "2.6667")


def test_o9_a_month_later():
    standing, value = lite_paper_after_a_month(), A_MONTH_ON.value(wad(10), wad(0.05))
    assert reads(value, "0.208333")
    assert reads(standing.equity - value, "-0.116667")
    assert reads(standing.equity, "0.091667")
    assert reads(standing.margin, "0.104167")
    assert reads(standing.health, "0.880000")


def test_o10_liquidation():
    standing = lite_paper_after_a_month()
    penalty = stress.liquidation_penalty(A_MONTH_ON, wad(10), standing.health)
    assert reads(penalty * WAD // standing.margin, "0.196000")
    assert reads(penalty, "0.020417")
    assert reads(standing.equity - penalty, "0.071250")
    assert reads(wad(10) - A_MONTH_ON.value(wad(10), wad(0.05)) + penalty, "9.812083")


def test_o11_sensitivity():
    assert reads(
        StressedPosition(reference.market(days=17), wad(250), None).sensitivity, "0.116438"
    )


def test_o12_liquidation_comes_before_the_balance_is_gone():
    market, size = reference.market(days=73, takerFee=0), wad(100_000)
    account = reference.after_taking(1000, market, 100_000)
    held = StressedPosition(market, size, None)
    assert held.sensitivity == wad(200)
    assert Projection(account.cash, [held], 0).after(Scenario(wad(-0.05))).equity == 0
    assert 0 < market.mark - margin.liquidation_rate(account, market) < wad(0.05)


@pytest.mark.parametrize(
    ("size", "rate", "days", "mark", "sensitivity", "profit"),
    [
        (1000, 0.03, 60, 0.05, "1.643836", "3.287671"),
        (100, 0.0383, 150.745, 0.08, "0.413", "1.72221"),
    ],
    ids=["O13", "O14"],
)
def test_profit_from_a_move_of_the_mark(size, rate, days, mark, sensitivity, profit):
    market = reference.market(rate, days, takerFee=0)
    held = StressedPosition(market, wad(size), None)
    opened = Projection(reference.after_taking(0, market, size).cash, [held], 0)
    assert reads(held.sensitivity, sensitivity)
    assert reads(opened.after(Scenario(wad(mark) - wad(rate))).equity, profit)


def test_o15_hourly_carry():
    held = StressedPosition(reference.market(0.0383), wad(100), Funding(wad(0.08), 0, HOUR))
    assert reads(held.carry(HOUR), "0.000476027")
    assert reads(held.carry(10 * DAY), "0.114246575")


def test_o16_funding_per_period_as_a_yearly_rate():
    yearly = [carry.yearly(wad(rate), 8 * HOUR) for rate in ("0.0001", "0.000062", "0.000069")]
    assert yearly == [wad(0.1095), wad(0.06789), wad(0.075555)]
    assert payoff.accrued(wad(100_000), carry.yearly(wad("0.000013"), HOUR), HOUR) == wad(1.3)


@pytest.mark.parametrize(
    ("coins", "rate", "side", "all_in", "paid"),
    [(100, 0.06, Side.LONG, 0.0615, "1.516438"), (-50, 0.05, Side.SHORT, 0.0485, "-0.597945")],
)
def test_o17_a_hedge_takes_the_perps_own_side(coins, rate, side, all_in, paid):
    hedge = hedge_of(coins, reference.quoted(rate, 90))
    quote = hedge.quote
    assert (quote.side, quote.size, quote.rate) == (side, wad(abs(coins)), wad(rate))
    assert hedge.market.all_in(quote) == wad(all_in)
    assert reads(hedge.funding_paid(quote, wad(all_in)), paid)


@pytest.mark.parametrize(
    ("basis", "implied", "side", "spread"),
    [
        (0.08, 0.03, Side.LONG, 0.05),
        (0.015, 0.06, Side.SHORT, 0.045),
        (0.07, 0.03, Side.LONG, 0.04),
    ],
)
def test_o18_a_basis_trade_posts_margin_on_both_legs(basis, implied, side, spread):
    found = carry.basis_trade(wad(basis), wad(implied), wad(implied), wad(5), 0)
    assert found == (side, (wad(spread), wad(spread) * 5 // 2))


@pytest.mark.fault("R7")
@pytest.mark.parametrize(("hours", "payment"), [(1, "0.000679224"), (8, "0.005433790")])
def test_a_day_of_funding_is_the_same_whatever_the_period(hours, payment):
    market = reference.market(0.05, takerFee=0)
    held = StressedPosition(market, wad(100), Funding(wad(0.1095), 0, hours * HOUR))
    opened = Projection(reference.after_taking(0, market, 100).cash, [held], 0)
    assert reads(opened.after(Scenario(seconds=hours * HOUR)).equity, payment)
    assert reads(opened.after(Scenario(seconds=DAY)).equity, "0.016301370")


def test_taking_a_view():
    market, size, rate = reference.market(), wad(100), wad(0.07)
    assert reads(market.rate_floor, "0.080040")
    assert reads(market.max_deviation, "0.012006")
    assert reads(market.fee(size, TAKER_FEE), "0.008219")
    assert reads(market.fee(size, SETTLE_FEE), "0.016438")
    assert reads(margin.initial_margin(market, size), "0.626536")
    assert reads(StressedPosition(market, size, None).sensitivity, "0.164384")
    assert payoff.break_even(Side.LONG, rate, *FEES) == wad(0.0715)
    assert reads(payoff.accrued(size, wad(0.1) - wad(0.0715), 60 * DAY), "0.468493")


def test_closing_early():
    market, size = reference.market(), wad(100)
    held = StressedPosition(market, size, Funding(wad(0.09), SETTLE_FEE, 8 * HOUR))
    opened = Projection(reference.after_taking(0, market, 100).cash, [held], 0)
    later = opened.after(Scenario(wad(0.01), seconds=20 * DAY))
    assert reads(later.equity - reference.market(days=40).fee(size, TAKER_FEE), "0.200000")
    exit_rate = payoff.break_even_exit(Side.LONG, wad(0.07), wad(0.09), *FEES, 60 * DAY, 20 * DAY)
    assert exit_rate == wad(0.06175)


@pytest.mark.parametrize(("size", "rate"), [(100, "0.005930"), (-100, "0.1205625")])
def test_liquidation_rates(size, rate):
    market = reference.market()
    account = reference.after_taking(1.5, market, size)
    assert reads(account.equity, "1.491781")
    assert reads(account.maintenance_margin, "0.438575")
    assert reads(account.health, "3.4014")
    assert reads(margin.liquidation_rate(account, market), rate)


def test_arbitrage_net_of_everything():
    outside = OutsideCosts(wad(0.0005), wad(0.0001), wad(5), 0)
    cheap, dear = reference.quoted(0.05), reference.quoted(0.09, market_id=2)
    trade = arbitrage.price([cheap, dear], wad(100_000), outside)
    capital = trade.perp_margin_usd + trade.boros_margin_usd
    assert trade.sides == [(dear, Side.SHORT), (cheap, Side.LONG)]
    assert reads(trade.gross_usd, "657.53")
    assert reads(trade.boros_fees_usd, "49.32")
    assert trade.costs.perp_fees_usd + trade.costs.perp_slippage_usd == wad(240)
    assert reads(trade.net_usd, "368.22")
    assert reads(trade.yearly(trade.notional_usd), "0.0224")
    assert reads(capital, "41331.04")
    assert reads(trade.yearly(capital), "0.0542")
    assert round(trade.break_even_seconds / DAY, 1) == 23.7


def test_cash_and_carry():
    market = reference.quoted(0.08, 90)
    fixed = market.all_in(market.quote(Side.SHORT, WAD))
    boros_margin = margin.initial_margin(market.state, WAD)
    found = carry.carry_yield(fixed, wad(0.003), 90 * DAY, wad(5), boros_margin)
    assert reads(found.on_notional, "0.06633")
    assert reads(found.on_capital, "0.05485")


def test_a_stop_at_a_loss_of_half_an_ether():
    market = reference.market(takerFee=0)
    held = StressedPosition(market, wad(100), None)
    opened = Projection(reference.after_taking(0, market, 100).cash, [held], 0)
    assert reads(opened.after(Scenario(wad(0.039583) - market.mark)).equity, "-0.5000")


def test_the_forward_rate_of_a_roll():
    roll = Roll(reference.quoted(0.05, 30), reference.quoted(0.06, 90), Side.LONG, wad(100))
    assert roll.forward_apr == wad(0.065)
    assert reads(roll.fees, "0.016438")
