import pytest

from support.harness import git, put_all
from support.syncing import sync


@pytest.fixture
def remote(tmp_path):
    git(tmp_path, "init", "--bare", "remote.git")
    return tmp_path / "remote.git"


@pytest.fixture
def other(home, remote):
    """A second machine's home, in step with the first."""
    plan = "knowledge/plan.md"
    put_all(home, {plan: "one\ntwo\nthree\nfour\nfive\nsix\n", "system/pad_append.json": [plan]})
    sync(home, "--remote", remote)
    sync(other := home.with_name("other"), "--remote", remote)
    return other
