"""What a column holds, as far as its heading tells."""

import re
from typing import Literal

Role = Literal[
    "symbol", "venue", "side", "side code", "size", "count", "value", "unit", "multiplier",
    "settlement", "expiry", "mark", "entry", "liquidation", "pnl", "time", "trade", "history",
    "realised", "account", "figure", "unknown", "note",
]  # fmt: skip

# Without case or punctuation. Of a role's columns, the earliest here comes first.
_HEADINGS: dict[Role, str] = {
    "symbol": "symbol instid instrument instrumentname ticker pair tradingpair contract market "
    "perp coin asset contracts name",
    "venue": "venue exchange platform",
    "side": "positionside posside holdside side direction dir longshort buysell ls",
    "side code": "positionidx",
    "size": "positionamt szi size positionsize qty quantity positionamount amount position coins",
    "count": "pos lots",
    "value": "notionalusd sizeusd notional notionalvalue positionvalue valueusd",
    "unit": "unit units sizeunit qtyunit tradingunit",
    "multiplier": "contractsize ctval multiplier contractmultiplier quantomultiplier facevalue",
    "settlement": "marginasset margincoin margincurrency settle settlecoin settleccy settlement "
    "settlementcurrency ccy quote quoteasset quotecurrency",
    "expiry": "expiry expirydate expiration exptime deliverydate deliverytime",
    "mark": "markprice markpx mark lastprice last currentprice",
    "entry": "entryprice entrypx entry avgprice avgpx avgentryprice",
    "liquidation": "liquidationprice liquidationpx liqprice liqpx estliqprice",
    "pnl": "unrealizedpnl unrealisedpnl unrealizedpl unrealisedpl unrealizedprofit upl pnl pl",
    "time": "date time datetime timestamp ts",
    "trade": "price fee fees tradeid",  # Of a fill, though some lists of positions have them too.
    "realised": "realizedpnl realisedpnl realizedpl realisedpl",
    "account": "account subaccount wallet uid",
}
_LISTED = {
    heading: (role, rank)
    for role, headings in _HEADINGS.items()
    for rank, heading in enumerate(headings.split())
}
_HISTORY = re.compile(
    r"(avg)?(exit|clos(e|ed|ing))(avg|total)?(price|px|type|direction|time|date|on|size|qty|"
    r"amount|vol|pos|pnl|pl)|closed|exit|ord(er)?(id|no|type|price|qty|status)|oid|sz|origqty|"
    r"(fill|filled|exec|executed)(qty|quantity|sz|px|price|type|id)?|timeinforce|takerormaker|"
    r"commission|realizedprofit|(trade|order|transaction)(time|date)|transactionid|hash|"
    r"incometype|cashflow|positionchange"
)
_VALUE = re.compile(
    r"(position|market|usd[tc]?)?(value|notional|exposure)(in)?(usd[tc]?)?|"
    r"(size|amount|qty)(in)?usd[tc]?"
)
# These say nothing of a position's side, unit or instrument.
_FIGURE = re.compile(
    r"(no|row|index|id|posid|positionid|riskid|seq|adl.*|hedged|isolated.*|isreduceonly|availpos|"
    r"[im]mr|position[im]m|ro[ei]|returnonequity|percentage|collateral|opened|created|updated)?$|"
    r".*(price|px|pnl|profit|margin|mgn|lever|funding|time|date|fee|balance|stop|tpsl|limit|"
    r"trademode|max|(bid|ask)notional)"
)
SIGNED = ("positionamt", "szi", "pos")  # By their exchanges' definition.
IN_COINS = ("positionamt", "szi", "coins")


def letters(text: str) -> str:
    return re.sub("[^a-z]", "", text.lower())


def name_of(heading: str) -> str:
    """Hyperliquid nests a row under a key, which a flattened reply keeps: position.szi."""
    return letters(re.sub(r"^(position|order|delta)\.|[(\[].*", "", heading))


def unit_in(heading: str) -> str:
    """As in "Size (USDT)"."""
    found = re.search(r"[(\[](.*)[)\]]", heading)
    return found[1].strip() if found else ""


def tells_of_history(heading: str) -> bool:
    return bool(_HISTORY.fullmatch(name_of(heading.removeprefix("info."))))


def role_of(heading: str) -> tuple[Role, int]:
    """With the column's rank within that role."""
    name = name_of(heading)
    if name in _LISTED:
        return _LISTED[name]
    if _VALUE.fullmatch(name):
        return "value", len(_LISTED)
    if tells_of_history(heading):
        return "history", 0
    # A heading in another script has no letters here, like the blank one of a row's number.
    is_figure = _FIGURE.match(name) and (name or heading in ("", "#"))
    return "figure" if is_figure else "unknown", 0
