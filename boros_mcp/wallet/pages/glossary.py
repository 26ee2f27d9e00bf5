"""Boros's words in plain ones. A page explains those that it uses, whoever wrote its text."""

import re

# By the pattern that finds it: the term, and its meaning.
_TERMS = {
    "agents?": (
        "Agent",
        "A key on this computer that your wallet allows to trade on Boros. It cannot withdraw.",
    ),
    "funding|longs?|shorts?|positions?": (
        "Funding rate",
        "What holders of a perpetual future on another exchange pay each other, as a yearly rate.",
    ),
    "[A-Z]+-[\\w-]+-\\d+[A-Z]{3}\\d{4}": (
        "Market names",
        "The exchange and the perpetual future whose funding is traded, and the market's end date.",
    ),
    "longs?|shorts?|positions?": (
        "Position",
        "A bet on a funding rate. A long pays a fixed rate and receives "
        "the funding until the market's end date. A short does the opposite.",
    ),
    "YU": (
        "YU",
        "Yield unit, the size of a position: the funding on one token of the market's collateral.",
    ),
    "notional": (
        "Notional",
        "The dollar amount on which a position earns or pays funding. You put up far less.",
    ),
    "exposure": ("Exposure", "The notional of all that is open, and of all that orders may open."),
    "margin|collateral": (
        "Margin, collateral",
        "Collateral is what you deposit on Boros. Margin is the part that backs what is open.",
    ),
    "cross": (
        "Cross margin",
        "Your main balance of one token on Boros. It backs all positions in that token together.",
    ),
    "isolated": ("Isolated margin", "A balance that is set aside to back one market alone."),
    "health|liquidat\\w+": (
        "Health, liquidation",
        "Health is your collateral's value divided by the least that Boros requires. Below 1, "
        "Boros closes your positions at a penalty, which is a liquidation.",
    ),
    "mark": ("Mark rate", "The market's recent average rate, at which Boros values positions."),
    "loss against mark": (
        "Loss against mark",
        "What a trade loses at once, by filling at a worse rate than the mark rate.",
    ),
    "loss of value": (
        "Loss of value",
        "How far your account's value has fallen, apart from transfers and the tokens' own prices.",
    ),
    "slippage": ("Slippage", "How much worse than expected the rate of a trade may be."),
    "stop orders?|stop-loss|take-profit": (
        "Stop order",
        "A stop-loss or take-profit. It closes a position once the rate reaches a set level.",
    ),
    "resting|book": ("Resting order", "One that waits on the order book until somebody takes it."),
    "vaults?|AMM|LP": (
        "Vault (AMM)",
        "A pool that trades with anyone in one market. LP tokens are your share of it.",
    ),
    "gas balance|gas top-ups?|add gas": (
        "Gas balance",
        "Dollars prepaid to Boros, which sends the agent's trades to the chain. It is apart from "
        "the ETH in your wallet.",
    ),
    "[a-z]+(_[a-z]+)+": (
        "Names with underscores",
        "These are your assistant's tools. Ask it in your own words, or give it the name.",
    ),
    "(?-i:Safe)": ("Safe", "A wallet that is a contract on the chain, and obeys its owners."),
    "corridors?": ("Corridor", "The rates between which a guard lets its key trade in a market."),
    "RPC": ("RPC", "The service through which this program reads the chain."),
}


def terms_in(html: str) -> list[tuple[str, str]]:
    text = re.sub("<[^>]*>", " ", html)
    return [entry for word, entry in _TERMS.items() if re.search(rf"\b({word})\b", text, re.I)]
