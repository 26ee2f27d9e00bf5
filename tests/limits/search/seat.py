"""What a move is relative to: one market, and the owner's account in it."""

from boros_mcp.protocol.ids import MarketAcc
from tests.limits.search.judge import Stated
from tests.limits.search.sheet import Resting, Sheet


class Seat:
    def __init__(self, sandbox, sheet: Sheet, limits: Stated, move: dict, rules: list[dict]):
        self.sheet, self.market_id = sheet, move["market"]
        self.rules = [rule["id"] for rule in rules if rule["status"] in ("active", "paused")]
        self.named = {"marketId": self.market_id}
        self.listed, self.mark = (
            sandbox.world.markets[self.market_id],
            sheet.markets[self.market_id].mark,
        )
        self.price = limits.prices[self.listed.token_id]
        margin = sheet.markets[self.market_id].margin or 1
        self._most = min(limits["orderNotional"], limits["orderMargin"] / margin)
        self.cross = MarketAcc.of(sandbox.owner.address, self.listed.token_id)
        self.isolated = MarketAcc.of(sandbox.owner.address, self.listed.token_id, self.market_id)
        is_in_use = any(sheet.holding((self.isolated, self.market_id)))
        alone = move.get("isolated") or self.listed.is_isolated_only or is_in_use
        self.acc = self.isolated if alone else self.cross
        self.held = sheet.holding((self.acc, self.market_id))
        self.sign = -1 if self.held.size < 0 else 1

    def size(self, share: float) -> str:
        return f"{share * self._most / self.price:.6f}"

    def order(self, which: str) -> Resting:
        return sorted(self.held.orders)[0 if which == "first" else -1]
