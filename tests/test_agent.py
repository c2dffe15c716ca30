import asyncio
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

import soul_mcp
from soul_mcp import AsyncSoulAgent, SoulAgent, SoulError, SoulImportError, SoulMemoryError, SoulProviderError

from support.harness import Answer

EXAMPLES = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/python.md").read_text("utf-8"), re.S)


@pytest.fixture
def model(endpoint, monkeypatch):
    for provider in ("anthropic", "openai"):
        monkeypatch.setenv(f"{provider.upper()}_API_KEY", "scripted-key")
        monkeypatch.setenv(f"{provider.upper()}_BASE_URL", endpoint.base_url(provider))
    return endpoint


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_documented_examples_run(model, capsys, example):
    exec(example.replace("http://localhost:11434", model.url), {})
    assert capsys.readouterr().out.endswith("A scripted reply.\n")


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, soul_mcp; print(soul_mcp.HAS_SOUL, {'anthropic', 'asyncio', 'click', 'mcp'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True set()\n"


def test_without_a_key_all_but_ask_works():
    with SoulAgent() as agent:
        assert agent.memory_stats() == {
            "soul_path": "SOUL.md",
            "memory_path": "MEMORY.md",
            "provider": "anthropic",
            "soul_exists": False,
            "soul_size_bytes": 0,
            "memory_exists": False,
            "memory_size_bytes": 0,
        }
        assert agent.recall("anything") == []
        assert not list(Path().iterdir())
        Path("diary.md").write_text("My bicycle is secret.", "utf-8")
        when = datetime(2024, 1, 2, 3, 4, tzinfo=UTC)
        assert agent.remember("My bicycle is green.", when=when, tags=["things"]) is None
        assert [(h.text, h.when, h.tags) for h in agent.recall("bicycle")] == [
            ("My bicycle is green.", when, ("things",))
        ]
        assert agent.memory_stats()["memory_size_bytes"] == Path("MEMORY.md").stat().st_size
        with pytest.raises(SoulProviderError, match="ANTHROPIC_API_KEY"):
            agent.ask("Hello")


def test_ask_uses_identity_old_memories_and_recent_turns(model, tmp_path, monkeypatch):
    Path("SOUL.md").write_text("You are a lighthouse keeper.", "utf-8")
    filler = "".join(f"\n## 2025-02-01 10:{n:02}\nQ: Count {n}?\nA: Done.\n" for n in range(60))
    old = f"# MEMORY.md\n\n## 2025-01-05 09:30\nQ: My field is type theory.\nA: Noted.\n{filler}".encode()
    file = Path("MEMORY.md").resolve()
    file.write_bytes(old)
    with SoulAgent() as agent:
        monkeypatch.chdir(tmp_path)
        model.script("Unstored reply.", "Stored reply.")
        assert agent.ask("What is my field?", remember=False) == "Unstored reply."
        assert "lighthouse keeper" in model.requests[0].text
        assert "type theory" in model.requests[0].text
        assert file.read_bytes() == old
        agent.ask("And then?")
        assert "Unstored reply." in model.requests[1].text
        assert re.fullmatch(re.escape(old) + rb".*And then\?.*Stored reply\..*", file.read_bytes(), re.S)
        agent.reset_conversation()
        agent.ask("Hello")
        assert "Unstored reply." not in model.requests[2].text


@pytest.mark.parametrize("provider", ["anthropic", "openai", "openai-compatible"])
def test_explicit_settings_and_paths(model, tmp_path, provider):
    folder = tmp_path / "agents" / "one"
    paths = str(folder / "SOUL.md"), str(folder / "log.md")
    with SoulAgent(*paths, provider, "own-key", "own-model", model.base_url(provider)) as agent:
        assert agent.ask("Hello") == "A scripted reply."
        assert "Hello" in agent.recall("Hello")[0].text
    assert model.requests[0].body["model"] == "own-model"
    assert "own-key" in str(model.requests[0].headers)


@pytest.mark.asyncio
async def test_both_agents_work_inside_a_running_loop(model):
    with SoulAgent() as agent:
        assert agent.ask("Hello", remember=False) == "A scripted reply."
    async with AsyncSoulAgent() as agent:
        await asyncio.gather(*(agent.remember(f"parcel {n}") for n in range(20)))
        assert len(await agent.recall("parcel", limit=50)) == 20
        (newest,) = await agent.list(1)
        assert [hit.id for hit in await agent.forget(newest.id)] == [hit.id for hit in await agent.restore(newest.id)]
        await agent.reset_conversation()
        assert (await agent.memory_stats())["memory_exists"]


def test_listing_replacing_and_forgetting():
    with SoulAgent(memory_path="log.md") as agent:
        agent.remember("I live in Leeds.")
        agent.remember("I live in Porto.", replaces=agent.list()[0].id)
        (porto,) = agent.list(always=True)
        agent.forget(porto.id, revert=True)
        assert [hit.text for hit in agent.list()] == ["I live in Leeds."]


def test_ask_is_given_the_profile_and_marks_a_cut_off_answer(model):
    model.script(Answer("Try the sat", cut_off=True))
    with SoulAgent() as agent:
        agent.remember("I am allergic to peanuts.")
        agent.remember("Dinner is at eight.")
        assert agent.ask("What shall I cook for dinner?") == "Try the sat"
        assert model.requests[0].text.count("peanuts") == 1
        assert agent.list()[0].text.endswith("Try the sat\n[This answer was cut off.]")


def test_errors_name_the_arguments():
    with SoulAgent(provider="openai-compatible") as agent:
        for call, named in [
            (lambda: agent.ask("Hello"), "`base_url`"),
            (lambda: agent.remember(""), "note"),
            (lambda: agent.remember("A note.", when="today"), "when"),
            (lambda: agent.list(limit="5"), "limit"),
            (lambda: SoulAgent(provider="other"), "`provider`"),
        ]:
            with pytest.raises(SoulError, match=named):
                call()


def test_errors(model, monkeypatch):
    model.script(Answer(status=401))
    with SoulAgent() as agent:
        with pytest.raises(SoulProviderError, match="401"):
            agent.ask("Hello")
        for blank in (" ", None):
            with pytest.raises(SoulError, match="blank"):
                agent.remember(blank)
    assert not Path("MEMORY.md").exists()
    Path("file").touch()
    with pytest.raises(SoulMemoryError):
        SoulAgent(memory_path="file/MEMORY.md").remember("A note.")
    with pytest.raises(SoulError, match="unknown"):
        SoulAgent(provider="other")
    monkeypatch.setitem(sys.modules, "anthropic", None)
    assert soul_mcp.HAS_SOUL is False
    with pytest.raises(SoulImportError):
        SoulAgent()
