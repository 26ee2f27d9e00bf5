"""Edits one key of a TOML text, keeping its comments and layout."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

import tomlkit
from tomlkit.items import InlineTable


def parse(text: str) -> Any:
    return tomlkit.parse(text).unwrap()


def put(text: str, path: Sequence[str], value: Any) -> str:
    table: Any = tomlkit.parse(text)
    document = table
    for key in path[:-1]:
        table = table.get(key, {})
    if isinstance(value, dict) and path[-1] not in table and not isinstance(table, InlineTable):
        # At the end: among dotted keys, tomlkit would put the header above keys of the user's.
        for key in reversed(path):
            value = {key: value}
        return f"{text.rstrip()}\n\n{tomlkit.dumps(value)}".lstrip("\n")
    table[path[-1]] = value
    return tomlkit.dumps(document)


def drop(text: str, path: Sequence[str]) -> str:
    table: Any = tomlkit.parse(text)
    document = table
    for key in path[:-1]:
        table = table[key]
    del table[path[-1]]
    # tomlkit counts the comments above the next table as part of the one that it deletes.
    before, after = text.splitlines(True), tomlkit.dumps(document).splitlines(True)
    lines = []
    for kind, start, end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        if kind != "equal":
            lines += [line for line in before[start:end] if line.lstrip().startswith("#")]
        lines += after[new_start:new_end]
    return "".join(lines)
