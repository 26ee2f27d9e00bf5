"""Pages of a list, and the arguments that ask for them."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import Field, WithJsonSchema

from boros_mcp.notices import wants_whole
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.tools.framework.results import Part, Result

# Default page sizes give half of this. It bounds what large pages with every field can cost.
MAX_PAGE_CHARACTERS = 20_000

ResumeToken = str | None


def up_to(largest: int, smallest: int = 1) -> Any:
    """For a page size: `Annotated[int, up_to(200)]`."""
    return Field(ge=smallest, le=largest)


Limit = Annotated[int, up_to(50)]
Offset = Annotated[int, Field(ge=0), WithJsonSchema({"type": "integer"})]


def first_row(resume_token: str | None, skip: int = 0) -> int:
    """Where a page starts. A token outranks `skip`."""
    if resume_token is None:
        return skip
    if not re.fullmatch("row-[0-9]{1,9}", resume_token):
        raise InvalidParams(
            "resumeToken",
            "it is not one that this tool gave.",
            hint="Pass data.resumeToken back unchanged, or leave it out to start again.",
        )
    return int(resume_token.removeprefix("row-"))


def leading[R: Part](
    rows: Sequence[R], limit: int, characters: int = MAX_PAGE_CHARACTERS
) -> Sequence[R]:
    """As many as fit a model's page, and never fewer than one. A program gets them all."""
    if wants_whole():
        return rows
    for count, row in enumerate(rows[:limit]):
        characters -= len(row.model_dump_json(by_alias=True, exclude_unset=True)) + 1
        if characters < 0 and count:
            return rows[:count]
    return rows[:limit]


def page_size(limit: int, largest: int) -> int:
    """What to ask of a list that Boros pages. For a program the library then fetches the rest."""
    return largest if wants_whole() else limit


class Page[R: Part](Result):
    """A list, or a part of it. For the next part, pass `resume_token` to the same tool."""

    items: tuple[R, ...]
    total: int | None = None
    resume_token: str | None = None
    omitted: int = 0

    @classmethod
    def cut(
        cls, rows: Sequence[R], limit: int, token: str | None = None, skip: int = 0, **more: Any
    ) -> Self:
        """One page of a list that is held here in full."""
        first = first_row(token, skip)
        return cls.at(leading(rows[first:], limit), first, len(rows), **more)

    @classmethod
    def at(cls, items: Sequence[R], first: int, total: int, **more: Any) -> Self:
        """The page that starts at row `first` of `total`."""
        end = first + len(items)
        token = f"row-{end}" if end < total else None
        return cls.of(
            items=items, total=total, resume_token=token, omitted=max(0, total - end), **more
        )
