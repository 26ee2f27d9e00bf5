"""Lays out any tool's envelope for a person, from its shape alone."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from boros_mcp.cli.cells import cell, is_number, label, pairs, plain
from boros_mcp.cli.names import command_name, option_name
from boros_mcp.protocol.text import clean
from boros_mcp.tools.framework.catalog import catalog

_NEVER_MOVED = ("symbol", "side", "size")  # What a person checks before saying yes.
_COLUMN_GAP = 2
_WIDEST_TEXT = 66  # a transaction hash


def show_envelope(envelope: Mapping[str, Any], out: Console, err: Console) -> None:
    data = dict(envelope.get("data") or {})
    resume_token = data.pop("resumeToken", None)
    _show_record(data, "", out)
    if resume_token:
        more = f"More with --resume-token {plain(str(resume_token))}"
        out.print(Text(more, "dim"), soft_wrap=True)
    for event in envelope.get("events", []):
        words = [event["time"], event["text"], event.get("nextStep"), event.get("note")]
        err.print(Text.assemble(("Event: ", "yellow"), clean(" ".join(filter(None, words)), 2000)))
    for warning in envelope.get("warnings", []):
        err.print(Text.assemble(("Warning: ", "yellow"), in_command_terms(warning)))
    if error := envelope.get("error"):
        code = Text(f"{error['code']}: ", "bold red")
        err.print(Text.assemble(code, in_command_terms(error["message"])), soft_wrap=True)
        details = error.get("details", {})
        _show_record({name: v for name, v in details.items() if name != "field"}, "", err)
        if error["hint"]:
            err.print(Text(in_command_terms(error["hint"])), soft_wrap=True)


def in_command_terms(sentence: str) -> str:
    """Messages are written for a model: `get_markets` and `marketId` are typed otherwise here."""
    tools = catalog()
    parameters = {name for tool in tools.values() for name in tool.input_schema["properties"]}

    def typed(word: re.Match[str]) -> str:
        if word[0] in tools:
            return command_name(word[0])
        return f"--{option_name(word[0])}" if word[0] in parameters else word[0]

    return re.sub(r"(?<![\w./])[a-z]+[_A-Z]\w+", typed, plain(sentence))


def _show_record(record: Mapping[str, Any], title: str, out: Console) -> None:
    parts = {name: value for name, value in record.items() if _is_part(name, value)}
    if fields := {name: value for name, value in record.items() if name not in parts}:
        _show_title(title, out)
        _show_fields(fields, out)
    for name, value in parts.items():
        heading = title if name == "items" else f"{title} / {label(name)}".removeprefix(" / ")
        if fields and not heading:
            out.print()
        if isinstance(value, dict):
            _show_record(value, heading, out)
            continue
        _show_title(heading, out)
        if not value:
            out.print("None.")
        elif all(isinstance(row, dict) for row in value):
            _show_rows(value, heading, out)
        else:
            for line in value:
                out.print(Text.assemble("- ", cell(name, line)))


def _is_part(name: str, value: Any) -> bool:
    """Whether a field needs a section of its own, rather than one line."""
    if isinstance(value, list):
        return name == "items" or any(isinstance(v, dict) or " " in str(v) for v in value)
    return isinstance(value, dict) and bool(value)


def _show_title(title: str, out: Console) -> None:
    if title:
        out.print()
        out.print(Text(title, "bold"))


def _show_fields(fields: Mapping[str, Any], out: Console) -> None:
    width = max(cell_len(label(name)) for name in fields) + _COLUMN_GAP
    for name, value in fields.items():
        heading = Text(label(name), "dim")
        heading.pad_right(width - heading.cell_len)
        # The terminal wraps these, so that a link or an id can be copied in one piece.
        out.print(Text.assemble(heading, cell(name, value)), soft_wrap=True)


def _show_rows(rows: list[dict[str, Any]], title: str, out: Console) -> None:
    nested = [v for row in rows for v in row.values() if isinstance(v, list) and v]
    if any(isinstance(values[0], dict) for values in nested):
        for number, row in enumerate(rows, 1):
            _show_record(row, title if len(rows) == 1 else f"{title} {number}".lstrip(), out)
        return
    flat = [dict(_flattened(row)) for row in rows]
    names = dict.fromkeys(name for row in flat for name, v in row.items() if v not in (None, []))
    columns = {
        name: [cell(name.rpartition(" ")[2], row.get(name)) for row in flat] for name in names
    }
    widths = {name: _width(name, cells) for name, cells in columns.items()}
    alike = {}
    if len(rows) > 1 and len(_groups(widths, out.width)) > 1:
        for name in list(widths)[1:]:
            if name not in _NEVER_MOVED and all(r.get(name) == flat[0].get(name) for r in flat):
                alike[name] = flat[0][name]
                del widths[name]
    for number, group in enumerate(_groups(widths, out.width)):
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for name in group:
            numeric = all(is_number(row[name]) for row in flat if row.get(name) is not None)
            table.add_column(
                Text(label(name)),
                justify="right" if numeric else "left",
                width=min(widths[name], out.width) if len(group) > 2 else None,
                overflow="fold",
            )
        for cells in zip(*(columns[name] for name in group), strict=True):
            table.add_row(*cells)
        if number:
            out.print()
        out.print(table)
    if alike:
        out.print(Text.assemble("In every row: ", pairs(alike)))


def _flattened(row: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in row.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name} ")
        else:
            yield f"{prefix}{name}" or "-", value


def _width(name: str, cells: list[Text]) -> int:
    """As wide as the values and the heading's longest word: headings wrap, figures do not."""
    longest_word = max(map(cell_len, label(name).split()), default=1)
    return min(max(longest_word, *(text.cell_len for text in cells)), _WIDEST_TEXT)


def _groups(widths: dict[str, int], room: int) -> list[list[str]]:
    """Columns that do not fit go on in a further table, which repeats the first column."""
    if not widths:
        return []
    first, *others = widths
    groups = [[first]]
    for name in others:
        needed = sum(widths[member] + _COLUMN_GAP for member in groups[-1]) + widths[name]
        if needed > room and len(groups[-1]) > 1:
            groups.append([first])
        groups[-1].append(name)
    return groups
