"""Text from outside, made safe to show and fit to compare."""

import re

# Control characters, and the invisible ones that hide or reorder text.
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2060-\u2069\ud800-\udfff\ufeff"
    "\U000e0000-\U000e007f]"
)
NAME_LENGTH = 80
_SAME_COIN = {
    "WETH": "ETH",
    "ETHER": "ETH",
    "ETHEREUM": "ETH",
    "WBTC": "BTC",
    "XBT": "BTC",
    "BITCOIN": "BTC",
    "WBNB": "BNB",
    "WHYPE": "HYPE",
    "USDT0": "USDT",
    "GOLD": "XAU",
    "SILVER": "XAG",
}


def clean(text: str, length: int = NAME_LENGTH) -> str:
    return _UNPRINTABLE.sub("", text[: length * 4])[:length]


def plain_symbol(symbol: str) -> str:
    """One spelling for each coin: weth, Ether and ETH are all ETH."""
    plain = symbol.strip().upper().replace("\N{TUGRIK SIGN}", "T")
    return _SAME_COIN.get(plain, plain)


def words_in(text: str) -> list[str]:
    return re.findall("[a-z0-9]+", text.replace("\N{TUGRIK SIGN}", "T").casefold())
