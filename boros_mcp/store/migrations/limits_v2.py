"""Version 1 of the limits file and of a staged key's terms held figures, but not their lines.

These are the words in which that version had them signed. They must never change.
"""

from typing import Any

from boros_mcp.protocol.units import amount_text

_WORDING = {
    "order_margin": "Margin per order: ${}",
    "order_notional": "Notional per order: ${}",
    "daily_margin": "Margin in 24 hours: ${}",
    "daily_notional": "Notional in 24 hours: ${}",
    "daily_cost": "Fees and loss against mark in 24 hours: ${}",
    "rate_band": "Distance from the mark rate: {}%",
    "rate_band_share": "Or, if larger, this share of the mark rate: {}%",
    "max_slippage": "Slippage: {}%",
    "amm_min_output": "Least share of an AMM preview accepted: {}%",
    "min_health": "Least health after a trade or transfer: {}",
    "gas_top_up": "One gas top-up: ${}",
    "daily_gas": "Gas top-ups in 24 hours: ${}",
    "orders_per_minute": "Orders a minute: {}",
    "submissions_per_minute": "Submissions a minute: {}",
}


def add_lines(stored: Any) -> Any:
    limits = stored["limits"]
    figures = [
        words.format(amount_text(limits[name] * (100 if words.endswith("%") else 1)))
        for name, words in _WORDING.items()
    ]
    prices = [
        f"1 {price['symbol']} (token {token_id}) counts as ${amount_text(price['usd'])}"
        for token_id, price in sorted(limits["prices"].items(), key=lambda item: int(item[0]))
    ]
    return stored | {"lines": figures + prices}
