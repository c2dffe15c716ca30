"""The files tool, on real files."""

import os
import sys
import time

import pytest

from soul_mcp.store import disk
from soul_mcp.store.disk import is_past_clock_tick

from support.harness import embed, eventually, put, serve

BOM = b"\xef\xbb\xbf"


@pytest.fixture
def soul(home):
    home.mkdir()
    with embed(home) as session:
        yield session


def link(path, target):
    try:
        path.symlink_to(target, target_is_directory=target.is_dir())
    except OSError:
        pytest.skip("this user may not create links")


def pages(soul, action, **fields):
    offset = 0
    while offset is not None:
        page = soul.ok("files", action, offset=offset, **fields)
        offset = page.get("next_offset")
        yield page


def test_an_overwrite_needs_the_version_and_can_be_undone(soul, home):
    path = "knowledge/plan.md"
    first = soul.ok("files", "write", path=path, text="first\n")["version"]
    assert soul.call("files", "write", path=path, text="second\n")["error_code"] == "CONFLICT"
    assert soul.ok("files", "read", path=path) == {"status": "ok", "text": "first\n", "version": first}

    second = soul.ok("files", "write", path=path, text="second\n", version=first)["version"]
    assert soul.call("files", "write", path=path, text="stale\n", version=first)["error_code"] == "CONFLICT"
    assert soul.ok("files", "restore", path=path, version=first)["version"] == first
    assert (home / path).read_bytes() == b"first\n"
    assert [row["version"] for row in soul.ok("files", "history", path=path)["versions"]] == [second, first]
    soul.ok("files", "restore", path=path, version=second)
    assert (home / path).read_bytes() == b"second\n"
    assert soul.call("files", "restore", path=path, version="0" * 12)["error_code"] == "NOT_FOUND"


def test_an_editors_change_outdates_the_version(soul, home):
    version = soul.ok("files", "write", path="a.md", text="ours")["version"]
    (home / "a.md").write_bytes(b"mine")
    assert soul.call("files", "write", path="a.md", text="again", version=version)["error_code"] == "CONFLICT"
    assert (home / "a.md").read_bytes() == b"mine"


def test_a_deleted_file_can_be_restored(soul, home):
    version = soul.ok("files", "write", path="a.md", text="kept")["version"]
    soul.ok("files", "delete", path="a.md")
    for action in ("read", "delete"):
        assert soul.call("files", action, path="a.md")["error_code"] == "NOT_FOUND"
    soul.ok("files", "restore", path="a.md", version=version)
    assert (home / "a.md").read_bytes() == b"kept"


def test_the_homes_own_files_read_as_empty_and_take_a_first_write(soul):
    assert soul.ok("files", "read", path="system/pad.md")["text"] == ""
    soul.ok("files", "write", path="system/pad.md", text="Goal: start")
    soul.ok("files", "write", path="SOUL.md", text="I am new.")
    soul.ok("files", "write", path="system/pad_append.json", text='["SOUL.md"]')
    assert soul.ok("files", "list")["files"] == ["MEMORY.md", "SOUL.md", "system/pad.md", "system/pad_append.json"]
    assert soul.ok("files", "list", path="system/")["files"] == ["system/pad.md", "system/pad_append.json"]
    assert soul.call("files", "list", path="nowhere")["error_code"] == "NOT_FOUND"


@pytest.mark.parametrize(("text", "old", "count"), [("a b a b a", "a", 3), ("a b", "c", 0), ("aaa", "aa", 2)])
def test_replace_needs_exactly_one_match(soul, home, text, old, count):
    (home / "a.md").write_bytes(text.encode())
    result = soul.call("files", "replace", path="a.md", old=old, new="x")
    assert (result["error_code"], f"{count} times" in result["message"]) == ("CONFLICT", True)
    assert (home / "a.md").read_bytes() == text.encode()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"x\r\na\r\nb\r\ny", b"x\r\nc\r\nd\r\ny"),
        (BOM + b"a\nb\n", BOM + b"c\nd\n"),
        (BOM + "é\r\n\r\na\r\nb".encode(), BOM + "é\r\n\r\nc\r\nd".encode()),
        (b"x\ny\r\na\nb\nz\r", b"x\ny\r\nc\r\nd\nz\r"),
    ],
)
def test_replace_keeps_the_bytes_it_does_not_touch(soul, home, before, after):
    (home / "a.md").write_bytes(before)
    version = soul.ok("files", "replace", path="a.md", old="a\nb", new="c\nd")["version"]
    assert (home / "a.md").read_bytes() == after
    assert soul.ok("files", "read", path="a.md")["version"] == version


def test_write_keeps_the_files_mark_and_line_ends(soul, home):
    (home / "a.md").write_bytes(BOM + b"a\r\nb\r\n")
    read = soul.ok("files", "read", path="a.md")
    assert read["text"] == "a\nb\n"
    soul.ok("files", "write", path="a.md", text="a\nb\nc\n", version=read["version"])
    assert (home / "a.md").read_bytes() == BOM + b"a\r\nb\r\nc\r\n"


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_a_file_that_is_not_utf8_is_never_rewritten(soul, home, encoding):
    data = "café au lait".encode(encoding)
    (home / "a.md").write_bytes(data)
    for action, fields in [("read", {}), ("write", {"text": "x"}), ("replace", {"old": "lait", "new": "x"})]:
        result = soul.call("files", action, path="a.md", **fields)
        assert (result["error_code"], "a.md is not UTF-8" in result["message"]) == ("STORAGE_ERROR", True)
    assert (home / "a.md").read_bytes() == data


EVERY_ACTION = [
    ("read", {}),
    ("history", {}),
    ("write", {"text": "x"}),
    ("replace", {"old": "private", "new": "x"}),
    ("delete", {}),
    ("restore", {"version": "0" * 12}),
]


def test_no_path_leaves_the_home(soul, home):
    outside = home.parent / "x.md"
    outside.write_bytes(b"private")
    paths = ["../x.md", "a/../../x.md", "..\\x.md", str(outside), "~/x.md", "C:\\x.md", "C:x.md", "\\\\host\\x.md"]
    paths += ["CON.md", "a/nul.md", "a.md:stream", "a./b.md", "a\0.md", ".state/x.md", ".git/x.md", "run.sh", "a.json"]
    for path in paths:
        for action, fields in EVERY_ACTION:
            assert soul.call("files", action, path=path, **fields)["error_code"] == "NOT_ALLOWED", (action, path)
    assert soul.call("files", "list", path="..")["error_code"] == "NOT_ALLOWED"
    assert (outside.read_bytes(), os.listdir(home)) == (b"private", [])


def test_no_link_leads_out(soul, home):
    outside = home.parent / "elsewhere"
    outside.mkdir()
    (outside / "x.md").write_bytes(b"private")
    link(home / "file.md", outside / "x.md")
    link(home / "folder", outside)
    link(home / "dangling.md", outside / "new.md")
    for path in ("file.md", "folder/x.md", "folder/new.md", "dangling.md"):
        for action, fields in EVERY_ACTION:
            assert soul.call("files", action, path=path, **fields)["error_code"] == "NOT_ALLOWED", (action, path)
    assert soul.ok("files", "list")["files"] == []
    assert {file.name: file.read_bytes() for file in outside.iterdir()} == {"x.md": b"private"}


def test_a_memory_file_takes_only_exact_edits(soul, home):
    soul.ok("memory", "remember", text="The gate code is blue.")
    version = soul.ok("files", "read", path="MEMORY.md")["version"]
    for path in ("MEMORY.md", "memory.md", "projects/app-abcdef/MEMORY.md"):
        assert soul.call("files", "write", path=path, text="", version=version)["error_code"] == "NOT_ALLOWED"
        assert soul.call("files", "delete", path=path)["error_code"] == "NOT_ALLOWED"
        assert soul.call("files", "restore", path=path, version=version)["error_code"] == "NOT_ALLOWED"
    soul.ok("files", "replace", path="MEMORY.md", old="blue", new="green")
    assert soul.ok("memory", "recall", query="gate code")["hits"][0]["text"] == "The gate code is green."


def test_names_that_differ_only_in_case_conflict(soul):
    soul.ok("files", "write", path="knowledge/Plan.md", text="first")
    assert soul.call("files", "write", path="knowledge/plan.md", text="x")["error_code"] == "CONFLICT"


def test_manuals_are_listed_but_not_writable(soul):
    soul.ok("files", "write", path="manuals/oven.md", text="Preheat.")
    assert {"manuals/oven.md", "manuals/soul/manual.md"} <= set(soul.ok("files", "list", path="manuals")["files"])
    assert soul.ok("files", "read", path="manuals/oven.md")["text"] == "Preheat."
    assert soul.call("files", "write", path="manuals/soul/manual.md", text="x")["error_code"] == "NOT_ALLOWED"


@pytest.mark.parametrize("text", ["word " * 200_000, '"\\\x01🎉' * 20_000], ids=["one line", "escapes"])
def test_a_huge_file_is_read_in_pages(soul, home, text):
    (home / "big.md").write_bytes(text.encode())
    read = list(pages(soul, "read", path="big.md"))
    assert "".join(page["text"] for page in read) == text
    assert ["version" in page for page in read] == [False] * (len(read) - 1) + [True]
    assert soul.call("files", "read", path="big.md", offset=len(text) + 1)["error_code"] == "INVALID_ARGUMENT"


def test_a_long_list_is_read_in_pages(soul, home):
    names = [f"{number:04}-{'n' * 60}.md" for number in range(700)]
    for name in names:
        (home / name).touch()
    listed = list(pages(soul, "list"))
    assert len(listed) > 1
    assert [name for page in listed for name in page["files"]] == names


def test_secrets_are_masked_in_new_text(soul, home):
    secret = "ghp_" + "a1" * 18
    assert soul.ok("files", "write", path="a.md", text=f"token {secret} end")["secrets_masked"] == 1
    assert soul.ok("files", "replace", path="a.md", old="end", new=secret)["secrets_masked"] == 1
    assert not [file for file in home.rglob("*") if file.is_file() and secret.encode() in file.read_bytes()]


@pytest.mark.skipif(sys.platform == "win32", reason="needs named pipes in the file system")
def test_a_pipe_or_a_folder_is_refused(soul, home):
    os.mkfifo(home / "pipe.md")
    (home / "folder.md").mkdir()
    for path in ("pipe.md", "folder.md"):
        for action, fields in [("read", {}), ("write", {"text": "x"}), ("delete", {})]:
            assert soul.call("files", action, path=path, **fields)["error_code"] == "STORAGE_ERROR"


def test_two_processes_edit_one_file(home):
    home.mkdir()
    (home / "a.md").write_bytes("".join(f"<{number}>\n" for number in range(20)).encode())
    with serve(home) as one, serve(home) as two:
        edits = [
            (one, two)[n % 2].start("files", "replace", path="a.md", old=f"<{n}>", new=f"[{n}]") for n in range(20)
        ]
        assert {edit.result()["status"] for edit in edits} == {"ok"}
    assert (home / "a.md").read_bytes() == "".join(f"[{number}]\n" for number in range(20)).encode()


def test_a_rewrite_leaves_a_credential_that_the_person_wrote(soul, home):
    theirs, new = "ghp_" + "a1" * 18, "ghp_" + "b2" * 18
    (home / "note.md").write_bytes(f"Token: {theirs}\n".encode())
    version = soul.ok("files", "read", path="note.md")["version"]
    result = soul.ok("files", "write", path="note.md", text=f"Token: {theirs}\nOther: {new}\n", version=version)
    assert result["secrets_masked"] == 1
    assert (home / "note.md").read_bytes() == f"Token: {theirs}\nOther: [secret masked]\n".encode()


def test_write_keeps_each_lines_own_end(soul, home):
    (home / "a.md").write_bytes(b"a\nb\r\nc\nd\n")
    read = soul.ok("files", "read", path="a.md")
    soul.ok("files", "write", path="a.md", text=read["text"].replace("c\n", "new\n"), version=read["version"])
    assert (home / "a.md").read_bytes() == b"a\nb\r\nnew\nd\n"


@pytest.mark.parametrize(
    "rule",
    [
        (".soulignore", "Private/\n"),
        (".obsidian/app.json", '{"userIgnoreFilters": ["Private/"]}'),
        ("Private/Diary.md", "---\nprivate: true\n---\nprivate words"),
    ],
    ids=lambda rule: rule[0],
)
def test_no_action_reaches_a_private_file(soul, home, rule):
    soul.ok("files", "write", path="Private/Diary.md", text="older")
    soul.ok("files", "replace", path="Private/Diary.md", old="older", new="private words")
    put(home / rule[0], rule[1])
    before = (home / "Private" / "Diary.md").read_bytes()
    link(home / "link.md", home / "Private" / "Diary.md")
    for path in ("Private/Diary.md", "./Private\\Diary.md", "link.md"):
        for action, fields in EVERY_ACTION:
            assert soul.call("files", action, path=path, **fields)["error_code"] == "NOT_ALLOWED", (action, path)
    assert soul.call("files", "delete", path=rule[0])["error_code"] == "NOT_ALLOWED"
    assert not [name for name in soul.ok("files", "list")["files"] if "Diary" in name or "link" in name]
    assert soul.call("files", "list", path="Private/Diary.md")["error_code"] == "NOT_FOUND"
    assert (home / "Private" / "Diary.md").read_bytes() == before


def test_no_action_makes_a_file_private(soul, home):
    marked = "---\nprivate: true\n---\n"
    soul.ok("files", "write", path="a.md", text="---\nprivate: false\n---\n")
    assert soul.call("files", "write", path="b.md", text=marked)["error_code"] == "NOT_ALLOWED"
    assert soul.call("files", "replace", path="a.md", old="false", new="true")["error_code"] == "NOT_ALLOWED"
    assert not (home / "b.md").exists() and b"false" in (home / "a.md").read_bytes()


def test_a_pin_list_that_would_not_load_is_refused(soul, home):
    result = soul.call("files", "write", path="system/pad_append.json", text='{"a.md": 1}')
    assert result["error_code"] == "INVALID_ARGUMENT" and not (home / "system").exists()


def test_a_listed_note_leaves_the_list_once_it_is_marked_private(home):
    note = put(home / "diary.md", "---\nprivate: nope\n---\nDear diary.\n")
    eventually(lambda: is_past_clock_tick(disk.signature_of(note), time.time_ns()))
    with embed(home) as soul:
        assert soul.ok("files", "list")["files"] == ["diary.md"]
        put(note, "---\nprivate: true\n---\nDear diary.\n")
        assert soul.ok("files", "list")["files"] == []
        eventually(lambda: is_past_clock_tick(disk.signature_of(note), time.time_ns()))
        assert soul.ok("files", "list")["files"] == []
