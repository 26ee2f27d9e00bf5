"""One definition yields the MCP tool, the command, the method and its docs."""

import importlib
import inspect
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from types import UnionType
from typing import Any, get_type_hints

from boros_mcp.settings import Module
from boros_mcp.tools.framework.catalog import Effect, ToolInfo, catalog
from boros_mcp.tools.framework.params import Params
from boros_mcp.tools.framework.results import Result
from boros_mcp.tools.framework.schema import input_schema, result_schema
from boros_mcp.wiring import App

Handler = Callable[[App, Any], Awaitable[Result]]


@dataclass(frozen=True)
class Tool:
    handler: Handler
    params: type[Params]
    result: type[Result] | UnionType
    effect: Effect
    module: Module
    core: bool
    public: bool
    saves_file: bool
    example: dict[str, Any]
    way_out: bool

    def describe(self) -> ToolInfo:
        paragraphs = re.split(r"\n\n+", inspect.getdoc(self.handler) or "")
        return ToolInfo(
            self.handler.__name__,
            "\n".join(" ".join(paragraph.split()) for paragraph in paragraphs),
            input_schema(self.params),
            result_schema(self.result),
            self.effect,
            self.module,
            self.core,
            self.public,
            self.saves_file,
            self.example,
            self.handler.__module__,
        )


DEFINED: dict[str, Tool] = {}


def tool[HandlerT: Handler](
    module: Module,
    effect: Effect = Effect.READS,
    *,
    core: bool = False,
    public: bool = False,
    saves_file: bool = False,
    example: dict[str, Any] | None = None,
    way_out: bool = False,
) -> Callable[[HandlerT], HandlerT]:
    """Registers `async def name(app: App, args: SomeParams) -> SomeResult`.

    The docstring is what the model reads. `core` puts the tool in the day-to-day toolset.
    `public` marks one that needs no owner, key or file, and so can be served to strangers.
    `saves_file` marks one that leaves a file for the user, and so is not read-only to a client.
    `example` holds valid arguments for --help and the docs.
    `way_out` marks one that ends or protects a position. Its requests go ahead of all others, and
    so do those that confirm its previews.
    """

    def register(handler: HandlerT) -> HandlerT:
        hints = get_type_hints(handler)
        types = hints["args"], hints["return"]
        DEFINED[handler.__name__] = Tool(
            handler, *types, effect, module, core, public, saves_file, example or {}, way_out
        )
        return handler

    return register


def load(name: str) -> Tool:
    if name not in DEFINED:
        importlib.import_module(catalog()[name].source)
    return DEFINED[name]
