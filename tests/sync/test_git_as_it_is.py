"""Sync with remotes that refuse or stall, with what a killed git leaves, and with people's own git settings."""

import os
import shutil
import socket
import subprocess
import sys

import pytest

from soul_mcp.config import Config
from soul_mcp.install.doctor import examine

from support.harness import embed, git, put, put_all
from support.syncing import both_ways, files, sync

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def failure_in_wake_and_doctor(home):
    with embed(home) as soul:
        told = [one["message"] for one in soul.ok("context", "wake").get("problems", [])]
    assert told == [one.message for one in examine(Config.load(str(home), "none")) if one.level == "fault"]
    return "".join(told)


@pytest.mark.parametrize("home_is_the_checkout", [True, False])
def test_code_with_files_named_like_ours_gets_nothing(home, remote, tmp_path, home_is_the_checkout):
    code = home if home_is_the_checkout else tmp_path / "code"
    put_all(code, {"main.py": "print()", "MEMORY.md": "# Notes\n", "SOUL.md": "A bot.\n"})
    git(code, "init"), git(code, "add", "-A"), git(code, "commit", "-m", "Code")
    git(code, "remote", "add", "origin", remote), git(code, "push", "origin", "HEAD")
    put(home / "diary.md", "A secret.")
    options = () if home_is_the_checkout else ("--remote", remote)
    assert "other than a home" in sync(home, *options, code=2)["message"]
    assert b"secret" not in git(remote, "log", "--all", "--patch")


def test_a_file_that_the_remote_refuses_is_left_out_and_named(home, other, remote):
    git(remote, "config", "receive.maxInputSize", "200k")
    put_all(home, {"film.mp4": os.urandom(400_000), "song.mp3": os.urandom(300_000), "photo.jpg": os.urandom(90_000)})
    for _ in range(2):
        synced = sync(home)
        assert synced["not_synced"] == ["film.mp4", "song.mp3"] and "too large" in synced["reasons"]["film.mp4"]
    assert sync(other)["received"] == ["photo.jpg"]
    (home / "film.mp4").unlink()
    git(remote, "config", "--unset", "receive.maxInputSize")
    assert sync(home, "--remote", remote)["sent"] == ["song.mp3"]


def test_a_refusal_that_is_not_about_size_leaves_no_file_out(home, other, remote):
    refuse_once = '#!/bin/sh\nrm "$0"; echo "Rate limit exceeded." >&2; exit 1\n'
    put(remote / "hooks" / "pre-receive", refuse_once.encode()).chmod(0o755)
    put(home / "photo.jpg", os.urandom(90_000))
    assert "Rate limit" in sync(home, code=7)["message"]
    assert sync(home)["sent"] == ["photo.jpg"]


def test_what_was_deleted_before_it_was_sent_is_never_sent(home, other, remote):
    git(remote, "config", "receive.maxInputSize", "1")
    put(home / "slip.md", "A secret.")
    sync(home, code=7)
    (home / "slip.md").unlink(), put(home / "own.md", "By hand.")
    git(remote, "config", "--unset", "receive.maxInputSize")
    sync(home)
    put(home / "own.md", "Changed by hand."), git(home, "commit", "-am", "My own commit")
    assert both_ways(home, other) == []
    log = git(remote, "log", "--all", "--patch")
    assert b"secret" not in log and b"My own commit" in log


def test_a_killed_sync_is_recovered_from(home, other):
    dying = (
        "import os, sys; from soul_mcp.sync.git import Repository; from soul_mcp.cli.main import cli;"
        "Repository.stage = lambda self, paths: (open(self.root / '.git/index.lock', 'w'), os._exit(9));"
        "cli(['sync', '--home', sys.argv[1]])"
    )
    put(home / "new.md", "New.")
    assert subprocess.run([sys.executable, "-c", dying, home]).returncode == 9
    assert sync(home)["sent"] == ["new.md"]


def test_another_programs_lock_is_reported_until_it_is_old(home, other):
    lock = put(home / ".git/index.lock", "")
    assert "index.lock" in sync(home, code=7)["message"] and "index.lock" in failure_in_wake_and_doctor(home)
    os.utime(lock, (0, 0))
    sync(home)
    assert not failure_in_wake_and_doctor(home)


def test_a_remote_that_never_answers_is_given_up(home, other, monkeypatch):
    monkeypatch.setattr("soul_mcp.sync.git.SILENT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        git(home, "remote", "set-url", "origin", f"git://127.0.0.1:{silent.getsockname()[1]}/soul")
        assert "did not answer" in sync(home, code=7)["message"]
    assert "did not answer" in failure_in_wake_and_doctor(home)


def test_the_persons_global_settings(home, remote, tmp_path):
    ignore = put(tmp_path / "ignore", "MEMORY.md\nTODO.md\n.*\n*.pem\n")
    for name, value in {"excludesFile": ignore, "autocrlf": "true", "safecrlf": "true"}.items():
        git(tmp_path, "config", "--global", f"core.{name}", value)
    git(tmp_path, "clone", remote, home)
    put_all(home, {"TODO.md": "A note.", "key.pem": "A key.", "mixed.md": "one\r\ntwo\n", ".soulignore": "mixed.md"})
    synced = sync(home)
    assert {"MEMORY.md", "mixed.md", ".soulignore"} <= set(synced["sent"]) and "key.pem" not in synced["sent"]
    assert synced["not_synced"] == ["TODO.md"] and "ignore" in synced["reasons"]["TODO.md"]


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_commits_are_signed_if_git_is_set_to(home, other, remote, tmp_path):
    for name, value in {"commit.gpgsign": "true", "gpg.format": "ssh", "user.signingkey": tmp_path / "key"}.items():
        git(home, "config", name, value)
    put(home / "new.md", "New.")
    assert "key" in sync(home, code=7)["message"]
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    sync(home)
    assert b"SSH SIGNATURE" in git(home, "cat-file", "commit", "HEAD") and files(home)["new.md"]


def test_a_folder_that_git_does_not_trust_gives_gits_cause(home, other, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    assert "safe.directory" in sync(home, code=7)["message"]
