"""A person's first day, with real processes only, in a folder whose name has a space and an accent.

`make windows` runs this under Wine, on an installed wheel.
"""

import json
import os
import subprocess
import sys
import zipfile

import httpx
from mcp import StdioServerParameters
from mcp.client.stdio import stdio_client

from soul_mcp.install import commands

from support.exports import chatgpt_chat
from support.harness import PATIENCE, UNDER_WINE, connect, eventually, texts
from support.hosts import hooks_file, server_of
from support.searching import english_model, files_holding

PROGRAM = [sys.executable, "-P", "-m", "soul_mcp"]
CELLO = "My cello lessons with Zoë are on Thursday evenings."
SECRET = "My landlord is called Quillfeather, and he never fixes the roof."
# It has no word in common with the answer.
QUESTION = "which musical instrument do I play"


def run(line, typed=""):
    done = subprocess.run(list(map(str, line)), input=typed.encode(), capture_output=True, timeout=PATIENCE)
    assert done.returncode == 0, done
    return done.stdout.decode()


def hook(event, **fields):
    """Start the hook that `install` wrote, through the shell that Claude Code would take."""
    (written,) = json.loads(hooks_file().read_bytes())["hooks"][event][0]["hooks"]
    if os.name != "nt":
        line = ["sh", "-c", written["command"]]
    elif UNDER_WINE:
        # Wine has no PowerShell, so the words that it would read are run directly.
        assert written["shell"] == "powershell"
        line = commands.from_shell(written["command"])
    else:
        line = [written["shell"], "-NoProfile", "-Command", written["command"]]
    return run(line, json.dumps({"hook_event_name": event, "session_id": "one", **fields}, ensure_ascii=False))


def server():
    """Start the entry that `install` wrote, with the few variables that a host passes on."""
    entry = server_of("claude-desktop")
    # The test's own folders must stand in for the user's.
    env = {name: value for name, value in os.environ.items() if name.startswith(("HF_HOME", "WIN_PD_", "WINE"))}
    process = StdioServerParameters(command=entry["command"], args=entry["args"], env=env | entry.get("env", {}))
    return connect(stdio_client(process, errlog=sys.__stderr__))


def test_install_import_recall_erase_and_the_page(tmp_path, monkeypatch):
    english_model()
    (user := tmp_path.resolve() / "Zoë Müller").mkdir()
    for name, value in list(os.environ.items()):
        if name.startswith("SOUL_"):
            monkeypatch.delenv(name)
        elif value.startswith(str(tmp_path / "user")):
            monkeypatch.setenv(name, value.replace(str(tmp_path / "user"), str(user)))
    monkeypatch.chdir(user)
    home = user / ".soul"
    for host in ("claude-desktop", "claude-code"):
        run([*PROGRAM, "install", host])

    with zipfile.ZipFile(export := user / "mes données.zip", "w") as archive:
        chats = [chatgpt_chat("music", CELLO, "Enjoy!"), chatgpt_chat("flat", SECRET, "Write to him.")]
        archive.writestr("conversations.json", json.dumps(chats))
    run([*PROGRAM, "import", export])

    with server() as soul:
        # The first call loads numpy and the model, while the server waits for more input.
        assert CELLO in texts(soul, "cello")[0]
        eventually(lambda: soul.ok("memory", "stats")["index_ready"], PATIENCE)
        assert CELLO in texts(soul, QUESTION)[0]
        soul.ok("memory", "remember", text="I am allergic to crème fraîche.", always=True)
        assert "crème fraîche" in str(json.loads(hook("SessionStart", source="startup")))
        soul.ok("memory", "remember", text="The boiler is serviced every March.")
        assert "March" in hook("UserPromptSubmit", prompt="When is the boiler serviced? Zoë asked Quillfeather.")
        eventually(lambda: any("Zoë asked".encode() in file.read_bytes() for file in home.rglob("*.md")))

        run([*PROGRAM, "erase", "--yes"], typed="Quillfeather")
        assert files_holding(user, "quillfeather") == [export.name]
        assert not [text for text in texts(soul, "my landlord and the roof") if "Quillfeather" in text]
        eventually(lambda: soul.ok("memory", "stats")["index_ready"], PATIENCE)
        assert CELLO in texts(soul, QUESTION)[0]

        with subprocess.Popen([*PROGRAM, "ui"], stdout=subprocess.PIPE, encoding="utf-8") as page:
            try:
                with httpx.Client(trust_env=False, follow_redirects=True, timeout=PATIENCE) as browser:
                    start = browser.get(page.stdout.readline().strip()).url
                    assert CELLO in browser.get(start.join("memory"), params={"q": QUESTION}).text
            finally:
                page.terminate()
    assert json.loads(run([*PROGRAM, "doctor", "--json"]))["faults"] == 0
