"""The Messages API."""

from typing import Any

import anthropic
from anthropic.resources.messages import AsyncMessages

from soul_mcp.config import ModelConfig, inherited_headers
from soul_mcp.providers.base import Prompt, Reply, tokens

DEFAULT_MODEL = "claude-sonnet-5-6"
_VENDOR_URL = "https://api.anthropic.com"


async def complete(config: ModelConfig, prompt: Prompt) -> Reply:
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
        http_client=anthropic.DefaultAsyncHttpxClient(follow_redirects=False),
    ) as client:
        # `client.messages` would import its module here, on the event loop.
        message = await AsyncMessages(client).create(
            model=config.model or DEFAULT_MODEL,
            max_tokens=4096,
            system=[{"type": "text", "text": prompt.system, "cache_control": {"type": "ephemeral"}}]
            if prompt.system.strip()
            else anthropic.omit,
            messages=messages,
            extra_headers={} if config.inherited else {**omitted, **keys},
        )
    usage = message.usage
    read = usage and (usage.input_tokens, usage.cache_read_input_tokens, usage.cache_creation_input_tokens)
    return Reply(
        text="".join(block.text for block in message.content or () if block.type == "text"),
        input_tokens=sum(map(tokens, read or ())),
        output_tokens=tokens(usage and usage.output_tokens),
        cut_off=message.stop_reason in ("max_tokens", "model_context_window_exceeded"),
        refused=message.stop_reason == "refusal",
    )
