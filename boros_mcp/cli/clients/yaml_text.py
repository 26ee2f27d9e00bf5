"""Edits one key of a YAML text at the parser's own positions, so that nothing is reformatted."""

import json
import re
from collections.abc import Sequence
from typing import Any

import yaml


def parse(text: str) -> Any:
    try:
        data = yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"{error.problem} at line {line}") from error
    except yaml.YAMLError as error:
        raise ValueError("it holds a character that YAML does not allow") from error
    return {} if data is None else data


def put(text: str, path: Sequence[str], value: Any) -> str:
    if not text.endswith("\n") and text:
        text += "\n"
    node: Any = yaml.compose(text, yaml.SafeLoader)
    for depth, name in enumerate(path):
        pair = _find(node, name)
        if pair and depth + 1 < len(path) and isinstance(pair[1].value, list) and pair[1].value:
            node = pair[1]
            continue
        for inner in reversed(path[depth + 1 :]):
            value = {inner: value}
        flow = isinstance(node, yaml.MappingNode) and node.flow_style
        if pair:
            start, end = pair[0].start_mark.index, _end(pair[1])
            entry = _entry(name, value, flow, pair[0].start_mark.column)
            return text[:start] + entry + text[end:]
        if flow:
            start = node.start_mark.index + 1
            return f"{text[:start]}{_entry(name, value, flow, 0)}, {text[start:]}"
        if not isinstance(node, yaml.MappingNode):
            return f"{text}{_entry(name, value, flow, 0)}\n"
        column = node.value[0][0].start_mark.column
        start = text.index("\n", _end(node) - 1) + 1
        return f"{text[:start]}{' ' * column}{_entry(name, value, flow, column)}\n{text[start:]}"
    return text


def drop(text: str, path: Sequence[str]) -> str:
    node: Any = yaml.compose(text, yaml.SafeLoader)
    parent = node
    for name in path:
        parent, pair = node, _find(node, name)
        if pair is None:
            return text
        key, node = pair
    head, tail = text[: key.start_mark.index], text[_end(node) :]
    if parent.flow_style:
        return head + re.sub(r"^\s*, ?", "", tail)
    if re.match(r"[ \t]*(\n|$)", tail):
        return head.rstrip(" ") + tail.partition("\n")[2]
    return head + tail.lstrip(" ")


def _find(node: Any, name: str) -> tuple[Any, Any] | None:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return next((pair for pair in reversed(pairs) if pair[0].value == name), None)


def _end(node: Any) -> int:
    """Where a value's own text ends: a block's end mark lies past the comments that follow it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return int(node.end_mark.index)


def _entry(name: str, value: Any, flow: bool | None, column: int) -> str:
    if flow:
        return json.dumps({name: value}, ensure_ascii=False)[1:-1]
    block = yaml.safe_dump({name: value}, sort_keys=False, allow_unicode=True, width=10_000)
    return block.rstrip().replace("\n", "\n" + " " * column)
