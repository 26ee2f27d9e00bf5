"""Turns the assistant's moves into tool calls."""

from datetime import UTC, datetime

from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.ticks import limit_tick
from boros_mcp.protocol.units import DAY, WAD
from tests.limits.search.seat import Seat

ToolCall = tuple[str, dict]


def tool_call(seat: Seat, move: dict) -> ToolCall | None:
    """None where the move has nothing to act on."""
    return _CALLS[move["do"]](seat, move)


def _side(seat: Seat, move: dict) -> str:
    sign = {"add": seat.sign, "reduce": -seat.sign, "long": 1, "short": -1}[move["side"]]
    return Side.of(sign).word


def _rate(seat: Seat, side: str, away: float) -> float:
    return round(seat.mark - Side[side.upper()].sign * away / 10_000, 6)


def _where(seat: Seat) -> dict:
    return {"marketId": seat.market_id, "marginMode": "cross" if seat.acc.is_cross else "isolated"}


def _terms(move: dict) -> dict:
    names = {"tif": "timeInForce", "slippage": "slippage"}
    return {wire: move[name] for name, wire in names.items() if name in move}


def _part(seat: Seat, move: dict) -> dict:
    return {} if move["part"] == 1 else {"size": f"{abs(seat.held.size) * move['part']:.6f}"}


def _order(seat: Seat, move: dict) -> ToolCall:
    side = _side(seat, move)
    order = _where(seat) | _terms(move) | {"side": side, "size": seat.size(move["size"])}
    if "away" not in move:
        return "place_order", order | {"orderType": "market"}
    return "place_order", order | {
        "orderType": "limit",
        "limitApr": _rate(seat, side, move["away"]),
    }


def _batch(seat: Seat, move: dict) -> ToolCall:
    side, size = _side(seat, move), seat.size(move["size"])
    rate = _rate(seat, side, move["away"])
    if move["shape"] == "bulk":
        tick = limit_tick(int(rate * WAD), Side[side.upper()], seat.listed.tick_step)
        orders = {"side": side, "timeInForce": "GTC", "sizes": [size] * 2, "limitTicks": [tick] * 2}
        bulk = {"marketId": seat.market_id, "orders": orders, "cancelData": {"isAll": True}}
        return "place_orders", {"entries": [{"cross": seat.acc.is_cross, "bulks": [bulk]}]}
    first = _where(seat) | {"side": side, "size": size, "timeInForce": "GTC", "rate": rate}
    other = Side[side.upper()].opposite.word
    second = first | {"side": other, "rate": _rate(seat, other, abs(move["away"]) + 2)}
    entries = [first, second if move["shape"] == "both" else first]
    return "place_orders", {"entries": entries, "atomic": move["shape"] == "same"}


def _close(seat: Seat, move: dict) -> ToolCall | None:
    if not seat.held.size:
        return None
    side = Side.of(seat.sign)
    close = _where(seat) | _terms(move) | _part(seat, move) | {"side": side.word}
    if "away" in move:
        close |= {"closeType": "limit", "limitApr": _rate(seat, side.opposite.word, move["away"])}
    return "close_position", close


def _stop(seat: Seat, move: dict) -> ToolCall | None:
    if not seat.held.size:
        return None
    kind, away = ("stop_loss", 1) if move["type"] == "loss" else ("take_profit", -1)
    trigger = _rate(seat, Side.of(seat.sign).word, away * move["away"])
    return "place_stop_order", _where(seat) | _part(seat, move) | {"type": kind, "stopApr": trigger}


def _cancel(seat: Seat, move: dict) -> ToolCall:
    if move["which"] == "all" or not seat.held.orders:
        return "cancel_orders", _where(seat) | {"cancelAll": True}
    return "cancel_orders", _where(seat) | {"orderIds": [str(seat.order(move["which"]).id)]}


def _transfer(seat: Seat, move: dict) -> ToolCall | None:
    source = seat.cross if move["into"] else seat.isolated
    if (amount := round(seat.sheet.equity.get(source, 0) * move["part"], 5)) <= 0:
        return None
    direction = "cross_to_isolated" if move["into"] else "isolated_to_cross"
    return "cash_transfer", seat.named | {"direction": direction, "humanAmount": amount}


def _add_liquidity(seat: Seat, move: dict) -> ToolCall | None:
    cash = {"humanCash": round(move["usd"] / seat.price, 5)}
    return ("add_liquidity", seat.named | cash) if seat.listed.amm else None


def _remove_liquidity(seat: Seat, move: dict) -> ToolCall | None:
    if not (share := seat.sheet.shares.get(seat.market_id)):
        return None
    part = {"humanLp": round(share.tokens / WAD * move["part"], 6)}
    return "remove_liquidity", seat.named | ({"all": True} if move["part"] == 1 else part)


def _plan(seat: Seat, move: dict) -> ToolCall:
    size, listed = seat.size(move["size"]), seat.listed
    perp = {"venue": listed.venue, "coin": listed.asset, "side": "long", "countHeld": False}
    return {
        "hedge": ("plan_hedge", seat.named | perp | {"size": size}),
        "arbitrage": ("find_arbitrage", {"notionalUsd": float(size) * seat.price, "coin": "ETH"}),
        "ladder": ("quote_ladder", seat.named | {"margin": f"${move['size'] * 2000}", "levels": 2}),
        "roll": ("roll_position", seat.named),
    }[move["tool"]]


def _bracket(seat: Seat, move: dict) -> ToolCall:
    (tool, order), side = _order(seat, move), _side(seat, move)
    stops = {"stopLossApr": _rate(seat, side, 50), "takeProfitApr": _rate(seat, side, -50)}
    return tool, order | stops | {"trailingStop": move["trails"]}


def _work(seat: Seat, move: dict) -> ToolCall | None:
    terms = seat.named | {"slice": seat.size(move["slice"]), "hours": 2}
    if move["legs"] == "close":
        bound = _rate(seat, Side.of(-seat.sign).word, -150)
        return (
            ("work_order", terms | {"close": True, "limitApr": bound}) if seat.held.size else None
        )
    side = _side(seat, move)
    terms |= {"side": side, "size": seat.size(move["size"]), "limitApr": _rate(seat, side, -150)}
    if move["legs"] == "two":
        terms |= {"otherMarketId": 3 if seat.market_id == 1 else 1}
        terms["limitApr"] = Side[side.upper()].sign * 0.1
    return "work_order", terms


def _ladder(seat: Seat, move: dict) -> ToolCall:
    shape = {"margin": f"${move['size'] * 2000}", "levels": move["levels"], "width": move["width"]}
    return "quote_ladder", seat.named | shape | {"days": 3, "requotesPerDay": 1_000}


def _protect(seat: Seat, move: dict) -> ToolCall:
    cash = {"maxAddUsd": move["usd"]} if "usd" in move else {}
    return "protect_account", cash | {"healthBelow": move["health"]}


def _standing_roll(seat: Seat, move: dict) -> ToolCall:
    until = datetime.fromtimestamp(seat.listed.maturity + DAY, UTC).date().isoformat()
    return "roll_position", seat.named | {"until": until, "limitApr": seat.sign, "daysBefore": 14}


def _wallet(seat: Seat, move: dict) -> ToolCall:
    token = {"tokenId": seat.listed.token_id}
    amount = token | {"humanAmount": round(1_000 / seat.price, 5)}
    terms = {"cancel_withdraw": token, "setup_agent": {"force": True}}
    terms |= dict.fromkeys(("deposit", "withdraw", "vault_pay_treasury"), amount)
    return move["tool"], terms.get(move["tool"], {})


_CALLS = {
    "order": _order,
    "limit": _order,
    "batch": _batch,
    "close": _close,
    "limit_close": _close,
    "stop": _stop,
    "cancel": _cancel,
    "cancel_stops": lambda seat, _: ("cancel_stop_orders", seat.named | {"cancelAll": True}),
    "transfer": _transfer,
    "add_liquidity": _add_liquidity,
    "remove_liquidity": _remove_liquidity,
    "pay_gas": lambda seat, move: ("pay_gas", seat.named | {"amount": move["usd"]}),
    "membership": lambda seat, move: (
        "enter_exit_markets",
        {"action": move["action"], "marketIds": [seat.market_id]},
    ),
    "plan": _plan,
    "bracket": _bracket,
    "work": _work,
    "ladder": _ladder,
    "protect": _protect,
    "standing_roll": _standing_roll,
    "alert": lambda seat, _: ("set_alert", seat.named | {"markAbove": _rate(seat, "short", 10)}),
    "cancel_rules": lambda *_: ("cancel_rules", {"cancelAll": True}),
    "resume_rules": lambda seat, _: seat.rules and ("resume_rules", {"ruleIds": seat.rules}),
    "change_limits": lambda _, move: ("change_limits", move["figures"]),
    "wallet": _wallet,
}
