"""Reads numbers, rates, sizes and times as people and models write them, exactly or not at all."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

from pydantic_core import from_json

from boros_mcp.protocol.units import WAD, amount_text

_LARGEST = 10**15
_FLOAT_DIGITS = 15
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?", re.ASCII | re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,_' ]\d{3})+(\.\d*)?", re.ASCII)
_MULTIPLES = {"k": 10**3, "m": 10**6}
_RATE_UNITS = {"%": 100, "bp": 10_000, "bps": 10_000}
_SIZE = re.compile(r"(\$)? ?([-+\d.,_' ]*\d\.?(?:e[+-]?\d+)?) ?([km]\b)? ?(\$|[^\W\d]\S*)?")
_DOLLARS = ("$", "usd", "dollar", "dollars")
_DATE_FORMATS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d%b%Y", "%Y %m %d")


def number(value: Any, *, commas_group: bool = False) -> Fraction:
    """Raises ValueError, with a sentence for the user, on anything that is not plainly a number."""
    if isinstance(value, bool) or not isinstance(value, int | float | str | Decimal):
        raise ValueError("a number is needed")
    text = " ".join(str(value).split()).replace("\N{MINUS SIGN}", "-")
    # One comma and no point could be a decimal comma: "1,500" is 1500 or 1.5.
    ambiguous = text.count(",") == 1 and "." not in text and not commas_group
    if _GROUPED.fullmatch(text) and not ambiguous:
        text = re.sub("[,_' ]", "", text)
    if "," in text:
        raise ValueError(
            f"{text!r} is ambiguous, as a comma can mark decimals or thousands; "
            "write decimals with a point and no separators"
        )
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"{text!r} is not a finite number")
    if isinstance(value, float) and len(Decimal(text).normalize().as_tuple()[1]) > _FLOAT_DIGITS:
        raise ValueError("a JSON number loses digits past the 15th; send it as a string")
    return Fraction(text)


def _scaled(value: Fraction) -> int:
    raw, excess = divmod(value.numerator * WAD, value.denominator)
    if abs(raw) >= _LARGEST * WAD:
        raise ValueError("it must be below 10^15")
    if excess:
        raise ValueError("it has more than 18 decimals")
    return raw


def amount(value: Any) -> int:
    """Whole units, scaled by 10**18."""
    return _scaled(number(value))


def integer(value: Any) -> int:
    if (parsed := number(value)).denominator != 1:
        raise ValueError("a whole number is needed")
    return parsed.numerator


def market_names(value: object) -> tuple[str, ...]:
    """Ids or words, as a list or with commas between. "all" gives none."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        value = from_json(value)
    items = value if isinstance(value, list) else [value]
    if any(type(item) not in (int, str) for item in items):
        raise ValueError("a market is an id or words")
    text = ",".join(map(str, items))
    parts = (part.strip() for part in re.split("[,;]", text))
    names = [n for p in parts for n in (p.split() if re.fullmatch(r"[\d\s]*", p) else [p])]
    is_all = [name.lower() in ("all", "all markets") for name in names]
    if not names or len(names) > 100 or (any(is_all) and len(names) > 1):
        raise ValueError('give up to 100 markets, by id or in words, or "all"')
    return () if any(is_all) else tuple(re.sub(r"(?i)^market (\d+)$", r"\1", n) for n in names)


def raw_integer(value: Any) -> int:
    """An order id, or an amount in its smallest unit. JSON rounds those that are not strings."""
    parsed = integer(value)
    if not isinstance(value, str) and parsed > 2**53:
        raise ValueError("a JSON number this large loses digits; send it as a string")
    if not 0 <= parsed < 2**255:
        raise ValueError("it is out of range")
    return parsed


def any_rate(value: Any) -> int:
    """Reads 8%, 800 bps and 0.08 as the same rate."""
    if isinstance(value, str) and (
        match := re.fullmatch(r"(.+?)\s*(%|bps?)(\s*apr)?", value.strip().lower())
    ):
        return _scaled(number(match[1]) / _RATE_UNITS[match[2]])
    return amount(value)


def rate(value: Any) -> int:
    """Refuses a bare number beyond 1, which is far more often a percentage than 100% or more."""
    parsed = any_rate(value)
    if abs(parsed) > WAD and _NUMBER.fullmatch(str(value).strip()):
        raise ValueError(
            f"{value} would mean {amount_text(parsed * 100)}%; write "
            f"{amount_text(parsed // 100)} or '{value}%' for {value}%"
        )
    return parsed


class Size(NamedTuple):
    """An amount scaled by 10**18, and its unit: "yu", "usd" or a token's symbol."""

    amount: int
    unit: str


def size(value: Any) -> Size:
    if not isinstance(value, str):
        parsed = Size(amount(value), "yu")
    elif match := _SIZE.fullmatch(" ".join(value.lower().split())):
        sign, digits, multiple, unit = match.groups()
        if sign and unit and unit not in _DOLLARS:
            raise ValueError(f"{value!r} has two units")
        dollars = bool(sign) or unit in _DOLLARS
        units = number(digits, commas_group=dollars) * _MULTIPLES.get(multiple, 1)
        parsed = Size(_scaled(units), "usd" if dollars else unit or "yu")
    else:
        raise ValueError(f"{value!r} is not a size; write '0.5' for YU or '$5000' for dollars")
    if parsed.amount <= 0:
        raise ValueError("it must be above zero; the side gives the direction")
    return parsed


def dollars(value: Any) -> int:
    if isinstance(value, str) and (match := _SIZE.fullmatch(" ".join(value.lower().split()))):
        _, digits, multiple, unit = match.groups()
        if unit and unit not in _DOLLARS:
            raise ValueError(f"{value!r} is not in dollars")
        return _scaled(number(digits, commas_group=True) * _MULTIPLES.get(multiple, 1))
    return amount(value)


def unix_time(value: Any) -> int:
    """Seconds, from seconds, milliseconds or a date. A date without a zone is in UTC."""
    text = str(value).strip()
    if re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d", text) and isinstance(value, str):
        return _date(text)
    if not _NUMBER.fullmatch(text):
        return _date(text)
    seconds = int(Fraction(text))
    seconds //= 1000 if seconds > 10**11 else 1
    if not 0 <= seconds <= 10**11:
        raise ValueError(f"{text} is not a Unix time")
    return seconds


def _date(text: str) -> int:
    with suppress(ValueError):
        moment = datetime.fromisoformat(text.upper().removesuffix("UTC").strip())
        return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    words = " ".join(re.split(r"[\s,./-]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text)))
    for layout in _DATE_FORMATS:
        with suppress(ValueError):
            return int(datetime.strptime(words, layout).replace(tzinfo=UTC).timestamp())
    raise ValueError(
        f"{text!r} is not a date whose day and month are certain; write it as 2027-03-26"
    )
