"""The system's Chromium, driven by Playwright."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

from trainingclusters.sandbox.processes import LOOPBACK

NO_BROWSER = "There is no chromium on PATH. On Debian, run: apt-get install chromium"


def chromium_path() -> str | None:
    return shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def chromium() -> Iterator[Browser]:
    """A browser that can reach nothing but loopback."""
    if not (path := chromium_path()):
        raise RuntimeError(NO_BROWSER)
    flags = [
        "--no-proxy-server",
        f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LOOPBACK}",
        "--disable-gpu",
    ]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=flags) as browser,
    ):
        yield browser
