"""Filtering, sorting and choice of fields, for every tool that returns a list.

Conditions are held against a row's JSON. It has every field until `narrow`, so a filter sees
fields that the reply leaves out.
"""

import json
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from boros_mcp.protocol import parsing
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.units import WAD
from boros_mcp.tools.framework.params import Params, folded
from boros_mcp.tools.framework.results import Json, Part

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    ">=": operator.ge,
    "<=": operator.le,
}
_SPELLINGS = {"==": "=", "<>": "!=", "eq": "=", "ne": "!=", "gt": ">", "lt": "<", "gte": ">="}
_SPELLINGS |= {"lte": "<=", "contains": "LIKE", "ascending": "asc", "descending": "desc"}
_DECIMAL = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:]{8}Z", re.ASCII)
_TEXT = {"type": "string"}


def _respelt(value: Any) -> Any:
    return _SPELLINGS.get(str(value).lower(), value)


class Condition(Params):
    field: str
    op: Annotated[Literal["=", "!=", ">", "<", ">=", "<=", "LIKE"], BeforeValidator(_respelt)] = "="
    value: str

    @field_validator("value", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        return json.dumps(value) if isinstance(value, bool | int | float) else value

    def holds(self, row: Json) -> bool:
        """A row that lacks the field meets only `!=`."""
        if (cell := row.get(self.field)) is None:
            return self.op == "!="
        if self.op == "LIKE":
            return self.value.strip("%_").casefold() in str(cell).casefold()
        return _COMPARISONS[self.op](_comparable(cell), self._value_like(cell))

    def _value_like(self, cell: Any) -> Fraction | int | str:
        if isinstance(_comparable(cell), str):
            return self.value.casefold()
        try:
            if _TIME.fullmatch(str(cell)):
                return parsing.unix_time(self.value)
            with suppress(ValueError):
                return parsing.number(self.value)
            return Fraction(parsing.any_rate(self.value), WAD)
        except ValueError as error:
            raise InvalidParams(
                "filter", f"{self.field}: {error}.", hint="Correct that condition's value."
            ) from None


class Sort(Params):
    field: str
    direction: Annotated[Literal["asc", "desc"], BeforeValidator(_respelt)] = "desc"

    @model_validator(mode="before")
    @classmethod
    def _from_words(cls, given: Any) -> Any:
        """Reads "markApr" and "markApr asc"."""
        if isinstance(given, str):
            words = re.split("[ :,]+", given, maxsplit=1)
            return dict(zip(("field", "direction"), words, strict=False))
        return given


Filter = Annotated[list[Condition], Field(default_factory=list)]
Include = Annotated[list[str], Field(default_factory=list)]


def _checked(check: Callable[[Any], Any], schema: dict[str, Any]) -> Any:
    """Annotations that check a value once it is parsed, and state its schema briefly."""
    return AfterValidator(check), WithJsonSchema(schema)


class Columns:
    """The fields of one kind of row, as names apart by spaces. Any can be filtered or sorted on.

    `shown` are always returned and `optional` on request. `unlisted` are optional too, but
    not worth a place in the schema. `aliases` maps the original's names to ours.
    """

    def __init__(
        self,
        shown: str,
        optional: str = "",
        *,
        unlisted: str = "",
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        self._shown = shown.split()
        self.everything = [*self._shown, *optional.split(), *unlisted.split()]
        self._names = {folded(name): name for name in self.everything}
        self._names |= {folded(old): new for old, new in (aliases or {}).items()}
        condition = _object(
            field=_TEXT | {"description": "Any field of a row"},
            op=_TEXT | {"enum": [*_COMPARISONS, "LIKE"]},
            value=_TEXT,
        )
        self.filter = _checked(
            lambda conditions: [self._with_known_field(each) for each in conditions],
            {"type": "array", "items": condition},
        )
        self.sort = _checked(
            lambda sort: sort and self._with_known_field(sort),
            _object(field=_TEXT, direction=_TEXT | {"enum": ["asc", "desc"]}),
        )
        self.include = _checked(
            self._included,
            {"type": "array", "items": _TEXT, "description": f"More fields: all {optional}"},
        )

    def narrow[R: Part](self, rows: Iterable[R], include: Iterable[str] = ()) -> list[R]:
        """Their JSON has only the fields that are shown or included."""
        return [row.showing({*self._shown, *include}) for row in rows]

    def _included(self, names: list[str]) -> list[str]:
        known = [self._known(name) for name in names if name.lower() != "all"]
        return known if len(known) == len(names) else self.everything

    def _with_known_field(self, part: Condition | Sort) -> Condition | Sort:
        return part.model_copy(update={"field": self._known(part.field)})

    def _known(self, name: str) -> str:
        if (known := self._names.get(folded(name))) is None:
            raise ValueError(f"there is no field {name!r}; there are {', '.join(self.everything)}")
        return known


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties}


def _comparable(cell: Any) -> Fraction | int | str:
    if _TIME.fullmatch(text := str(cell)):
        return parsing.unix_time(text)
    if isinstance(cell, float) or _DECIMAL.fullmatch(text):
        return Fraction(text)
    return text.casefold()


def arranged[R: Part](
    rows: Iterable[R], conditions: Sequence[Condition] = (), sort: Sort | None = None
) -> list[R]:
    """The rows that meet every condition. Those that lack the sorted field come last."""
    if not conditions and sort is None:
        return list(rows)
    shown = ((row.to_json(), row) for row in rows)
    kept = [(cells, row) for cells, row in shown if all(each.holds(cells) for each in conditions)]
    if sort is None:
        return [row for _, row in kept]
    keyed = [(cells.get(sort.field), row) for cells, row in kept]
    having = [(_comparable(cell), row) for cell, row in keyed if cell is not None]
    descending = sort.direction == "desc"
    having.sort(key=lambda pair: (isinstance(pair[0], str), pair[0]), reverse=descending)
    return [row for _, row in having] + [row for cell, row in keyed if cell is None]
