"""Conversations to learn from, and a model that learns from them."""

import json
import os
from datetime import datetime, timedelta
from unittest import mock

from click.testing import CliRunner

from soul_mcp.app import App
from soul_mcp.cli.main import cli
from soul_mcp.config import Config
from soul_mcp.store.author import Author, acting_as


def record(home, *texts, conversation="chat", project=None, days_ago=0, host="claude-code"):
    """Record turns as the hook does, and give their ids. A text is the person's unless it starts "Assistant: "."""
    when = datetime.now() - timedelta(days=days_ago)
    with App(Config.load(str(home), project and str(project))) as app, acting_as(Author(host)):
        return [
            app.services.memory.record.add(
                conversation,
                "Assistant" if text.startswith("Assistant: ") else "User",
                text.removeprefix("Assistant: "),
                when,
            )
            for text in texts
        ]


def facts(home):
    """The texts of the live memories of every project, sorted."""
    with App(Config.load(str(home), "none")) as app:
        return sorted(hit.text for hit in app.services.memory.list(sources=("memory", "learned"), limit=100).entries)


def waiting(home, source="conversations"):
    """The texts of the prompts that a review would show."""
    with App(Config.load(str(home), "none")) as app:
        return [shown.text for review in app.services.learning.plan(source, 10_000) for shown in review.turns]


def shown_to(request):
    """The review in a request to the scripted model."""
    return json.loads(request.body["messages"][-1]["content"])


def keep_everything(request):
    """A scripted model that makes a fact of each turn's first sentence."""
    changes = [
        {"text": f"Fact: {words}.", "source": turn["id"], "quote": words}
        for turn in shown_to(request)["turns"]
        if (words := turn["text"].partition(".")[0])
    ]
    return json.dumps({"changes": changes})


def learn_command(home, *arguments, env=None):
    """`soul-mcp learn` in this process."""
    with mock.patch.dict(os.environ, env or {}):
        return CliRunner().invoke(cli, ["learn", "--home", str(home), *arguments], catch_exceptions=False)
