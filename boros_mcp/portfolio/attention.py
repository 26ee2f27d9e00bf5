"""What in a picture needs attention soon, in words that an owner who is new to Boros can act on."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from boros_mcp.portfolio.amm_shares import AT_EDGE
from boros_mcp.portfolio.picture import Picture
from boros_mcp.portfolio.worst_case import health_if_filled
from boros_mcp.protocol.ids import MarketAcc, Side, to_hex
from boros_mcp.protocol.order_codes import OrderType
from boros_mcp.protocol.units import (
    DAY,
    WAD,
    about,
    cents_text,
    date_text,
    floored_text,
    health_text,
    percent_text,
    span_text,
)
from boros_mcp.venue.api.indexer import LOW_GAS_USD
from boros_mcp.venue.guard import Guarded

LOW_HEALTH = 3 * WAD // 2
VAULT_LOSS, GRAVE_VAULT_LOSS = 0.05, 0.15  # Of what the holding cost.
NOTICE_SECONDS = 3 * DAY
_LAPSE_SECONDS = 14 * DAY  # For so long, a position that has ended is still news.

UNWATCHED = (
    "A guarded account's stop orders are held by the runner, and fire only while it runs. Nothing "
    "keeps it running after the chat with the assistant ends."
)
KEEP_WATCHING = "Keep it running with the command: boros-mcp service install."

Kind = Literal[
    "low_health",
    "low_health_if_filled",
    "void_stop",
    "partial_stop",
    "stranded_stop",
    "stops_unwatched",
    "stops_unknown",
    "paused_rule",
    "low_gas",
    "corridor_drift",
    "agent_ending",
    "agent_ended",
    "maturing",
    "matured",
    "vault_matured",
    "vault_loss",
    "vault_at_edge",
]


class Attention(NamedTuple):
    kind: Kind
    urgency: Literal["urgent", "soon"]
    message: str
    next_step: str
    next_tool: str
    subject: str = ""  # With the kind, it names the matter for as long as that lasts.
    market_id: int | None = None
    grade: int = 0  # A rise is news again, although the matter is the same.

    @property
    def text(self) -> str:
        """For an assistant."""
        return f"{self.message} {self.next_step} See {self.next_tool}."


def needs_attention(picture: Picture) -> list[Attention]:
    """The urgent first."""
    stops = (_stops, _held_stops, _partial_stops)
    asks = (_health, *stops, _rules, _gas, _corridors, _agent, _vaults, _maturities)
    found = (item for ask in asks for item in ask(picture))
    return sorted(found, key=lambda item: item.urgency != "urgent")


def _account(picture: Picture, acc: MarketAcc) -> str:
    token = picture.held.token_name(acc.token_id)
    if acc.is_cross:
        return f"the {token} account"
    return f"the isolated account for {_market(picture, acc.market_id)}"


def _market(picture: Picture, market_id: int) -> str:
    name = picture.held.names.get(market_id)
    return f"{name.symbol} (market {market_id})" if name else f"market {market_id}"


def _health(picture: Picture) -> Iterator[Attention]:
    accounts = sorted(picture.held.accounts.values(), key=lambda account: account.health or 0)
    for account in accounts:
        acc, health = account.acc, account.health
        name, where = _account(picture, acc), (to_hex(acc), None if acc.is_cross else acc.market_id)
        if health is not None and health < LOW_HEALTH:
            fate = "Boros can now liquidate it" if health < WAD else "Below 1, Boros liquidates it"
            yield Attention(
                "low_health",
                "urgent",
                f"In {name}, health is {floored_text(health, 2)}. {fate}: its positions are "
                "closed by force, at a penalty.",
                "Add collateral to it, or close part of a position.",
                "assess_risk",
                *where,
            )
        filled = health_if_filled(picture, acc)
        if filled is not None and filled < min(
            LOW_HEALTH, LOW_HEALTH if health is None else health
        ):
            yield Attention(
                "low_health_if_filled",
                "urgent" if filled < WAD else "soon",
                f"If the open orders of {name} fill, its health falls to {health_text(filled)}. "
                "Below 1, Boros liquidates it.",
                "Cancel some of them, or add collateral.",
                "cancel_orders",
                *where,
            )


def _stops(picture: Picture) -> Iterator[Attention]:
    stops = picture.stops_to_show
    covered = {(s.acc, s.market_id, s.side, s.kind) for s in stops if s.state != "void"}
    for stop in stops:
        closes = picture.position(stop.acc, stop.market_id).size * stop.side.sign < 0
        is_bare = (stop.acc, stop.market_id, stop.side, stop.kind) not in covered
        if closes and is_bare and picture.held.markets[stop.market_id].time_to_maturity:
            yield Attention(
                "void_stop",
                "urgent",
                f"The {stop.kind.in_words} on {_market(picture, stop.market_id)} "
                "is void and will never fire, because the agent that signed it was revoked.",
                "Place it again.",
                "place_stop_order",
                stop.order_id,
                stop.market_id,
            )
    if picture.stops_last_seen is not None and picture.is_exposed:
        yield Attention(
            "stops_unknown",
            "soon",
            "Boros's list of stop orders could not be read, so whether they are live is unknown.",
            "Look again shortly, and do not count on them until then.",
            "get_orders",
        )


def _partial_stops(picture: Picture) -> Iterator[Attention]:
    live = [s for s in picture.stops_to_show if s.state != "void" and s.kind is OrderType.STOP_LOSS]
    for account, position in picture.held.positions():
        market_id, held = position.market_id, abs(position.size)
        place = (account.acc, market_id, Side.of(position.size).opposite)
        covered = sum(s.size or held for s in live if (s.acc, s.market_id, s.side) == place)
        if 0 < covered < held and picture.held.markets[market_id].time_to_maturity:
            yield Attention(
                "partial_stop",
                "soon",
                f"Stop-losses cover only {about(covered, 'YU')} of the {about(held, 'YU')} held in "
                f"{_market(picture, market_id)}.",
                "Unless that is meant, place one for the whole position.",
                "place_stop_order",
                f"{to_hex(account.acc)}:{market_id}",
                market_id,
            )


def _held_stops(picture: Picture) -> Iterator[Attention]:
    for stop in (stop for stop in picture.stops_to_show if stop.state == "stranded"):
        has_expired = (picture.agent_expiry or 0) <= picture.head.time
        yield Attention(
            "stranded_stop",
            "urgent",
            f"The {stop.kind.in_words} at {percent_text(stop.trigger or 0)} on "
            f"{_market(picture, stop.market_id)} "
            + (
                "cannot fire, because the hot key has expired."
                if has_expired
                else "lies outside the rates at which the guard now lets a position be closed."
            ),
            "Renew the key." if has_expired else "Move the corridor, or place a nearer stop.",
            "setup_agent",
            stop.order_id,
            stop.market_id,
        )
    states = {stop.state for stop in picture.stops_to_show}
    if states & {"no_runner", "held_until_chat_ends"}:
        is_bare = "no_runner" in states
        yield Attention(
            "stops_unwatched",
            "urgent" if is_bare else "soon",
            UNWATCHED + " None can fire now." * is_bare,
            KEEP_WATCHING,
            "get_rules",
        )


def _rules(picture: Picture) -> Iterator[Attention]:
    for rule in picture.paused:
        yield Attention(
            "paused_rule",
            "urgent",
            f"{rule.title} is paused. {rule.problem.message if rule.problem else ''}".strip(),
            "Remove the cause and resume it, or end it.",
            "get_rules",
            rule.id,
        )


def _corridors(picture: Picture) -> Iterator[Attention]:
    if not ((guard := picture.guard) and guard.expiry > picture.head.time):
        return
    held = {position.market_id for _, position in picture.held.positions()}
    for market_id, market in guard.markets.items():
        if not (corridor := guard.corridor(market_id)).is_drifting(mark := market.mark):
            continue
        is_above = 2 * mark > corridor.low + corridor.high
        side, closed = ("longs", "a short") if is_above else ("shorts", "a long")
        edge = corridor.close_high if is_above else corridor.close_low
        is_outside = not corridor.low <= mark <= corridor.high
        yield Attention(
            "corridor_drift",
            "urgent" if is_outside and market_id in held else "soon",
            f"The rate of {_market(picture, market_id)}, at {percent_text(mark)}, "
            f"{'has left' if is_outside else 'is drifting out of'} the guard's corridor of "
            f"{percent_text(corridor.low)} to {percent_text(corridor.high)}. Outside it the guard "
            f"refuses new {side}, and beyond {percent_text(edge)} also the close of {closed}.",
            f"The owner can move its corridor in one transaction: pass marketIds [{market_id}].",
            "setup_agent",
            f"{market_id}:{corridor.low}:{corridor.high}:{is_outside}",
            market_id,
        )


def _ether(picture: Picture, guard: Guarded) -> Iterator[Attention]:
    if guard.expiry and not (guard.balance and (picture.gas or LOW_GAS_USD) >= LOW_GAS_USD):
        yield Attention(
            "low_gas",
            "urgent" if picture.is_exposed else "soon",
            f"The hot key has little ETH left, {about(guard.balance, 'ETH')}. It pays for every "
            "order, close and cancel.",
            f"Send a few dollars of ETH on Arbitrum One to {guard.key.agent}.",
            "setup_agent",
        )


def _gas(picture: Picture) -> Iterator[Attention]:
    if picture.guard:
        yield from _ether(picture, picture.guard)
        return
    if (gas := picture.gas) is None or gas >= LOW_GAS_USD or not picture.is_exposed:
        return
    stuck = any(stop.state == "no_gas" for stop in picture.stops_to_show)
    harm = "no stop order can fire" if stuck else "it pays for closing positions and firing stops"
    yield Attention(
        "low_gas",
        "urgent" if stuck else "soon",
        f"The gas balance is low, at {cents_text(gas)}, and {harm}.",
        "Top it up. A few dollars last for hundreds of orders.",
        "pay_gas",
    )


def _agent(picture: Picture) -> Iterator[Attention]:
    if (expiry := picture.agent_expiry) is None:
        return
    left, agent = expiry - picture.head.time, "The agent, the key that the assistant trades with,"
    urgency: Literal["urgent", "soon"] = "urgent" if picture.is_exposed and left < DAY else "soon"
    if left <= 0:
        ended = f"expired on {date_text(expiry)}" if expiry else "is revoked"
        live = any(stop.state == "live" for stop in picture.stops_to_show)
        yield Attention(
            "agent_ended",
            urgency,
            f"{agent} {ended}, so the assistant cannot trade, close or cancel."
            + " Its stop orders are live all the same." * (live and expiry > 0),
            "Approve a new agent. The emergency exit works without one.",
            "setup_agent",
            str(expiry),
        )
    elif left <= NOTICE_SECONDS:
        yield Attention(
            "agent_ending",
            urgency,
            f"{agent} expires in {span_text(left)}. After that the assistant cannot trade, close "
            f"or cancel{', and no stop order fires' if picture.guard else ''}.",
            "Renew the agent.",
            "setup_agent",
            str(expiry),
        )


def _vaults(picture: Picture) -> Iterator[Attention]:
    held = picture.held
    for market_id, share in held.amms.items():
        if not (share.lp and held.markets[market_id].time_to_maturity):
            continue
        name, token = f"vault of {_market(picture, market_id)}", held.token_name(share.token_id)
        advice = "Decide whether to stay. Leaving ends the risk, and locks in any loss."
        rest = (advice, "get_vault_info", str(market_id), market_id)
        paid = picture.paid.get(market_id)
        if paid and (loss := 1 - share.value / paid) >= VAULT_LOSS:
            yield Attention(
                "vault_loss",
                "urgent" if loss >= GRAVE_VAULT_LOSS else "soon",
                f"The holding in the {name} has lost {loss:.0%}: it cost {about(paid, token)}, "
                f"and is worth {about(share.value, token)}.",
                *rest,
                grade=int(loss / GRAVE_VAULT_LOSS),
            )
        if share.is_at_edge:
            message = f"The {name} {AT_EDGE}. The holding is worth {about(share.value, token)}."
            yield Attention("vault_at_edge", "urgent", message, *rest)


def _maturities(picture: Picture) -> Iterator[Attention]:
    held, now = picture.held, picture.head.time
    for account, position in held.positions():
        market = held.markets[position.market_id]
        left, where = market.maturity - now, (str(market.market_id), market.market_id)
        size = about(abs(position.size), held.token_symbols.get(market.token_id, "YU"))
        name = f"The {Side.of(position.size).word} of {size} in {_market(picture, where[1])}"
        if 0 < left <= NOTICE_SECONDS and not picture.will_roll(market.market_id):
            yield Attention(
                "maturing",
                "soon",
                f"{name} ends in {span_text(left)}, on {date_text(market.maturity)}. If it is a "
                "hedge, its cover ends then.",
                "To keep it, roll it to a later market. Otherwise it settles by itself.",
                "roll_position",
                *where,
            )
        elif -_LAPSE_SECONDS < left <= 0:
            has_cash = not account.acc.is_cross and account.cash > 0
            yield Attention(
                "matured",
                "soon",
                f"{name} ended on {date_text(market.maturity)}. If it was a hedge, its cover has "
                "lapsed.",
                "To go on, roll it to a later market."
                + " Its collateral is still in its isolated account: move that out." * has_cash,
                "roll_position",
                *where,
            )
    for market_id, share in held.amms.items():
        if share.lp and held.markets[market_id].maturity <= now:
            value = about(share.value, held.token_symbols.get(share.token_id, ""))
            yield Attention(
                "vault_matured",
                "soon",
                f"The vault of {_market(picture, market_id)} has ended, and the {value} in it "
                "earns nothing.",
                "Take it out.",
                "remove_liquidity",
                str(market_id),
                market_id,
            )
