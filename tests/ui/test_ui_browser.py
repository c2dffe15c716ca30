"""The page's main paths in headless Chromium."""

import contextlib
import os
import shutil
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from support.harness import put
from support.page import HOSTILE, PAGES, fill, opened, stored

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "google-chrome", "chromium-browser"))), None)
REQUIRED = os.environ.get("CI") and sys.platform == "linux"
pytestmark = pytest.mark.skipif(not CHROMIUM and not REQUIRED, reason="needs Chromium on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture
def browse(home):
    """Opens the link. A script error, a breach of the policy or a request outside the link fails the test."""
    assert CHROMIUM, "Install Chromium: CI on Linux must run these tests."
    faults = []
    # Playwright's event loop must end with the test, or no later test could start one.
    with contextlib.ExitStack() as stack:

        def start(**options):
            link = stack.enter_context(opened(home)).link
            browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=CHROMIUM)
            stack.callback(browser.close)
            page = browser.new_page(**options)
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
            page.on("request", lambda request: request.url.startswith(link) or faults.append(request.url))
            page.goto(link)
            return page

        yield start
    assert not faults


def press(where, name):
    where.get_by_role("button", name=name, exact=True).click()


def test_memory_changes_in_place_and_by_keyboard(home, browse):
    fill(home, "Staging runs Postgres 15.", "Deploys go out on Tuesday.")
    page = browse()
    texts = page.locator(".memory .text")
    page.evaluate("window.samePage = true")

    page.keyboard.press("n")
    page.keyboard.type("Water the ferns.\nWeekly.")
    page.keyboard.press("Control+Enter")
    expect(texts).to_have_count(3)
    assert stored(home)[-1].text == "Water the ferns.\nWeekly."

    page.keyboard.press("/")
    page.keyboard.type("postg")
    expect(page.locator("mark")).to_have_text(["Postgres"])
    expect(page.get_by_role("searchbox")).to_be_focused()

    page.get_by_text("Correct", exact=True).click()
    page.get_by_label("Corrected text").fill("Staging runs Postgres 16.")
    press(page, "Save correction")
    expect(texts).to_have_text(["Staging runs Postgres 16."])
    page.keyboard.press("u")
    expect(texts).to_have_text(["Staging runs Postgres 15."])

    page.keyboard.press("n")
    page.keyboard.type("half a thought")
    press(page, "Forget")
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    press(page, "Undo")
    expect(texts).to_have_text(["Staging runs Postgres 15."])
    expect(page.locator("#new")).to_have_value("half a thought")

    page.locator("#new-tags").fill("x" * 200)
    press(page, "Remember")
    expect(page.locator("#notice")).to_contain_text("the limit is 100")
    expect(page.locator("#new")).to_have_value("half a thought")
    assert page.evaluate("window.samePage")


@pytest.mark.parametrize("scripts", [True, False])
def test_forms_and_a_conflict(home, browse, scripts):
    put(home / "system/pad.md", "\nfirst\n")
    page = browse(java_script_enabled=scripts)
    page.get_by_text("Add", exact=True).click()
    page.locator("#new").fill("A plain form.")
    press(page, "Remember")
    press(page, "Forget")
    expect(page.get_by_text("No memories yet")).to_be_visible()
    press(page, "Undo")
    expect(page.locator(".memory .text")).to_have_text(["A plain form."])

    page.get_by_role("link", name="Context").click()
    page.get_by_role("link", name="Edit Pad").click()
    expect(page.locator("#editor")).to_have_value("\nfirst\n")
    page.locator("#editor").fill("mine\nin two lines\n")
    put(home / "system/pad.md", "theirs\n")
    press(page, "Save")
    expect(page.locator("#theirs")).to_have_text("theirs")
    press(page, "Save mine over it")
    expect(page.locator("#notice")).to_contain_text("Saved")
    assert (home / "system/pad.md").read_bytes() == b"mine\nin two lines\n"

    page.get_by_role("link", name="History").click()
    press(page, "Restore")
    expect(page.locator("#notice")).to_contain_text("Restored")
    assert (home / "system/pad.md").read_bytes() == b"theirs\n"


def test_awkward_text_neither_runs_nor_widens_a_phone(home, browse):
    text = f"{HOSTILE} {'w' * 300}"
    fill(home, text)
    for path in ("system/pad.md", "journal/2025-01-01.md"):
        put(home / path, text)
    page = browse(viewport={"width": 340, "height": 700}, color_scheme="dark")
    page.get_by_role("searchbox").fill("script")
    expect(page.locator("#m-e0 mark")).to_have_count(2)
    expect(page.locator("#m-e0 .text")).to_have_text(text)
    base = page.url.rpartition("/")[0]
    for name in PAGES:
        page.goto(f"{base}/{name}")
        assert page.title().endswith("soul")
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, name
