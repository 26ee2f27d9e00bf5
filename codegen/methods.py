"""The library's methods, written out so that editors and type checkers see them."""

import re
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from typing import Any, get_args

from pydantic import PlainValidator
from pydantic.alias_generators import to_snake

from boros_mcp.protocol.parsing import unix_time
from boros_mcp.tools.framework.catalog import ToolInfo
from boros_mcp.tools.framework.definition import DEFINED

_HEAD = '''"""One method for each tool. `make generate` writes this file from their definitions."""

# mypy: disable-error-code="empty-body"
# ruff: noqa: E501, RUF100

# The results load late, and without this `inspect.signature` would fail on their names.
from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from functools import wraps
from typing import TYPE_CHECKING, Any, Literal, cast, overload

if TYPE_CHECKING:
    from boros_mcp.tools.framework.results import Result
{imports}

Number = Decimal | int | float | str
When = date | int | str


def _tool[Method: Callable[..., Any]](declared: Method) -> Method:
    """Only the keywords that were given reach the tool, which applies its own defaults."""

    @wraps(declared)
    async def method(self: ToolMethods, **keywords: object) -> Result:
        return await self._call(declared.__name__, keywords)

    return cast(Method, method)


class ToolMethods:
    async def _call(self, name: str, keywords: Mapping[str, object]) -> Result:
        raise NotImplementedError
'''
_PLAIN = {"boolean": "bool", "integer": "int", "number": "Number", "object": "Mapping[str, object]"}


def render_methods(tools: list[ToolInfo]) -> str:
    results = {part for tool in tools for result in _results(tool) for part in _classes(result)}
    assert len({result.__name__ for result in results}) == len(results), "Two share a name."
    imports = "\n".join(f"    from {r.__module__} import {r.__name__}" for r in results)
    source = _HEAD.replace("{imports}", imports) + "".join(map(_method, tools))
    for command in (["check", "--select", "I", "--fix", "--quiet"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--stdin-filename", "boros_mcp/methods.py"]
        source = subprocess.run(
            ruff, input=source, stdout=subprocess.PIPE, encoding="utf-8", check=True
        ).stdout
    return source


def _method(tool: ToolInfo) -> str:
    defined, schema = DEFINED[tool.name], tool.input_schema
    fields = {field.alias: field for field in defined.params.model_fields.values()}
    keywords, meanings = [], []
    for name, about in schema["properties"].items():
        parts = list(_parts(fields[name].rebuild_annotation())) if name in fields else [str]
        declared = f"{to_snake(name)}: {_type(name, about, parts)}"
        if name not in schema.get("required", ()):
            nullable = type(None) in parts or "default" not in about
            declared += f"{' | None' * nullable} = {_default(about)}"
        keywords.append(declared)
        meanings += [f"{to_snake(name)}: {about['description']}"] if "description" in about else []
    paragraphs = [*tool.description.split("\n"), *(["\n".join(meanings)] if meanings else [])]
    text = "\n\n".join(
        "\n".join(textwrap.fill(_in_python(line), 88) for line in paragraph.split("\n"))
        for paragraph in paragraphs
    )
    names = [result.__name__ for result in _results(tool)]
    source = _declared("_tool", tool.name, keywords, " | ".join(names))
    if len(names) == 2:  # The first answers for one id, and the second lists them when given none.
        one = [keywords[0].partition(" | ")[0], *keywords[1:]]
        overloads = zip((one, []), names, strict=True)
        source = (
            "".join(f"{_declared('overload', tool.name, *each)} ..." for each in overloads) + source
        )
    return source + textwrap.indent(f'\n"""{text}\n"""\n', " " * 8)


def _in_python(text: str) -> str:
    """Parameters and fields, as a program spells them: volume24hUsd is volume24h_usd."""
    camel = r"\b[a-z][a-z\d]*[A-Z]\w*"
    return re.sub(camel, lambda name: re.sub(r"_(?=\d)", "", to_snake(name[0])), text)


def _results(tool: ToolInfo) -> tuple[Any, ...]:
    result = DEFINED[tool.name].result
    return get_args(result) or (result,)


def _classes(result: Any) -> tuple[Any, ...]:
    """`Page[Position]` is written with two."""
    generic = result.__pydantic_generic_metadata__
    return (generic["origin"], *generic["args"]) if generic["origin"] else (result,)


def _declared(decorator: str, name: str, keywords: list[str], result: str) -> str:
    signature = ", ".join(["self", *(["*", *keywords] if keywords else [])])
    return f"\n    @{decorator}\n    async def {name}({signature}) -> {result}:"


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation.func if isinstance(annotation, PlainValidator) else annotation
    for argument in get_args(annotation):
        yield from _parts(argument)


def _type(name: str, about: dict[str, Any], parts: list[Any]) -> str:
    if "items" in about:
        return f"Sequence[{_type(name.removesuffix('s'), about['items'], parts)}]"
    if "enum" in about:
        return "Number" if about["type"] == "number" else f"Literal{about['enum']}"
    if unix_time in parts:
        return "When"
    if name.lower().endswith(("marketid", "tokenid")):
        return "int | str"  # Or its name in words.
    if about["type"] == "string":
        return "str" if str in parts or name.startswith("marketAcc") else "Number"
    return _PLAIN[about["type"]]


def _default(about: dict[str, Any]) -> str:
    default = about.get("default")
    return repr(tuple(default) if isinstance(default, list) else default)
