"""The markets that a profile may touch at all."""

from collections.abc import Iterable

from boros_mcp.protocol.errors import BorosError

Markets = tuple[int, ...] | None  # Ids in rising order. None is all, those listed later included.


def allows(markets: Markets, market_id: int) -> bool:
    return markets is None or market_id in markets


def narrowed(markets: Markets, to: Iterable[int] | None) -> Markets:
    return markets if to is None else tuple(sorted({i for i in to if allows(markets, i)}))


def is_within(markets: Markets, other: Markets) -> bool:
    return narrowed(markets, other) == markets


def markets_text(markets: Iterable[int] | None) -> str:
    """The owner signs these words."""
    if markets is None:
        return "all markets"
    return ", ".join(f"market {market_id}" for market_id in markets) or "no market"


def refuse_outside(markets: Markets, touched: Iterable[int]) -> None:
    if outside := sorted({i for i in touched if not allows(markets, i)}):
        needed = sorted([*(markets or ()), *outside])
        raise BorosError(
            "LIMIT_EXCEEDED",
            f"This profile is kept to {markets_text(markets)}, so it may not touch "
            f"{markets_text(outside)}. Nothing was signed.",
            hint=f"Use a market of its own, or call change_limits with markets {needed}, which "
            "the owner signs. The owner's emergency_exit closes every market.",
            limit="markets",
            markets=list(markets or ()),
            marketsNeeded=needed,
        )
