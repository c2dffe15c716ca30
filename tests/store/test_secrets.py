"""Credentials of well-known shapes reach no file, index, log or reply."""

import json
import subprocess
import sys

import pytest

from soul_mcp.store.secrets import MASK, mask

from support.harness import command, embed, envelope

BODY = "Zq7" + "Xw9k" * 20
KEY_BLOCK = "-----BEGIN RSA " + f"PRIVATE KEY-----\n{BODY}\n{BODY}\n-----END RSA " + "PRIVATE KEY-----"
SECRETS = [
    "ghp" + "_" + BODY[:36],
    "github" + "_pat_" + BODY,
    "sk-" + "ant-api03-" + BODY,
    "sk-" + "proj-" + BODY,
    "AKIA" + BODY[:16].upper(),
    "xoxb" + "-" + BODY[:30],
    "AIza" + BODY[:35],
    "eyJ" + BODY[:20] + ".eyJ" + BODY[:20] + "." + BODY[:20],
    KEY_BLOCK,
    KEY_BLOCK.replace("\n", "\r\n"),
    KEY_BLOCK.replace("\n", "\\n"),
    KEY_BLOCK.partition("\n-----END")[0],
]
ALL = " ; ".join(SECRETS)


def leaks(data):
    return BODY[:12].lower().encode() in data.lower()


def leaking(folder):
    files = {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
    return {file: data for file, data in files.items() if leaks(bytes(file) + data)}


@pytest.mark.parametrize("secret", SECRETS, ids=range(len(SECRETS)))
@pytest.mark.parametrize("frame", ["{}", "KEY={};", '{{"key": "{}"}}', "密钥是{}。"])
def test_a_secret_is_masked_wherever_it_stands(secret, frame):
    assert mask(frame.format(secret)) == (frame.format(MASK), 1)
    assert mask(frame.format(MASK))[1] == 0


def test_only_the_password_of_an_address_is_masked():
    assert mask(f"postgres://app:{BODY}@db/main")[0] == f"postgres://app:{MASK}@db/main"


@pytest.mark.parametrize(
    "text",
    [
        "A task-oriented-development-workflow with sk-learn, at commit " + "3f2a" * 10,
        "Bearer tokens-are-described-in-the-manual, and ghp_ is their prefix",
        "http://localhost:3000?mail=ana@example.com and ssh://git@example.com:22/app",
        '{"site":"https://example.com","mail":"ana@example.com"}',
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == (text, 0)


def test_no_call_lets_a_secret_through(home, tmp_path):
    calls = [
        ("memory", envelope("remember", text=ALL, tags=[SECRETS[0]])),
        ("memory", envelope("recall", query=ALL)),
        ("memory", envelope("recall", query="x", project=SECRETS[0])),
        ("memory", envelope("get", id=SECRETS[0])),
        ("memory", envelope("remember", text="x", when=SECRETS[0])),
        ("memory", envelope("ask", question=ALL)),
        ("files", envelope("write", path="a.md", text=ALL)),
        ("files", envelope("read", path=SECRETS[0] + ".md")),
        ("files", envelope("write", path=SECRETS[0] + ".md", text="x")),
        ("context", envelope("molt", summary=ALL)),
        ("soul", envelope("voice", set="custom", prompt=ALL)),
        ("soul", envelope("inquiry", inquiry=ALL)),
    ]
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    messages = [{"id": "hello", "method": "initialize", "params": hello}, {"method": "notifications/initialized"}]
    for number, (tool, arguments) in enumerate(calls):
        parameters = {"name": tool, "arguments": arguments | {"reasoning": ALL}}
        messages.append({"id": number, "method": "tools/call", "params": parameters})
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command(home), **pipes) as server:
        for message in messages:
            server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            server.stdin.flush()
            if "id" in message:
                reply = server.stdout.readline()
                assert b'"result"' in reply and not leaks(reply), message["params"]
        assert not leaks(b"".join(server.communicate()))
    assert MASK.encode() in (home / "MEMORY.md").read_bytes()
    assert not leaking(tmp_path)


def test_a_secret_written_by_hand_stays_in_its_file_alone(home, tmp_path):
    home.mkdir()
    files = {home / "MEMORY.md": f"## 2024-05-01\nOwls {ALL}\n".encode(), home / "a.md": f"Owls {ALL}".encode()}
    for file, data in files.items():
        file.write_bytes(data)
    with embed(home) as soul:
        found = soul.ok("memory", "recall", query="owls")
        assert len(found["hits"]) == 2 and not leaks(json.dumps(found).encode())
    assert leaking(tmp_path) == files


def test_the_command_line_masks_too(home):
    line = [sys.executable, "-m", "soul_mcp", "remember", "--json", "--home", home, f"Keys: {ALL}"]
    assert json.loads(subprocess.check_output(line))["secrets_masked"] == len(SECRETS)
    assert not leaks((home / "MEMORY.md").read_bytes())
