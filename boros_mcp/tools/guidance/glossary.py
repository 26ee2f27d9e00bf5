"""Boros's terms, for the boros_glossary tool and the glossary resource."""

TERMS = {
    "YU": "The unit of size: the funding on one unit of the market's collateral token. That is "
    "1 ETH in an ETH-collateral market, but 1 USDT in a USDT-collateral BTC market.",
    "notionalSize": "A position's size in YU. Times the collateral's price, it is in dollars.",
    "side": "long pays the fixed rate and receives funding. short is the reverse. To hedge a "
    "perp's funding, take the same side as the perp.",
    "apr": "A simple yearly rate as a fraction: 0.08 is 8%. It can be negative or above 1. A "
    "point is 0.01.",
    "underlyingApr": "The venue's funding rate as an APR, also called floatingApr. 10.95% is "
    "many venues' resting rate, not a signal.",
    "impliedApr": "The fixed rate at which the market trades: its price for the mean funding "
    "until maturity.",
    "markApr": "A smoothed implied rate. Positions are valued and liquidated at it.",
    "myFixedApr": "The mean fixed rate at which a position was opened.",
    "longRate": "A long position. It gains when funding or the implied rate rises.",
    "longRateApr": "What a long earns a year at today's funding: underlying less fixed.",
    "shortRate": "A short position. It gains when funding or the implied rate falls.",
    "shortRateApr": "What a short earns a year at today's funding: fixed less underlying.",
    "settlement": "Each period (1 to 8 hours), a long gains size x (funding - fixed) x the "
    "period, and a short loses it. Both pay a settlement fee.",
    "isSpreadMarket": "A spread market pays one venue's funding minus another's, in the order of "
    "its symbol. It hedges opposite perps on the two, never one alone, and 0 is a real rate. "
    "Where the field is null or absent, the market's kind is unknown.",
    "maturity": "When a market ends. Its positions end with it and need no closing.",
    "breakEvenApr": "The mean funding at which a position held to maturity makes nothing after "
    "fees.",
    "rateSensitivity": "The change in value for one point of the mark: size x years left x 0.01.",
    "dailyVolatility": "The implied rate's daily range, averaged over 7 days.",
    "collateral": "The token in which a market is margined and paid. Amounts in different "
    "tokens are never added.",
    "netBalance": "Cash plus the positions' value at the mark. Cash alone can be negative, as a "
    "long pays its whole fixed leg up front.",
    "initialMargin": "The net balance that positions and resting orders need to be opened.",
    "maintenanceMargin": "The net balance below which an account can be liquidated.",
    "marginFloor": "The lowest rate that margin is worked out on, however near zero the mark is.",
    "health": "Net balance over maintenance margin, for one margin account. Liquidation is "
    "below 1. Boros's web app shows 1 - 1/health instead, which liquidates at 0.",
    "healthIfFilled": "The lowest health that fills of the resting orders can leave.",
    "liquidationImpliedApr": "The mark at which health reaches 1 if nothing else moves. "
    "Settlements alone can also liquidate.",
    "cross": "A wallet's margin account for one token, shared by up to 10 entered markets.",
    "isolated": "A margin account for one market, funded by cash_transfer. Some markets allow "
    "only this.",
    "marketAcc": "The id of a margin account: wallet, sub-account, token and market, in 26 bytes.",
    "tick": "An order's price step. Its rate is 1.00005^(tick x tickStep) - 1, mirrored below 0.",
    "slippage": "A distance in APR, not a share of the rate: 0.005 around 8% allows 8.5%.",
    "timeInForce": "GTC rests. IOC drops what does not fill. FOK fills all or nothing. ALO and "
    "SOFT_ALO only rest: if they would trade, ALO fails and SOFT_ALO is dropped.",
    "vault": "A market's AMM. Its liquidity providers earn fees and carry its rate position.",
    "agent": "A key on this computer that the owner's wallet has approved to trade. It cannot "
    "withdraw, but it can lose the collateral.",
    "gasBalance": "Prepaid dollars from which Boros's relay pays for the agent's transactions. "
    "A close can top it up by itself, but a stop order cannot fire without it.",
    "rule": "A standing instruction that this server carries out, within the owner's limits.",
    "runner": "The process that carries out rules. The service is one that outlasts a chat.",
    "bracket": "A rule that arms a stop-loss and a take-profit for what an order fills.",
    "guarded": "An account in a Safe, whose guard contract holds the trading key to set markets, "
    "sizes and a corridor of rates.",
    "router": "The contract that takes every order, deposit and approval.",
}

LINKS = {
    "userDocs": "https://docs.pendle.finance/boros-docs/Introduction",
    "academy": "https://docs.pendle.finance/boros-academy/Introduction",
    "developerDocs": "https://docs.pendle.finance/boros-dev/Introduction",
    "glossary": "https://docs.pendle.finance/boros-dev/Backend/glossary",
    "margin": "https://docs.pendle.finance/boros-dev/Mechanics/Margin",
    "fees": "https://docs.pendle.finance/boros-dev/Mechanics/Fees",
    "historicalData": "https://historical-data.boros.finance",
    "app": "https://boros.pendle.finance",
}


def as_markdown() -> str:
    terms = (f"- **{term}**: {meaning}" for term, meaning in TERMS.items())
    links = (f"- {name}: <{url}>" for name, url in LINKS.items())
    return "\n".join(["# Boros glossary", "", *terms, "", "## Further reading", "", *links, ""])
