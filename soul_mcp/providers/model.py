"""One model behind one deadline: masking, retries, and the translation of SDK errors into ours."""

import asyncio
import importlib
import importlib.util
from dataclasses import replace

from soul_mcp import limits
from soul_mcp.config import PROVIDERS, VENDOR_KEYS, ModelConfig
from soul_mcp.exceptions import InvalidArgument, SoulImportError, SoulProviderError
from soul_mcp.providers.base import ErrorBody, NoAnswer, Prompt, Reply
from soul_mcp.store.secrets import MASK, masked

_RETRY_PAUSES = (0.4, 1.5)
# Room for a reasoning model to think before it answers. Only the tokens that it uses are paid for.
_ROOMY_TOKENS = 16_000
# What even a small local model accepts.
_MODEST_TOKENS = 2_048
# The statuses with which an endpoint refuses an option of the request.
_REFUSED_OPTION = (400, 422)
_ADVICE = {
    401: "Check the API key.",
    403: "Check what the API key may use.",
    429: "The provider is limiting requests; try again later.",
}


def sdk_of(provider: str) -> str:
    return "anthropic" if provider == "anthropic" else "openai"


def require_sdk(provider: str) -> None:
    if provider not in PROVIDERS:
        raise InvalidArgument(f"The provider {provider!r} is unknown. Set SOUL_PROVIDER to one of {PROVIDERS}.")
    if importlib.util.find_spec(sdk_of(provider)) is None:
        raise _no_sdk(provider)


def _no_sdk(provider: str) -> SoulImportError:
    return SoulImportError(f"The {sdk_of(provider)} package cannot be imported. Reinstall soul-mcp.")


def fault(config: ModelConfig) -> str | None:
    """What is wrong with these settings, and its fix."""
    if config.provider not in PROVIDERS:
        return f"SOUL_PROVIDER is {config.provider!r}. Set it to one of: {', '.join(PROVIDERS)}."
    if config.base_url and not config.base_url.lower().startswith(("http://", "https://")):
        return "The base URL does not start with http:// or https://. Correct SOUL_BASE_URL."
    if config.api_key and not (config.api_key.isascii() and config.api_key.isprintable()):
        return "The API key holds a character that no key has. Copy it again."
    if config.key_file and not config.api_key:
        return f"The key file {config.key_file} is missing, empty or unreadable. Put the key in it."
    if config.provider in VENDOR_KEYS:
        return None if config.api_key else f"There is no API key. Set SOUL_API_KEY or {VENDOR_KEYS[config.provider]}."
    if not config.base_url:
        return "openai-compatible needs a base URL. Set SOUL_BASE_URL, such as http://localhost:11434/v1."
    return None if config.model else "openai-compatible needs a model name. Set SOUL_MODEL."


class Model:
    def __init__(self, config: ModelConfig) -> None:
        self.config = config

    def require_usable(self) -> None:
        if problem := fault(self.config):
            raise SoulProviderError(problem)

    async def complete(self, prompt: Prompt, retry: bool = True) -> Reply:
        """A reply with text, or SoulProviderError. Cancelling this cancels the request."""
        self.require_usable()
        prompt = await asyncio.to_thread(_masked, prompt)
        try:
            async with asyncio.timeout(self.config.timeout) as deadline:
                reply = await self._send(prompt, list(_RETRY_PAUSES) if retry else [], deadline.when() or 0)
        except TimeoutError:
            raise SoulProviderError(
                f"The model did not answer within {self.config.timeout:g} s. Try again, or raise SOUL_TIMEOUT."
            ) from None
        if reply.refused:
            raise NoAnswer("The model refused to answer. Put the question another way.", reply.usage)
        if reply.cut_off and not reply.text.strip():
            raise NoAnswer(
                "The model spent all its tokens on thinking, and gave no answer. Raise SOUL_MAX_TOKENS.", reply.usage
            )
        if not reply.text.strip():
            raise NoAnswer("The model's reply was empty. Try again, or choose another SOUL_MODEL.", reply.usage)
        return replace(reply, text=masked(reply.text.strip().encode(errors="replace").decode()))

    async def _send(self, prompt: Prompt, pauses: list[float], deadline: float) -> Reply:
        try:
            name = f"soul_mcp.providers.{sdk_of(self.config.provider)}_wire"
            wire = await asyncio.to_thread(importlib.import_module, name)
        except ImportError as error:
            raise _no_sdk(self.config.provider) from error
        forms = self._forms(prompt)
        while True:
            try:
                reply: Reply = await wire.complete(self.config, *forms[0])
                return reply
            # An endpoint can answer with anything, and the SDKs pass a malformed body through unchecked.
            except Exception as error:
                if getattr(error, "status_code", None) in _REFUSED_OPTION and len(forms) > 1:
                    # A request that is refused costs no tokens, so trying the next form is not counted as a retry.
                    del forms[0]
                    continue
                pause = _pause(error, pauses.pop(0)) if pauses else None
                if pause is None or asyncio.get_running_loop().time() + pause >= deadline:
                    raise self._translate(error) from None
            await asyncio.sleep(pause)

    def _forms(self, prompt: Prompt) -> list[tuple[Prompt, int]]:
        """The request and its token limit, then simpler forms for endpoints with no schemas or a small context."""
        prompts = [prompt]
        if prompt.schema:
            in_words = f"{prompt.system}\n\nReply with JSON alone, in this schema: {limits.to_json(prompt.schema)}"
            prompts.append(Prompt(in_words, prompt.turns))
        token_limits = [self.config.max_tokens] if self.config.max_tokens else [_ROOMY_TOKENS, _MODEST_TOKENS]
        return [(form, tokens) for tokens in token_limits for form in prompts]

    def _translate(self, error: Exception) -> SoulProviderError:
        detail = masked(str(error))
        if self.config.api_key and len(self.config.api_key) > 4:
            detail = detail.replace(self.config.api_key, MASK)
        if status := getattr(error, "status_code", None):
            advice = _ADVICE.get(status, "Try again later." if status >= 500 else "Check SOUL_MODEL and SOUL_BASE_URL.")
            return SoulProviderError(f"The provider answered HTTP {status}. {advice} It said: {detail[:300]}")
        if isinstance(error, ErrorBody):
            return SoulProviderError(f"The provider answered with an error. It said: {detail[:300]}")
        if hasattr(error, "request"):
            return SoulProviderError(
                f"The provider gave no answer: {detail[:300]} Check SOUL_BASE_URL and the network."
            )
        return SoulProviderError("The provider's reply could not be read. Check SOUL_PROVIDER and SOUL_BASE_URL.")


def _masked(prompt: Prompt) -> Prompt:
    turns = tuple((role, masked(text)) for role, text in prompt.turns)
    return replace(prompt, system=masked(prompt.system), turns=turns)


def _pause(error: Exception, usual: float) -> float | None:
    """Seconds to wait before another try, or None if one would not help."""
    response = getattr(error, "response", None)
    if response is None:
        return usual if hasattr(error, "request") else None
    if response.status_code not in (408, 409, 429) and response.status_code < 500:
        return None
    asked = response.headers.get("retry-after", "")
    return float(asked) if asked.replace(".", "", 1).isdecimal() else usual
