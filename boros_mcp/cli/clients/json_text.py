"""Edits one member of a JSON, JSONC or JSON5 text and leaves every other character alone."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import json5

_TOKEN = re.compile(
    r"""
      (?P<comment> //[^\n]* | /\*.*?\*/ )
    | "(?:[^"\\]|\\.)*+" | '(?:[^'\\]|\\.)*+'
    | [{}\[\]:,]
    | [^\s{}\[\]:,/]+
    """,
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class _Member:
    start: int
    value_start: int
    value_end: int
    comma: int | None


def parse(text: str) -> Any:
    if next(_tokens(text), None) is None:
        return {}
    try:
        # json5 is several hundred times slower, and Claude Code's file runs to megabytes.
        return json.loads(text)
    except ValueError:
        return json5.loads(text)


def put(text: str, path: Sequence[str], value: Any) -> str:
    first = next(_tokens(text), None)
    if first is None:
        return put(f"{text.rstrip()}\n{{}}\n".lstrip(), path, value)
    opening = first.start()
    for depth, key in enumerate(path):
        members, closing = _members(text, opening)
        member = members.get(key)
        if member and depth + 1 < len(path) and text[member.value_start] == "{":
            opening = member.value_start
            continue
        for inner in reversed(path[depth + 1 :]):
            value = {inner: value}
        if member:
            written = _dump(text, value, _indent_at(text, member.start))
            return text[: member.value_start] + written + text[member.value_end :]
        outer = _indent_at(text, opening)
        indent = outer + _indent_step(text)
        added = f"\n{indent}{json.dumps(key)}: {_dump(text, value, indent)}"
        last = max(members.values(), key=lambda member: member.start, default=None)
        head = text[:closing].rstrip()
        gap = text[len(head) : closing]
        if last and last.comma is None:
            head = f"{head[: last.value_end]},{head[last.value_end :]}"
        elif last:
            added += ","
        return head + added + (gap if "\n" in gap else f"\n{outer}") + text[closing:]
    return text


def drop(text: str, path: Sequence[str]) -> str:
    opening = next(_tokens(text)).start()
    for key in path[:-1]:
        opening = _members(text, opening)[0][key].value_start
    members, _ = _members(text, opening)
    member = members[path[-1]]
    head, tail = text[: member.start], text[member.value_end :]
    if member.comma is not None:
        tail = text[member.value_end : member.comma] + text[member.comma + 1 :]
    elif commas := [other.comma for other in members.values() if other.comma is not None]:
        head = head[: max(commas)] + head[max(commas) + 1 :]
    if re.match(r"[ \t]*\n", tail):
        head = head.rstrip(" \t").removesuffix("\n")
    return head + tail


def _tokens(text: str, start: int = 0) -> Iterator[re.Match[str]]:
    return (token for token in _TOKEN.finditer(text, start) if not token["comment"])


def _members(text: str, opening: int) -> tuple[dict[str, _Member], int]:
    """The members of the object that opens there, and where it closes. The text has parsed."""
    members = {}
    tokens = _tokens(text, opening + 1)
    token = next(tokens)
    while token[0] != "}":
        key = token
        next(tokens)
        first = token = next(tokens)
        depth = int(token[0] in ("{", "["))
        while depth:
            token = next(tokens)
            depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
        end = token.end()
        token = next(tokens)
        comma = token.start() if token[0] == "," else None
        if comma is not None:
            token = next(tokens)
        name = parse(key[0]) if key[0][0] in "\"'" else key[0]
        members[name] = _Member(key.start(), first.start(), end, comma)
    return members, token.start()


def _indent_at(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _indent_step(text: str) -> str:
    found = re.search(r"^([ \t]+)[\"'\w]", text, re.MULTILINE)
    return found[1] if found else "  "


def _dump(text: str, value: Any, indent: str) -> str:
    written = json.dumps(value, indent=_indent_step(text), ensure_ascii=False)
    return written.replace("\n", f"\n{indent}")
