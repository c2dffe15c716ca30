"""The real SDKs against a loopback endpoint, in both wire formats."""

import asyncio
import json
from typing import get_args

import pytest

from soul_mcp.config import Config
from soul_mcp.exceptions import SoulProviderError
from soul_mcp.providers.base import Prompt, Reply, Usage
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
    return model.complete(prompt)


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
async def test_success(provider, endpoint, model):
    endpoint.script("Đà Nẵng 🎉")
    assert await ask(model(endpoint.env(provider))) == Reply("Đà Nẵng 🎉", Usage(11, 7))
    (request,) = endpoint.requests
    assert request.text.split() == ["Be", "brief.", "Hello?"]
    assert request.headers["authorization"] == "Bearer scripted-key"
    assert ("max_completion_tokens" if provider == "openai" else "max_tokens") in request.body
    if provider == "anthropic":
        assert request.body["system"][0]["cache_control"] == {"type": "ephemeral"}


@both
async def test_the_default_model_is_one_that_the_sdk_knows(provider, endpoint, model):
    from anthropic.types import Model as AnthropicModel
    from openai.types import ChatModel

    await ask(model(endpoint.env(provider, SOUL_MODEL="")))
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
async def test_failures(provider, answer, words, tries, endpoint, model):
    endpoint.default = answer
    with pytest.raises(SoulProviderError, match=words) as raised:
        await ask(model(endpoint.env(provider)))
    assert "scripted-key" not in str(raised.value)
    assert len(endpoint.requests) == tries


@both
async def test_a_passing_fault_is_retried_and_a_cut_off_reply_is_marked(provider, endpoint, model):
    endpoint.script(Answer(status=429, headers={"Retry-After": "0.01"}), Answer("Half a", cut_off=True))
    assert await ask(model(endpoint.env(provider))) == Reply("Half a", Usage(11, 7), cut_off=True)


@both
async def test_a_hang_ends_at_the_deadline(provider, endpoint, model):
    await ask(model(endpoint.env(provider)))
    endpoint.default = Answer(hang=True)
    with pytest.raises(SoulProviderError, match="SOUL_TIMEOUT"):
        await ask(model({"SOUL_TIMEOUT": "1"}))
    assert await asyncio.to_thread(endpoint.requests[1].dropped.wait, 20)


@both
async def test_cancelling_drops_the_request(provider, endpoint, model):
    endpoint.default = Answer(hang=True)

    task = asyncio.create_task(model(endpoint.env(provider)).complete(PROMPT))
    while not (endpoint.requests or task.done()):
        await asyncio.sleep(0.01)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()
    assert await asyncio.to_thread(endpoint.requests[0].dropped.wait, 20)


@pytest.mark.parametrize(
    ("provider", "key"), [("openai-compatible", ""), *((name, "ours") for name in [*VENDORS, "openai-compatible"])]
)
async def test_nothing_inherited_goes_to_our_endpoint(provider, key, endpoint, model):
    with Endpoint() as other:
        await ask(model(inherited(other) | endpoint.env(provider, SOUL_API_KEY=key)))
    assert not other.requests
    assert "inherited" not in json.dumps(endpoint.requests[0].headers)
    assert endpoint.requests[0].headers["authorization"] == f"Bearer {key or 'none'}"


@both
async def test_our_key_never_goes_to_an_inherited_address(provider, endpoint, model, monkeypatch):
    monkeypatch.setattr(f"soul_mcp.providers.{provider}_wire._VENDOR_URL", endpoint.base_url(provider))
    with Endpoint() as other:
        await ask(model(inherited(other) | endpoint.env(provider, SOUL_BASE_URL="")))
    assert (len(endpoint.requests), len(other.requests)) == (1, 0)


@both
async def test_a_vendors_key_goes_with_its_own_address_and_headers(provider, endpoint, model):
    await ask(model(inherited(endpoint) | {"SOUL_PROVIDER": provider}))
    assert endpoint.requests[0].headers["x-team"] == "inherited-team"


@both
async def test_a_redirect_is_not_followed(provider, endpoint, model):
    with Endpoint() as other:
        endpoint.script(Answer(status=307, headers={"Location": other.url + "/v1/messages"}))
        with pytest.raises(SoulProviderError, match=r"307.*SOUL_BASE_URL"):
            await ask(model(endpoint.env(provider)))
    assert not other.requests


async def test_credentials_are_masked_both_ways(endpoint, model):
    token = "ghp_" + "a1B2" * 9
    endpoint.script(f"Use {token}")
    reply = await ask(model(endpoint.env()), Prompt(f"Know {token}", (("user", f"See {token}"),)))
    assert token not in reply.text + endpoint.requests[0].text


@pytest.mark.parametrize(
    "content",
    ["<think>a draft</think>\n\nYes.", [{"type": "thinking", "thinking": []}, {"type": "text", "text": "Yes."}]],
)
async def test_the_habits_of_compatible_servers(content, endpoint, model):
    body = {"choices": [{"message": {"content": content}}], "usage": {"prompt_tokens": None}}
    endpoint.script(Answer(body=json.dumps(body).encode()))
    assert await ask(model(endpoint.env())) == Reply("Yes.")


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
async def test_incomplete_settings_name_their_fix(change, words, endpoint, model):
    with pytest.raises(SoulProviderError, match=words):
        await ask(model(endpoint.env() | change))
    assert not endpoint.requests


def answer_with(provider, **fields):
    text = {"content": [{"type": "text", "text": "Yes."}]}
    choice = {"choices": [{"message": {"content": "Yes."}}]}
    return Answer(body=json.dumps((text if provider == "anthropic" else choice) | fields).encode())


@pytest.mark.parametrize(
    ("provider", "usage", "counts"),
    [
        (
            "anthropic",
            {"input_tokens": 5, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 40, "output_tokens": 7},
            (945, 7, 900),
        ),
        ("anthropic", {"input_tokens": 5, "cache_read_input_tokens": None, "output_tokens": 0}, (5, 0, None)),
        ("anthropic", None, (None, None, None)),
        (
            "openai",
            {"prompt_tokens": 945, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 900}},
            (945, 7, 900),
        ),
        ("openai", {"prompt_tokens": 5, "completion_tokens": 7, "prompt_tokens_details": None}, (5, 7, None)),
        ("openai", None, (None, None, None)),
        ("openai-compatible", {"total_tokens": 12}, (None, None, None)),
    ],
)
async def test_usage_as_each_vendor_reports_it(provider, usage, counts, endpoint, model):
    endpoint.script(answer_with(provider, **({"usage": usage} if usage else {})))
    assert await ask(model(endpoint.env(provider))) == Reply("Yes.", Usage(*counts))


async def test_openai_is_told_to_keep_nothing(endpoint, model):
    await ask(model(endpoint.env("openai")))
    assert endpoint.requests[0].body["store"] is False


@both
async def test_thinking_that_spends_the_budget_is_named_and_the_budget_can_be_set(provider, endpoint, model):
    endpoint.script(Answer("", cut_off=True))
    with pytest.raises(SoulProviderError, match=r"thinking.*SOUL_MAX_TOKENS"):
        await ask(model(endpoint.env(provider)))
    await ask(model({"SOUL_MAX_TOKENS": "40000"}))
    field = "max_tokens" if provider == "anthropic" else "max_completion_tokens"
    assert [request.body[field] for request in endpoint.requests] == [16_000, 40_000]


@both
async def test_an_error_sent_with_status_200_is_quoted(provider, endpoint, model):
    endpoint.script(Answer(body=b'{"error": {"message": "No credits are left."}}'))
    with pytest.raises(SoulProviderError, match="No credits are left") as raised:
        await ask(model(endpoint.env(provider)))
    assert "SOUL_BASE_URL" not in str(raised.value)


@both
async def test_a_schema_is_enforced_where_it_can_be_and_else_asked_for_in_words(provider, endpoint, model):
    schema = {"type": "object", "properties": {"fact": {"type": "string"}}, "required": ["fact"]}
    endpoint.script(Answer("unknown field", status=400), "{}")
    assert (await ask(model(endpoint.env(provider)), Prompt("Be brief.", PROMPT.turns, schema))).text == "{}"
    enforced, in_words = endpoint.requests
    if provider == "anthropic":
        assert enforced.body["output_config"]["format"]["schema"] == schema
    else:
        assert enforced.body["response_format"]["json_schema"]["schema"] == schema
    assert not {"output_config", "response_format"} & in_words.body.keys()
    assert '"fact"' in in_words.text


async def test_a_model_with_a_small_context_gets_a_smaller_budget(endpoint, model):
    endpoint.default = lambda request: Answer(status=400) if request.body["max_tokens"] > 4096 else "Yes."
    assert (await ask(model(endpoint.env()))).text == "Yes."


async def test_the_key_can_come_from_a_file(endpoint, model, tmp_path):
    env = endpoint.env(
        "openai", SOUL_API_KEY="other", SOUL_API_KEY_FILE=str(tmp_path / "key"), OPENAI_API_KEY="inherited"
    )
    with pytest.raises(SoulProviderError, match="key file"):
        await ask(model(env))
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbffrom-the-file\r\n")
    await ask(model(env))
    assert [request.headers["authorization"] for request in endpoint.requests] == ["Bearer from-the-file"]
