"""The dollar balance that pays Boros's relay."""

from decimal import Decimal
from typing import Annotated, Self

from pydantic import Field

from boros_mcp.protocol.text import clean
from boros_mcp.tools.framework.results import Amount, IfGiven, Part, Result, Time, as_text
from boros_mcp.tools.results.markets import Unrounded
from boros_mcp.venue.api import indexer, records

GasDollars = Annotated[Decimal, *as_text(6)]


class GasBalance(Part):
    balance_in_usd: GasDollars | None = Field(None, serialization_alias="balanceInUSD")
    low: bool | None = None


class GasEntry(Part):
    at: Time
    action_type: str
    amount_usd: GasDollars
    tx_hash: str


class GasHistory(Part):
    items: tuple[GasEntry, ...] | None = None
    resume_token: str | None = None

    @classmethod
    def of_page(cls, page: records.Page[indexer.GasEntry]) -> Self:
        items = [
            GasEntry.of(
                row,
                at=row.block_timestamp,
                action_type=clean(row.action_type),
                amount_usd=row.top_up_amount or -row.gas_fee,
            )
            for row in page.results
        ]
        return cls.of(items=items, resume_token=page.resume_token or None)


class GasPrice(Part):
    gwei: IfGiven[Amount] = None
    order_cost_usd: IfGiven[GasDollars] = None
    gas_price_usd: IfGiven[Unrounded] = None
    sampled_at: IfGiven[Time] = None

    @classmethod
    def read(cls, price: indexer.GasPrice) -> Self:
        wei, sampled = price.gas_price_wei, price.timestamp or None
        return cls.of(
            price,
            gwei=wei and wei * 10**9,
            order_cost_usd=price.estimated_order_gas_cost_usd,
            # Boros has sent both seconds and milliseconds here.
            sampled_at=sampled / 1000 if sampled and sampled > 10**12 else sampled,
        )


class GasInfo(Result, GasPrice, GasHistory, GasBalance):
    """The fields of the scope that was asked for, or for "all" each scope as a part."""

    budget: GasBalance | None = None
    history: GasHistory | None = None
    price: GasPrice | None = None
