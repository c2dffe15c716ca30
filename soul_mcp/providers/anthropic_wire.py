"""The Messages API."""

import anthropic

from soul_mcp.config import ModelConfig, inherited_headers
from soul_mcp.providers.base import Prompt, Reply

DEFAULT_MODEL = "claude-sonnet-5-6"
_VENDOR_URL = "https://api.anthropic.com"


async def complete(config: ModelConfig, prompt: Prompt) -> Reply:
    # Inherited headers belong to the inherited endpoint, which may not be the one chosen for us.
    omitted = dict.fromkeys(inherited_headers("ANTHROPIC_CUSTOM_HEADERS"), anthropic.omit)
    async with anthropic.AsyncAnthropic(
        api_key=config.api_key,
        base_url=config.base_url or _VENDOR_URL,
        timeout=config.timeout,
        max_retries=0,
        http_client=anthropic.DefaultAsyncHttpxClient(follow_redirects=False),
    ) as client:
        message = await client.messages.create(
            model=config.model or DEFAULT_MODEL,
            max_tokens=4096,
            system=[{"type": "text", "text": prompt.system, "cache_control": {"type": "ephemeral"}}],
            messages=[{"role": role, "content": text} for role, text in prompt.turns],
            extra_headers={} if config.inherited else {**omitted, "X-Api-Key": config.api_key or ""},
        )
    usage = message.usage
    read = usage and (usage.input_tokens, usage.cache_read_input_tokens, usage.cache_creation_input_tokens)
    return Reply(
        text="".join(block.text for block in message.content or () if block.type == "text"),
        input_tokens=sum(count or 0 for count in read or ()),
        output_tokens=usage.output_tokens if usage else 0,
        cut_off=message.stop_reason in ("max_tokens", "model_context_window_exceeded"),
        refused=message.stop_reason == "refusal",
    )
