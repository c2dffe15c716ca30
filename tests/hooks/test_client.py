"""`soul-mcp hook` as a process, alone and with a server on the channel."""

import contextlib
import json
import os
import signal
import socket
import stat
import subprocess
import sys
import threading
from dataclasses import replace
from datetime import date
from pathlib import Path

import pytest

from soul_mcp import config
from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.hooks import channel, client, listener, request
from soul_mcp.store import layout

from support.harness import command, eventually, serve
from support.hooks import FACTS, QUESTION, Conversation, recorded, remember, run_hook

PROMPT = {"hook_event_name": "UserPromptSubmit", "session_id": "one", "prompt": QUESTION}
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs Unix sockets and signals")


def imports_of(done):
    return {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}


def ask(home, *flags, **fields):
    """Send the question. Gives what the hook printed, and whether a server answered it."""
    done = run_hook(home, PROMPT | fields, *flags, python=["-X", "importtime"])
    assert b"soul-mcp hook:" not in done.stderr
    return done.stdout.decode(), "soul_mcp.app" not in imports_of(done)


def ask_until_a_server_answers(home, *flags, **fields):
    """On a busy machine a hook may rightly give up on the server."""

    def attempt():
        output, by_server = ask(home, *flags, session_id=os.urandom(4).hex(), **fields)
        return by_server and [output]

    return eventually(attempt, seconds=60)[0]


@contextlib.contextmanager
def server_on(home, **changes):
    with App(replace(Config.load(str(home)), **changes)) as app, listener.listening(app):
        yield app


def address_files():
    return list(config.cache_folder().glob("servers/*.address"))


@pytest.mark.parametrize(
    ("data", "flags", "cause"),
    [
        (b"", [], b"not a host's event"),
        (b"[1]", [], b"not a host's event"),
        (b"\xff{", [], b"not a host's event"),
        (b"{}", ["--captur"], b"--captur"),
        (b"{}", ["--project"], b"--project"),
        (b"{}", ["--host", "emacs"], b"claude-code"),
        (b'{"hook_event_name": "PostCompact", "compact_summary": "x"}', ["--read-only"], b"read-only"),
    ],
)
def test_a_fault_is_one_line_on_stderr_and_never_fails_the_host(home, data, flags, cause):
    with server_on(home, read_only="--read-only" in flags):
        done = run_hook(home, data, *flags)
    assert not done.stdout and cause in done.stderr and done.stderr.count(b"\n") == 1
    assert not home.exists()


def test_a_held_lock_costs_the_capture_but_not_the_answer(home):
    remember(home, *FACTS)
    with App(Config.load(str(home))).writer.lock(home / layout.turns_path("", date.today(), True, home)):
        done = run_hook(home, PROMPT, "--capture")
    assert b"6543" in done.stdout and b"gave up" in done.stderr


def test_a_turn_is_recorded_even_if_the_answer_fails(home):
    broken = "import soul_mcp.hooks.request as r, soul_mcp.__main__ as m; r.answer = None; m.main()"
    command = [sys.executable, "-c", broken, "hook", "--home", home, "--record"]
    done = subprocess.run(command, input=json.dumps(PROMPT).encode(), capture_output=True, check=True)
    assert b"soul-mcp hook:" in done.stderr and recorded(home) == [f"User: {QUESTION}"]


def test_a_server_loads_its_index_before_the_first_prompt_only_for_a_user_of_hooks(home, monkeypatch):
    monkeypatch.setattr(listener, "_WARM_UP_SECONDS", 0)
    remember(home, *FACTS)

    def loads_index():
        with server_on(home) as app:
            eventually(lambda: not any(isinstance(thread, threading.Timer) for thread in threading.enumerate()))
            return "search" in vars(app)

    assert not loads_index()
    Conversation(home).start()
    assert loads_index()


def test_an_event_with_a_byte_order_mark_and_a_large_paste_is_answered(home):
    remember(home, *FACTS)
    event = json.dumps(PROMPT | {"prompt": "-" * 2_000_000 + QUESTION}).encode("utf-8-sig")
    with server_on(home):
        assert b"6543" in run_hook(home, event).stdout


def test_alone_it_imports_no_heavy_library(home):
    remember(home, *FACTS)
    for name in ("SessionStart", "UserPromptSubmit"):
        done = run_hook(home, {"hook_event_name": name, "prompt": QUESTION}, python=["-X", "importtime"])
        assert b"6543" in done.stdout and "json" in imports_of(done)
        assert not imports_of(done) & {"click", "pydantic", "asyncio", "mcp"}


def test_with_a_server_it_imports_next_to_nothing(home):
    remember(home, *FACTS)

    def imports_if_answered_by_the_server():
        imported = imports_of(run_hook(home, PROMPT, python=["-X", "importtime"]))
        return "soul_mcp.app" not in imported and imported

    with server_on(home):
        imported = eventually(imports_if_answered_by_the_server, seconds=60)
    ours = {name.removeprefix("soul_mcp.") for name in imported if name.startswith("soul_mcp.")}
    assert ours == {"exceptions", "hooks", "hooks.channel", "hooks.client", "hooks.options"}
    assert not imported & {"json", "argparse", "dataclasses", "socket", "typing"}


def test_a_running_server_answers_for_the_hooks_project_and_leaves_nothing_behind(home, tmp_path):
    for name in ("one", "two"):
        (tmp_path / name / ".git").mkdir(parents=True)
    remember(home, *FACTS, cwd=tmp_path / "one")
    with serve(home, cwd=tmp_path / "two"):
        assert "6543" in ask_until_a_server_answers(home, cwd=str(tmp_path / "one"))
        assert ask_until_a_server_answers(home, "--record") == ""
    assert set(recorded(home)) == {f"User: {QUESTION}"}
    assert [folder.name for folder in home.glob(".state/record/*")] == ["shared"]
    assert not list(config.cache_folder().glob("servers/*"))


@pytest.mark.parametrize("unix_sockets", [pytest.param(True, marks=posix), False])
def test_the_channel_is_private_also_under_a_long_cache_path(home, tmp_path, monkeypatch, unix_sockets):
    monkeypatch.setattr(listener, "UNIX_SOCKETS", unix_sockets)
    monkeypatch.setenv("SOUL_CACHE", str(tmp_path / ("long " * 30 + "cache")))
    remember(home, *FACTS)
    with server_on(home):
        assert "6543" in ask_until_a_server_answers(home)
        (file,) = address_files()
        address = channel.Address.read(str(file))
        private = [file, file.parent] + ([Path(address.place), Path(address.place).parent] if unix_sockets else [])
        assert sys.platform == "win32" or not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in private)
        with contextlib.closing(address.connect(20)) as without_secret:
            without_secret.sendall(bytes(channel.SECRET_BYTES))
            assert without_secret.recv(100) == b""
    assert [path for path in private if path.exists()] == [file.parent]


def test_a_program_that_took_over_a_servers_port_is_told_nothing(home):
    remember(home, *FACTS)
    heard = []

    def listen(server):
        with server.accept()[0] as connection, contextlib.suppress(OSError):
            connection.sendall(bytes(channel.SECRET_BYTES))
            heard.extend(iter(lambda: connection.recv(4096), b""))

    with server_on(home), socket.create_server(("127.0.0.1", 0)) as other:
        (file,) = address_files()
        file.write_bytes(channel.Address(other.getsockname(), b"h" * 32, b"s" * 32).to_bytes())
        thread = threading.Thread(target=listen, args=(other,), daemon=True)
        thread.start()
        output, by_server = ask(home)
        thread.join(20)
    assert "6543" in output and not by_server and b"".join(heard) == b"h" * 32


@pytest.mark.parametrize(
    "difference", [{"read_only": True}, {"allow": (Path("notes"),)}, {"multilingual_model": "another"}, "version"]
)
def test_a_server_with_other_settings_or_code_is_passed_over(home, monkeypatch, difference):
    remember(home, *FACTS)
    if difference == "version":
        monkeypatch.setattr(channel, "_CODE_STAMP", "older")
        difference = {}
    with server_on(home, **difference):
        output, by_server = ask(home, "--record")
    assert "6543" in output and not by_server and recorded(home) == [f"User: {QUESTION}"]


def test_a_server_that_answers_too_late_stores_nothing(home, monkeypatch):
    remember(home, *FACTS)
    hook_is_done, finished = threading.Event(), []
    reply = request.Request.reply
    with server_on(home):
        ask_until_a_server_answers(home)
        monkeypatch.setattr(request.Request, "reply", lambda self: hook_is_done.wait(60) and reply(self))
        monkeypatch.setattr(request.Request, "finish", finished.append)
        output, by_server = ask(home, "--record")
        hook_is_done.set()
        eventually(lambda: "soul-hook" not in [thread.name for thread in threading.enumerate()])
    assert "6543" in output and not by_server
    assert not finished and recorded(home) == [f"User: {QUESTION}"]


def test_a_server_that_is_still_loading_is_waited_for(home, monkeypatch):
    remember(home, *FACTS)
    reply, never = request.Request.reply, threading.Event()
    monkeypatch.setattr(request.Request, "reply", lambda self: never.wait(1.2 * client.ANSWER_SECONDS) or reply(self))
    with server_on(home):
        assert "6543" in ask_until_a_server_answers(home)


def test_a_server_that_ends_before_it_has_stored_the_turn_does_not_lose_it(home, monkeypatch):
    remember(home, *FACTS)
    monkeypatch.setattr(request.Request, "finish", lambda self: 1 / 0)
    with server_on(home):
        output, _ = ask(home, "--record")
    assert output.count("6543") == 1 and recorded(home) == [f"User: {QUESTION}"]


@posix
def test_a_stopped_or_killed_server_costs_only_a_wait(home):
    remember(home, *FACTS)
    with subprocess.Popen(command(home), stdin=subprocess.PIPE) as server:
        try:
            eventually(address_files, seconds=60)
            server.send_signal(signal.SIGSTOP)
            output, by_server = ask(home, "--record")
            assert "6543" in output and not by_server
            server.send_signal(signal.SIGCONT)
            ask_until_a_server_answers(home)
        finally:
            server.kill()
    assert recorded(home) == [f"User: {QUESTION}"]
    assert "6543" in ask(home, session_id="two")[0]
    (left_behind,) = address_files()
    with server_on(home):
        eventually(lambda: not left_behind.exists())


@pytest.mark.parametrize("variable", ["", "XDG_CACHE_HOME"])
def test_the_hook_finds_the_same_cache_folder_as_the_server(tmp_path, monkeypatch, variable):
    monkeypatch.delenv("SOUL_CACHE")
    if sys.platform == "win32":
        # platformdirs asks Windows itself, which knows nothing of the test's own folders.
        monkeypatch.undo()
    elif variable:
        monkeypatch.setenv(variable, str(tmp_path / "elsewhere"))
    assert config.absolute(channel.default_cache()) == config.cache_folder()
