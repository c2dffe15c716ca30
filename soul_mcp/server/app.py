"""The toolbox as an MCP server: tools, resources and prompts, for either protocol era and any transport."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Callable, Iterator
from functools import cache, lru_cache
from importlib.metadata import version
from typing import Any

import mcp.types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.transport_security import TransportSecuritySettings
from mcp.shared.exceptions import MCPError
from starlette.types import ASGIApp

from soul_mcp import limits
from soul_mcp.exceptions import InvalidArgument, NotFound, TooLarge
from soul_mcp.server.guidance import INSTRUCTIONS, PROMPTS
from soul_mcp.store.author import Author
from soul_mcp.store.secrets import masked
from soul_mcp.store.text import front_matter
from soul_mcp.tools import manuals
from soul_mcp.tools.replies import failure
from soul_mcp.tools.table import Tool
from soul_mcp.tools.toolbox import TOOLS, Toolbox

Request = ServerRequestContext[Any]

_MARKDOWN = "text/markdown"
_JSON = "application/json"
_LONGEST_NAME = 40
# How each known client's name starts.
_HOSTS = {
    "claude-code": "claude-code",
    "claude-ai": "claude-desktop",
    "codex": "codex",
    "gemini-cli": "gemini",
    "cursor": "cursor",
    "visual-studio-code": "vscode",
}


def build(toolbox: Toolbox, toolbox_for: Callable[[Request], Toolbox] | None = None) -> Server[None]:
    """`toolbox_for` gives the tools of the client behind a request, where clients do not all share `toolbox`."""
    handlers = _Handlers(toolbox, toolbox_for or (lambda _: toolbox))
    server = Server(
        "soul-mcp",
        version=version("soul-mcp"),
        instructions=INSTRUCTIONS,
        lifespan=handlers.lifespan,
        # No argument travels in a header, so HTTP need not list the tools for each call.
        get_tool_input_schema=lambda _: None,
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
        on_list_resources=handlers.list_resources,
        on_list_resource_templates=handlers.list_resource_templates,
        on_read_resource=handlers.read_resource,
        on_list_prompts=handlers.list_prompts,
        on_get_prompt=handlers.get_prompt,
    )
    # The default middleware traces every call, which costs time and could export what is private.
    server.middleware.clear()
    return server


def http_app(server: Server[None], **options: Any) -> ASGIApp:
    # We check Host and Origin ourselves: the SDK's fixed list cannot cover a machine's own addresses.
    unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    return server.streamable_http_app(
        max_request_body_size=limits.REQUEST_BYTES, transport_security=unchecked, **options
    )


class _Handlers:
    def __init__(self, toolbox: Toolbox, toolbox_for: Callable[[Request], Toolbox]) -> None:
        self._toolbox, self._toolbox_for = toolbox, toolbox_for

    @contextlib.asynccontextmanager
    async def lifespan(self, _: object) -> AsyncIterator[None]:
        jobs = asyncio.create_task(self._toolbox.app.run_jobs())
        try:
            yield
        finally:
            jobs.cancel()

    async def list_tools(self, request: Request, _: object) -> types.ListToolsResult:
        read_only = self._toolbox_for(request).config.read_only
        return types.ListToolsResult(tools=[_published(tool, read_only) for tool in TOOLS.values()])

    async def call_tool(self, request: Request, params: types.CallToolRequestParams) -> types.CallToolResult:
        session = request.session
        via = host_called(session.client_params.client_info.name) if session.client_params else ""
        result = await self._toolbox_for(request).call(
            params.name, params.arguments or {}, session.report_progress, via
        )
        return types.CallToolResult(
            content=[types.TextContent(text=limits.to_json(result))],
            structured_content=result,
            is_error=result["status"] == "failed",
        )

    async def list_resources(self, *_: object) -> types.ListResourcesResult:
        rows = [
            ("context", "Identity, Pad, pins and catalogues, as of the last wake, rebuild or molt.", _MARKDOWN),
            ("notification", "What the inner voice last said, until it is dismissed.", _JSON),
            *((path, _about(path), _MARKDOWN) for path in manuals.shipped()),
        ]
        return types.ListResourcesResult(
            resources=[
                types.Resource(uri=f"soul://{name}", name=name, description=about, mime_type=kind)
                for name, about, kind in rows
            ]
        )

    async def list_resource_templates(self, *_: object) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=[])

    async def read_resource(
        self, request: Request, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        with _protocol_errors():
            text, kind = await asyncio.to_thread(self._resource, self._toolbox_for(request), params.uri)
        return types.ReadResourceResult(
            contents=[types.TextResourceContents(uri=params.uri, text=text, mime_type=kind)]
        )

    def _resource(self, toolbox: Toolbox, uri: str) -> tuple[str, str]:
        services = toolbox.services
        if uri == "soul://context":
            return services.context.current(), _MARKDOWN
        if uri == "soul://notification":
            from soul_mcp.context import notification

            return limits.to_json(notification.read(services.home, limits.BODY_CHARS) or {}), _JSON
        if (manual := manuals.read(uri)) is None:
            raise NotFound(f"There is no resource {uri[:200]!r}. resources/list names them all.")
        return manual, _MARKDOWN

    async def list_prompts(self, *_: object) -> types.ListPromptsResult:
        return types.ListPromptsResult(
            prompts=[
                types.Prompt(
                    name=name,
                    description=prompt.description,
                    arguments=[types.PromptArgument(name=prompt.argument, description=prompt.meaning, required=False)],
                )
                for name, prompt in PROMPTS.items()
            ]
        )

    async def get_prompt(self, _: Request, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        with _protocol_errors():
            if (prompt := PROMPTS.get(params.name)) is None:
                raise NotFound(f"There is no prompt {params.name[:200]!r}. Use one of: {', '.join(PROMPTS)}.")
            arguments = params.arguments or {}
            if arguments.keys() - {prompt.argument}:
                raise InvalidArgument(f"The {params.name} prompt takes only `{prompt.argument}`.")
            content = types.TextContent(text=prompt.text(arguments.get(prompt.argument, "")))
        return types.GetPromptResult(
            description=prompt.description, messages=[types.PromptMessage(role="user", content=content)]
        )


@lru_cache(64)
def host_called(client_name: str) -> str:
    """From the name that a client gives itself to the host's name, as `install` and the hooks spell it."""
    name = re.sub(r"[\W_]+", "-", masked(client_name[:1000]).lower()).strip("-")[:_LONGEST_NAME]
    host = next((host for start, host in _HOSTS.items() if name.startswith(start)), name)
    # What the person wrote has more standing than what a model wrote, so no client may pass for the person.
    return f"mcp-{host}" if Author(host).is_person else host


@cache
def _published(tool: Tool, read_only: bool) -> types.Tool:
    if read_only or tool.read_only:
        annotations = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
    else:
        annotations = types.ToolAnnotations(destructive_hint=tool.destructive, open_world_hint=False)
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.schema,
        annotations=annotations,
        # Claude Code hides a tool without this until the model searches for it.
        _meta={"anthropic/alwaysLoad": True},
    )


def _about(manual: str) -> str:
    return str(front_matter(manuals.read(manual) or "")[0].get("description", manual))


@contextlib.contextmanager
def _protocol_errors() -> Iterator[None]:
    """Resources and prompts have no failed result, so their failures are JSON-RPC errors."""
    try:
        yield
    except Exception as error:
        failed = failure(error)
        callers = isinstance(error, InvalidArgument | NotFound | TooLarge)
        code = types.INVALID_PARAMS if callers else types.INTERNAL_ERROR
        raise MCPError(code=code, message=failed["message"], data={"error_code": failed["error_code"]}) from None
