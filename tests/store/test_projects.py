"""Which checkouts share a project."""

import os
import shutil

import pytest
from click.testing import CliRunner

from soul_mcp.cli.main import cli

from support.harness import embed, git, put
from support.hooks import Conversation, soul_mcp
from support.syncing import both_ways, sync

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def checkout(folder, origin=None):
    (folder / "src").mkdir(parents=True)
    git(folder, "init")
    git(folder, "add", put(folder / "README.md", os.urandom(8).hex())), git(folder, "commit", "-m", "Start")
    if origin:
        git(folder, "remote", "add", "origin", origin)
    return folder


def seen(home, folder, store=None, **fields):
    with embed(home, cwd=folder) as soul:
        if store:
            soul.ok("memory", "remember", text=f"fact {store}", shared=store == "shared")
        return {
            hit["text"].removeprefix("fact ") for hit in soul.ok("memory", "recall", query="fact", **fields)["hits"]
        }


def test_worktrees_share_a_project_and_namesakes_do_not(home, tmp_path):
    app, namesake = checkout(tmp_path / "work" / "app"), checkout(tmp_path / "play" / "app")
    git(app, "worktree", "add", tmp_path / "hotfix")
    seen(home, app, "shared"), seen(home, app, "work")
    assert seen(home, namesake, "play") == {"shared", "play"}
    assert seen(home, app / "src") == seen(home, tmp_path / "hotfix") == {"shared", "work"}
    assert seen(home, tmp_path) == seen(home, app, project="*") == {"shared", "work", "play"}


def test_writing_the_homes_pad_in_a_project_says_where_the_projects_is(home, tmp_path):
    with embed(home, cwd=checkout(tmp_path / "app")) as soul:
        own = soul.ok("context", "wake")["pad_path"]
        assert own in soul.ok("files", "write", path="system/pad.md", text="Goal")["message"]
        assert "message" not in soul.ok("files", "write", path=own, text="Goal")


def test_clones_share_a_project_however_they_spell_the_remote(home, tmp_path):
    seen(home, checkout(tmp_path / "a", "git@example.com:team/app.git"), "ours")
    assert seen(home, checkout(tmp_path / "b", "https://me@example.com/Team/app/")) == {"ours"}
    assert not seen(home, checkout(tmp_path / "app", "https://example.com/others/app"))


def test_a_checkout_keeps_its_project_when_it_gets_a_remote(home, tmp_path):
    app = checkout(tmp_path / "app")
    seen(home, app, "early")
    git(app, "remote", "add", "origin", "https://example.com/team/app")
    assert seen(home, app) == {"early"}


def test_neither_the_users_folder_nor_the_home_is_a_project(home, tmp_path):
    for folder in (tmp_path / "user", home):
        seen(home, checkout(folder) / "src", folder.name)
    assert not (home / "projects").exists()


@pytest.mark.parametrize("other_origin", [None, "https://example.com/others/app"])
@pytest.mark.parametrize("used_with_origin", [False, True])
def test_a_reused_place_inherits_nothing_and_a_clone_finds_the_memories(home, tmp_path, other_origin, used_with_origin):
    app, clone = checkout(tmp_path / "app"), tmp_path / "clone"
    seen(home, app, "first")
    git(tmp_path, "clone", app, clone), git(clone, "remote", "set-url", "origin", "git@example.com:team/app.git")
    if used_with_origin:
        git(app, "remote", "add", "origin", "https://example.com/team/app")
        seen(home, app)
    app.rename(tmp_path / "moved")
    assert seen(home, checkout(app, other_origin), "second") == seen(home, app) == {"second"}
    assert seen(home, clone) == seen(home, tmp_path / "moved") == {"first"}
    git(tmp_path, "clone", clone, "fork"), git(tmp_path / "fork", "remote", "set-url", "origin", "example.com:me/app")
    assert not seen(home, tmp_path / "fork")


def test_a_repository_put_back_from_a_copy_keeps_its_project(home, tmp_path):
    app = checkout(tmp_path / "app")
    seen(home, app, "early")
    shutil.copytree(app.rename(tmp_path / "backup"), app, copy_function=shutil.copy)
    assert seen(home, app) == {"early"}


def test_a_project_without_marks_stays_with_its_place(home, tmp_path):
    app = checkout(tmp_path / "app")
    seen(home, app, "early")
    (marks,) = home.glob("projects/*/.repository")
    shutil.rmtree(marks)
    git(app, "remote", "add", "origin", "https://example.com/team/app")
    assert seen(home, app) == {"early"}


def test_a_submodule_belongs_to_its_parent_and_another_nested_checkout_does_not(home, tmp_path):
    app, library = checkout(tmp_path / "app"), checkout(tmp_path / "library")
    git(app, "-c", "protocol.file.allow=always", "submodule", "add", library, "vendor/library")
    seen(home, app, "app")
    assert seen(home, app / "vendor" / "library") == {"app"}
    assert not seen(home, checkout(app / "scratch"))


def codes(home, folder):
    with embed(home, cwd=folder) as soul:
        return {problem["code"]: problem["message"] for problem in soul.ok("context", "wake").get("problems", [])}


@pytest.mark.parametrize("had_marks", [True, False])
def test_a_project_follows_its_origin_also_on_another_machine(home, tmp_path, had_marks):
    app, other = checkout(tmp_path / "app", "git@example.com:me/app.git"), home.with_name("other")
    seen(home, app, "early")
    if not had_marks:
        shutil.rmtree(next(home.glob("projects/*/.repository")))
        seen(home, app)
    git(app, "remote", "set-url", "origin", "work-alias:company/product.git")
    assert seen(home, app) == {"early"} and not codes(home, app)
    git(tmp_path, "init", "--bare", "remote.git")
    for folder in (home, other):
        sync(folder, "--remote", tmp_path / "remote.git")
    git(tmp_path, "clone", app, clone := tmp_path / "clone")
    git(clone, "remote", "set-url", "origin", "work-alias:company/product.git")
    assert seen(other, clone) == {"early"}


def test_wake_says_how_to_join_two_projects_of_one_repository(home, tmp_path):
    app, other = checkout(tmp_path / "app", "git@example.com:me/app.git"), home.with_name("other")
    seen(home, app, "early")
    (old,) = home.glob("projects/*")
    put(old / "system/pad.md", "Old goal.")
    git(tmp_path, "init", "--bare", "remote.git")
    for folder in (home, other):
        sync(folder, "--remote", tmp_path / "remote.git")
    git(tmp_path, "clone", app, clone := tmp_path / "clone")
    for folder in (app, clone):
        git(folder, "remote", "set-url", "origin", "git@example.com:company/product.git")
    assert f"soul-mcp join {old.name}" in codes(other, clone)["related_project"]

    assert seen(other, clone, "late") == {"late"} and seen(home, app) == {"early"}
    (new,) = other.glob("projects/product-*")
    put(new / "system/pad.md", "New goal."), put(new / "diary.md", "fact secret")
    put(other / ".soulignore", f"projects/{new.name}/diary.md")
    both_ways(home, other)
    assert "related_project" in codes(home, app) and "related_project" in codes(other, clone)

    done = CliRunner().invoke(cli, ["join", old.name, "--home", str(other), "--project", str(clone)])
    assert done.exit_code == 0, done.output
    assert both_ways(other, home) == []
    for machine, folder in ((home, app), (other, clone)):
        assert seen(machine, folder) == {"early", "late"} and not codes(machine, folder)
    assert {file.read_text() for file in old.glob("system/pad*.md")} == {"Old goal.", "New goal."}


def test_a_project_stays_paused_when_another_machine_joins_it_to_another(home, tmp_path):
    app, fork = (checkout(tmp_path / name, f"git@example.com:me/{name}.git") for name in ("app", "fork"))
    seen(home, app, "early"), seen(home, fork, "late")
    git(tmp_path, "init", "--bare", "remote.git")
    for folder in (home, other := home.with_name("other")):
        sync(folder, "--remote", tmp_path / "remote.git")
    soul_mcp("pause", "--home", other, "--project", fork)
    soul_mcp("join", "app", "--home", home, "--project", fork)
    both_ways(home, other)
    Conversation(other, "--capture", folder=fork).prompt("The owl is my secret.")
    assert not list(other.rglob("conversations")) and "paused" in codes(other, fork)
