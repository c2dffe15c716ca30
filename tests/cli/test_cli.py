import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.exports import CLAUDE, GRAPH, lines
from support.harness import Answer, Endpoint, eventually

ROOT = Path(__file__).parents[2]
PROGRAM = [sys.executable, "-m", "soul_mcp"]
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal or POSIX signals")


@pytest.fixture(autouse=True)
def at_home(isolated, home, monkeypatch):
    monkeypatch.setenv("SOUL_HOME", str(home))


def run(*arguments, stdin="", env=None, code=0):
    data = stdin.encode() if isinstance(stdin, str) else stdin
    done = subprocess.run(
        [*PROGRAM, *map(str, arguments)], input=data, capture_output=True, env=os.environ | (env or {})
    )
    done.stdout, done.stderr = (output.decode().replace("\r\n", "\n") for output in (done.stdout, done.stderr))
    assert "Traceback" not in done.stderr
    assert done.returncode == code, done
    return done


def data(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)


def texts(*arguments, **options):
    return [hit["text"] for hit in data("recall", *arguments, **options)["hits"]]


def on_terminal(*arguments):
    ours, theirs = os.openpty()
    with subprocess.Popen([*PROGRAM, *map(str, arguments)], stdout=theirs, stderr=theirs):
        os.close(theirs)
        shown = b""
        try:
            while chunk := os.read(ours, 4096):
                shown += chunk
        except OSError:
            pass
    os.close(ours)
    return shown.decode()


def test_the_command_line_loads_nothing_heavy():
    heavy = "{'anthropic', 'asyncio', 'jinja2', 'mcp', 'numpy', 'openai', 'pydantic', 'sqlite3', 'zipfile'}"
    code = f"import sys; had = set(sys.modules); import soul_mcp.cli.main; print({heavy} & set(sys.modules) - had)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_manual_names_every_command_and_variable_and_its_examples_run():
    manual = (ROOT / "docs" / "cli.md").read_text("utf-8")
    source = "".join(file.read_text("utf-8") for file in (ROOT / "soul_mcp").rglob("*.py"))
    commands = re.findall(r"^  (\w+)  ", run("--help").stdout, re.M)
    assert "recall" in commands
    assert [
        name for name in [*commands, *re.findall(r'"(SOUL_[A-Z_]*[A-Z])"', source)] if f"`{name}" not in manual
    ] == []
    for line in re.search(r"```sh\n(.*?)```", manual, re.S)[1].splitlines():
        piped, _, command = line.partition("soul-mcp ")
        last = run(*shlex.split(command), stdin=" ".join(shlex.split(piped)[1:-1]))
    assert "Thursdays" in last.stdout


def test_init_keeps_what_exists(home):
    home.mkdir()
    (home / "SOUL.md").write_text("Mine.", "utf-8")
    created = data("init")["created"]
    assert "MEMORY.md" in created and "SOUL.md" not in created
    assert "Nothing was changed" in run("init").stdout
    assert (home / "SOUL.md").read_text("utf-8") == "Mine."


def test_remember_and_recall_with_their_options():
    first = run("remember", "The", "ferry", "leaves at 9.", "--when", "2024-05-01", "--tag", "travel").stdout.strip()
    assert re.match(rf"{first}  2024-05-01.*MEMORY.md\n  The ferry leaves at 9.\n", run("recall", "ferry").stdout)
    run("remember", "--replaces", first, stdin="\ufeffThe ferry leaves at 10.\r\nBring cash.\r\n")
    assert texts(stdin="ferry\n") == ["The ferry leaves at 10.\nBring cash."]
    assert texts("ferry", "--until", "2024-06-01", "--tag", "travel") == ["The ferry leaves at 9."]
    assert run("recall", "zebra").stdout == ""


def test_recall_gives_more_hits_than_fit_in_one_reply(home):
    home.mkdir()
    entries = [f"## 2024-01-01 10:{n:02}\nparcel {n} {'is on its way. ' * 50}\n" for n in range(50)]
    (home / "MEMORY.md").write_text("".join(entries), "utf-8")
    assert len(set(texts("parcel", "-n", 50))) == 50


@pytest.mark.parametrize(
    "env", [{"PYTHONIOENCODING": "cp1252"}, {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}], ids=str
)
def test_text_survives_any_locale(env):
    run("remember", "Đà Nẵng 🎉", env=env)
    run("remember", "-", stdin="Nẵng 周末", env=env)
    assert sorted(texts("Nẵng", env=env)) == ["Nẵng 周末", "Đà Nẵng 🎉"]
    assert "Đà Nẵng 🎉" in run("recall", "Đà", env=env).stdout


@posix
def test_a_terminal_gets_colour_and_progress_but_no_stored_control_character(tmp_path):
    text = "alarm \x1b]0;title\x07 \x9b2J"
    run("remember", text)
    assert texts("alarm") == [text]
    assert "\x1b" not in run("recall", "alarm").stdout
    plain, as_json = on_terminal("recall", "alarm"), on_terminal("recall", "alarm", "--json")
    assert "\x1b[36m" in plain
    assert not re.search("\x1b]|\x07|\x9b", plain + as_json)
    assert json.loads(as_json)["hits"][0]["text"] == text
    (tmp_path / "a.jsonl").write_text(lines(*GRAPH), "utf-8")
    assert "100%" in on_terminal("import", tmp_path / "a.jsonl")


@pytest.mark.parametrize(
    ("arguments", "stdin", "code", "words"),
    [
        (["remember"], "", 2, "text"),
        (["remember"], b"caf\xe9", 7, "UTF-8"),
        (["recall", "x", "--since", "soon"], "", 2, "since"),
        (["recall", "x", "--project", "missing"], "", 2, "--project"),
        (["forget", "0123456789ab"], "", 3, "0123456789ab"),
        (["import", "missing.zip"], "", 3, "missing.zip"),
        (["ask", "x"], "", 8, "SOUL_PROVIDER"),
        (["call", "memory", "recall", "{query"], "", 2, "JSON"),
        (["call", "nothing", "recall"], "", 2, "nothing"),
        (["call", "files", "read", "-"], '{"path": "../x.md"}', 5, "../x.md"),
        (["call", "memory", "remember", '{"text": "x"}', "--read-only"], "", 5, "read-only"),
    ],
)
def test_a_failure_has_a_code_and_names_its_cause(home, arguments, stdin, code, words):
    result = data(*arguments, stdin=stdin, code=code)
    assert result["status"] == "failed"
    assert words in result["message"]
    assert not home.exists()


def test_a_plain_failure_goes_to_stderr(home):
    home.write_text("A file, not a folder.", "utf-8")
    done = run("init", code=7)
    assert (done.stdout, done.stderr[:6]) == ("", "Error:")


def test_purge_asks_first(home):
    entry = data("remember", "The vault code is heron.")["id"]
    run("forget", entry)
    assert "heron" in run("purge", stdin="n\n", code=1).stderr
    assert "--yes" in run("purge", code=2).stderr
    run("restore", entry)
    assert texts("heron")
    run("forget", entry)
    assert data("purge", stdin="y\n")["purged"] == 1
    assert not [file for file in home.parent.rglob("*") if file.is_file() and b"heron" in file.read_bytes()]
    assert data("purge", "--yes")["purged"] == 0


def test_an_import_is_shared_searchable_and_removable(home, tmp_path):
    Path("repo/.git").mkdir(parents=True)
    os.chdir("repo")
    export = tmp_path / "conversations.json"
    export.write_text(json.dumps(CLAUDE), "utf-8")
    done = run("import", export)
    assert ("Imported 2 entries" in done.stdout, "empty conversations" in done.stdout, done.stderr) == (True, True, "")
    assert "User: My starter is rye." in texts("starter", "--project", "none")
    run("forget", data("recall", "starter rye")["hits"][0]["id"])
    run("purge", "--yes")
    assert data("import", export)["imported"] == 0
    (file,) = home.glob("imports/*/*.md")
    file.unlink()
    assert texts("starter") == []
    export.write_text(json.dumps(CLAUDE)[:-9], "utf-8")
    result = data("import", export, "--project", ".", code=2)
    # The purged turn stays out of this project too.
    assert (result["status"], result["imported"], result["path"][:14]) == ("failed", 1, "projects/repo-")
    Path("../elsewhere/.git").mkdir(parents=True)
    assert texts("feed", "--project", "../elsewhere") == []
    assert texts("feed", "--project", "../elsewhere", "--all-projects")
    assert texts("feed", "--project", "none")


def test_ask_and_chat(home):
    with Endpoint("Green.", Answer(status=401), "Second.", "Third.") as model:
        script = "/remember My bicycle is grün.\nWhich bicycle?\n\nFails\nGo on\n/reset\nAnew\n/quit\nUnread\n"
        done = run("chat", "--no-remember", stdin=script, env=model.env(PYTHONIOENCODING="cp1252"), code=8)
        assert done.stdout.splitlines() == ["Stored.", "Green.", "Second.", "Starting afresh.", "Third."]
        assert "401" in done.stderr
        assert ["Green." in request.text for request in model.requests] == [False, True, True, False]
        done = run("ask", "--sources", stdin="Which bicycle?", env=model.env())
        assert re.fullmatch(r"A scripted reply.\n  \w{12}  .*MEMORY.md\n", done.stdout)
        assert "My bicycle is grün." in model.requests[-1].text
    memory = (home / "MEMORY.md").read_text("utf-8")
    assert "A scripted reply." in memory and "Green." not in memory


def test_call_waits_for_the_flow_that_it_starts():
    with Endpoint(default=Answer("Mind the tide.", delay=0.3)) as model:
        run("call", "soul", "flow", env=model.env(SOUL_FLOW_ENABLED="1"))
    assert "Mind the tide." in run("call", "context", "wake").stdout


@posix
def test_ctrl_c_and_a_closed_pipe_end_quietly():
    with Endpoint(Answer(hang=True)) as model:
        # A child inherits an ignored SIGINT, as when the tests run in the background, but never a handler.
        inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
        asking = subprocess.Popen([*PROGRAM, "ask", "Hello"], stderr=subprocess.PIPE, env=os.environ | model.env())
        signal.signal(signal.SIGINT, inherited)
        eventually(lambda: model.requests)
        asking.send_signal(signal.SIGINT)
        assert (asking.communicate()[1], asking.returncode) == (b"", 130)
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*PROGRAM, "call", "soul", "manual"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.stderr, done.returncode) == (b"", 1)
