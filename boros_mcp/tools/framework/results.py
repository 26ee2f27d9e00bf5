"""The base of every tool's result, and the types of its fields. This is where JSON is made.

A field's type says how a value from below is rounded and written. An int is scaled by 10**18, as
everywhere below the tools; a float or a string is a plain number of Boros's API. In Python each is
a Decimal. In JSON an amount is a string, and a rate or a ratio is a number.
"""

import re
from collections.abc import Callable, Collection, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AliasGenerator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
    WrapSerializer,
)

from boros_mcp.protocol.ids import to_hex
from boros_mcp.protocol.units import WAD, amount_text, floored_text, rounded_text, to_wad

Json = dict[str, Any]


def _decimal(text: Callable[[Any], str], write: Callable[[Decimal], Any], kind: str) -> Any:
    def read(value: Any) -> Decimal:
        return value if isinstance(value, Decimal) else Decimal(text(value))

    return PlainValidator(read), PlainSerializer(write), WithJsonSchema({"type": kind})


def _in_full(amount: Decimal) -> str:
    return f"{amount:f}"


def _raw(value: int | float | str) -> int:
    return value if isinstance(value, int) else to_wad(value)


def as_text(places: int, rounding: Callable[[int, int], str] = rounded_text) -> Any:
    """For an amount: `Annotated[Decimal, *as_text(4)]`."""
    return _decimal(lambda value: rounding(_raw(value), places), _in_full, "string")


def as_number(places: int) -> Any:
    """For a rate or a ratio: `Annotated[Decimal, *as_number(2)]`."""

    def text(value: int | float) -> str:
        return repr(round(value / WAD if isinstance(value, int) else value, places))

    return _decimal(text, float, "number")


def _time(value: datetime | float) -> datetime:
    return value if isinstance(value, datetime) else datetime.fromtimestamp(int(value), UTC)


Amount = Annotated[Decimal, *_decimal(lambda x: amount_text(_raw(x)), _in_full, "string")]
Estimate = Annotated[Decimal, *as_text(8)]
Available = Annotated[Decimal, *as_text(8, floored_text)]  # What is shown can itself be spent.
Dollars = Annotated[Decimal, *as_text(2)]
Apr = Annotated[Decimal, *as_number(8)]
RoughApr = Annotated[Decimal, *as_number(6)]
Ratio = Annotated[Decimal, *as_number(4)]
# Rounded down, so that it never reads 1 for an account that can be liquidated.
Health = Annotated[Decimal, *_decimal(lambda raw: floored_text(raw, 4), float, "number")]
Time = Annotated[datetime, BeforeValidator(_time)]
# No `type` statement: pydantic would hide its metadata from the field, and name it in schemas.
T = TypeVar("T")
Named = Annotated[T, BeforeValidator(lambda member: getattr(member, "word", member))]
Word = Named[str]
SideWord = Named[Literal["long", "short"]]
Hex = Annotated[str, BeforeValidator(lambda raw: to_hex(raw) if isinstance(raw, bytes) else raw)]
Id = Annotated[str, BeforeValidator(str)]  # JSON would round an order's id.

SHOWN_IF_GIVEN = object()
"""In `Annotated`, for a field with a default: JSON has it whenever it was given, even as null."""

IfGiven = Annotated[T | None, SHOWN_IF_GIVEN]
# None in Python, and a word in JSON, which no model takes for zero.
OrUnknown = Annotated[
    T | None,
    WrapSerializer(lambda x, write: "unknown" if x is None else write(x), when_used="json"),
    WithJsonSchema({"type": "string"}),
]


def _camel(name: str) -> str:
    """pydantic's own would turn volume24h into volume24H."""
    return re.sub("_(.?)", lambda found: found[1].upper(), name)


class Part(BaseModel):
    """An object within a result. Fields are snake_case in Python and camelCase in JSON.

    JSON always has a field without a default, as null where it is unknown. It leaves out a field
    that holds its default.
    """

    model_config = ConfigDict(
        alias_generator=AliasGenerator(serialization_alias=_camel),
        from_attributes=True,
        frozen=True,
        extra="forbid",
        defer_build=True,
    )

    @classmethod
    def of(cls, *sources: object, **fields: Any) -> Self:
        """A field that is not given comes from the first source with such an attribute."""
        for name in cls.__pydantic_fields__.keys() - fields.keys():
            for source in sources:
                if (value := getattr(source, name, _ABSENT)) is not _ABSENT:
                    fields[name] = value
                    break
        return cls(**fields)

    def model_post_init(self, _: Any) -> None:
        for name, default in _defaults(type(self)):
            if getattr(self, name) == default:
                self.__pydantic_fields_set__.discard(name)

    def showing(self, names: Collection[str]) -> Self:
        """Whose JSON has only the fields of these names. Python still sees them all."""
        copy, fields = self.model_copy(), self.__pydantic_fields__
        hidden = [name for name in fields if fields[name].serialization_alias not in names]
        copy.__pydantic_fields_set__.difference_update(hidden)
        return copy

    def to_json(self) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)


_ABSENT = object()


@cache
def _defaults(model: type[Part]) -> list[tuple[str, Any]]:
    return [
        (name, field.default)
        for name, field in model.model_fields.items()
        if not field.is_required() and SHOWN_IF_GIVEN not in field.metadata
    ]


class Failure(Part):
    code: str
    message: str
    retryable: bool
    hint: str
    details: Mapping[str, Any] = {}


class Result(Part):
    """What a tool returns. In JSON, `warnings`, `events` and `error` stand beside `data`."""

    warnings: tuple[str, ...] = Field((), exclude=True)
    events: tuple[Any, ...] = Field((), exclude=True)  # Urgent ones, as `get_events` gives them.
    error: Failure | None = Field(None, exclude=True)  # Of a write that failed or is unknown.
    images: tuple[tuple[str, bytes], ...] = Field((), exclude=True, repr=False)  # Names and PNGs.
