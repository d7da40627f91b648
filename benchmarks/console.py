"""The console in Chromium: how soon a page and a change appear, and what open tabs cost."""

import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page

from benchmarks.plugin import CLUSTER_NAME, mirror_cluster, mirror_fleet
from benchmarks.stage import NAMESPACE, Row, Stage, against, cpu_seconds, memory_mib, new_stage
from tests.support.browser import chromium
from trainingclusters.api.kinds import CLUSTER
from trainingclusters.model.base import GROUP
from trainingclusters.sandbox.console import ConsoleProcess
from trainingclusters.sandbox.operator import confined_env

APPEAR_TARGET, CHANGE_TARGET = 2, 5
LOADS, CHANGES, TABS_SECONDS = 5, 10, 30
_PAINTED = """async ([selector, least]) => {
  const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const deadline = Date.now() + 120000;
  while (document.querySelectorAll(selector).length < least) {
    if (Date.now() > deadline) throw new Error(`The page never had ${least} of ${selector}.`);
    await new Promise((done) => setTimeout(done, 50));
  }
  await frame();
}"""
_SHOWN = """(text) => new Promise((done, fail) => {
  document.addEventListener("refreshed", function look() {
    if (!document.body.textContent.includes(text)) return;
    document.removeEventListener("refreshed", look);
    done();
  });
  setTimeout(() => fail(new Error(`The page never showed ${text}.`)), 60000);
})"""


@contextmanager
def _console(stage: Stage) -> Iterator[tuple[ConsoleProcess, Page]]:
    with chromium() as browser:
        page = browser.new_context(viewport={"width": 1920, "height": 1080}).new_page()
        with ConsoleProcess(env=confined_env(stage.plane, stage.sim), directory=stage.directory) as console:
            yield console, page


def _appear(page: Page, url: str, selector: str, number: int) -> tuple[float, float]:
    """The seconds from asking for a page until the first of some element is painted, and until all are."""
    began, times = time.monotonic(), []
    page.goto(url)
    for least in (1, number):
        page.evaluate(_PAINTED, [selector, least])
        times.append(time.monotonic() - began)
    return times[0], times[1]


def _loads(
    what: str, console: ConsoleProcess, page: Page, path: str, selector: str, number: int
) -> Iterator[Row]:
    url, times = console.url + path, []
    first, whole = _appear(page, url, selector, number)
    yield f"{what}, opened as `ui` starts: until some and until all show, s", f"{first:.1f}; {whole:.1f}"
    for _ in range(LOADS):
        page.goto("about:blank")
        time.sleep(2)  # By then nothing that was computed for the last load is reused.
        times.append(_appear(page, url, selector, number)[1])
    median = against(statistics.median(times), APPEAR_TARGET)
    yield (
        f"Until all show, in a running console: median of {LOADS}; slowest, s",
        f"{median}; {max(times):.1f}",
    )


def _changes(stage: Stage, page: Page, name: str) -> Row:
    """Fails a node in a stored status again and again, at different phases of the page's refresh."""
    path, lags = CLUSTER.path(NAMESPACE, name), []
    status = stage.client.get(path).json()["status"]
    node = next(each for each in status["nodesStatus"] if each["role"] == "Compute")
    for number in range(CHANGES):
        time.sleep(number * 0.3)
        node |= {"state": "Error", "health": "Unhealthy", "detail": f"change-{number}"}
        status["nodeCounts"]["unhealthy"] = 1
        stage.send_all("PATCH", [(f"{path}/status", {"status": status})])
        began = time.monotonic()
        page.evaluate(_SHOWN, f"change-{number}")
        lags.append(time.monotonic() - began)
    return f"From a stored status to that page, slowest of {CHANGES}, s", against(max(lags), CHANGE_TARGET)


def _open_tabs(stage: Stage, console: ConsoleProcess, page: Page) -> tuple[float, float]:
    """The API server's count of requests for our kinds, and the console's share of a core in percent."""

    def counters() -> tuple[float, float]:
        return stage.requests(lambda labels: labels["group"] == GROUP), cpu_seconds(console)

    requests, cpu = counters()
    page.wait_for_timeout(TABS_SECONDS * 1000)
    after = counters()
    return after[0] - requests, 100 * (after[1] - cpu) / TABS_SECONDS


def fleet() -> Iterator[Row]:
    with new_stage() as stage:
        mirror_fleet(stage, 1000)
        with _console(stage) as (console, page):
            yield from _loads("The fleet of 1,000 clusters", console, page, "", "tbody tr", 1000)
            yield _changes(stage, page, stage.objects(CLUSTER)[0]["metadata"]["name"])
            one = _open_tabs(stage, console, page)
            for _ in range(9):
                page.context.new_page().goto(console.url, timeout=120_000)
            ten = _open_tabs(stage, console, page)
            yield (
                f"Requests to the API server in {TABS_SECONDS} s: one tab; ten",
                f"{one[0]:.0f}; {ten[0]:.0f}",
            )
            yield "The console's CPU meanwhile, % of a core", f"{one[1]:.0f}; {ten[1]:.0f}"
            yield "Its peak memory, MiB", f"{memory_mib(console):.0f}"


def topology() -> Iterator[Row]:
    with new_stage() as stage:
        mirror_cluster(stage, 10_000, objects=True)
        with _console(stage) as (console, page):
            path = f"clusters/{NAMESPACE}/{CLUSTER_NAME}/topology"
            yield from _loads("The topology of 10,000 nodes", console, page, path, "#map a", 10_000)
            yield _changes(stage, page, CLUSTER_NAME)
            yield "The console's peak memory, MiB", f"{memory_mib(console):.0f}"


CASES = {"console fleet": fleet, "console topology": topology}
