"""The owner's limits. Every figure is an integer scaled by 10**18."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, model_validator
from pydantic.alias_generators import to_camel

from boros_mcp.protocol.units import POINT, WAD, Cash, Rate, Usd, amount_text, ceil_div, to_raw
from boros_mcp.risk.markets import Markets, is_within, markets_text, narrowed

DEFAULT_SLIPPAGE = Rate(POINT // 2)
_SMALLEST_CLOSE_BAND = 4 * POINT
# How a signed line ends. Only the label before it may be reworded.
_FIGURE = re.compile(r".*: \$?(\d+(?:\.\d+)?)(%?)", re.DOTALL)
_PRICE = re.compile(r"1 (.*) \(token (\d+)\) counts as \$(\d+(?:\.\d+)?)", re.DOTALL)
_MARKETS = re.compile(r".*: (?:(all markets)|no market|(market \d+(?:, market \d+)*))", re.DOTALL)
MARKETS_LABEL = "Markets that it may touch"

Unit = Literal["usd", "rate", "ratio", "count"]
_Usd = Annotated[Usd, Field(ge=0)]
_Rate = Annotated[Rate, Field(ge=0)]


class Limit(NamedTuple):
    name: str
    label: str
    unit: Unit
    default: str
    is_minimum: bool = False  # Then a higher figure is the tighter one.
    # For an owner who signed before it existed: this multiple of that limit, as it was signed.
    starts_at: tuple[int, str] | None = None

    @property
    def wire_name(self) -> str:
        return to_camel(self.name)

    def text(self, figure: int) -> str:
        """Every digit, because the owner signs this text."""
        if self.unit == "rate":
            return f"{amount_text(figure * 100)}%"
        return f"{'$' if self.unit == 'usd' else ''}{amount_text(figure)}"

    def is_looser(self, figure: int, than: int) -> bool:
        return figure < than if self.is_minimum else figure > than


# A signed line belongs to the limit at its place in this list. So add a limit last, with its field
# in Limits, and never move or remove one.
LIMITS = {
    limit.name: limit
    for limit in (
        Limit("order_margin", "Margin per order", "usd", "2500"),
        Limit("order_notional", "Notional per order", "usd", "100000"),
        Limit("daily_margin", "Margin in 24 hours", "usd", "10000"),
        Limit("daily_notional", "Notional in 24 hours", "usd", "500000"),
        Limit("daily_cost", "Fees and loss against mark in 24 hours", "usd", "500"),
        Limit("rate_band", "Distance from the mark rate", "rate", "0.02"),
        Limit("rate_band_share", "Or, if larger, this share of the mark rate", "rate", "0.25"),
        Limit("max_slippage", "Slippage", "rate", "0.02"),
        Limit("amm_min_output", "Least share of an AMM preview accepted", "rate", "0.99", True),
        Limit("min_health", "Least health after a trade or transfer", "ratio", "1.5", True),
        Limit("gas_top_up", "One gas top-up", "usd", "10"),
        Limit("daily_gas", "Gas top-ups in 24 hours", "usd", "25"),
        Limit("orders_per_minute", "Orders a minute", "count", "120"),
        Limit("submissions_per_minute", "Submissions a minute", "count", "20"),
        Limit("max_exposure", "Total exposure", "usd", "1000000", starts_at=(2, "daily_notional")),
        Limit(
            "daily_loss", "Loss of value in 24 hours", "usd", "2500", starts_at=(5, "daily_cost")
        ),
    )
}


class Price(BaseModel, frozen=True):
    symbol: str
    usd: Annotated[Usd, Field(gt=0)]

    @property
    def signed(self) -> Usd:
        return self.usd


class _RisenPrice(Price, frozen=True):
    was: Usd

    @property
    def signed(self) -> Usd:
        return self.was


class Limits(BaseModel, frozen=True, extra="forbid"):
    """Dollar budgets are shared by all collaterals, at no less than the prices that were signed.

    So a false price from the API cannot widen them, and with `at_least` a real rise cannot either.
    """

    order_margin: _Usd
    order_notional: _Usd
    daily_margin: _Usd
    daily_notional: _Usd
    daily_cost: _Usd
    rate_band: _Rate
    rate_band_share: NonNegativeInt
    max_slippage: _Rate
    amm_min_output: PositiveInt
    min_health: NonNegativeInt
    gas_top_up: _Usd
    daily_gas: _Usd
    orders_per_minute: NonNegativeInt
    submissions_per_minute: NonNegativeInt
    max_exposure: _Usd
    daily_loss: _Usd
    markets: Markets = None
    prices: dict[int, Price]

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, given: Any) -> Any:
        """A limit that was added after the owner signed takes its default."""
        if not isinstance(given, dict):
            return given
        filled = dict(given)
        for name, limit in LIMITS.items():
            if name in given:
                continue
            if limit.starts_at:
                multiple, base = limit.starts_at
                filled[name] = multiple * filled[base] if isinstance(filled[base], int) else None
            else:
                filled[name] = to_raw(limit.default)
        return filled

    @classmethod
    def defaults(cls, prices: Mapping[int, Price]) -> Self:
        return cls.model_validate({"prices": prices})

    @property
    def figures(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in LIMITS}

    def changed(self, figures: Mapping[str, int]) -> Self:
        return self.model_validate({**dict(self), **figures})

    def in_markets(self, markets: Markets) -> Self:
        return self.model_copy(update={"markets": markets})

    def at_prices(self, prices: Mapping[int, Price]) -> Self:
        return self.model_copy(update={"prices": dict(prices)})

    def at_least(self, prices: Mapping[int, Usd]) -> Self:
        """Counts each token at the higher of its own price and the given one."""
        risen = {
            token_id: _RisenPrice(symbol=own.symbol, usd=prices[token_id], was=own.signed)
            for token_id, own in self.prices.items()
            if prices.get(token_id, 0) > own.usd
        }
        return self.at_prices(self.prices | risen) if risen else self

    def as_signed(self) -> Self:
        """Without what `at_least` has added."""
        return self.at_prices(
            {i: Price(symbol=each.symbol, usd=each.signed) for i, each in self.prices.items()}
        )

    def tightened(self, figures: Mapping[str, int]) -> Self:
        """Takes each figure only where it is the tighter one."""
        tighter = {n: f for n, f in figures.items() if LIMITS[n].is_looser(getattr(self, n), f)}
        return self.changed(tighter) if tighter else self

    def loosened_from(self, other: Limits) -> list[str]:
        theirs = other.figures
        looser = [n for n, figure in self.figures.items() if LIMITS[n].is_looser(figure, theirs[n])]
        return looser if is_within(self.markets, other.markets) else [*looser, "markets"]

    def capped_by(self, other: Limits) -> Self:
        return self.tightened(other.figures).in_markets(narrowed(self.markets, other.markets))

    @property
    def exceed_defaults(self) -> bool:
        return bool(self.loosened_from(self.defaults({})))

    def lines(self) -> list[str]:
        """All of the limits in words, as the owner's wallet shows and signs them."""
        figures = [f"{LIMITS[n].label}: {LIMITS[n].text(f)}" for n, f in self.figures.items()]
        figures.append(f"{MARKETS_LABEL}: {markets_text(self.markets)}")
        return figures + [
            f"1 {price.symbol} (token {token_id}) counts as ${amount_text(price.usd)}"
            for token_id, price in sorted(self.prices.items())
        ]

    def are_stated_by(self, lines: Sequence[str]) -> bool:
        """Whether these are the figures of the lines, which alone are signed."""
        stated: dict[str, Any] = {"prices": {}}
        names = iter(LIMITS)
        try:
            for line in lines:
                if price := _PRICE.fullmatch(line):
                    stated["prices"][price[2]] = {"symbol": price[1], "usd": to_raw(price[3])}
                elif listed := _MARKETS.fullmatch(line):
                    stated["markets"] = None if listed[1] else re.findall(r"\d+", listed[2] or "")
                elif (figure := _FIGURE.fullmatch(line)) and (name := next(names, None)):
                    stated[name] = to_raw(figure[1], 16 if figure[2] else 18)
                else:
                    return False
            return self == self.model_validate(stated)
        except ValueError:
            return False

    def dollars(self, token_id: int, amount: int) -> Usd:
        price = self.prices.get(token_id)
        return Usd(ceil_div(amount * price.usd, WAD) if price else 0)

    @property
    def ether_token(self) -> int | None:
        return next((i for i, price in self.prices.items() if price.symbol == "WETH"), None)

    def ether(self, wei: int) -> Usd | None:
        return None if self.ether_token is None else self.dollars(self.ether_token, wei)

    def tokens(self, token_id: int, dollars: int) -> Cash:
        return Cash(dollars * WAD // self.prices[token_id].usd)

    def band(self, mark: int) -> Rate:
        return Rate(max(self.rate_band, abs(mark) * self.rate_band_share // WAD))

    def close_band(self, mark: int) -> Rate:
        """No close goes further from the mark, whatever it may cost."""
        return Rate(max(2 * self.band(mark), _SMALLEST_CLOSE_BAND))

    @property
    def default_slippage(self) -> Rate:
        return min(DEFAULT_SLIPPAGE, self.max_slippage)
