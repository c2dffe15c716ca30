"""remember, recall and list on the command line."""

import json

import pytest
from click.testing import CliRunner

from soul_mcp.cli.main import cli

from support.searching import english_model, entry, put_entries


@pytest.fixture
def run(home, monkeypatch):
    monkeypatch.setenv("SOUL_HOME", str(home))

    def command(*arguments):
        done = CliRunner().invoke(cli, arguments, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done

    return command


def test_always_puts_an_entry_in_the_profile_or_keeps_it_out(run):
    run("remember", "--always", "The blue door.")
    run("remember", "--no-always", "I prefer tea.")
    run("call", "memory", "remember", '{"text": "Never push to main."}')
    rows = json.loads(run("list", "--always", "--json").stdout)["entries"]
    assert [(row["text"], row.get("via")) for row in rows] == [("Never push to main.", None), ("The blue door.", "cli")]


def test_a_similar_entry_is_named_beside_the_id_and_can_be_replaced(run):
    old = run("remember", "Shopfront uses MongoDB.").stdout.strip()
    stored = run("remember", "Migrated to Postgres.")
    assert len(stored.stdout.split()) == 1 and f"{old}  Shopfront uses MongoDB." in stored.stderr
    run("remember", "Migrated to Postgres.", "--replaces", old)
    assert json.loads(run("list", "--json").stdout)["total"] == 1


def test_list_reads_past_a_page_and_says_what_is_left(run, home):
    put_entries(home / "MEMORY.md", *(entry(f"e{n}", f"Item {n}. " + "word " * 50, n) for n in range(300)))
    shown = run("list", "-n", "250")
    assert shown.stdout.count("Item ") == 250 and "250 of 300. Add --offset 250" in shown.stderr
    assert run("list", "--offset", "299").stdout.count("Item 0.") == 1


def test_weak_hits_are_set_apart(run, monkeypatch):
    monkeypatch.setenv("SOUL_EMBEDDING_MODEL", str(english_model()))
    run("remember", "The boiler was serviced in March.")
    run("remember", "The radiator in the hall is cold.")
    clear, weak = run("recall", "when was the boiler serviced").stdout.split("Weaker matches:")
    assert "boiler" in clear and "radiator" in weak
