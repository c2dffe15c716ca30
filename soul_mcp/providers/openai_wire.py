"""Chat Completions, for OpenAI and for servers that imitate it."""

import re
from typing import Any

import openai
from openai.resources.chat import AsyncCompletions

from soul_mcp.config import ModelConfig, inherited_headers
from soul_mcp.providers.base import Prompt, Reply, tokens

DEFAULT_MODEL = "gpt-6.2-sol"
_VENDOR_URL = "https://api.openai.com/v1"


async def complete(config: ModelConfig, prompt: Prompt) -> Reply:
    key = config.api_key or "none"
    # The SDK adds these from the environment. They go only with the key that came from there too.
    names = ["OpenAI-Organization", "OpenAI-Project", *inherited_headers("OPENAI_CUSTOM_HEADERS")]
    headers: dict[str, str | openai.Omit] = {**dict.fromkeys(names, openai.omit), "Authorization": f"Bearer {key}"}
    budget: dict[str, Any] = {"max_completion_tokens": 8192} if config.provider == "openai" else {"max_tokens": 2048}
    messages: list[Any] = [{"role": role, "content": text} for role, text in (("system", prompt.system), *prompt.turns)]
    async with openai.AsyncOpenAI(
        api_key=key,
        base_url=config.base_url or _VENDOR_URL,
        timeout=config.timeout,
        max_retries=0,
        http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False),
    ) as client:
        # `client.chat` would import its module here, on the event loop.
        completion = await AsyncCompletions(client).create(
            model=config.model or DEFAULT_MODEL,
            messages=messages,
            extra_headers={} if config.inherited else headers,
            **budget,
        )
    choice, usage = completion.choices[0], completion.usage
    return Reply(
        text=_answer(choice.message.content),
        input_tokens=tokens(usage and usage.prompt_tokens),
        output_tokens=tokens(usage and usage.completion_tokens),
        cut_off=choice.finish_reason == "length",
        refused=bool(choice.message.refusal) or choice.finish_reason == "content_filter",
    )


def _answer(content: Any) -> str:
    """Compatible servers may send a list of parts, or leave a local model's draft in front of its answer."""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part["type"] == "text")
    return re.sub(r"\A\s*<think>.*?(?:</think>|\Z)", "", content or "", flags=re.S)
