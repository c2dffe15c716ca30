"""Chat Completions, for OpenAI and for servers that imitate it."""

import re
from typing import Any

import httpx2
import openai
from openai.resources.chat import AsyncCompletions

from soul_mcp.config import ModelConfig, inherited_headers
from soul_mcp.providers.base import Prompt, Reply, Usage, require_no_error, token_count

DEFAULT_MODEL = "gpt-6.2-sol"
_VENDOR_URL = "https://api.openai.com/v1"
# Loading the certificates is nearly all of the time that a client takes to build, so it is done once.
_TLS = httpx2.create_ssl_context()


async def complete(config: ModelConfig, prompt: Prompt, max_tokens: int) -> Reply:
    key = config.api_key or "none"
    # The SDK adds these from the environment. They go only with the key that came from there too.
    names = ["OpenAI-Organization", "OpenAI-Project", *inherited_headers("OPENAI_CUSTOM_HEADERS")]
    headers: dict[str, str | openai.Omit] = {**dict.fromkeys(names, openai.omit), "Authorization": f"Bearer {key}"}
    messages: list[Any] = [{"role": role, "content": text} for role, text in (("system", prompt.system), *prompt.turns)]
    async with openai.AsyncOpenAI(
        api_key=key,
        base_url=config.base_url or _VENDOR_URL,
        timeout=config.timeout,
        max_retries=0,
        http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False, verify=_TLS),
    ) as client:
        # `client.chat` would import its module here, on the event loop.
        completion = await AsyncCompletions(client).create(
            model=config.model or DEFAULT_MODEL,
            messages=messages,
            extra_headers={} if config.inherited else headers,
            **_options(config, prompt, max_tokens),
        )
    require_no_error(completion)
    choice, usage = completion.choices[0], completion.usage
    sent, received = (token_count(getattr(usage, name, None)) for name in ("prompt_tokens", "completion_tokens"))
    cached = token_count(getattr(getattr(usage, "prompt_tokens_details", None), "cached_tokens", None))
    return Reply(
        text=_answer(choice.message.content),
        usage=Usage(sent, received, cached),
        cut_off=choice.finish_reason == "length",
        refused=bool(choice.message.refusal) or choice.finish_reason == "content_filter",
    )


def _options(config: ModelConfig, prompt: Prompt, max_tokens: int) -> dict[str, Any]:
    options: dict[str, Any]
    if config.provider == "openai":
        # Without `store`, OpenAI may keep the exchange in the account's dashboard.
        options = {"max_completion_tokens": max_tokens, "store": False}
    else:
        # Many compatible servers know only the older name, and some refuse a field that they do not know.
        options = {"max_tokens": max_tokens}
    if prompt.schema:
        shape = {"name": "reply", "schema": prompt.schema, "strict": True}
        options["response_format"] = {"type": "json_schema", "json_schema": shape}
    return options


def _answer(content: Any) -> str:
    """Compatible servers may send a list of parts, or leave a local model's draft in front of its answer."""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part["type"] == "text")
    return re.sub(r"\A\s*<think>.*?(?:</think>|\Z)", "", content or "", flags=re.S)
