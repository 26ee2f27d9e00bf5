"""The numbers in the API's replies, bounded so that no sum or conversion of them overflows."""

from typing import Annotated

from pydantic import Field

from boros_mcp.protocol.units import Cash, Rate, Size

_WORD = Field(gt=-(2**256), lt=2**256)

Number = Annotated[float, Field(gt=-1e30, lt=1e30)]  # In whole units, or as a fraction.
Raw = Annotated[int, _WORD]
RawRate = Annotated[Rate, _WORD]
RawSize = Annotated[Size, _WORD]
RawCash = Annotated[Cash, _WORD]
