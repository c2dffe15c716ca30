"""Headless Chromium and Firefox, driven as a person would use them."""

import contextlib
import os
import shutil
import sys

import pytest
from selenium import webdriver
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from support.harness import PATIENCE

# The names that each browser and its driver may have on PATH.
BROWSERS = {
    "chromium": (("chromium", "google-chrome", "chromium-browser"), "chromedriver"),
    "firefox": (("firefox-esr", "firefox"), "geckodriver"),
}
_DESKTOP = {"width": 1100, "height": 900}
_NOTE_FAULTS = """
window.faults ??= [];
addEventListener("error", (event) => faults.push(event.message));
addEventListener("securitypolicyviolation", (event) => faults.push(event.violatedDirective));
addEventListener("unhandledrejection", (event) => faults.push(String(event.reason)));
"""
_FAULTS = """
const outside = performance.getEntriesByType("resource").filter((request) => !request.name.startsWith(arguments[0]));
return [...(window.faults ?? []), ...outside.map((request) => request.name)];
"""


@contextlib.contextmanager
def started(name, scripts=True):
    """Skips the test if the browser or its driver is missing. Naming both keeps Selenium from downloading any."""
    programs, driver_name = BROWSERS[name]
    program = next(filter(None, map(shutil.which, programs)), None)
    if not program or not (driver_path := shutil.which(driver_name)):
        assert not (name == "chromium" and os.environ.get("CI") and sys.platform == "linux"), "CI must have Chromium."
        pytest.skip(f"needs {name} and {driver_name} on PATH")
    with (_chromium if name == "chromium" else _firefox)(program, driver_path, scripts) as driver:
        yield Browser(driver)


def _chromium(program, driver_path, scripts):
    options = webdriver.ChromeOptions()
    options.binary_location, options.enable_bidi = program, True
    # Chromium's sandbox does not start as root, which is how containers run tests.
    for argument in ("--headless", "--no-sandbox", "--disable-dev-shm-usage"):
        options.add_argument(argument)
    options.add_experimental_option(
        "prefs", {"profile.managed_default_content_settings.javascript": 1 if scripts else 2}
    )
    return webdriver.Chrome(options, webdriver.ChromeService(driver_path))


def _firefox(program, driver_path, scripts):
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = program, True
    options.add_argument("--headless")
    options.set_preference("javascript.enabled", scripts)
    return webdriver.Firefox(options, webdriver.FirefoxService(driver_path))


class Browser:
    """Each look waits for what it is asked for, so a test needs no pauses."""

    def __init__(self, driver):
        self.driver = driver
        driver.set_window_size(**_DESKTOP)

    def open(self, address):
        self.driver.get(str(address))
        self.run(_NOTE_FAULTS)

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    @contextlib.contextmanager
    def checked(self, link):
        """Fails at its end if the page had a script error, or made a request to anywhere but `link`."""
        try:
            yield
            assert self.until(lambda: [self.run(_FAULTS, link)]) == [[]]
        finally:
            self.until(lambda: [self.driver.get("about:blank")])

    @contextlib.contextmanager
    def narrowed(self, width, height=700):
        """Make the page as narrow as a phone, which a window cannot be."""
        contexts, tab = self.driver.browsing_context, self.driver.current_window_handle
        contexts.set_viewport(context=tab, viewport={"width": width, "height": height})
        try:
            yield
        finally:
            contexts.set_viewport(context=tab, viewport=_DESKTOP)

    def until(self, check, describe=str):
        # An element may be missing or gone, or the page may be in the middle of loading another.
        ignored = (WebDriverException,)
        try:
            return WebDriverWait(self.driver, PATIENCE / 4, 0.1, ignored).until(lambda _: check())
        except Exception as error:
            raise AssertionError(f"Waited in vain. {describe()}") from error

    def find(self, selector):
        return self.until(lambda: self.driver.find_element(By.CSS_SELECTOR, selector), lambda: selector)

    def texts(self, selector):
        return [element.text for element in self.driver.find_elements(By.CSS_SELECTOR, selector)]

    def expect(self, selector, *texts):
        """Wait until the elements have exactly these texts."""
        self.until(lambda: self.texts(selector) == list(texts), lambda: f"{selector} has {self.texts(selector)}")

    def expect_words(self, selector, words):
        self.until(lambda: words in "".join(self.texts(selector)), lambda: f"{selector} has {self.texts(selector)}")

    def value(self, selector):
        return self.find(selector).get_property("value")

    def click(self, words, within="body"):
        """Click the first visible link, button or summary that reads `words`."""

        def try_to_click():
            area = self.driver.find_element(By.CSS_SELECTOR, within)
            path = f'.//*[self::a or self::button or self::summary][contains(., "{words}")]'
            control = next((found for found in area.find_elements(By.XPATH, path) if found.text == words), None)
            if control:
                self.run("arguments[0].scrollIntoView({block: 'center'})", control)
                control.click()
            return control

        self.until(try_to_click, lambda: f"Nothing reads {words}.")

    def type(self, *keys):
        """Type into whatever has the focus."""
        self.driver.switch_to.active_element.send_keys(*keys)

    def fill(self, selector, text):
        field = self.find(selector)
        field.clear()
        field.send_keys(text)

    def would_ask_before_leaving(self):
        return self.run("return !dispatchEvent(new Event('beforeunload', {cancelable: true}))")
