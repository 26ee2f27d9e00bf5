"""The tokens, markets and AMMs that a sandbox opens with. All its figures are made up."""

import re
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from boros_mcp.protocol.ids import CROSS, MAIN_ACCOUNT, MarketAcc, Side
from boros_mcp.protocol.network import Network
from boros_mcp.protocol.ticks import limit_tick, tick_to_rate
from boros_mcp.protocol.units import DAY, HOUR, POINT, WAD, Rate, to_raw
from boros_mcp.sandbox import deploy
from boros_mcp.sandbox.actors import ADMIN, MAKER, OTHER, OWNER
from boros_mcp.sandbox.node import Contract, Node
from boros_mcp.sandbox.specs import AmmSeedSpec, AmmSpec, MarketConfigSpec, MarketSpec, TokenSpec
from boros_mcp.venue.chain import Chain
from boros_mcp.venue.rpc import Rpc

HISTORY_SECONDS = 3 * DAY
WALLET_USD = 1_000_000
USD_PRICES = {"BTC": 100_000, "ETH": 2_500, "USDT": 1, "BNB": 800, "HYPE": 40, "SOL": 150}

HOUSE_USD = 10**11
_AMM_USD = 5_000_000
_AMM_CLOSES_BEFORE = 2 * DAY
_TICK_STEP = 2
_STRICT: dict[str, Any] = {
    "k_im": WAD * 100 // 155,
    "k_mm": WAD * 4 // 9,
    "t_thresh": 10 * DAY,
    "max_rate_deviation_factor": 2500,
    "lo_upper_const": 53,
    "lo_upper_slope": 10_889,
    "lo_lower_const": -53,
    "lo_lower_slope": 9111,
}
# A spread market has twice the fees, and a margin floor of 8% in place of 6%.
_SPREAD_LISTING: dict[str, Any] = {"settle_fee_rate": POINT // 5, "i_tick_thresh": 770}
_SPREAD: dict[str, Any] = {
    "taker_fee": POINT // 10,
    "otc_fee": POINT // 10,
    "liq_settings": {"fee_rate": POINT // 10},
    "t_thresh": 5 * DAY,
    "lo_upper_const": 71,
    "lo_lower_const": -71,
}


class Collateral(NamedTuple):
    symbol: str
    decimals: int
    asset: str

    def worth(self, usd: int) -> int:
        return usd * WAD // USD_PRICES[self.asset]

    def unscaled(self, usd: int) -> int:
        return self.worth(usd) // int(10 ** (18 - self.decimals))


WBTC, WETH, USDT = 1, 2, 3
COLLATERALS = {
    WBTC: Collateral("WBTC", 8, "BTC"),
    WETH: Collateral("WETH", 18, "ETH"),
    USDT: Collateral("USDT0", 6, "USDT"),
}


class Blueprint(NamedTuple):
    venue: str
    pair: str
    token_id: int
    days: int
    apr: str
    hours: int = 8
    isolated_only: bool = False
    amm: bool = False
    book: bool = True
    """Whether the maker quotes it."""
    minus: str = ""
    """For a spread market, the venue and pair whose funding is subtracted."""
    matures_with: int | None = None
    """The key in `MARKETS` of an earlier market, whose maturity it shares."""
    strict: bool = False
    """Whether it has the margin and the rate bands of Boros's markets of October 2026."""

    @property
    def subject(self) -> str:
        """Its markets' name, without the date."""
        return f"{self.venue} {self.pair}" + (f" - {self.minus}" if self.minus else "")

    def spec(self, market_id: int, start: int) -> MarketSpec:
        maturity = (start // DAY + self.days) * DAY
        date = datetime.fromtimestamp(maturity, UTC)
        terms = (_STRICT if self.strict else {}) | (_SPREAD if self.minus else {})
        return MarketSpec(
            market_id=market_id,
            name=f"{self.subject} {date:%d %b %Y}",
            symbol=re.sub("[ -]+", "-", f"{self.subject} {date:%d%b%Y}").upper(),
            token_id=self.token_id,
            is_isolated_only=self.isolated_only,
            maturity=maturity,
            tick_step=_TICK_STEP,
            seed_traded_tick=limit_tick(Rate(to_raw(self.apr)), Side.LONG, _TICK_STEP),
            update_period=self.hours * HOUR,
            # With a whole period's grace, the keeper can settle at once after any jump in time.
            max_update_delay=self.hours * HOUR,
            config=MarketConfigSpec(hard_oi_cap=COLLATERALS[self.token_id].worth(10**9), **terms),
            **(_SPREAD_LISTING if self.minus else {}),
        )


MARKETS = {
    1: Blueprint("Binance", "ETHUSDT", WETH, days=84, apr="0.08"),
    2: Blueprint("Binance", "BTCUSDT", WBTC, days=84, apr="0.065"),
    3: Blueprint("Hyperliquid", "ETH", WETH, days=84, apr="0.11", hours=1, amm=True),
    4: Blueprint("Binance", "ETHUSDT", WETH, days=28, apr="0.07"),
    5: Blueprint("OKX", "BTCUSDT", USDT, days=56, apr="0.075"),
    6: Blueprint("Hyperliquid", "HYPE", USDT, days=56, apr="0.14", hours=1, isolated_only=True),
    7: Blueprint("Bybit", "SOLUSDT", USDT, days=56, apr="-0.03", amm=True),
    8: Blueprint("Gate", "ETHUSDT", WETH, days=84, apr="0.085", matures_with=3, strict=True),
    9: Blueprint(
        *("Hyperliquid", "ETH", WETH),
        minus="Gate ETHUSDT",
        days=84,
        apr="0.025",
        amm=True,
        matures_with=3,
        strict=True,
    ),
    10: Blueprint(
        "KuCoin", "BNBUSDT", USDT, days=56, apr="0.06", amm=True, book=False, strict=True
    ),
}


def history_start() -> int:
    """The time of a new sandbox's first block."""
    return int(time.time()) - HISTORY_SECONDS


async def deploy_world(rpc: Rpc) -> Network:
    """Deploys on a chain whose clock is at `history_start`, and fills the wallets."""
    opening = await Node(rpc).mine() + HISTORY_SECONDS
    network = await deploy.deploy(rpc)
    tokens = await deploy.add_tokens(rpc, network, [_token_spec(id_) for id_ in COLLATERALS])
    addresses = dict(zip(COLLATERALS, tokens, strict=True))
    for token_id, collateral in COLLATERALS.items():
        await deploy.mint(rpc, addresses[token_id], [ADMIN, MAKER], collateral.unscaled(HOUSE_USD))
        await deploy.mint(rpc, addresses[token_id], [OWNER, OTHER], collateral.unscaled(WALLET_USD))
    await list_markets(rpc, network, MARKETS, opening)
    return network


async def list_markets(
    rpc: Rpc, network: Network, blueprints: Mapping[int, Blueprint], start: int
) -> None:
    """Creates each market under its id, with its AMM unless that would close at once."""
    specs = [blueprint.spec(market_id, start) for market_id, blueprint in blueprints.items()]
    await deploy.add_markets(rpc, network, specs)
    await _let_marks_settle(Chain(rpc, network), specs)
    for spec, blueprint in zip(specs, blueprints.values(), strict=True):
        if blueprint.amm and spec.maturity - _AMM_CLOSES_BEFORE > start + DAY:
            await _fund_seeder(Chain(rpc, network), spec)
            await deploy.seed_amm(rpc, network, _amm_spec(blueprint, spec))


async def _let_marks_settle(chain: Chain, specs: Sequence[MarketSpec]) -> None:
    """On Pendle's contracts a new market's mark glides from 0, and books are quoted around it."""
    listed = await chain.snapshot([spec.market_id for spec in specs])
    windows = [
        spec.mark_window
        for spec in specs
        if listed.markets[spec.market_id].mark != tick_to_rate(spec.seed_traded_tick, _TICK_STEP)
    ]
    if windows:
        await Node(chain.rpc).mine(listed.head.time + max(windows))


async def _fund_seeder(chain: Chain, market: MarketSpec) -> None:
    """The admin's cross account seeds every AMM, so it must leave the markets that are over."""
    hub, router = chain.contracts.hub, Contract("router", chain.network.router)
    token_id = market.token_id
    token, entered = await chain.read(
        hub("tokenIdToAddress", token_id), hub("getEnteredMarkets", MarketAcc.of(ADMIN, token_id))
    )
    states = (await chain.snapshot(entered)).markets
    over = [market_id for market_id, state in states.items() if not state.time_to_maturity]
    cash = COLLATERALS[token_id].unscaled(_AMM_USD)
    for call in (
        Contract("token", token)("approve", router.address, cash),
        router("vaultDeposit", MAIN_ACCOUNT, token_id, CROSS, cash),
        *([router("enterExitMarkets", (True, False, over))] if over else []),
        router("enterExitMarkets", (True, True, [market.market_id])),
    ):
        await Node(chain.rpc).send(ADMIN, call)


def _token_spec(token_id: int) -> TokenSpec:
    collateral = COLLATERALS[token_id]
    return TokenSpec(
        token_id=token_id,
        symbol=collateral.symbol,
        decimals=collateral.decimals,
        market_entrance_fee=collateral.worth(1) // 10,
        min_cash_cross=collateral.worth(10),
        min_cash_isolated=collateral.worth(10),
    )


def _amm_spec(blueprint: Blueprint, market: MarketSpec) -> AmmSpec:
    depth = COLLATERALS[market.token_id].worth(_AMM_USD)
    rate = to_raw(blueprint.apr)
    return AmmSpec(
        amm_id=market.market_id * 10,
        market_id=market.market_id,
        is_positive=rate > 0,
        seed=AmmSeedSpec(
            min_abs_rate=abs(rate) // 5,
            max_abs_rate=50 * POINT,
            cut_off_timestamp=market.maturity - _AMM_CLOSES_BEFORE,
            initial_abs_rate=abs(rate),
            initial_size=Side.of(rate).sign * depth // 10,
            flip_liquidity=depth * 9 // 10,
            initial_cash=depth // 25,
        ),
    )
