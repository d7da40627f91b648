import os
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.e2e.cli.plugin import Plugin
from tests.e2e.site import TIMEOUT
from tests.support.browser import NO_BROWSER, chromium, chromium_path
from trainingclusters.sandbox.console import ConsoleProcess

expect.set_options(timeout=TIMEOUT * 1000)


@pytest.fixture(scope="module")
def browser():
    """Without Chromium the test is skipped, or fails if REQUIRE_BROWSER is set.

    Playwright runs an event loop in this thread, so it must end before another module's tests begin.
    """
    if not chromium_path():
        (pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip)(NO_BROWSER)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A tab. The test fails if a script does, or if the content security policy refuses anything."""
    errors = []
    with browser.new_context() as context:
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
        yield context.new_page()
    assert not errors


@pytest.fixture
def start_console(tmp_path):
    """Starts a console for a site's namespace, with more flags and variables."""
    started = []
    with ExitStack() as stack:

        def start(site, *flags, **env):
            env = Plugin(site, tmp_path).env | env
            started.append(stack.enter_context(ConsoleProcess(*map(str, flags), env=env, directory=tmp_path)))
            return started[-1]

        yield start
    assert not [each.tail() for each in started if "Traceback" in each.log.read_text()]
