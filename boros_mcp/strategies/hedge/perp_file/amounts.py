"""Numbers as exchanges export them and spreadsheets save them."""

import re
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from boros_mcp.protocol import parsing

_AMOUNT = re.compile(r"([-+(]?) ?(\$?) ?(-?)([\d.,][\d.,' ]*(?:e[-+]?\d+)?)(-?)\)? ?(\S*)")
_ONE_GROUP = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


class Amount(NamedTuple):
    number: Fraction
    unit: str
    is_ambiguous: bool  # As 1,500 is. It is then taken for thousands, and 1.500 for decimals.


def _parts(cell: str) -> re.Match[str] | None:
    plain = cell.lower().replace("\N{MINUS SIGN}", "-").replace("\u2019", "'").lstrip("'")
    return _AMOUNT.fullmatch(plain)


def decimal_mark(cells: Sequence[str], delimiter: str) -> str | None:
    """What a column's unambiguous numbers use. None if they do not settle it."""
    marks = set()
    for cell in cells:
        digits = found[4].strip() if (found := _parts(cell)) else ""
        if (separators := re.findall("[.,]", digits)) and not _ONE_GROUP.fullmatch(digits):
            last = separators[-1]
            marks.add(last if separators.count(last) == 1 else {".": ",", ",": "."}[last])
    if not marks and delimiter == "," and not any("," in cell for cell in cells):
        return "."
    return marks.pop() if len(marks) == 1 else None


def amount(cell: str, mark: str | None) -> Amount | None:
    if not (found := _parts(cell)):
        return None
    before, dollar_sign, between, digits, after, unit = found.groups()
    digits = digits.strip()
    is_ambiguous = mark is None and bool(_ONE_GROUP.fullmatch(digits))
    if not is_ambiguous and (mark or next(reversed(re.findall("[.,]", digits)), ".")) == ",":
        digits = digits.replace(".", " ").replace(",", ".")
    try:
        # Spreadsheets save binary noise beyond the 15th digit.
        number = round(parsing.number(digits, commas_group=True), 12)
    except ValueError:
        return None
    is_negative = before in ("-", "(") or between or after
    return Amount(-number if is_negative else number, dollar_sign or unit, is_ambiguous)
