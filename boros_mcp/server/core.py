"""The MCP server, whatever its transport."""

import base64
import math
from collections.abc import Collection
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError

from boros_mcp.notices import Progress
from boros_mcp.server.backend import Backend
from boros_mcp.tools import guidance
from boros_mcp.tools.framework.catalog import Effect, ToolInfo
from boros_mcp.tools.framework.envelope import Reply, output_schema
from boros_mcp.version import __version__

Context = ServerRequestContext[Any]
_MARKDOWN = "text/markdown"


def describe(tool: ToolInfo) -> types.Tool:
    reads = tool.effect is Effect.READS
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.input_schema,
        output_schema=output_schema(tool.result_schema),
        annotations=types.ToolAnnotations(
            read_only_hint=not tool.writes,
            destructive_hint=not reads,
            open_world_hint=True,
        ),
    )


def tool_result(reply: Reply, *, pretty: bool = False) -> types.CallToolResult:
    images = [
        types.ImageContent(data=base64.b64encode(png).decode(), mime_type="image/png")
        for _, png in reply.images
    ]
    return types.CallToolResult(
        content=[types.TextContent(text=reply.text(pretty=pretty)), *images],
        structured_content=reply.envelope,
        is_error=not reply.ok,
    )


def _only_rising(report: Progress) -> Progress:
    """MCP requires each progress value to exceed the last, and a tool's steps may repeat one."""
    highest = -math.inf

    async def rising(done: float, total: float | None, message: str | None) -> None:
        nonlocal highest
        if done > highest:
            highest = done
            await report(done, total, message)

    return rising


def create_server(backend: Backend, withheld: Collection[str] = ()) -> Server[Any]:
    """The caller enters `backend` for as long as the server runs.

    The `withheld` tools are neither listed nor run.
    """
    tools = {name: tool for name, tool in backend.tools.items() if name not in withheld}

    async def list_tools(_: Context, __: Any) -> types.ListToolsResult:
        result = types.ListToolsResult(tools=[describe(tool) for tool in tools.values()])
        backend.tools_were_listed()
        return result

    async def call_tool(
        context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if params.name in withheld:
            raise MCPError(types.INVALID_PARAMS, f"This connection may not call {params.name}.")
        progress = _only_rising(context.session.report_progress)
        reply = await backend.call(params.name, params.arguments or {}, progress)
        return tool_result(reply, pretty=backend.settings.mcp_pretty)

    return Server(
        "boros-mcp",
        version=__version__,
        title="Boros",
        instructions=guidance.INSTRUCTIONS,
        # Without this, the SDK lists every tool for each call over HTTP.
        get_tool_input_schema=lambda name: tools[name].input_schema if name in tools else None,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=_list_resources,
        on_list_resource_templates=_list_resource_templates,
        on_read_resource=_read_resource,
        on_list_prompts=_list_prompts,
        on_get_prompt=_get_prompt,
    )


async def _list_resources(_: Context, __: Any) -> types.ListResourcesResult:
    return types.ListResourcesResult(
        resources=[
            types.Resource(uri=r.uri, name=r.name, description=r.description, mime_type=_MARKDOWN)
            for r in guidance.RESOURCES
        ]
    )


async def _list_resource_templates(_: Context, __: Any) -> types.ListResourceTemplatesResult:
    """There are none, but declaring resources promises this method."""
    return types.ListResourceTemplatesResult(resource_templates=[])


async def _read_resource(
    _: Context, params: types.ReadResourceRequestParams
) -> types.ReadResourceResult:
    for resource in guidance.RESOURCES:
        if resource.uri == params.uri:
            text = types.TextResourceContents(
                uri=resource.uri, mime_type=_MARKDOWN, text=resource.read()
            )
            return types.ReadResourceResult(contents=[text])
    raise MCPError(types.INVALID_PARAMS, "There is no such resource.", {"uri": params.uri})


async def _list_prompts(_: Context, __: Any) -> types.ListPromptsResult:
    return types.ListPromptsResult(
        prompts=[
            types.Prompt(
                name=prompt.name,
                description=prompt.description,
                arguments=[
                    types.PromptArgument(name=name, description=description, required=True)
                    for name, description in prompt.arguments.items()
                ],
            )
            for prompt in guidance.PROMPTS
        ]
    )


async def _get_prompt(_: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
    prompt = next((prompt for prompt in guidance.PROMPTS if prompt.name == params.name), None)
    if prompt is None:
        raise MCPError(types.INVALID_PARAMS, "There is no such prompt.")
    arguments = params.arguments or {}
    if missing := [name for name in prompt.arguments if name not in arguments]:
        raise MCPError(types.INVALID_PARAMS, f"This prompt needs {', '.join(missing)}.")
    text = types.TextContent(text=prompt.template.format_map(arguments))
    return types.GetPromptResult(
        description=prompt.description, messages=[types.PromptMessage(role="user", content=text)]
    )
