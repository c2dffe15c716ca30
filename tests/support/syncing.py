"""Homes that are kept in step through the real git and a bare repository."""

import json

from click.testing import CliRunner

from soul_mcp.cli.main import cli

from support.harness import git


def sync(home, *options, code=0):
    done = CliRunner().invoke(cli, ["sync", "--home", str(home), "--json", *map(str, options)], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return json.loads(done.stdout)


def live(soul):
    found = {}
    while True:
        page = soul.ok("memory", "list", project="*", limit=100, offset=len(found))
        facts = {entry["id"]: entry["text"] for entry in page["entries"]}
        assert len(facts) == len(page["entries"]) and not facts.keys() & found.keys()
        found |= facts
        if len(found) >= page["total"]:
            return found


def files(home):
    names = git(home, "ls-files", "-z").decode().split("\0")[:-1]
    assert not git(home, "status", "--porcelain")
    return {name: (home / name).read_bytes() for name in names}


def both_ways(home, other):
    """The conflicts that the second machine met."""
    sync(home)
    conflicts = sync(other)["conflicts"]
    sync(home)
    assert files(home) == files(other)
    return [conflict["path"] for conflict in conflicts]
