"""Runs one tool call. This is the one place where exceptions become replies."""

import difflib
import logging
import traceback
from collections.abc import Collection
from typing import Any

from boros_mcp.notices import Asked, Progress, collecting
from boros_mcp.protocol.errors import RETRYABLE, BorosError
from boros_mcp.protocol.text import clean
from boros_mcp.tools.framework.arguments import parse_arguments
from boros_mcp.tools.framework.catalog import Effect, catalog, offered
from boros_mcp.tools.framework.definition import Tool, load
from boros_mcp.tools.framework.envelope import Reply
from boros_mcp.tools.framework.news import log_refusal
from boros_mcp.tools.framework.params import folded
from boros_mcp.tools.framework.results import Result
from boros_mcp.venue.lanes import Lane, in_lane
from boros_mcp.wiring import App

logger = logging.getLogger(__name__)


async def run_tool(
    app: App,
    name: str,
    arguments: dict[str, Any],
    on_progress: Progress | None = None,
    *,
    whole: bool = False,
) -> Result:
    """A write that failed or is unknown is a result with an `error`. A refusal is raised."""
    with collecting(Asked(name, arguments), on_progress, whole=whole) as notices:
        try:
            result = await _run(app, name, arguments)
        except Exception as fault:
            refusal = fault if isinstance(fault, BorosError) else _internal(name, fault)
            # Callers of one shared request get the same exception, each with its own warnings.
            raise refusal.with_warnings(notices.warnings) from None
    warnings = tuple(dict.fromkeys([*notices.warnings, *result.warnings]))
    return result.model_copy(update={"warnings": warnings, "images": tuple(notices.images)})


async def call_tool(
    app: App, name: str, arguments: dict[str, Any], on_progress: Progress | None = None
) -> Reply:
    try:
        result = await run_tool(app, name, arguments, on_progress)
    except BorosError as refusal:
        return Reply.of_error(refusal)
    envelope: dict[str, Any] = {"ok": result.error is None, "data": result.to_json()}
    envelope |= {"error": result.error.to_json()} if result.error else {}
    envelope |= {"warnings": list(result.warnings)} if result.warnings else {}
    return Reply(envelope, result.images)


async def _run(app: App, name: str, arguments: dict[str, Any]) -> Result:
    settings = app.settings
    available = offered(
        settings.modules, settings.toolset, read_only=settings.read_only, public=app.public
    )
    if name not in available:
        raise _not_offered(name, available)
    tool = load(name)
    args = None
    with in_lane(_lane(app, tool, arguments)) as errand:
        try:
            args = await parse_arguments(app, tool.params, arguments)
            return await tool.handler(app, args)
        except BorosError as refusal:
            # "No such position" is no answer from a node that has not seen our last trade.
            if errand.lag and refusal.code not in RETRYABLE:
                raise errand.lag from None
            if args and tool.effect is Effect.TRADES and getattr(args, "mode", "") != "simulate":
                log_refusal(app, name, refusal)
            raise


def _lane(app: App, tool: Tool, arguments: dict[str, Any]) -> Lane:
    if tool.effect is Effect.READS:
        return Lane.READING
    if "preview_id" in tool.params.model_fields:
        given = (str(value) for name, value in arguments.items() if folded(name) == "previewid")
        if app.engine.is_way_out(clean(next(given, "")).lower()):
            return Lane.WAY_OUT
    return Lane.WAY_OUT if tool.way_out else Lane.ORDINARY


def _not_offered(name: str, available: Collection[str]) -> BorosError:
    if name in catalog():
        return BorosError(
            "TOOL_DISABLED",
            f"{name} is switched off on this server.",
            hint="Only the owner can change that, through --read-only, --modules and --toolset.",
        )
    nearest = difflib.get_close_matches(clean(name), available, n=1)
    return BorosError(
        "UNKNOWN_TOOL",
        f"There is no tool {clean(name)!r}.",
        hint=f"Did you mean {nearest[0]}?" if nearest else "List the tools to see their names.",
    )


def _internal(name: str, fault: Exception) -> BorosError:
    # An exception's own text can hold anything, a secret included. Its frames cannot.
    frames = "".join(traceback.format_tb(fault.__traceback__))
    logger.error("%s failed with %s\n%s", name, type(fault).__name__, frames)
    writes = catalog()[name].effect is not Effect.READS
    return BorosError(
        "INTERNAL_ERROR",
        f"{name} failed unexpectedly ({type(fault).__name__}). The server's log shows where.",
        hint="Call get_action to see whether anything was sent before trying again."
        if writes
        else "Try again, and run `boros-mcp doctor` if it persists.",
    )
