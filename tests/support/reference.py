"""A market with typical parameters, and accounts in it, for arithmetic that needs no chain."""

from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

from boros_mcp.protocol import margin
from boros_mcp.protocol.ids import ZERO_ADDRESS, MarketAcc, MarketStatus
from boros_mcp.protocol.state import AccountState, Level, MarketConfig, MarketState, Position
from boros_mcp.protocol.ticks import tick_to_rate
from boros_mcp.protocol.units import DAY, WAD
from boros_mcp.strategies.markets import Market
from boros_mcp.venue.api.directory import Asset, Listing, Sections


def wad(value):
    return int(Fraction(str(value)) * WAD)


TAKER_FEE = wad(0.0005)
SETTLE_FEE = wad(0.001)
CONFIG = {
    "kIM": wad("10/21"),
    "kMM": wad("1/3"),
    "tThresh": 7 * DAY,
    "takerFee": TAKER_FEE,
    "otcFee": TAKER_FEE,
    "maxRateDeviationFactorBase1e4": 1500,
    "closingOrderBoundBase1e4": 1000,
    "loUpperSlopeBase1e4": 10_667,
    "loUpperConstBase1e4": 40,
    "loLowerSlopeBase1e4": 9333,
    "loLowerConstBase1e4": -40,
    "liqSettings": {"base": wad(0.25), "slope": wad(0.5)},
    "status": MarketStatus.GOOD,
}


def market(mark=0.07, days=60, floor=None, market_id=1, **config):
    rate_floor = tick_to_rate(770, 2) if floor is None else wad(floor)
    maturity = round(days * DAY)
    config = MarketConfig.from_read(CONFIG | config)
    return MarketState(market_id, 2, False, maturity, 2, rate_floor, 0, config, wad(mark), (), ())


def account(cash, *held):
    """`held` are pairs of a market and a raw signed size."""
    positions = {
        state.market_id: Position(
            state.market_id,
            size,
            state.value(size, state.mark),
            initial_margin=margin.initial_margin(state, size),
            maintenance_margin=margin.maintenance_margin(state, size),
        )
        for state, size in held
    }
    state = AccountState(MarketAcc.of(ZERO_ADDRESS, 2), cash, positions, 0)
    return replace(state, free_margin=state.equity - state.initial_margin)


def after_taking(deposit, state, size):
    """An account that has just taken `size` at the mark."""
    paid = state.value(wad(size), state.mark) + state.fee(wad(size), state.config.taker_fee)
    return account(wad(deposit) - paid, (state, wad(size)))


def quoted(mark=0.07, days=60, *, bids=None, asks=None, price=2500, market_id=1, **options):
    """An ETH market for the jobs. Unless levels are given, any size fills at the mark."""
    deep = [(mark, 10**9)]
    bids, asks = (
        tuple(Level(wad(rate), wad(size)) for rate, size in (deep if side is None else side))
        for side in (bids, asks)
    )
    state = replace(market(mark, days, market_id=market_id, **options), bids=bids, asks=asks)
    listing = Listing.model_construct(
        market_id=market_id,
        symbol="BINANCE-ETHUSDT-26MAR2027",
        settle_fee_rate=SETTLE_FEE,
        underlying="ETH",
        feed="ETHUSDT",
        sections=Sections(),
    )
    ether = Asset.model_construct(symbol="WETH", usd_price=Decimal(price))
    return Market(listing, state, None, ether, 0, (0, 0), 0)
