"""Results go to stdout. Everything else, whoever prints it, goes to stderr."""

import io
import json
import logging
import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TextIO

import click

from boros_mcp.cli.options import wants_json

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer
    from rich.console import Console

_RESERVED = "boros_mcp.stdout"
_WIDTH_IN_A_PIPE = 200


class _Unheard(io.FileIO):
    """Drops what cannot be written."""

    def write(self, data: ReadableBuffer) -> int:
        try:
            return super().write(data)
        except OSError:
            return memoryview(data).nbytes


def reserve_stdout(*, even_unheard: bool = False) -> io.TextIOWrapper:
    """From now on a print, also by a C library or a child process, cannot spoil the result.

    `even_unheard` is for a command whose exit code matters more than its words: a script must
    not take a closed pipe or a full disk for a failed trade.
    """

    def stream(descriptor: int, like: TextIO) -> io.TextIOWrapper:
        raw = (_Unheard if even_unheard else io.FileIO)(os.dup(descriptor), "w")
        return io.TextIOWrapper(
            io.BufferedWriter(raw), like.encoding, "replace", line_buffering=True
        )

    sys.stdout.flush()
    reserved = click.get_current_context().meta[_RESERVED] = stream(1, sys.stdout)
    os.dup2(2, 1)
    if even_unheard:
        sys.stdout = sys.stderr = stream(2, sys.stderr)
    return reserved


def log_to_stderr(level: str) -> None:
    """Libraries stay at warnings: their debug lines hold whole requests."""
    logging.basicConfig(stream=sys.stderr, format="%(levelname)s %(name)s: %(message)s")
    logging.getLogger("boros_mcp").setLevel(level.upper())


def console(*, stderr: bool = False) -> Console:
    from rich.console import Console

    stream = sys.stderr if stderr else _results()
    width = None if stream.isatty() or "COLUMNS" in os.environ else _WIDTH_IN_A_PIPE
    return Console(file=stream, width=width, markup=False, emoji=False, highlight=False)


def print_json(value: Any, *, pretty: bool = False) -> None:
    """In ASCII, which every encoding carries and no terminal takes for a command."""
    text = json.dumps(value, indent=2) if pretty else json.dumps(value, separators=(",", ":"))
    print(text, file=_results(), flush=True)


def print_envelope(envelope: Mapping[str, Any], *, pretty: bool = False) -> None:
    if wants_json():
        print_json(envelope, pretty=pretty)
        return
    from boros_mcp.cli.tables import show_envelope

    show_envelope(envelope, console(), console(stderr=True))


def _results() -> TextIO:
    reserved: TextIO | None = click.get_current_context().meta.get(_RESERVED)
    return reserved or sys.stdout
