"""The contracts' events as Boros lists them. Their fields have the names of the ABI."""

from typing import Annotated, NamedTuple

from pydantic import AliasChoices, Field, ValidateAs

from boros_mcp.protocol.ids import from_hex
from boros_mcp.venue.api.activity import ContractEvent, contract_events
from boros_mcp.venue.api.client import Api
from boros_mcp.venue.api.records import Acc, Page, Raw, Record


class BookFill(Record):
    """A run of filled orders lies at one tick, which each order's id holds."""

    order_id: int = Field(validation_alias=AliasChoices("orderId", "to"), ge=0, lt=2**64)


class IndexUpdate(Record):
    new_index: Annotated[bytes, ValidateAs(Annotated[str, Field(min_length=54)], from_hex)]


class LpTransfer(Record):
    source: Acc = Field(alias="from")
    target: Acc = Field(alias="to")
    value: Raw


class AmmSwap(Record):
    size_out: Raw
    cost_out: Raw


class MintOrBurn(Record):
    holder: Acc = Field(validation_alias=AliasChoices("receiver", "payer"))
    lp: Raw = Field(validation_alias=AliasChoices("netLpMinted", "netLpBurned"))
    cash: Raw = Field(validation_alias=AliasChoices("netCashIn", "netCashOut"))
    size: Raw = Field(validation_alias=AliasChoices("netSizeIn", "netSizeOut"))


class EventFeed(NamedTuple):
    """One contract's events, paged like an account's lists."""

    source: str
    name: str | None = None

    async def read(self, api: Api, limit: int, token: str | None = None) -> Page[ContractEvent]:
        page = await contract_events(api, self.name, self.source, (None, None), limit, token)
        return Page.model_construct(results=page.events, resume_token=page.resume_token)
