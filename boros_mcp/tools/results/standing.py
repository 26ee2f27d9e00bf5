"""What every report on an account shows of its picture, beside its own figures."""

from collections.abc import Collection, Mapping
from typing import Any, Literal

from boros_mcp.notices import wants_whole, warn
from boros_mcp.portfolio.attention import Kind, needs_attention
from boros_mcp.portfolio.picture import StopState
from boros_mcp.portfolio.positions import Portfolio
from boros_mcp.tools.framework.results import (
    Amount,
    Apr,
    Dollars,
    Estimate,
    Health,
    Part,
    SideWord,
    Word,
)

_MOST_ROWS = 6


class NeedsAttention(Part):
    kind: Kind
    urgency: Literal["urgent", "soon"]
    message: str
    next_step: str
    next_tool: str
    market_id: int | None = None


class VaultHeld(Part):
    market_id: int
    market_symbol: str
    collateral: str
    value: Estimate
    value_usd: Dollars | None
    signed_size: Estimate  # Its part of the vault's position.


class StopHeld(Part):
    order_id: str
    market_id: int
    order_type: Word
    size: Literal["all"] | Amount
    stop_apr: Apr | None
    state: StopState


class IfFilled(Part):
    """The side of one market's resting orders that brings liquidation nearer, once filled."""

    market_id: int
    collateral: str
    is_cross: bool
    side: SideWord
    position_if_filled: Amount
    health_if_filled: Health | None  # Of the margin account, with all its orders at their worst.
    liquidation_apr_if_filled: Apr | None


class Standing(Part):
    """JSON leaves out the lists that are empty."""

    attention: tuple[NeedsAttention, ...] = ()
    vaults: tuple[VaultHeld, ...] = ()
    stops: tuple[StopHeld, ...] | Literal["unknown"] = ()
    if_filled: tuple[IfFilled, ...] = ()
    not_shown: Mapping[str, int] = {}  # How many more rows each of these has.


def standing(now: Portfolio, markets: Collection[int] | None = None) -> dict[str, Any]:
    """The fields of `Standing`. With `markets`, only the attention is of the whole account."""
    picture, attention = now.picture, needs_attention(now.picture)
    stops = [
        StopHeld.of(stop, order_type=stop.kind, size=stop.size or "all", stop_apr=stop.trigger)
        # Those that do not protect come first, so that no cut hides one.
        for stop in sorted(picture.stops_to_show, key=lambda stop: stop.state == "live")
    ]
    filled = [
        IfFilled.of(
            each,
            collateral=now.token(each.acc.token_id),
            is_cross=each.acc.is_cross,
            position_if_filled=each.size,
            health_if_filled=each.health,
            liquidation_apr_if_filled=each.liquidation_apr,
        )
        for each in now.if_filled
    ]
    vaults = [VaultHeld.of(each, signed_size=each.size) for each in now.vaults]
    lists: dict[str, list[Any]] = {"vaults": vaults, "stops": stops, "if_filled": filled}
    if markets is not None:
        lists = {key: [r for r in rows if r.market_id in markets] for key, rows in lists.items()}
    lists["attention"] = [NeedsAttention.of(each) for each in attention]
    most = None if wants_whole() else _MOST_ROWS
    for each in attention[:most]:
        if each.kind in ("low_health", "low_gas"):  # Scripts watch `warnings` for these.
            warn(each.text)
    fields: dict[str, Any] = {key: tuple(rows[:most]) for key, rows in lists.items()}
    left = {key: len(rows) - len(fields[key]) for key, rows in lists.items()}
    fields["not_shown"] = {key.replace("_f", "F"): count for key, count in left.items() if count}
    if picture.stops is None and not stops and picture.is_exposed:
        fields["stops"] = "unknown"
    return fields
