"""Context, the editor, pins, history and the voice, over HTTP."""

import html
import json
import re
import sys

import pytest

from soul_mcp import limits
from soul_mcp.store.history import History

from support.harness import Answer, Endpoint, embed, eventually, put
from support.page import opened


def save(site, kind, text):
    editor = site.get(f"edit?file={kind}")
    return site.post(editor.url, do="save", file=kind, version=editor.field("version"), text=text)


def test_a_collision_loses_neither_text(home):
    put(home / "system/pad.md", "first\n")
    with opened(home) as site:
        editor = site.get("edit?file=pad")
        put(home / "system/pad.md", "theirs\n")
        # The same address, as Back fetches it, must not take up the new version.
        version = site.get(editor.url).field("version")
        clash = site.post(editor.url, do="save", file="pad", version=version, text="\nmine\n")
        assert (clash.status, clash.draft()) == (409, "\nmine\n")
        assert "<del>theirs</del>" in clash.text
        assert (home / "system/pad.md").read_bytes() == b"theirs\n"

        site.post(editor.url, do="save", file="pad", version=clash.field("version"), text=clash.draft())
        assert (home / "system/pad.md").read_bytes() == b"\nmine\n"
        history = site.get("history")
        assert "<del>theirs</del>" in history.text and "<ins>mine</ins>" in history.text
        assert "theirs" in site.get(history.link("Read earlier text")).words
        assert "<del>mine</del>" in site.press(history, "Restore").text
        assert (home / "system/pad.md").read_bytes() == b"theirs\n"


def test_saving_keeps_line_ends_and_what_the_budget_cut(home):
    with opened(home) as site:
        for data in (b"a\nold\n", b"\xef\xbb\xbfa\r\nold\r\n", b"\n\nold", b"old\n" + b"filler line\n" * 9_000):
            put(home / "SOUL.md", data)
            page = save(site, "identity", site.get("edit?file=identity").draft().replace("old", "new"))
            assert (home / "SOUL.md").read_bytes() == data.replace(b"old", b"new")
        assert "Cut to fit" in page.words


def test_context_is_what_wake_gives_and_faults_are_named(home):
    put(home / "system/pad_append.json", '["knowledge/plan.md", "gone.md"]')
    put(home / "knowledge/plan.md", "# Plan\nShip it.\n")
    with embed(home) as soul:
        soul.ok("memory", "remember", text="I am allergic to peanuts.", always=True)
        wake = soul.ok("context", "wake")
    with opened(home) as site:
        assert f"{limits.size(wake):,} characters" in site.get("context").words
        page = html.unescape(site.get("context").text)
        assert wake["context"].strip() in page
        assert wake["problems"][0]["message"] in page and "See the pins" in page

        put(home / "SOUL.md", "caf\xe9".encode("latin-1"))
        put(home / "MEMORY.md", "## 2024-01-01\nhello".encode("utf-16"))
        damaged = '{"when": "2025-01-01", "voices": [3, {"sources": 1, "text": "\\ud800"}], "input_tokens": "x"}\n{}\n['
        put(home / ".state/voice.jsonl", damaged)
        assert "UTF-8" in site.send("GET", "edit?file=identity").error
        assert site.post("edit", do="save", file="identity", text="over it").draft() == "over it"
        assert (home / "SOUL.md").read_bytes() == b"caf\xe9"
        page = site.get("memory").words
        assert "UTF-8" in page and "No memories yet" not in page
        assert "1 consultation" in site.get("voice").words


def test_a_pin_list_that_would_not_load_is_refused(home):
    put(home / "system/pad_append.json", '["knowledge/plan.md"]')
    with opened(home) as site:
        refused = save(site, "pin", '["a.md" "b.md"]')
        assert (refused.status, refused.draft()) == (400, '["a.md" "b.md"]')
        assert "Not saved." in refused.words and "line 1" in refused.words
    assert json.loads((home / "system/pad_append.json").read_bytes()) == ["knowledge/plan.md"]


def test_pins_are_picked_from_a_list_with_sizes(home):
    put(home / "knowledge/plan.md", "x" * 2_500)
    put(home / "knowledge/other.md", "short")
    put(home / "Private/diary.md", "hidden")
    put(home / "secret.md", "---\nprivate: true\n---\nhidden")
    put(home / ".soulignore", "Private/\n")
    with opened(home) as site:
        listed = site.get("pins").words
        assert "knowledge/plan.md2.5 kB" in listed and "diary" not in listed and "secret" not in listed
        pinned = site.press(site.get("pins?q=PLAN"), "Pin")
        assert json.loads((home / "system/pad_append.json").read_bytes()) == ["knowledge/plan.md"]
        assert "Loads: 2,553 characters" in pinned.words
        site.press(pinned, "Unpin")
        assert "unpinned knowledge/plan.md" in site.get("history").words
        assert json.loads((home / "system/pad_append.json").read_bytes()) == []


@pytest.mark.skipif(sys.platform == "win32", reason="a link needs special rights there")
def test_nothing_is_offered_that_cannot_work(home, tmp_path):
    with opened(home) as site:
        for kind, text in (("identity", "One."), ("identity", "Two."), ("pin", '["a.md"]'), ("pin", '["b.md"]')):
            save(site, kind, text)
        assert site.get("history").forms("Restore")
        (home / "SOUL.md").unlink()
        (home / "SOUL.md").symlink_to(put(tmp_path / "dotfiles/SOUL.md", "Linked."))
        put(home / "system/pad_append.json", '["a.md"]'.encode("utf-16"))
        context, pins = site.get("context"), site.get("pins")
        assert "Linked." in context.words and "file=identity" not in context.text and "file=pad" in context.text
        assert "UTF-8" in pins.words and not pins.link("Edit as text") and not pins.forms("Pin this file")
        history = site.get("history")
        assert not history.forms("Restore") and not history.link("Restore…")


def test_history_lists_a_deletion_and_its_restore(home):
    put(home / "knowledge/plan.md", "Ship it.\n")
    with embed(home) as soul:
        soul.ok("files", "delete", path="knowledge/plan.md")
    with opened(home) as site:
        words = site.press(site.get("history"), "Restore").words
    assert (home / "knowledge/plan.md").read_bytes() == b"Ship it.\n"
    restored, deleted = words.split("knowledge/plan.md")[1:]
    assert all(shown in restored for shown in ("restored", "by you", "+1 −0"))
    assert "deleted" in deleted and "+0 −1" in deleted


def test_history_filters_marks_words_and_announces_what_a_restore_drops(home):
    put(home / "knowledge/plan.md", "We ship on Monday at noon.\n")
    with embed(home) as soul:
        soul.ok("files", "replace", path="knowledge/plan.md", old="Monday", new="Friday")
        soul.ok("files", "replace", path="knowledge/plan.md", old="noon", new="dusk")
        soul.ok("files", "write", path="system/pad.md", text="Unrelated.")
    with opened(home) as site:
        assert "Unrelated." in site.get("history").words
        history = site.get("history?file=knowledge/plan.md")
        assert "Unrelated." not in history.words
        assert "<ins>We ship on <mark>Friday</mark> at noon.</ins>" in history.text
        preview = site.get(history.link("Restore…"))
        assert "also takes back 1 later change" in preview.words and "<mark>dusk</mark>" in preview.text

        put(home / "knowledge/plan.md", "Written meanwhile.\n")
        for old_tab in (preview, history):
            refused = site.press(old_tab, "Restore")
            assert refused.status == 409
        assert "Written meanwhile." in site.get(refused.link("See what restoring")).words
        site.press(site.get(preview.url), "Restore")
    assert (home / "knowledge/plan.md").read_bytes() == b"We ship on Monday at noon.\n"


def test_each_voice_is_beside_what_it_was_given(home, tmp_path):
    (checkout := tmp_path / "ledger").mkdir()
    filler = "".join(f"Paragraph {n} is about the weather and the tides.\n\n" for n in range(300))
    put(home / "notes/long.md", f"The very start.\n\n{filler}The invoices are sent by barge.\n")
    put(home / "SOUL.md", "A careful accountant.")
    with (
        Endpoint(default="Mind the backfill.") as model,
        embed(home, env=model.env(SOUL_FLOW_ENABLED="1"), project=str(checkout)) as soul,
    ):
        soul.ok("memory", "remember", text="The invoices need a backfill.")
        pad = soul.ok("context", "wake")["pad_path"]
        soul.ok("files", "write", path=pad, text="The Pad of that day.")
        journal = soul.ok("context", "molt", summary="Left the export half done.")["journal"]
        soul.ok("files", "replace", path=pad, old="that day", new="the next day")
        soul.ok("soul", "inquiry", inquiry="What about the invoices?")
        soul.ok("soul", "flow")
        eventually(lambda: list(home.glob("projects/*/.state/notification.json")))
    put(home / "notes/long.md", "The invoices are sent by drone.\n")
    put(home / "SOUL.md", "A reckless poet.")
    with opened(home) as site:
        page = site.get("voice").words
        assert page.count("Mind the backfill.") == 3
        given = ("need a backfill", "half done", "sent by barge", "careful accountant", "The Pad of that day.")
        assert all(shown in page for shown in ("What about the invoices?", "33 tokens in, 21 tokens out", *given))
        assert not any(never_given in page for never_given in ("drone", "reckless", "The very start"))
        assert "consultations since Today" in page and "Past self of Today" in page
        assert "Mind the backfill." in site.get(f"../{journal.split('/')[1]}/context").words
        assert "half done" in site.get("journal").words
        assert "The Pad of that day." in site.get(f"molt?path={journal}").words


def test_a_failure_is_no_advice_and_unknown_usage_is_no_zero(home):
    no_usage = {"choices": [{"message": {"role": "assistant", "content": "Rest."}, "finish_reason": "stop"}]}

    def answer(request):
        return Answer(status=400) if "an earlier time" in request.text else Answer(body=json.dumps(no_usage).encode())

    with Endpoint(default=answer) as model, embed(home, env=model.env(SOUL_FLOW_ENABLED="1")) as soul:
        soul.ok("context", "molt", summary="Left the export half done.")
        soul.ok("files", "write", path="system/pad.md", text="Something new.")
        soul.ok("soul", "flow")
        eventually((home / ".state/notification.json").exists)
    with opened(home) as site:
        voice = site.get("voice").words
        assert "Rest." in voice and "It failed to answer." in voice
        assert "tokens unknown" in voice and "0 tokens" not in voice
        assert "A past self failed to answer." in site.get("context").words


def test_a_text_in_conflict_waits_and_discarding_it_can_be_undone(home):
    put(home / "system/pad.md", "first\n")
    with opened(home) as site:
        editor = site.get("edit?file=pad")
        put(home / "system/pad.md", "theirs\n")
        clash = site.post(editor.url, do="save", file="pad", version=editor.field("version"), text="mine")
        assert site.send("GET", editor.url).draft() == site.get("edit?file=pad").draft() == "mine"
        discarded = site.post(clash.url, do="discard", file="pad", version=clash.field("version"), text="mine too")
        assert site.get("edit?file=pad").draft() == "theirs\n"
        assert site.press(discarded, "Undo").draft() == "mine too"
    assert (home / "system/pad.md").read_bytes() == b"theirs\n"


def test_saving_and_pinning_say_what_the_next_wake_gives(home, tmp_path):
    checkout = put(tmp_path / "ledger/README.md", "Of the checkout.").parent
    put(checkout / "scan.pdf", b"%PDF\xff\xfe\0")
    put(checkout / "src/main.py", "pass")
    put(home / "README.md", "Of the home.")
    with opened(home, project=str(checkout)) as site, embed(home, project=str(checkout)) as soul:
        assert "next wakes in ledger" in save(site, "pad", "Here.").notice
        shared = site.get("../shared/edit?file=pad")
        saved = site.post(shared.url, do="save", file="pad", version=shared.field("version"), text="Elsewhere.")
        assert "outside any project" in saved.notice

        assert "The agent gets it" in site.press(site.get("pins?q=readme"), "Pin").notice
        context = soul.ok("context", "wake")["context"]
        assert "Of the home." in context and "Of the checkout." not in context and "Elsewhere." not in context
        for path in ("scan.pdf", "src"):
            assert "does not get it" in site.post("pins", do="pin", path=path).notice
        assert site.get("pins").words.count("Does not load") == 2
        save(site, "pad", "A long Pad. " * 3_000)
        assert "There is no room for it" in site.get("pins").words


def test_history_previews_the_right_change_and_keeps_the_time_of_a_hand_edit(home):
    with opened(home) as site:
        for text in ("One.", "Two.", "One.", "Three."):
            save(site, "pad", text)
        links = re.findall(r'href="([^"]+)">Read earlier text', site.get("history?file=system/pad.md").text)
        assert "later change" not in site.get(html.unescape(links[0])).words
        assert "2 later changes" in site.get(html.unescape(links[2])).words

        def time_by_hand():
            return next(change.when for change in History(home).changes("system/pad.md") if change.by_hand)

        put(home / "system/pad.md", "By hand.")
        before = time_by_hand()
        save(site, "pad", "Four.")
        assert time_by_hand() == before
