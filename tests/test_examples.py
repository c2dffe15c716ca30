"""Every call and link in the manuals and docs works."""

import json
import re
from pathlib import Path

import jsonschema
import pytest

from soul_mcp.tools.toolbox import TOOLS

from support.harness import Endpoint, embed, envelope

ROOT = Path(__file__).resolve().parent.parent
MANUALS = sorted(page.relative_to(ROOT).as_posix() for page in ROOT.glob("manuals/**/*.md"))
PAGES = [*MANUALS, *sorted(page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md")), "README.md"]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def links_in(text):
    return re.findall(r"\]\(([^)]+)\)", text)


def anchors_in(text):
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"^#+ (.+)", text, re.M)]


def calls_in(page):
    for line in re.findall(r"^[ \t]*(\w+\(action=.*)", text_of(page), re.M):
        match = re.fullmatch(r'(\w+)\(action="(\w+)", input=(\{.*\}), reasoning=(".*")(, summarize=true)?\)', line)
        assert match, f"{page} has a call in another form: {line}"
        arguments = {"action": match[2], "input": json.loads(match[3]), "reasoning": json.loads(match[4])}
        yield match[1], arguments | ({"summarize": True} if match[5] else {})


def run(home, calls, with_model=False):
    with Endpoint() as model, embed(home, env=model.env() if with_model else None) as soul:
        schemas = {tool.name: tool.input_schema for tool in soul.run("list_tools").tools}
        for tool, arguments in calls:
            jsonschema.validate(arguments, schemas[tool])
            result = soul.send(tool, arguments)
            placeholder = {"id", "replaces", "version"} & set(arguments["input"])
            tolerated = (None, "NOT_FOUND", "CONFLICT") if placeholder else (None,)
            assert result.get("error_code") in tolerated, (tool, arguments, result)


@pytest.mark.parametrize("page", [page for page in PAGES if "(action=" in text_of(page)])
def test_a_pages_calls_run_in_order(home, page):
    run(home, calls_in(page))


@pytest.mark.parametrize("with_model", [False, True])
def test_the_common_calls_with_and_without_a_model(home, with_model):
    calls = [
        ("psyche", envelope("pad")),
        ("context", envelope("rebuild")),
        ("soul", envelope("inquiry", inquiry="What am I avoiding?")),
        ("soul", envelope("flow")),
        ("soul", envelope("config", delay_seconds=300, consultation_past_count=None)),
        ("soul", envelope("config", delay_seconds=None, consultation_past_count=0)),
        ("soul", envelope("voice", set=None, prompt=None)),
        ("soul", envelope("voice", set="custom", prompt="Be brief.")),
        ("soul", envelope("dismiss")),
        ("soul", envelope("settings")),
        ("soul", {**envelope("manual"), "summarize": False}),
    ]
    run(home, calls, with_model)


def test_the_reference_lists_every_action_with_its_fields():
    sections = dict(re.findall(r"^## (\w+)\n(.*?)(?=^## |\Z)", text_of("docs/tools.md"), re.M | re.S))
    for tool in TOOLS.values():
        rows = dict(re.findall(r"^\| `(\w+)` \|(.*?)\|", sections[tool.name], re.M))
        assert list(rows) == list(tool.actions)
        for name, action in tool.actions.items():
            assert re.findall(r"`(\w+)\??`", rows[name]) == list(action.input.model_fields)


def test_every_link_in_the_docs_leads_to_a_file_and_a_heading():
    def resolves(page, link):
        path, _, anchor = link.partition("#")
        file = (ROOT / page).parent / path if path else ROOT / page
        return file.is_file() and (not anchor or anchor in anchors_in(text_of(file)))

    pages = [page for page in (*PAGES, "CHANGELOG.md") if page not in MANUALS]
    links = [(page, link) for page in pages for link in links_in(text_of(page)) if "://" not in link]
    assert links and [pair for pair in links if not resolves(*pair)] == []


def test_every_manual_is_reached_from_an_action_by_links_that_a_model_can_follow(home):
    with embed(home) as soul:
        waiting = [row["comment"] for row in soul.ok("soul", "settings")["settings"]]
        for tool in TOOLS.values():
            for name in [action.name for action in tool.actions.values() if action.inert]:
                result = soul.ok(tool.name, name)
                assert result["manual"] == text_of(result["manual_path"])
                waiting.append(result["manual_path"])
        followed = set()
        while waiting:
            followed.add(link := waiting.pop())
            path, _, anchor = link.partition("#")
            text = text_of(path)
            assert soul.resource(f"soul://{link}") == soul.ok("files", "read", path=link)["text"] == text
            assert text.startswith("---\nname: ") and anchor in ("", *anchors_in(text)), link
            links = [path * to.startswith("#") + to for to in links_in(text)]
            waiting += [to for to in links if to not in followed]
    assert sorted({link.partition("#")[0] for link in followed}) == MANUALS
    assert not home.exists()
