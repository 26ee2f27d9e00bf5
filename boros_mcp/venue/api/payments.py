"""An account's funding settlements, of which a year has 8,760 for each position.

msgspec reads them in under half of pydantic's time. They have a module of their own, so that
an order does not load it.
"""

from typing import Annotated, Any

import msgspec

from boros_mcp.protocol.ids import MarketAcc, Side
from boros_mcp.protocol.units import Cash, Size
from boros_mcp.venue.api.client import Malformed, NotJson
from boros_mcp.venue.api.indexer import Feed
from boros_mcp.venue.api.records import END_OF_TIME, LARGEST_NUMBER, Page, market_acc_of, parsed
from boros_mcp.venue.http import Reply


class Settlement(msgspec.Struct, rename="camel", frozen=True, gc=False):
    id: str
    timestamp: Annotated[int, msgspec.Meta(ge=0, lt=END_OF_TIME)]
    market_acc: MarketAcc
    market_id: int
    side: Side
    position_size: Size
    position_value: Cash
    fee: Cash
    settlement: Cash  # Net of the fee.
    settlement_rate: Annotated[float, msgspec.Meta(gt=-LARGEST_NUMBER, lt=LARGEST_NUMBER)]
    yield_paid: Cash  # The fixed leg of a long, and the floating one of a short.
    yield_received: Cash
    cumulative_settlement_pnl: Cash
    since_open_settlement_pnl: Cash


class _Body(msgspec.Struct, rename="camel"):
    results: list[Settlement]
    resume_token: Any = None
    sync_status: Any = None


# Not strict, because Boros sends amounts as text.
_DECODER = msgspec.json.Decoder(
    _Body, strict=False, dec_hook=lambda _, acc: market_acc_of(str(acc))
)


def _page(reply: Reply) -> Page[Settlement]:
    try:
        body = _DECODER.decode(reply.body)
    except msgspec.ValidationError:
        raise Malformed from None
    except msgspec.DecodeError, RecursionError, UnicodeDecodeError:
        raise NotJson from None
    fields = {"results": body.results, "resumeToken": body.resume_token}
    return parsed(Page[Settlement], fields | {"syncStatus": body.sync_status})


def settlements(root: str, account_id: int) -> Feed[Settlement]:
    return Feed("settlement-events", {"root": root, "accountId": account_id}, _page)
