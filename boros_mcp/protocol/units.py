"""Exact conversion between the contracts' integers and what people read.

Sizes, rates and cash are integers scaled by 10**18. Only amounts that enter or leave the
vault use the token's own decimals.
"""

from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction
from typing import NewType

Rate = NewType("Rate", int)  # A yearly rate. It may be negative.
Size = NewType("Size", int)  # In YU. Where it is signed, a long is positive.
Cash = NewType("Cash", int)  # Of one collateral token.
Usd = NewType("Usd", int)

WAD = 10**18
DUST = 10**12  # A millionth of a token: what a withdrawal of everything may leave behind.
POINT = Rate(WAD // 100)  # One point of APR.
HOUR = 3600
DAY = 24 * HOUR
YEAR = 365 * DAY


def to_raw(value: Decimal | Fraction | int | str, decimals: int = 18) -> int:
    """Scales a value, and refuses to round it."""
    # Fraction is exact, whereas Decimal arithmetic rounds at 28 digits.
    scaled: Fraction = Fraction(value) * 10**decimals
    if scaled.denominator != 1:
        raise ValueError(f"{value} has more than {decimals} decimals")
    return scaled.numerator


def to_wad(number: float | str) -> int:
    """A plain number of Boros's API, by its written digits. It is never signed."""
    return int(Decimal(str(number)) * WAD)


def rate_of(number: float | None) -> Rate | None:
    return Rate(to_wad(number)) if number is not None and abs(number) < 1e15 else None


def amount_text(raw: int, decimals: int = 18) -> str:
    """Every digit, in whole units: 1500000000000000000 is "1.5"."""
    digits = str(abs(raw)).zfill(decimals + 1)
    point = len(digits) - decimals
    digits = f"{digits[:point]}.{digits[point:]}".rstrip("0").rstrip(".")
    return f"-{digits}" if raw < 0 else digits


def rounded_text(raw: int, places: int = 8) -> str:
    """For estimates, where the last digits cost tokens and mean nothing."""
    return amount_text(round(raw, places - 18))


def floored_text(raw: int, places: int = 8) -> str:
    """For what is available, so that the figure shown can itself be spent."""
    return amount_text(raw - raw % 10 ** (18 - places))


def rate_number(raw: int) -> float:
    """A rate or ratio for display, as a fraction: 8% is 0.08."""
    return round(raw / WAD, 8)


def health_number(raw: int | None) -> float | None:
    """Rounded down, so that it never reads 1 for an account that can be liquidated."""
    return None if raw is None else float(floored_text(raw, 4))


def health_text(raw: int | None) -> str:
    if raw is None:
        return "No positions"
    return "Over 1,000" if raw > 1000 * WAD else f"{Decimal(floored_text(raw, 2)):.2f}"


def quantity(raw: int, symbol: str) -> str:
    """Every digit, with thousands set apart."""
    return f"{Decimal(amount_text(raw)):,f} {symbol}".rstrip()


def about(raw: int, symbol: str = "") -> str:
    """A balance, to about seven digits."""
    places = max(2, min(8, 7 - len(str(abs(raw) // WAD))))
    return quantity(round(raw, places - 18), symbol)


def percent_text(raw: int) -> str:
    return f"{rounded_text(raw * 100, 4)}%"


def rate_text(raw: int) -> str:
    """Always with two decimals, so that the rates on a page line up."""
    return f"{Decimal(rounded_text(raw * 100, 2)):,.2f}%"


def cents_text(raw: int) -> str:
    dollars = Decimal(rounded_text(raw, 2))
    return f"{'-' if dollars < 0 else ''}${abs(dollars):,.2f}"


def usd_text(raw: int) -> str:
    return cents_text(raw).removesuffix(".00")


def time_text(seconds: float) -> str:
    return datetime.fromtimestamp(int(seconds), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def expiry_text(seconds: int) -> str | None:
    """Some tools approve an agent until the end of time, which has no date."""
    return time_text(seconds) if 0 < seconds < 2**37 else None


def date_text(seconds: float) -> str:
    text = expiry_text(int(seconds))
    return text[:16].replace("T", " ") + " UTC" if text else "further notice"


def days_text(seconds: float) -> str:
    return f"{seconds / DAY:.1f} days"


def span_text(seconds: int) -> str:
    """In the largest unit that fits twice."""
    units = [(DAY, "days"), (HOUR, "hours"), (60, "minutes")]
    size, name = next((unit for unit in units if seconds >= 2 * unit[0]), (1, "seconds"))
    return f"{round(seconds / size)} {name}"


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def trunc_div(numerator: int, denominator: int) -> int:
    """Rounds toward zero, as Solidity does."""
    quotient = abs(numerator) // abs(denominator)
    return quotient if (numerator < 0) == (denominator < 0) else -quotient
