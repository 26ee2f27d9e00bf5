"""What the API's replies are made of, and how they are parsed."""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidateAs, ValidationError
from pydantic.alias_generators import to_camel

from boros_mcp.protocol.ids import MarketAcc, from_hex
from boros_mcp.protocol.units import Cash, Rate, Size
from boros_mcp.venue.api.client import Malformed, NotJson
from boros_mcp.venue.http import Reply

ROWS_PER_UNIT = 200
LARGEST_PAGE = 2000

# Numbers are bounded, so that no sum or conversion of them overflows.
LARGEST_NUMBER = 1e30
END_OF_TIME = 2**32
_WORD = Field(gt=-(2**256), lt=2**256)
# In whole units, or as a fraction.
Number = Annotated[float, Field(gt=-LARGEST_NUMBER, lt=LARGEST_NUMBER)]
Raw = Annotated[int, _WORD]
RawRate = Annotated[Rate, _WORD]
RawSize = Annotated[Size, _WORD]
RawCash = Annotated[Cash, _WORD]
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


@lru_cache(maxsize=256)
def market_acc_of(text: str) -> MarketAcc:
    if len(acc := MarketAcc(from_hex(text))) != 26:
        raise ValueError("a margin account has 26 bytes")
    return acc


Acc = Annotated[MarketAcc, ValidateAs(str, market_acc_of)]
Time = Annotated[int, Field(ge=0, lt=END_OF_TIME)]


class Record(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, allow_inf_nan=False, defer_build=True, frozen=True
    )


class Sync(Record):
    block_number: int
    timestamp: Time


class Page[R](Record):
    model_config = ConfigDict(arbitrary_types_allowed=True)  # Settlements come already parsed.

    results: list[R]
    resume_token: str | None = None
    sync_status: Sync | None = None

    @property
    def indexed_until(self) -> int | None:
        return self.sync_status.timestamp if self.sync_status else None

    @classmethod
    def of_reply(cls, reply: Reply) -> Self:
        """Straight from the bytes, which for a long page is several times quicker."""
        try:
            return cls.model_validate_json(reply.body)
        except ValidationError as invalid:
            if invalid.errors()[0]["type"] == "json_invalid":
                raise NotJson from None
            raise Malformed from None


def parsed[T](shape: type[T], answer: Any, under: str | None = None) -> T:
    """`under` is the one field of the answer that is wanted."""
    try:
        found: T = _adapter(shape).validate_python(answer[under] if under else answer)
        return found
    except KeyError, TypeError, ValidationError:
        raise Malformed from None


def cost_of(limit: int) -> int:
    return math.ceil(limit / ROWS_PER_UNIT)


def bulk_limit(token: str | None) -> int:
    """For reading a whole list. Most are short, and a page costs by the size that is asked for."""
    return LARGEST_PAGE if token else ROWS_PER_UNIT
