"""A collateral token as the chain describes it. The API has no say in what a wallet sends."""

import re
from dataclasses import dataclass
from typing import Self

from boros_mcp.protocol.abi import TOKEN
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.ids import ZERO_ADDRESS
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.units import Cash, amount_text, quantity
from boros_mcp.venue.chain import Chain


@dataclass(frozen=True)
class Collateral:
    token_id: int
    address: str
    symbol: str
    scale: int  # From the token's own units to Boros's 18 decimals.

    @classmethod
    async def read(cls, chain: Chain, token_id: int) -> Self:
        _, (found,) = await chain.simulate([[chain.contracts.hub("tokenData", token_id)]])
        if isinstance(found, Revert) or found[0]["token"] == ZERO_ADDRESS:
            raise InvalidParams(
                "tokenId", f"Boros has no collateral {token_id}.", hint="See get_assets."
            )
        address = found[0]["token"]
        (symbol,) = await chain.read(TOKEN.call(address, "symbol"))
        # It appears in our own messages, so it may be one short word and no more.
        word = symbol if re.fullmatch(r"[\w.\u20ae]{1,10}", symbol) else f"token {token_id}"
        return cls(token_id, address, word, found[0]["scalingFactor"])

    def unscaled(self, amount: Cash, field: str) -> int:
        """Refuses to round."""
        if amount % self.scale:
            decimals = 19 - len(str(self.scale))
            raise InvalidParams(
                field,
                f"{amount_text(amount)} has more than this token's {decimals} decimals.",
                hint=f"Use {amount_text(amount - amount % self.scale)}.",
            )
        return amount // self.scale

    def cash(self, unscaled: int) -> Cash:
        return Cash(unscaled * self.scale)

    def text(self, unscaled: int) -> str:
        return quantity(self.cash(unscaled), self.symbol)
