"""The page in real browsers: nothing that was typed or ticked is lost, with or without the script."""

import contextlib
import functools
from datetime import date, datetime

import pytest
from selenium.webdriver import ActionChains, Keys

from soul_mcp.store.entries import Entry
from soul_mcp.store.writer import Writer

from support.browser import BROWSERS, started
from support.harness import put
from support.page import HOSTILE, PAGES, fill, import_overlapping_chats, opened, stored, write_entries

TEXTS = "main .memory .text"


@pytest.fixture(scope="module", params=BROWSERS)
def launch(request):
    """Gives the browser with or without scripts. Each is started once, since that is most of a test's time."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda scripts: stack.enter_context(started(request.param, scripts)))


@pytest.fixture
def browse(home, launch):
    """Opens a page. A script error or a request to anywhere else fails the test."""
    with contextlib.ExitStack() as stack:

        def start(page="memory", scripts=True, **flags):
            browser = launch(scripts)
            browser.site = site = stack.enter_context(opened(home, **flags))
            stack.enter_context(browser.checked(site.link))
            browser.open(site.base.join(page))
            return browser

        yield start


def test_memory_changes_in_place_and_by_keyboard(home, browse):
    fill(home, "Staging runs Postgres 15.", "Deploys go out on Tuesday.")
    browser = browse()
    browser.run("window.samePage = true")

    browser.type("n")
    browser.type("Water the ferns.", Keys.ENTER, "Weekly.", Keys.CONTROL, Keys.ENTER)
    browser.expect(TEXTS, "Water the ferns.\nWeekly.", "Deploys go out on Tuesday.", "Staging runs Postgres 15.")
    assert stored(home)[-1].text == "Water the ferns.\nWeekly."

    browser.type("/")
    browser.type("postg")
    browser.expect("mark", "Postgres")
    assert browser.run("return document.activeElement.id") == "q"

    browser.click("Correct")
    browser.fill("#text-e0", "Staging runs Postgres 16.")
    browser.click("Save correction")
    browser.expect(TEXTS, "Staging runs Postgres 16.")
    browser.type("u")
    browser.expect(TEXTS, "Staging runs Postgres 15.")

    browser.type("n")
    browser.type("half a thought")
    browser.click("Forget")
    browser.expect(".empty h2", "Nothing matches")
    browser.click("Undo")
    browser.expect(TEXTS, "Staging runs Postgres 15.")
    assert browser.value("#new") == "half a thought"

    browser.fill("#new-tags", "x" * 120)
    browser.click("Remember")
    browser.expect_words("#add .failed", "the limit is 100")
    assert browser.value("#new") == "half a thought"
    assert browser.run("return window.samePage")


@pytest.mark.parametrize("scripts", [True, False])
def test_forms_and_a_conflict(home, browse, scripts):
    put(home / "system/pad.md", "\nfirst\n")
    browser = browse(scripts=scripts)
    browser.click("Add")
    browser.fill("#new", "A plain form.")
    browser.click("Remember")
    browser.find(".pick").click()
    browser.click("Forget selected")
    browser.expect(".empty h2", "No memories yet")
    browser.click("Undo")
    browser.expect(TEXTS, "A plain form.")

    browser.click("Context")
    browser.find("#edit-pad").click()
    assert browser.value("#editor") == "\nfirst\n"
    browser.fill("#editor", "mine\nin two lines\n")
    put(home / "system/pad.md", "theirs\n")
    browser.click("Save")
    browser.expect("#theirs", "theirs")
    browser.click("Save mine over it")
    browser.expect_words("#notice", "Saved")
    assert (home / "system/pad.md").read_bytes() == b"mine\nin two lines\n"

    browser.click("History")
    browser.click("Restore")
    browser.expect_words("#notice", "Restored")
    assert (home / "system/pad.md").read_bytes() == b"theirs\n"


@pytest.mark.parametrize("scripts", [True, False])
def test_back_does_not_overwrite_what_the_agent_wrote(home, browse, scripts):
    pad = put(home / "system/pad.md", "first\n")
    browser = browse("context", scripts)
    browser.find("#edit-pad").click()
    browser.find("#editor").send_keys("mine\n")
    browser.click("Save")
    browser.expect_words("#notice", "Saved")
    put(pad, "first\nmine\nthe agent's line\n")

    browser.driver.back()
    browser.find("#editor").send_keys("more of mine\n")
    browser.click("Save")
    browser.expect_words("#theirs", "the agent's line")
    assert "more of mine" in browser.value("#editor")
    assert pad.read_bytes() == b"first\nmine\nthe agent's line\n"


def test_the_editors_text_outlives_the_server(browse):
    browser = browse("edit?file=pad")
    browser.fill("#editor", "An hour of work.")
    browser.site.stop()
    browser.click("Save")
    browser.expect_words(".failed", "No answer")
    assert browser.value("#editor") == "An hour of work."
    assert browser.would_ask_before_leaving()


def test_a_correction_outlives_a_search_for_something_else(home, browse):
    fill(home, "Staging runs Postgres 15.", "Deploys go out on Tuesday.")
    browser = browse()
    browser.click("Correct", "#m-e0")
    browser.fill("#text-e0", "Staging runs Postgres 16.")
    for searched, found in (("deploys", "Deploys go out"), ("staging", "Staging runs"), ("tuesday", "Deploys go out")):
        browser.fill("#q", searched)
        browser.until(lambda: browser.texts("main mark") == [searched.title()])  # noqa: B023
        browser.expect_words(TEXTS, found)
        assert browser.value("#text-e0") == "Staging runs Postgres 16."
    assert browser.would_ask_before_leaving()
    browser.click("Save correction", "#unsaved")
    browser.expect_words("#notice", "Corrected to")
    assert stored(home)[1].text == "Staging runs Postgres 16."
    assert not browser.texts("#unsaved *") and not browser.would_ask_before_leaving()


def test_a_tick_outlives_another_change(home, browse, tmp_path):
    (checkout := tmp_path / "ledger").mkdir()
    fill(home, "Out of date.", "Chosen.")
    browser = browse(project=str(checkout))
    browser.click("Add")
    browser.find("[name=shared]").click()
    browser.find("#pick-e1").click()
    browser.click("Forget", "#m-e0")
    browser.expect(TEXTS, "Chosen.")
    assert browser.find("#pick-e1").is_selected()
    browser.fill("#new", "For all of them.")
    browser.click("Remember")
    browser.expect_words("#notice", "Remembered for every project")
    assert stored(home)[-1].text == "For all of them."


def test_a_refused_pin_list_stays_in_the_editor(home, browse):
    pins = put(home / "system/pad_append.json", '["plan.md"]')
    browser = browse("edit?file=pin")
    browser.fill("#editor", '["plan.md" "more.md"]')
    browser.click("Save")
    browser.expect_words(".alert", "Not saved.")
    assert browser.value("#editor") == '["plan.md" "more.md"]' and browser.would_ask_before_leaving()
    assert pins.read_bytes() == b'["plan.md"]'


def test_clicks_during_a_slow_request_all_count(home, browse):
    fill(home, "one", "two", "three", "four")
    browser = browse()
    with Writer(home).lock(home / "MEMORY.md"):
        for entry_id in ("e3", "e1"):
            browser.click("Forget", f"#m-{entry_id}")
    browser.expect(TEXTS, "three", "one")

    browser.find("#pick-e0").click()
    browser.click("All", "#many")
    browser.expect("#ticked", "2 selected")
    browser.click("Forget selected")
    browser.expect(TEXTS)
    browser.click("Undo")
    browser.expect(TEXTS, "three", "one")


def test_a_hit_opens_its_own_chat_though_another_overlaps_it(home, browse, tmp_path):
    import_overlapping_chats(home, tmp_path, turns=4)
    browser = browse()
    browser.fill("#q", "Bread 2")
    browser.expect_words(".memory:first-of-type mark", "Bread 2")
    browser.click("About Bread")
    browser.expect("h1", "About Bread")
    assert [text.split("\n")[-1] for text in browser.texts(TEXTS)] == ["Bread 0", "Bread 1", "Bread 2", "Bread 3"]
    browser.expect_words(".chosen", "Bread 2")


def test_the_file_that_open_gives_leads_to_the_page(home, launch):
    fill(home, "Behind the secret.")
    browser = launch(True)
    with opened(home) as site:
        browser.driver.get(site.server.private_redirect())
        browser.expect(TEXTS, "Behind the secret.")


def test_awkward_text_neither_runs_nor_widens_a_phone(home, browse):
    text = f"{HOSTILE} {'w' * 300}"
    fill(home, text)
    for path in ("system/pad.md", f"notes/{'n' * 100}.md", f"projects/{'p' * 40}-abcdef/system/pad.md"):
        put(home / path, text.replace("script", "style"))
    browser = browse()
    browser.fill("#q", "script")
    browser.expect("#m-e0 mark", "script", "script")
    browser.expect("#m-e0 .text", text)
    with browser.narrowed(340):
        for name in PAGES:
            browser.open(browser.site.base.join(name))
            assert browser.driver.title.endswith("soul")
            browser.run("document.documentElement.style.fontSize = '24px'")
            assert browser.run("return [innerWidth, document.documentElement.scrollWidth <= innerWidth]") == [
                340,
                True,
            ], name


def test_back_brings_no_old_undo_and_a_notice_covers_no_form(home, browse):
    fill(home, "Staging runs Postgres 15.")
    browser = browse()
    browser.click("Correct")
    browser.fill("#text-e0", "Staging runs Postgres 16.")
    browser.click("Save correction")
    browser.expect_words("#notice", "Postgres 16")
    with browser.narrowed(340):
        browser.click("Correct")
        assert browser.run("return getComputedStyle(document.querySelector('#notice')).position") == "static"
    browser.click("Cancel")
    browser.click("Versions")
    browser.expect("h1", "One memory")
    browser.driver.back()
    browser.expect("h1", "Memory")
    browser.expect("#undo")


def test_ticks_outlast_a_search_and_a_page_and_enter_is_harmless(home, browse):
    fill(home, "The staging database runs Postgres 16.", "The staging of the play.", *(f"Note {n}" for n in range(30)))
    browser = browse()
    browser.find("#pick-e31").send_keys(Keys.SPACE, Keys.ENTER)
    assert browser.run("return document.activeElement.id") == "ticked"
    browser.type(Keys.ESCAPE)
    assert browser.run("return document.activeElement.id") == "pick-e31"
    browser.click("Older →")
    browser.expect("#ticked", "1 selected, 1 of them not on this page")
    browser.fill("#q", "which Postgres version does the staging database run")
    browser.expect(TEXTS, "The staging database runs Postgres 16.", "The staging of the play.")
    browser.click("All", "#many")
    assert len(stored(home)) == 32
    browser.click("Forget selected")
    browser.expect_words("#notice", "Forgotten")
    assert {f"e{n}" for n in range(32)} - {entry.id for entry in stored(home)} == {"e0", "e31"}
    assert not browser.find("#many").is_displayed()


def test_taking_rows_out_keeps_ones_place(home, browse):
    write_entries(home / "MEMORY.md", *(Entry(f"r{n}", f"Rule {n}.", datetime.now(), always=True) for n in range(40)))
    browser = browse("about")
    browser.click("Take out", "#m-r39")
    browser.expect_words("#cut", "Rule 39.")
    assert browser.run("return document.activeElement.closest('.memory').id") == "m-r38"
    assert browser.run("return document.querySelector('#cut').getBoundingClientRect().top > innerHeight")
    for key in ("r38", "r37"):
        browser.find(f"#pick-{key}").click()
    browser.click("Take out", "#many")
    browser.expect("#cut .text", "Rule 39.", "Rule 38.", "Rule 37.")


def test_erase_takes_the_ticked_rows_of_the_words_that_it_names(home, browse):
    fill(home, "Ingrid likes tea.", "Ingrid owes me a book.", "Olaf sails.")
    browser = browse("erase")
    browser.fill("#words", "Ingrid")
    browser.click("Find every copy")
    browser.find("#sweep [name=key]").send_keys(Keys.SPACE, Keys.ENTER)
    browser.find("#words").send_keys("x")
    assert not browser.find("#sweep").is_displayed()
    browser.type(Keys.BACKSPACE)
    browser.click("Erase “Ingrid” from the ticked rows")
    browser.expect_words("#notice", "erased for good")
    assert [entry.text for entry in stored(home)] == ["Ingrid likes tea.", "Olaf sails."]


def test_the_agenda_by_keyboard_alone(home, browse):
    write_entries(home / "MEMORY.md", Entry("tax", "File the tax.", datetime.now(), due=date.today()))
    browser = browse("about")

    def press(words):
        for _ in range(30):
            if browser.run("return document.activeElement.innerText") == words:
                return browser.type(Keys.ENTER)
            ActionChains(browser.driver).send_keys(Keys.TAB).perform()
        pytest.fail(f"Tab never reaches {words}.")

    press("Change date")
    browser.until(lambda: browser.run("return document.activeElement.matches('input')"))
    ActionChains(browser.driver).send_keys(Keys.ARROW_UP, Keys.ENTER).perform()
    browser.expect_words("#notice", "File the tax")
    assert stored(home)[0].due != date.today()
    browser.type("u")
    browser.expect("#agenda .chip", "Due Today")
    press("Done")
    browser.expect("#today")
    assert stored(home)[0].done


@pytest.mark.parametrize("scripts", [True, False])
def test_enter_on_a_box_sends_nothing(home, browse, scripts):
    fill(home, "Ingrid likes tea.", "Ingrid owes me a book.")
    browser = browse(scripts=scripts)
    browser.find("#pick-e0").send_keys(Keys.SPACE, Keys.ENTER)
    browser.click("Erase")
    browser.fill("#words", "Ingrid")
    browser.click("Find every copy")
    browser.find("#sweep [name=key]").send_keys(Keys.ENTER)
    # The script sends its requests in order, so this answer comes after any that Enter had caused.
    browser.fill("#words", "book")
    browser.click("Find every copy")
    browser.expect("#sweep mark", "book")
    assert len(stored(home)) == 2
