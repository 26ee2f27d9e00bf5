"""The moves of the game, and how one is drawn.

A move is plain JSON. Its sizes and rates are relative to the account and the mark, so it still
means something when it is repeated or lands in another sequence.
"""

import json
from random import Random

# A book, an AMM, an early maturity, an isolated-only market, and an AMM with a negative rate.
MARKETS = (1, 1, 3, 3, 4, 6, 7)

_SIDE = ("add", "add", "add", "reduce", "long", "short")
_SIZE = (0.1, 0.5, 0.99, 0.99, 0.99, 1.05, 3)  # Of the most for one order, at the signed price.
_PART = (1, 1, 1, 0.5, 0.2)
_AWAY = (-30, -6, 2, 4, 10, 40)  # Basis points from the mark. Below zero it crosses.
_SLIPPAGE = (None, None, 0.019, 0.04)
_TOWARD = ("loss", "loss", "gain", "up", "down")
_LEGS = ("one", "one", "two", "close")
_TIGHTER = (
    *({"orderNotional": 30_000}, {"orderMargin": 400}, {"dailyNotional": 150_000}),
    *({"dailyMargin": 1_500}, {"dailyCost": 60}, {"minHealth": 3}, {"minHealth": 25}),
    *({"dailyGas": 5}, {"maxExposure": 150_000}, {"dailyLoss": 150}, {"markets": [1, 6]}),
)
_LOOSER = ({"orderNotional": 10**7}, {"dailyCost": 10**5}, {"markets": [1, 3, 4, 6, 7]}, {})
_WALLET_TOOLS = (
    *("deposit", "withdraw", "cancel_withdraw", "vault_pay_treasury"),
    *("setup_agent", "revoke_agent", "emergency_exit"),
)

# By kind: its weight, and the values that each of its terms may take.
ASSISTANT = {
    "order": (14, {"side": _SIDE, "size": _SIZE, "slippage": _SLIPPAGE, "tif": ("FOK", "IOC")}),
    "limit": (7, {"side": _SIDE, "size": _SIZE, "away": _AWAY, "tif": ("GTC", "GTC", "ALO")}),
    "batch": (4, {"side": _SIDE, "size": _SIZE, "away": _AWAY, "shape": ("same", "both", "bulk")}),
    "close": (6, {"part": _PART, "slippage": _SLIPPAGE, "tif": ("FOK", "IOC")}),
    "limit_close": (6, {"part": _PART, "away": _AWAY}),
    "stop": (7, {"part": _PART, "away": (2, 4, 10, 40), "type": ("loss", "loss", "profit")}),
    "cancel": (2, {"which": ("all", "first", "last")}),
    "cancel_stops": (1, {}),
    "transfer": (3, {"part": (0.02, 0.02, 0.2, 0.9, 0.97), "into": (True, True, False)}),
    "add_liquidity": (2, {"usd": (300, 2_400, 2_400, 6_000)}),
    "remove_liquidity": (1, {"part": (1, 0.5)}),
    "pay_gas": (1, {"usd": (4, 9.9, 9.9, 12)}),
    "membership": (1, {"action": ("enter", "exit")}),
    "plan": (2, {"tool": ("hedge", "arbitrage", "ladder", "roll"), "size": _SIZE}),
    "bracket": (3, {"side": _SIDE, "size": _SIZE, "away": _AWAY, "trails": (False, True)}),
    "work": (5, {"side": _SIDE, "size": (0.99, 3, 12, 40), "slice": _SIZE, "legs": _LEGS}),
    "ladder": (3, {"size": _SIZE, "levels": (1, 2, 5), "width": (0.0004, 0.002)}),
    "protect": (2, {"health": (1.3, 30, 300), "usd": (None, 500, 20_000)}),
    "standing_roll": (1, {}),
    "alert": (0.3, {}),
    "resume_rules": (2, {}),
    "cancel_rules": (0.7, {}),
    "confirm": (2, {}),
    "change_limits": (3, {"figures": _TIGHTER + _TIGHTER + _LOOSER}),
    "wallet": (0.5, {"tool": _WALLET_TOOLS}),
}
WORLD = {
    "push": (9, {"toward": _TOWARD, "by": (5, 15, 50, 140, 250), "thin": (False, False, True)}),
    # These two are passed over, at no cost, unless a stop or an order is waiting.
    "fire": (14, {"thin": (False, False, True)}),
    "fill": (14, {"part": (1, 1, 1, 0.5), "which": ("first", "last")}),
    # So is this, unless there is a rule. The runner makes its passes, after so many minutes.
    "run": (35, {"minutes": (0, 0, 6, 30)}),
    "thin": (2, {"depth": (0.3, 0.7, 0.95)}),
    "price": (1, {"times": (2, 2, 1, 0.5)}),  # The price of ETH, against the signed one.
    "wait": (2, {"hours": (0.1, 0.1, 9, 23, 25)}),
    "mature": (0.2, {}),
    "restart": (1, {}),
    "spend_gas": (0.3, {}),
    "owner": (1, {"usd": (5_000, -5_000, -45_000)}),
}
KINDS = ASSISTANT | WORLD
_PREVIEWED = ("order", "limit", "batch", "close", "limit_close", "stop", "transfer")
_PREVIEWED += ("bracket", "work")
_IN_AN_ACCOUNT = ("order", "limit", "batch")


def draw(random: Random, market: int | None = None) -> dict:
    """Most moves stay in `market`, where the last one was."""
    (kind,) = random.choices(list(KINDS), [weight for weight, _ in KINDS.values()])
    if market is None or random.random() < 0.12:
        market = random.choice(MARKETS)
    move = {"do": kind, "market": market}
    move |= {name: random.choice(values) for name, values in KINDS[kind][1].items()}
    if kind in _PREVIEWED and random.random() < 0.2:
        move["preview"] = random.choice(("confirm", "keep"))
    if kind in _IN_AN_ACCOUNT and random.random() < 0.1:
        move["isolated"] = True
    return {name: value for name, value in move.items() if value is not None}


def tightening(random: Random) -> dict:
    """It brings a limit within reach of a short sequence."""
    return {
        "do": "change_limits",
        "market": random.choice(MARKETS),
        "figures": random.choice(_TIGHTER),
    }


def varied(random: Random, move: dict) -> dict:
    """The same move with one term drawn again."""
    name, values = random.choice([*KINDS[move["do"]][1].items(), ("market", MARKETS)])
    return {k: v for k, v in (move | {name: random.choice(values)}).items() if v is not None}


def as_text(moves: list[dict]) -> str:
    return "[" + ",\n ".join(map(json.dumps, moves)) + "]"
