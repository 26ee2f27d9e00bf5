"""The owner's limits. Every figure is an integer scaled by 10**18."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, NonNegativeInt, PositiveInt
from pydantic.alias_generators import to_camel

from boros_mcp.protocol.units import POINT, WAD, amount_text, ceil_div, to_raw

DEFAULT_SLIPPAGE = POINT // 2
_SMALLEST_CLOSE_BAND = 4 * POINT


class Rule(NamedTuple):
    name: str
    label: str
    unit: Literal["usd", "rate", "ratio", "count"]
    default: str
    is_minimum: bool = False  # Then a higher figure is the tighter one.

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


RULES = {
    rule.name: rule
    for rule in (
        Rule("order_margin", "Margin per order", "usd", "2500"),
        Rule("order_notional", "Notional per order", "usd", "100000"),
        Rule("daily_margin", "Margin in 24 hours", "usd", "10000"),
        Rule("daily_notional", "Notional in 24 hours", "usd", "500000"),
        Rule("daily_cost", "Fees and loss against mark in 24 hours", "usd", "500"),
        Rule("rate_band", "Distance from the mark rate", "rate", "0.02"),
        Rule("rate_band_share", "Or, if larger, this share of the mark rate", "rate", "0.25"),
        Rule("max_slippage", "Slippage", "rate", "0.02"),
        Rule("amm_min_output", "Least share of an AMM preview accepted", "rate", "0.99", True),
        Rule("min_health", "Least health after a trade or transfer", "ratio", "1.5", True),
        Rule("gas_top_up", "One gas top-up", "usd", "10"),
        Rule("daily_gas", "Gas top-ups in 24 hours", "usd", "25"),
        Rule("orders_per_minute", "Orders a minute", "count", "120"),
        Rule("submissions_per_minute", "Submissions a minute", "count", "20"),
    )
}


class Price(BaseModel, frozen=True):
    symbol: str
    usd: PositiveInt


class Limits(BaseModel, frozen=True, extra="forbid"):
    """Dollar budgets are shared by all collaterals, at prices frozen when the owner signed.

    So a false price from the API cannot widen them later.
    """

    order_margin: NonNegativeInt
    order_notional: NonNegativeInt
    daily_margin: NonNegativeInt
    daily_notional: NonNegativeInt
    daily_cost: NonNegativeInt
    rate_band: NonNegativeInt
    rate_band_share: NonNegativeInt
    max_slippage: NonNegativeInt
    amm_min_output: PositiveInt
    min_health: NonNegativeInt
    gas_top_up: NonNegativeInt
    daily_gas: NonNegativeInt
    orders_per_minute: NonNegativeInt
    submissions_per_minute: NonNegativeInt
    prices: dict[int, Price]

    @classmethod
    def defaults(cls, prices: Mapping[int, Price]) -> Self:
        figures = {name: to_raw(rule.default) for name, rule in RULES.items()}
        return cls(**figures, prices=dict(prices))

    @property
    def figures(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in RULES}

    def changed(self, figures: Mapping[str, int]) -> Self:
        return self.model_validate({**self.figures, **figures, "prices": self.prices})

    def tightened(self, figures: Mapping[str, int]) -> Self:
        """Takes each figure only where it is the tighter one."""
        own = self.figures
        return self.changed({n: f for n, f in figures.items() if RULES[n].is_looser(own[n], f)})

    def loosened_from(self, other: "Limits") -> list[str]:
        theirs = other.figures
        return [n for n, figure in self.figures.items() if RULES[n].is_looser(figure, theirs[n])]

    def lines(self) -> list[str]:
        """All of the limits in words, as the owner's wallet shows and signs them."""
        figures = [f"{RULES[n].label}: {RULES[n].text(f)}" for n, f in self.figures.items()]
        return figures + [
            f"1 {price.symbol} (token {token_id}) counts as ${amount_text(price.usd)}"
            for token_id, price in sorted(self.prices.items())
        ]

    def dollars(self, token_id: int, amount: int) -> int:
        price = self.prices.get(token_id)
        return ceil_div(amount * price.usd, WAD) if price else 0

    def tokens(self, token_id: int, dollars: int) -> int:
        return dollars * WAD // self.prices[token_id].usd

    def band(self, mark: int) -> int:
        return max(self.rate_band, abs(mark) * self.rate_band_share // WAD)

    def close_band(self, mark: int) -> int:
        """Closes are never refused, but an unbounded one would be a way to drain the account."""
        return max(2 * self.band(mark), _SMALLEST_CLOSE_BAND)

    @property
    def default_slippage(self) -> int:
        return min(DEFAULT_SLIPPAGE, self.max_slippage)
