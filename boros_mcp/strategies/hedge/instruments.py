"""Which of a coin's instruments a name means at a venue. Each pays its own funding, or none."""

import re

from boros_mcp.strategies.coins import Contract, is_venue
from boros_mcp.strategies.hedge.position import Perp

SPOT = "It is a spot or margin position, which pays no funding."
DATED = "It is a dated future or an option, which pays no funding."
COIN_MARGINED = "It is a coin-margined perp, whose funding is not that of the USDT one."

_KINDS = {
    SPOT: r"spot|(?<!portfolio )\bmargin\b",
    DATED: r"options?|delivery|dated|(bi-?|current.|next.)?quarter(ly)?|(linear|inverse)futures",
    COIN_MARGINED: r"inverse( ?perp(etual)?)?|coin[- _]?m(argined)?",
}
_SYMBOLS = {
    DATED: r".*[-_ ](\d{4,8}|\d\d?[A-Z]{3}\d\d+)(-.*)?",
    COIN_MARGINED: r"(\w+)/USD:\1",  # As ccxt writes it.
}
# Where ETHUSD is margined in ETH. Elsewhere it is often just the name of the one ETH perp.
_WITH_INVERSE_PERPS = ("Binance", "Bitget", "Bybit", "Gate", "KuCoin", "OKX")


def obstacle_in(kind: str) -> str | None:
    """For a kind of instrument, as in "Spot"."""
    return next((why for why, words in _KINDS.items() if re.fullmatch(words, kind, re.I)), None)


def named(venue: str, symbol: str) -> Perp:
    """With no size yet."""
    symbol = re.sub(r" \d+X$", "", symbol.strip().upper())  # Screens add the leverage.
    prefix = found[1].lower() if (found := re.match(r"([A-Z]{2,4}):", symbol)) else ""
    contract = Contract.named(symbol)
    # Bybit's USDC perps are SOLPERP in its API, and SOL-PERP on its screen.
    is_usdc = "USDC" in venue.upper() or (is_venue(venue, "Bybit") and symbol.endswith("PERP"))
    if is_usdc and not contract.quote:
        contract = contract._replace(quote="USDC")
    obstacles = [why for why, form in _SYMBOLS.items() if re.fullmatch(form, symbol)]
    obstacles += [why for why, words in _KINDS.items() if re.search(words, venue, re.I)]
    if contract.quote == "USD" and any(is_venue(venue, each) for each in _WITH_INVERSE_PERPS):
        obstacles.append(COIN_MARGINED)
    if is_venue(venue, "Hyperliquid") and re.fullmatch(r"\w+/USDC", symbol):
        obstacles.append(SPOT)
    dex = "" if is_venue(prefix, venue) else prefix
    return Perp(venue, contract, dex=dex, obstacle=next(iter(obstacles), None))
