"""The real SDKs against a loopback endpoint, in both wire formats."""

import asyncio
import json
from typing import get_args

import pytest

from soul_mcp.config import Config
from soul_mcp.exceptions import SoulProviderError
from soul_mcp.providers.base import Prompt, Reply
from soul_mcp.providers.model import Model

from support.harness import Answer, Endpoint

PROMPT = Prompt("Be brief.", (("user", "Hello?"),))
VENDORS = ["anthropic", "openai"]
both = pytest.mark.parametrize("provider", VENDORS)


@pytest.fixture
def model(monkeypatch):
    def make(env):
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        return Model(Config.load().model)

    return make


def ask(model, prompt=PROMPT):
    return asyncio.run(model.complete(prompt))


def inherited(other):
    """What a host might pass on, all of it meant for `other`."""
    headers = "X-Team: inherited-team\nauthorization: Bearer inherited-token\nx-api-key: inherited-gateway"
    return {
        "ANTHROPIC_API_KEY": "inherited-key",
        "ANTHROPIC_AUTH_TOKEN": "inherited-auth",
        "ANTHROPIC_WORKSPACE_ID": "inherited-workspace",
        "ANTHROPIC_BASE_URL": other.base_url("anthropic"),
        "ANTHROPIC_CUSTOM_HEADERS": headers,
        "OPENAI_API_KEY": "inherited-key",
        "OPENAI_ADMIN_KEY": "inherited-admin",
        "OPENAI_ORG_ID": "inherited-organisation",
        "OPENAI_PROJECT_ID": "inherited-project",
        "OPENAI_BASE_URL": other.base_url("openai"),
        "OPENAI_CUSTOM_HEADERS": headers,
    }


@pytest.mark.parametrize("provider", [*VENDORS, "openai-compatible"])
def test_success(provider, endpoint, model):
    endpoint.script("Đà Nẵng 🎉")
    assert ask(model(endpoint.env(provider))) == Reply("Đà Nẵng 🎉", 11, 7)
    (request,) = endpoint.requests
    assert request.text.split() == ["Be", "brief.", "Hello?"]
    assert request.headers["authorization"] == "Bearer scripted-key"
    assert ("max_completion_tokens" if provider == "openai" else "max_tokens") in request.body
    if provider == "anthropic":
        assert request.body["system"][0]["cache_control"] == {"type": "ephemeral"}


@both
def test_the_default_model_is_one_that_the_sdk_knows(provider, endpoint, model):
    from anthropic.types import Model as AnthropicModel
    from openai.types import ChatModel

    ask(model(endpoint.env(provider, SOUL_MODEL="")))
    known = get_args(get_args(AnthropicModel)[0] if provider == "anthropic" else ChatModel)
    assert endpoint.requests[0].body["model"] in known


@both
@pytest.mark.parametrize(
    ("answer", "words", "tries"),
    [
        (Answer("bad key scripted-key", status=401), "401. Check the API key", 1),
        (Answer(status=429, headers={"Retry-After": "3600"}), "429", 1),
        (Answer(status=500, headers={"Retry-After": "0"}), "500", 3),
        (Answer(refusal=True), "refused", 1),
        (Answer(" \n"), "empty", 1),
        (Answer(body=b'{"choices": [{"mess'), "could not be read", 1),
        (Answer(body=b"<html>Sign in</html>", headers={"Content-Type": "text/html"}), "could not be read", 1),
        (Answer(body=b"{}"), "could not be read|empty", 1),
        (Answer(body=b'{"content":[{"type":"text","text":5}],"choices":[{"message":{"content":5}}]}'), "be read", 1),
    ],
)
def test_failures(provider, answer, words, tries, endpoint, model):
    endpoint.default = answer
    with pytest.raises(SoulProviderError, match=words) as raised:
        ask(model(endpoint.env(provider)))
    assert "scripted-key" not in str(raised.value)
    assert len(endpoint.requests) == tries


@both
def test_a_passing_fault_is_retried_and_a_cut_off_reply_is_marked(provider, endpoint, model):
    endpoint.script(Answer(status=429, headers={"Retry-After": "0.01"}), Answer("Half a", cut_off=True))
    assert ask(model(endpoint.env(provider))) == Reply("Half a", 11, 7, cut_off=True)


@both
def test_a_hang_ends_at_the_deadline(provider, endpoint, model):
    ask(model(endpoint.env(provider)))
    endpoint.default = Answer(hang=True)
    with pytest.raises(SoulProviderError, match="SOUL_TIMEOUT"):
        ask(model({"SOUL_TIMEOUT": "1"}))
    assert endpoint.requests[1].dropped.wait(20)


@both
def test_cancelling_drops_the_request(provider, endpoint, model):
    endpoint.default = Answer(hang=True)

    async def cancel():
        task = asyncio.create_task(model(endpoint.env(provider)).complete(PROMPT))
        while not (endpoint.requests or task.done()):
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
        assert await asyncio.to_thread(endpoint.requests[0].dropped.wait, 20)

    asyncio.run(cancel())


@pytest.mark.parametrize(
    ("provider", "key"), [("openai-compatible", ""), *((name, "ours") for name in [*VENDORS, "openai-compatible"])]
)
def test_nothing_inherited_goes_to_our_endpoint(provider, key, endpoint, model):
    with Endpoint() as other:
        ask(model(inherited(other) | endpoint.env(provider, SOUL_API_KEY=key)))
    assert not other.requests
    assert "inherited" not in json.dumps(endpoint.requests[0].headers)
    assert endpoint.requests[0].headers["authorization"] == f"Bearer {key or 'none'}"


@both
def test_our_key_never_goes_to_an_inherited_address(provider, endpoint, model, monkeypatch):
    monkeypatch.setattr(f"soul_mcp.providers.{provider}_wire._VENDOR_URL", endpoint.base_url(provider))
    with Endpoint() as other:
        ask(model(inherited(other) | endpoint.env(provider, SOUL_BASE_URL="")))
    assert (len(endpoint.requests), len(other.requests)) == (1, 0)


@both
def test_a_vendors_key_goes_with_its_own_address_and_headers(provider, endpoint, model):
    ask(model(inherited(endpoint) | {"SOUL_PROVIDER": provider}))
    assert endpoint.requests[0].headers["x-team"] == "inherited-team"


@both
def test_a_redirect_is_not_followed(provider, endpoint, model):
    with Endpoint() as other:
        endpoint.script(Answer(status=307, headers={"Location": other.url + "/v1/messages"}))
        with pytest.raises(SoulProviderError, match=r"307.*SOUL_BASE_URL"):
            ask(model(endpoint.env(provider)))
    assert not other.requests


def test_credentials_are_masked_both_ways(endpoint, model):
    token = "ghp_" + "a1B2" * 9
    endpoint.script(f"Use {token}")
    reply = ask(model(endpoint.env()), Prompt(f"Know {token}", (("user", f"See {token}"),)))
    assert token not in reply.text + endpoint.requests[0].text


@pytest.mark.parametrize(
    "content",
    ["<think>a draft</think>\n\nYes.", [{"type": "thinking", "thinking": []}, {"type": "text", "text": "Yes."}]],
)
def test_the_habits_of_compatible_servers(content, endpoint, model):
    body = {"choices": [{"message": {"content": content}}], "usage": {"prompt_tokens": None}}
    endpoint.script(Answer(body=json.dumps(body).encode()))
    assert ask(model(endpoint.env())) == Reply("Yes.")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"SOUL_PROVIDER": "ollama"}, "SOUL_PROVIDER"),
        ({"SOUL_PROVIDER": "anthropic", "SOUL_API_KEY": ""}, "ANTHROPIC_API_KEY"),
        ({"SOUL_BASE_URL": ""}, "SOUL_BASE_URL"),
        ({"SOUL_BASE_URL": "v1"}, "http://"),
        ({"SOUL_MODEL": ""}, "SOUL_MODEL"),
        ({"SOUL_API_KEY": "abc…"}, "Copy it again"),
    ],
)
def test_incomplete_settings_name_their_fix(change, words, endpoint, model):
    with pytest.raises(SoulProviderError, match=words):
        ask(model(endpoint.env() | change))
    assert not endpoint.requests
