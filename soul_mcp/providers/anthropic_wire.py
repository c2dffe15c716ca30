"""The Messages API."""

from typing import Any

import anthropic
import httpx2
from anthropic.resources.messages import AsyncMessages

from soul_mcp.config import ModelConfig, inherited_headers
from soul_mcp.providers.base import Prompt, Reply, Usage, require_no_error, token_count

DEFAULT_MODEL = "claude-sonnet-5-6"
_VENDOR_URL = "https://api.anthropic.com"
# Loading the certificates is nearly all of the time that a client takes to build, so it is done once.
_TLS = httpx2.create_ssl_context()


async def complete(config: ModelConfig, prompt: Prompt, max_tokens: int) -> Reply:
    # Inherited headers belong to the inherited endpoint, which may not be the one chosen for us.
    omitted = dict.fromkeys(inherited_headers("ANTHROPIC_CUSTOM_HEADERS"), anthropic.omit)
    # Gateways read one or the other.
    keys = {"Authorization": f"Bearer {config.api_key}", "X-Api-Key": config.api_key or ""}
    messages: list[Any] = [{"role": role, "content": text} for role, text in prompt.turns]
    async with anthropic.AsyncAnthropic(
        api_key=config.api_key,
        base_url=config.base_url or _VENDOR_URL,
        timeout=config.timeout,
        max_retries=0,
        open_telemetry=False,
        http_client=anthropic.DefaultAsyncHttpxClient(follow_redirects=False, verify=_TLS),
    ) as client:
        # `client.messages` would import its module here, on the event loop.
        message = await AsyncMessages(client).create(
            model=config.model or DEFAULT_MODEL,
            max_tokens=max_tokens,
            output_config={"format": {"type": "json_schema", "schema": prompt.schema}}
            if prompt.schema
            else anthropic.omit,
            system=[{"type": "text", "text": prompt.system, "cache_control": {"type": "ephemeral"}}]
            if prompt.system.strip()
            else anthropic.omit,
            messages=messages,
            extra_headers={} if config.inherited else {**omitted, **keys},
        )
    require_no_error(message)
    uncached, cached, newly_cached, output = (
        token_count(getattr(message.usage, name, None))
        for name in ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
    )
    return Reply(
        text="".join(block.text for block in message.content or () if block.type == "text"),
        # This API counts the three kinds of input apart.
        usage=Usage(None if uncached is None else uncached + (cached or 0) + (newly_cached or 0), output, cached),
        cut_off=message.stop_reason in ("max_tokens", "model_context_window_exceeded"),
        refused=message.stop_reason == "refusal",
    )
