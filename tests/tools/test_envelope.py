"""The published schema, and what becomes of a call that does not fit it."""

import json
import math
import sys

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from soul_mcp import limits
from soul_mcp.tools.replies import capped

from support.harness import ERAS, Answer, Endpoint, embed, envelope

ACTIONS = {
    "soul": ["inquiry", "flow", "config", "voice", "dismiss", "settings", "manual"],
    "psyche": ["pad", "identity", "knowledge", "skills", "manual"],
    "context": ["wake", "rebuild", "molt", "page", "manual"],
    "memory": ["remember", "recall", "list", "done", "get", "forget", "restore", "ask", "reset", "stats", "manual"],
    "learn": ["review", "apply", "undo", "manual"],
    "files": ["list", "read", "write", "replace", "delete", "history", "restore"],
}


def keys(node):
    if isinstance(node, dict):
        yield from node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from keys(child)


def branches(schema):
    return {branch["title"]: branch for branch in schema["properties"]["input"]["anyOf"]}


@pytest.mark.parametrize("era", ERAS)
def test_published_schema(home, era):
    with embed(home, era=era) as soul:
        tools = soul.run("list_tools").tools
    assert [tool.name for tool in tools] == list(ACTIONS)
    sizes = [len(json.dumps(tool.model_dump(by_alias=True, exclude_none=True))) for tool in tools]
    assert max(sizes) < 4_900
    assert sum(sizes) < 13_000
    for tool in tools:
        schema = tool.input_schema
        Draft202012Validator.check_schema(schema)
        assert set(schema) == {"type", "properties", "required", "additionalProperties"}
        assert schema["additionalProperties"] is False
        assert schema["required"] == ["action", "input", "reasoning"]
        assert schema["properties"]["action"]["enum"] == list(branches(schema)) == ACTIONS[tool.name]
        assert schema["properties"]["input"]["type"] == "object"
        assert not {"$ref", "$defs", "const", "oneOf", "allOf"} & set(keys(schema))
        for action, branch in branches(schema).items():
            assert branch["additionalProperties"] is False
            (signature,) = [line for line in tool.description.splitlines() if line.startswith(f"{action}(")]
            assert all(field in signature.partition(")")[0] for field in branch["properties"])
        assert tool.meta == {"anthropic/alwaysLoad": True}
        assert bool(tool.annotations.read_only_hint) == (tool.name == "psyche")
    assert not home.exists()


@pytest.mark.parametrize(
    ("tool", "arguments", "named"),
    [
        ("spirit", envelope("manual"), "spirit"),
        ("soul", {}, "`action`"),
        ("soul", {"action": "settings", "input": {}}, "`reasoning`"),
        ("soul", {**envelope("settings"), "reasoning": " \n"}, "`reasoning`"),
        ("soul", {**envelope("settings"), "summarize": "yes"}, "`summarize`"),
        ("soul", {**envelope("settings"), "input": None}, "`input`"),
        ("soul", {**envelope("settings"), "input": "not json"}, "`input`"),
        ("soul", {**envelope("settings"), "input": "[" * 100_000}, "`input`"),
        ("soul", {**envelope("inquiry"), "inquiry": "Why?"}, "inside `input`"),
        ("soul", envelope("recall"), "belongs to the memory tool"),
        ("soul", envelope("settings", summarize=True), "beside `input`"),
        ("soul", envelope("flow", inquiry="Why?"), "belongs to inquiry"),
        ("soul", envelope("inquiry", inquiry="  "), "input.inquiry"),
        ("soul", envelope("config", delay_seconds=60), "consultation_past_count"),
        ("soul", envelope("config", delay_seconds=None, consultation_past_count=None), "delay_seconds"),
        ("soul", envelope("config", delay_seconds=True, consultation_past_count=1), "input.delay_seconds"),
        ("soul", envelope("config", delay_seconds=29.9, consultation_past_count=1), "input.delay_seconds"),
        ("soul", envelope("config", delay_seconds=10**400, consultation_past_count=1), "input.delay_seconds"),
        ("soul", envelope("config", delay_seconds=60, consultation_past_count="3"), "consultation_past_count"),
        ("soul", envelope("config", delay_seconds=60, consultation_past_count=6), "consultation_past_count"),
        ("soul", envelope("voice", set="custom", prompt=None), "prompt"),
        ("soul", envelope("voice", set="inner", prompt="Be kind."), "prompt"),
        ("soul", envelope("voice", set=None, prompt="Be kind."), "prompt"),
        ("soul", envelope("voice", set="custom", prompt="x" * 4001), "input.prompt"),
        ("psyche", envelope("append"), "`action`"),
        ("psyche", envelope("pad", text="x"), "input.text"),
        ("memory", envelope("remember", text="x", when="whenever"), "input.when"),
        ("memory", envelope("remember", text="x", tags=["a", 1]), "input.tags.1"),
        ("memory", envelope("recall", query="x", limit=0), "input.limit"),
        ("memory", envelope("recall", query="x", since="2026-02-01", until="2026-01-01"), "since"),
        ("files", envelope("replace", path="a.md", old="", new="x"), "input.old"),
        ("files", envelope("write", path="a.md", text="a\0b"), "input.text"),
    ],
)
def test_invalid_call_names_its_field(home, tool, arguments, named):
    with embed(home) as soul:
        result = soul.send(tool, arguments)
    assert result["error_code"] == "INVALID_ARGUMENT"
    assert named in result["message"]
    assert not home.exists()


def test_input_past_a_limit_is_too_large(home):
    with embed(home) as soul:
        for tool, arguments, field in [
            ("memory", envelope("remember", text="x" * (limits.TEXT_CHARS + 1)), "input.text"),
            ("memory", envelope("remember", text="x", tags=[0] * 100_000), "input.tags"),
            ("memory", envelope("recall", query="x" * (limits.QUERY_CHARS + 1)), "input.query"),
            ("context", envelope("molt", summary="x" * (limits.SUMMARY_CHARS + 1)), "input.summary"),
        ]:
            result = soul.send(tool, arguments)
            assert (result["error_code"], field in result["message"]) == ("TOO_LARGE", True)
    assert not home.exists()


def test_host_quirks_are_repaired(home):
    with embed(home) as soul:
        sent = {**envelope("write"), "input": '{"path": "a.md", "text": "kept"}', "wait_for_previous": True}
        assert soul.send("files", sent)["status"] == "ok"
        assert soul.ok("files", "read", path="a.md", offset=None)["text"] == "kept"


WORDS = st.text("abcxyz_é", min_size=1, max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 200) | st.floats(-99, 99) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=3,
)
SOUND = {"delay_seconds": 60, "consultation_past_count": 1, "set": None, "prompt": None}


@st.composite
def spoiled(draw, schemas):
    """A sound call with one field added, dropped or given any value, and that field's name."""
    tool = draw(st.sampled_from(list(schemas)))
    action, branch = draw(st.sampled_from(list(branches(schemas[tool]).items())))
    call = envelope(action, **{field: SOUND.get(field, "a.md") for field in branch.get("required", [])})
    foreign = sorted({field for other in branches(schemas[tool]).values() for field in other["properties"]})
    holder, names = draw(
        st.sampled_from([(call, [*call, "summarize"]), (call["input"], list(branch["properties"]) * 9 + foreign)])
    )
    field = draw(st.sampled_from(names) | WORDS if names else WORDS)
    if field in holder and draw(st.booleans()):
        del holder[field]
    else:
        holder[field] = draw(VALUES)
        optional = field in branch["properties"] and field not in branch.get("required", [])
        assume(not (optional and holder[field] is None))
    exact = {**schemas[tool], "properties": {**schemas[tool]["properties"], "input": branch}}
    assume(not Draft202012Validator(exact).is_valid(call))
    # These two name what the input then lacks.
    assume(call.get("input") != "{}" and not (field == "input" and isinstance(call.get("input"), dict)))
    return tool, call, field


def test_any_invalid_envelope_is_refused_without_io(home, tmp_path):
    touched, watched = [], [str(home), str(tmp_path / "cache")]

    def audit(event, arguments):
        if watched and event.startswith(("open", "os.", "sqlite3.")) and str(arguments[0]).startswith(tuple(watched)):
            touched.append((event, arguments[0]))

    with Endpoint() as model, embed(home, env=model.env(SOUL_FLOW_ENABLED="1"), background=True) as soul:
        schemas = {tool.name: tool.input_schema for tool in soul.run("list_tools").tools}
        sys.addaudithook(audit)

        @settings(max_examples=400)
        @given(spoiled(schemas))
        def one_field_is_named(case):
            tool, call, field = case
            result = soul.send(tool, call)
            assert result["error_code"] == "INVALID_ARGUMENT"
            assert f"{field}`" in result["message"] or f"`input.{field}." in result["message"]

        @given(st.sampled_from(list(schemas)), st.dictionaries(st.sampled_from(list(envelope(""))) | WORDS, VALUES))
        def anything_is_refused(tool, call):
            assume(not Draft202012Validator(schemas[tool]).is_valid(call))
            assert soul.send(tool, call)["error_code"] == "INVALID_ARGUMENT"

        try:
            one_field_is_named()
            anything_is_refused()
            assert (touched, model.requests, home.exists()) == ([], [], False)
            soul.ok("files", "write", path="a.md", text="The watch does see I/O.")
            assert touched
        finally:
            watched.clear()


LONG = "The plan has many steps. " * 120


def test_summarize_shortens_long_prose_only(home):
    with Endpoint(default="In short.") as model, embed(home, env=model.env()) as soul:
        version = soul.ok("files", "write", path="SOUL.md", text=LONG)["version"]
        read = soul.send("files", {**envelope("read", path="SOUL.md"), "summarize": True})
        assert (read["text"], read["version"], read["summarized"], model.requests) == (LONG, version, False, [])

        molt = soul.send("context", {**envelope("molt", summary=LONG), "summarize": True})
        assert (molt["context"], molt["last_molt"]["summary"], molt["summarized"]) == ("In short.", "In short.", True)
        assert LONG.strip() in (home / molt["journal"]).read_text(encoding="utf-8")
        assert LONG.strip() in soul.resource("soul://context")


@pytest.mark.parametrize("answer", [None, Answer(status=401), Answer(cut_off=True), Answer(hang=True)])
def test_summarize_falls_back_to_the_whole(home, answer):
    with Endpoint(default=answer) as model, embed(home, env=answer and model.env(SOUL_TIMEOUT="3")) as soul:
        entry = soul.ok("memory", "remember", text=LONG)["id"]
        result = soul.send("memory", {**envelope("get", id=entry), "summarize": True})
    assert (result["status"], result["text"], result["summarized"]) == ("ok", LONG, False)


def test_an_unexpected_exception_is_a_masked_failure(home, monkeypatch, caplog):
    secret = "ghp_" + "a1" * 18

    def explode(*_):
        raise KeyError(secret)

    monkeypatch.setattr("soul_mcp.store.notes.Notes.names", explode)
    with embed(home) as soul:
        result = soul.call("files", "list")
        soul.ok("soul", "settings")
    assert (result["status"], "KeyError" in result["message"], "KeyError" in caplog.text) == ("failed", True, True)
    assert secret not in result["message"] + caplog.text


@pytest.mark.parametrize(
    "bulk", ["x" * 99_000, '"\n' * 99_000, ["y" * 9_000] * 9, [math.pi] * 9_000, [{"a": "b"}] * 9_000], ids=range(5)
)
def test_the_cap_holds_whatever_a_handler_returns(bulk):
    result = capped({"status": "ok", "id": "kept", "bulk": bulk})
    assert 10_000 < len(limits.to_json(result)) <= limits.RESULT_CHARS
    assert (result["id"], "cut" in result["truncated"]) == ("kept", True)
