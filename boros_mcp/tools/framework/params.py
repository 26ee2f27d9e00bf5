"""The base of every tool's arguments, and the types that tools share.

JSON becomes exact values here: amounts, sizes and rates arrive as integers scaled by 10**18.
"""

import difflib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel

from boros_mcp.protocol import parsing, units
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.ids import CROSS, MarketAcc, Side, TimeInForce, from_hex
from boros_mcp.protocol.parsing import Size

# JSON can carry a lone surrogate, which no database, file or reply can.
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


def folded(name: str) -> str:
    """marketId, market_id and Market-ID are one name."""
    return re.sub("[ _-]", "", name).lower()


class _Shape(NamedTuple):
    name: str
    is_list: bool
    is_object: bool
    is_integer: bool
    null_has_meaning: bool
    choices: dict[str, Any]


def _types_within(annotation: Any) -> Iterator[Any]:
    yield getattr(annotation, "__supertype__", annotation)  # A unit counts as an int.
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Annotated, UnionType, list):
        for argument in arguments[:1] if origin is Annotated else arguments:
            yield from _types_within(argument)


@cache
def _shapes(model: type[BaseModel]) -> dict[str, _Shape]:
    shapes = {}
    for python_name, field in model.model_fields.items():
        name = field.alias or python_name
        types = list(_types_within(field.annotation))
        literals = (c for kind in types if get_origin(kind) is Literal for c in get_args(kind))
        shapes[folded(name)] = _Shape(
            name,
            is_list=any(get_origin(kind) is list for kind in types),
            is_object=any(isinstance(k, type) and issubclass(k, BaseModel) for k in types),
            is_integer=any(kind in types for kind in (int, float, units.Rate, units.Usd)),
            null_has_meaning=NoneType in types and field.default is not None,
            choices={folded(str(choice)): choice for choice in literals},
        )
    return shapes


def _tidied(value: Any, shape: _Shape) -> Any:
    if isinstance(value, str):
        value = value.strip()
        if _HALF_A_CHARACTER.search(value):
            raise ValueError(f"{shape.name}: it is not valid Unicode text")
        if (shape.is_list or shape.is_object) and value.startswith(("[", "{")):
            with suppress(ValueError, RecursionError):
                value = json.loads(value)
        elif shape.is_list:
            value = [item for item in re.split(r"[\s,;]+", value) if item]
    if shape.is_list:
        item = shape._replace(is_list=False)
        return [_tidied(each, item) for each in (value if isinstance(value, list) else [value])]
    if isinstance(value, bool) and shape.is_integer:
        raise ValueError(f"{shape.name}: a number is needed, not true or false")
    return shape.choices.get(folded(str(value)), value) if shape.choices else value


class Params(BaseModel):
    """Fields are snake_case in Python and camelCase on the wire.

    Letter case, lists and objects sent as text, and null or an empty value for "not given" are
    all put right before validation. An unknown name is an error.
    """

    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        shapes = _shapes(cls)
        tidied: dict[str, Any] = {}
        for key, value in given.items():
            if (shape := shapes.get(folded(key))) is None:
                names = [shape.name for shape in shapes.values()]
                nearest = difflib.get_close_matches(key, names, n=1, cutoff=0.5)
                advice = (
                    f"did you mean {nearest[0]}?"
                    if nearest
                    else f"it takes {', '.join(names) or 'none'}"
                )
                raise ValueError(f"{key}: there is no such argument; {advice}")
            if shape.name in tidied:
                raise ValueError(f"{shape.name}: it is given twice")
            if value in (None, "null"):
                if shape.null_has_meaning:
                    tidied[shape.name] = None
            elif (value := _tidied(value, shape)) not in ("", []):
                tidied[shape.name] = value
        return tidied


def one_of(**options: Any) -> None:
    """Insists on exactly one of some arguments, given under their names on the wire."""
    if sum(value is not None and value is not False for value in options.values()) != 1:
        names = " or ".join(options)
        raise InvalidParams(names, "exactly one is needed.", hint=f"Give either {names}.")


def _exact(parse: Any, kind: str, **schema: Any) -> tuple[Any, ...]:
    return PlainValidator(parse), WithJsonSchema({"type": kind, **schema})


def _at_least(floor: int, complaint: str) -> AfterValidator:
    def check(value: int) -> int:
        if value < floor:
            raise ValueError(complaint)
        return value

    return AfterValidator(check)


def _hex(digits: int, what: str) -> Any:
    def parse(value: Any) -> str:
        text = str(value).strip().lower()
        if not re.fullmatch(f"0x[0-9a-f]{{{digits}}}", text):
            raise ValueError(f"{what} is 0x and {digits} hex digits")
        return text

    return parse


def _named(enum: type[Side | TimeInForce], names: list[str], **synonyms: str) -> tuple[Any, ...]:
    members = {folded(name): member for name, member in enum.__members__.items()}
    members |= {word: enum[name] for word, name in synonyms.items()}

    def parse(value: Any) -> Any:
        if (member := members.get(folded(str(value)))) is None:
            raise ValueError(f"it must be one of {', '.join(names)}")
        return member

    return _exact(parse, "string", enum=names)


def _order_id(value: Any) -> int:
    if not 2**63 <= (parsed := parsing.raw_integer(value)) < 2**64:
        raise ValueError("it is not a Boros order id; copy the digits from get_orders")
    return parsed


def _tokens(value: Any) -> int | Size:
    """A plain number of whole tokens, or an amount with its unit."""
    if isinstance(value, str) and re.search(r"\$|[a-z]{3}", value, re.IGNORECASE):
        return parsing.size(value)
    if (amount := parsing.amount(value)) <= 0:
        raise ValueError("it must be above zero")
    return amount


_Whole = BeforeValidator(parsing.integer)
_Integer = WithJsonSchema({"type": "integer"})
_Positive = _at_least(1, "it must be above zero")
_NotNegative = _at_least(0, "it cannot be negative")
_parse_market_acc = _hex(52, "a margin account")

# Names in words have become ids by the time that arguments are validated.
MarketId = Annotated[int, Field(ge=1, lt=CROSS), _Whole, _Integer]
TokenId = Annotated[int, Field(ge=1, lt=2**16), _Whole, _Integer]
AccountId = Annotated[int, Field(ge=0, le=255), _Whole, _Integer]
OrderId = Annotated[int, *_exact(_order_id, "string")]
StopOrderId = Annotated[str, *_exact(_hex(64, "a stop order's id"), "string")]
Address = Annotated[str, *_exact(_hex(40, "an address"), "string")]
UserAddress = Annotated[Address | None, Field(description="Default: the owner")]
MarketAccParam = Annotated[
    MarketAcc, *_exact(lambda value: MarketAcc(from_hex(_parse_market_acc(value))), "string")
]
Time = Annotated[int, *_exact(parsing.unix_time, "integer", description="Unix seconds, or a date")]
Date = Annotated[int, *_exact(parsing.unix_time, "string", description="Such as 2027-03-26")]

Amount = Annotated[int, *_exact(parsing.amount, "number"), _Positive]
Tokens = Annotated[
    int | Size,
    *_exact(_tokens, "number", description="Whole tokens, or '$2k'; past 15 digits, a string"),
]
Ratio = Annotated[int, *_exact(parsing.amount, "number")]
Dollars = Annotated[units.Usd, *_exact(parsing.dollars, "number")]
RawAmount = Annotated[int, *_exact(parsing.raw_integer, "string"), _Positive]
Rate = Annotated[units.Rate, *_exact(parsing.rate, "number")]
# An order's rate may pass 100%, but only near the mark, which the planner checks.
OrderRate = Annotated[units.Rate, *_exact(parsing.any_rate, "number")]
SizeParam = Annotated[
    Size,
    *_exact(
        parsing.size, "string", description="YU (units of the collateral): '0.5'; or dollars: '$5k'"
    ),
]
Slippage = Annotated[
    units.Rate,
    *_exact(parsing.rate, "number", description="APR distance from mid; default 0.005"),
    _NotNegative,
]
Notional = Annotated[Dollars, _at_least(10 * units.WAD, "Boros takes no order under $10")]
Price = Annotated[Dollars, _Positive]
Share = Annotated[Rate, _NotNegative]
Multiple = Annotated[Ratio, _at_least(units.WAD, "it must be at least 1")]
SideParam = Annotated[Side, *_named(Side, ["long", "short", "LONG", "SHORT"])]
TimeInForceParam = Annotated[TimeInForce, *_named(TimeInForce, list(TimeInForce.__members__))]
Mode = Literal["simulate", "execute"]
MarginMode = Literal["cross", "isolated"]
