"""Opens a page in headless Chromium, and notes what it logs and asks for."""

import os
import shutil
from contextlib import contextmanager

import pytest

CHROMIUM = os.environ.get("CHROMIUM") or next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH, or in CHROMIUM")


@contextmanager
def opened(path, width=1280):
    """Yield the page once its charts are drawn. Leaving checks that it logged no error and fetched nothing."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        page, errors, requests = browser.new_page(viewport={"width": width, "height": 900}), [], []
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri(), timeout=120_000)
        assert errors == []
        page.wait_for_selector("body[data-drawn]", timeout=120_000)
        yield page
        assert (errors, requests) == ([], [path.as_uri()])
        browser.close()
