"""Below a limit things work, and past it they are refused, in a server with a cap on memory and processor time."""

import json
import os
import sys

import pytest
from mcp import MCPError, StdioServerParameters

from soul_mcp import limits

from support.harness import command, connect


@pytest.fixture
def soul(home):
    program, *rest = command(home)
    if sys.platform == "linux":
        program, rest = "sh", ["-c", 'ulimit -d 900000; ulimit -t 60; exec "$@"', "sh", program, *rest]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with connect(StdioServerParameters(command=program, args=rest, env=environment)) as session:
        yield session


def sparse(file, size):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("wb") as stream:
        stream.write(b"Owls hunt.\n")
        stream.truncate(size)


def test_past_each_limit(soul, home):
    def refused(tool, action, **fields):
        return soul.call(tool, action, **fields).get("error_code") == "TOO_LARGE"

    assert refused("memory", "remember", text="x" * (limits.TEXT_CHARS + 1))
    assert refused("memory", "remember", text="x", tags=["x" * (limits.TAG_CHARS + 1)])
    assert refused("memory", "recall", query="x " * limits.QUERY_CHARS)
    assert refused("files", "write", path="a.md", text="x" * (limits.TEXT_CHARS + 1))
    assert refused("files", "write", path="a/" * limits.PATH_DEPTH + "a.md", text="x")
    assert refused("files", "read", path="a" * limits.PATH_CHARS + ".md")
    with pytest.raises(MCPError, match="TOO_LARGE"):
        soul.call("memory", "remember", text="x" * limits.REQUEST_BYTES)
    assert not home.exists()

    sparse(home / "big.md", limits.NOTE_BYTES + 1)
    sparse(home / "MEMORY.md", limits.ENTRY_FILE_BYTES + 1)
    assert refused("files", "read", path="big.md")
    assert refused("files", "replace", path="big.md", old="Owls", new="Larks")
    assert refused("memory", "remember", text="x")
    assert [row["code"] for row in soul.ok("memory", "recall", query="owls")["problems"]] == ["too_large"] * 2

    (home / "system").mkdir()
    for pins in (json.dumps(["big.md"]), json.dumps([f"{number}.md" for number in range(10_000)]), "[" * 100_000):
        (home / "system" / "pad_append.json").write_bytes(pins.encode())
        codes = {row["code"] for row in soul.ok("context", "rebuild")["problems"]}
        assert codes & {"append_too_large", "append_invalid"}


@pytest.mark.parametrize("size", [5_000_000, limits.TEXT_CHARS])
def test_a_huge_entry_is_stored_found_and_forgotten(soul, home, size):
    lines = "".join(f"Line {number} of the log says that all is well.\n" for number in range(1000))
    text = f"Walrus first.\n{(lines * (size // len(lines) + 1))[: size - 28]}\nNarwhal last."
    assert len(text) == size
    stored = soul.ok("memory", "remember", text=text)["id"]
    for word in ("Walrus", "Narwhal"):
        (hit,) = soul.ok("memory", "recall", query=word)["hits"]
        assert hit["id"] == stored and word in hit["text"] and hit["text"] in text
    assert soul.ok("memory", "get", id=stored, offset=size - 100)["text"] == text[-100:]
    assert soul.ok("memory", "remember", text=text)["id"] == stored
    soul.ok("memory", "forget", id=stored)
    assert not soul.ok("memory", "recall", query="narwhal")["hits"]
