"""Opens pages in headless Chromium, and notes what they log and ask for."""

import os
import shutil
from contextlib import contextmanager

import pytest

CHROMIUM = os.environ.get("CHROMIUM") or next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH, or in CHROMIUM")

_DRAWN = "() => [...document.querySelectorAll('.picture')].every(p => !p.checkVisibility() || p.querySelector('svg'))"


@contextmanager
def launched():
    """Yield a browser that can reach nothing but loopback."""
    from playwright.sync_api import sync_playwright

    offline = "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=[offline]) as browser,
    ):
        yield browser


@contextmanager
def opened(browser, url, address="results", width=1280):
    """Yield a page. Leaving checks that it logged nothing, and asked for nothing outside its own address."""
    with browser.new_context(viewport={"width": width, "height": 900}) as context:
        context.set_default_timeout(120_000)
        page, logged, requests = context.new_page(), [], []
        page.on("console", lambda message: logged.append(message.text))
        page.on("pageerror", lambda error: logged.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(f"{url}#{address}")
        settled(page)
        yield page
        assert [line for line in logged if "ERR_CONNECTION" not in line] == []
        assert [asked for asked in requests if not asked.startswith((url, "data:", "blob:"))] == []


def settled(page):
    """Wait until the page shows its address, with its charts drawn."""
    page.wait_for_function("() => document.body.dataset.shows === location.hash.slice(1).split(';')[0]")
    page.wait_for_function(_DRAWN)


def follow(page, words):
    """Click the first link with these very words."""
    page.get_by_role("link", name=words, exact=True).first.click()
    settled(page)


def open_first(page, tab):
    """Open the first item of a list."""
    follow(page, tab)
    page.locator("td a").first.click()
    settled(page)
