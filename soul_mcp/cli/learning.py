"""`learn`: having the provider's model turn conversations into facts."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from soul_mcp.app import App, Services
from soul_mcp.cli.common import EXIT_CODES, as_person, emit, in_project, say, status_of, warn
from soul_mcp.config import Config
from soul_mcp.exceptions import InvalidArgument, SoulProviderError
from soul_mcp.providers.base import Usage
from soul_mcp.wording import counted

if TYPE_CHECKING:
    from soul_mcp.learning.review import Review, Source
    from soul_mcp.learning.runs import Reviewed
    from soul_mcp.providers.model import Model

# A rough figure for English text in JSON. It serves only for the estimate that is shown before asking.
_CHARS_PER_TOKEN = 3


@click.command()
@click.option(
    "--from",
    "source",
    type=click.Choice(["conversations", "imports", "memories"]),
    default="conversations",
    help="What to review. Default: recent conversations. 'memories' merges repeats and settles contradictions.",
)
@click.option("--dry-run", is_flag=True, help="Show the calls that it would take, and make none.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@click.option("--undo", "batch", metavar="BATCH", help="Take back what this batch stored.")
@in_project
def learn(config: Config, source: "Source", dry_run: bool, yes: bool, batch: str | None, as_json: bool) -> None:
    """Turn conversations into facts, with the model of SOUL_PROVIDER.

    Every fact keeps a quote of your own words. With no key, ask your agent to use its `learn` tool instead.
    """
    if batch is not None and dry_run:
        raise InvalidArgument("--undo makes no call, so it does not go with --dry-run. Leave one of them out.")
    if batch is not None:
        _undo(config, batch, as_json)
    else:
        with App(config) as app:
            _learn(app.services, source, dry_run, yes, as_json)


def _undo(config: Config, batch: str, as_json: bool) -> None:
    with as_person(config, "Undid a batch of learning.") as services:
        undone = services.learning.undo(batch)
    if as_json:
        emit({"status": "ok", **undone.result()})
        return
    say(f"Took back {counted(len(undone.removed), 'fact')}.", fg="green")
    for label, hits in (("Gone", undone.removed), ("Counts again", undone.revived), ("Open again", undone.reopened)):
        for hit in hits:
            say(f"  {label}: {hit.text}")


def _learn(services: Services, source: "Source", dry_run: bool, yes: bool, as_json: bool) -> None:
    from soul_mcp.learning.runs import plan_calls

    model = None if dry_run else _usable_model(services)
    plan = list(plan_calls(services.learning, source, in_background=False))
    tokens = sum(review.size + len(review.guidance) for review in plan) // _CHARS_PER_TOKEN
    if not as_json:
        say(_describe(plan, tokens, model) if plan else "Nothing waits for a review.")
    if plan and model and not yes:
        if as_json or not sys.stdin.isatty():
            raise InvalidArgument("There is no terminal to ask on, so no call was made. Add --yes to go ahead.")
        click.confirm("Go ahead?", abort=True)
    done = _run(services, model, plan) if plan and model else []
    if as_json:
        emit(_result(plan, tokens, done, dry_run))
    elif done:
        _show(services, plan, done)
    if errors := [reviewed.error for reviewed in done if reviewed.error]:
        sys.exit(EXIT_CODES[errors[0].code])


def _usable_model(services: Services) -> "Model":
    if not (model := services.app.model):
        raise SoulProviderError(
            "No model is set up. Set SOUL_PROVIDER and its key, or ask your agent to use its `learn` tool, "
            "which needs no key."
        )
    model.require_usable()
    return model


def _describe(plan: list["Review"], tokens: int, model: "Model | None") -> str:
    turns = sum(len(review.turns) for review in plan)
    groups = sum(len(review.covered) for review in plan)
    what = counted(turns, "prompt") if turns else counted(groups, "group of memories", "groups of memories")
    where = f" to {model.config.model or model.config.provider}" if model else ""
    return f"Reviewing {what} takes {counted(len(plan), 'call')}{where}, with about {tokens:,} tokens of input."


def _run(services: Services, model: "Model", plan: list["Review"]) -> list["Reviewed"]:
    import asyncio

    from soul_mcp.jobs import running_alone
    from soul_mcp.learning.runs import BUSY_MESSAGE, lock_of, review_all

    done: list[Reviewed] = []
    bar = click.progressbar(plan, label="Learning", show_pos=True, file=sys.stderr, hidden=not sys.stderr.isatty())

    async def review_each() -> None:
        async for reviewed in review_all(services.learning, model, bar):
            done.append(reviewed)

    try:
        with running_alone(lock_of(services.home), BUSY_MESSAGE), bar:
            asyncio.run(review_each())
    except KeyboardInterrupt:
        _show(services, plan, done)
        raise
    return done


def _show(services: Services, plan: list["Review"], done: list["Reviewed"]) -> None:
    for reviewed in done:
        if reviewed.error:
            warn(f"A batch was not applied. {reviewed.error}")
        elif reviewed.ids:
            say(f"Batch {reviewed.batch}", bold=True)
            for fact in services.app.search.get_many(reviewed.ids):
                say(f"  {fact.text}")
    facts = sum(len(reviewed.ids) for reviewed in done)
    usage = Usage.total(reviewed.usage for reviewed in done)
    tokens = "unknown" if usage.input_tokens is None else f"{usage.input_tokens:,} in, {usage.output_tokens or 0:,} out"
    say(f"Learned {counted(facts, 'fact')} in {counted(len(done), 'call')}. Tokens: {tokens}.", fg="green")
    if facts:
        say("`soul-mcp learn --undo BATCH` takes a batch back.", dim=True)
    if left := len(plan) - sum(not reviewed.error for reviewed in done):
        warn(f"Still waiting: {counted(left, 'batch', 'batches')}. A new run takes up where this one stopped.")


def _result(plan: list["Review"], tokens: int, done: list["Reviewed"], dry_run: bool) -> dict[str, object]:
    return {
        **status_of(next((reviewed.error for reviewed in done if reviewed.error), None)),
        "dry_run": dry_run,
        "planned_calls": len(plan),
        "estimated_input_tokens": tokens,
        "calls": len(done),
        **asdict(Usage.total(reviewed.usage for reviewed in done)),
        "batches": [{"batch": reviewed.batch, "ids": reviewed.ids} for reviewed in done if not reviewed.error],
    }
