"""The console in Chromium, on a real control plane."""

import re
import signal
import subprocess
import sys
import time
from urllib.parse import quote_plus

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.cli.samples import at, condition, node
from tests.e2e.cli.plugin import Plugin
from tests.e2e.console.fleet import MARKUP, NODES, REASON, put, put_fleet
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.slurm.cluster import Slurm

# Counts the elements that are drawn in any green. A canvas turns each notation of a colour into numbers.
GREEN = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const isGreen = (colour) => {
    canvas.reset();
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    const [red, green, blue] = canvas.getImageData(0, 0, 1, 1).data;
    return green > red + 8 && green > blue + 4;
  };
  return [...document.querySelectorAll("main *")].filter((each) => {
    const style = getComputedStyle(each);
    const colours = [style.color, style.fill, style.backgroundColor, style.borderLeftColor];
    return each.checkVisibility() && colours.some(isGreen);
  }).length;
}"""


def visit(page, url):
    page.goto(url)
    page.wait_for_selector("body:not([data-loading])")


def save_report(site, directory, *flags):
    command = [sys.executable, "-m", "trainingclusters", "report", "-o", "html", *flags]
    with (file := directory / "report.html").open("wb") as stream:
        subprocess.run(command, env=Plugin(site, directory).env, stdout=stream, check=True)
    return file.as_uri()


def assert_usable(page):
    """Checks the page with axe, wide and light and then narrow and dark. It must not scroll sideways."""
    for width, scheme in ((1440, "light"), (360, "dark")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        results = Axe().run(page)
        assert not results.violations_count, f"{page.url} at {width}: {results.generate_report()}"
        assert page.evaluate("document.documentElement.scrollWidth") <= width, page.url


def test_every_page_is_accessible_and_shows_markup_as_text(page, own_site, start_console, tmp_path):
    put_fleet(own_site)
    own_site.plane.apply(manifests.pod("pretrain", "down", "llm", namespace=own_site.namespace))
    url, llm = start_console(own_site, "--price=B200=5").url, f"clusters/{own_site.namespace}/llm"
    for path, texts in {
        "": [REASON[:50], "Not ready", "Stale", "304 / 336"],
        llm: [REASON, "pod/pretrain", "gcloud compute ssh login-1", "/scratch", "Partitions", "History"],
        f"{llm}/topology": [REASON],
        f"{llm}/topology?by=gpu": ["80-100%"],
        f"{llm}/topology?by=maintenance&view=table": [f"Block {MARKUP}", "maintenance in "],
        f"nodes?q={quote_plus(MARKUP)}": [REASON],
        f"{llm}/node?name={quote_plus(MARKUP)}": [REASON, "Recovered"],
        f"{llm}/node?name={quote_plus(REASON)}": [f"no node {REASON}"],
        "outages": [REASON, "99.42%", "Hosts that were down more than once"],
        f"incidents/{own_site.namespace}/second": [REASON, "Open"],
    }.items():
        visit(page, url + path)
        for text in texts:
            expect(page.locator("main")).to_contain_text(text)
        assert page.locator("img, .injected").count() == 0, path
        assert_usable(page)

    visit(page, f"{url}{llm}/topology")
    page.locator("#map .unhealthy").click()
    expect(page.get_by_role("heading", level=2)).to_have_text(MARKUP)


def test_usage_charts_have_a_choice_of_time_span(page, own_site, start_console, tmp_path):
    own_site.sim.add_cluster("Vertex", "llm", nodes=1)
    own_site.apply(manifests.source("s", "Vertex", namespace=own_site.namespace))
    put(own_site, "llm")
    key = Plugin(own_site, tmp_path).file("key.json", own_site.sim.access.google_key())
    visit(page, f"{start_console(own_site, '--key-file', key).url}clusters/{own_site.namespace}/llm")
    assert own_site.sim.traffic.count() == 0  # The user's own credentials are used only on request.
    page.get_by_role("link", name="Usage").click()
    expect(page.get_by_role("img", name="GPU over 1h", exact=True)).to_be_visible()
    page.get_by_role("link", name="7d").click()
    expect(page.get_by_role("img", name="GPU over 7d", exact=True)).to_be_visible()
    assert_usable(page)


def test_the_report_is_one_file_that_prints(page, own_site, tmp_path):
    put_fleet(own_site)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url := save_report(own_site, tmp_path, "--price=B200=5", f"--until={at()}"))
    assert requests == [url]
    assert page.locator("script, img, [href], [src], .injected").count() == 0
    for text in (
        "99.42% available",
        "96.00 hours lost, at a cost of 480.00",
        "Drained",
        REASON,
        "The provider's API is polled",
    ):
        expect(page.locator("main")).to_contain_text(text)
    timeline = page.get_by_role("row", name="llm").locator(".timeline")
    assert [timeline.locator(each).count() > 0 for each in (".unobserved", ".delivered", ".lacking")] == [
        True
    ] * 3
    assert_usable(page)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})  # A4, less its margins.
    assert page.evaluate("document.documentElement.scrollWidth") <= 688
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_the_keyboard_reaches_a_node_through_search_and_the_map(page, own_site, start_console):
    put_fleet(own_site)
    visit(page, start_console(own_site).url)
    page.keyboard.press("/")
    page.keyboard.type("llm")
    expect(page.locator("tbody tr")).to_have_count(1)
    assert page.url.endswith("/?q=llm")
    expect(page.get_by_role("searchbox")).to_be_focused()

    def tab_to(selector):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab does not reach {selector}")

    tab_to("a.count")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    tab_to("#map a")
    for key, name in [
        ("End", "gpu-23"),
        ("ArrowUp", "gpu-19"),
        ("ArrowLeft", "gpu-18"),
        ("ArrowDown", "gpu-22"),
    ]:
        page.keyboard.press(key)
        expect(page.locator("html")).to_have_attribute("data-cell", f"{name}: healthy")
    assert page.locator('#map a[tabindex="0"]').count() == 1
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=2)).to_have_text("gpu-22")


def test_a_refresh_keeps_the_scroll_position_the_focus_and_what_was_opened(page, own_site, start_console):
    put(own_site, "llm")
    llm = f"{start_console(own_site).url}clusters/{own_site.namespace}/llm"
    visit(page, llm)
    page.get_by_text("2 earlier changes").click()
    top = page.locator("summary").bounding_box()["y"]
    assert page.evaluate("scrollY") > 0
    put(own_site, "llm", conditions=[condition("Ready", "False", "Error"), condition("Synced")])
    expect(page.locator("#verdict")).to_contain_text("Not ready: Error")
    expect(page.locator("details")).to_have_attribute("open", "")
    expect(page.locator("summary")).to_be_focused()
    assert page.locator("summary").bounding_box()["y"] == pytest.approx(top, abs=2)

    # The row with the focus moves to the top, and another goes away.
    visit(page, f"{llm}/nodes")
    page.get_by_role("link", name="gpu-20").focus()
    put(own_site, "llm", nodesStatus=[*NODES[1:17], node(20, health="Unhealthy")])
    names = ["gpu-20", "gpu-5", "gpu-4", *(f"gpu-{n}" for n in range(6, 20))]
    expect(page.locator("tbody th")).to_have_text(names)
    expect(page.get_by_role("link", name="gpu-20")).to_be_focused()


def test_nothing_stale_is_green(page, lone_site, start_console):
    """Whether the status has expired, the API server has gone, or the console itself hangs or has gone."""
    put_fleet(lone_site)
    console, context = start_console(lone_site), page.context
    visit(page, f"{console.url}clusters/default/old/topology")
    expect(page.locator("main")).to_contain_text("no operator is updating it")
    assert page.evaluate(GREEN) == 0
    assert page.title().startswith("Stale")
    visit(page, f"{console.url}nodes?q=old")
    assert page.evaluate(GREEN) == 0

    tabs = [page, *(context.new_page() for _ in range(3))]
    for tab, path in zip(
        tabs, ("", "clusters/default/llm", "clusters/default/llm/topology", "outages"), strict=True
    ):
        visit(tab, console.url + path)

    def assert_all(stale):
        for tab in tabs:
            banner = expect(tab.get_by_role("alert"))
            if stale:
                banner.to_contain_text(stale, use_inner_text=True)
            else:
                banner.to_have_text("", use_inner_text=True)
            expect(tab.locator("main")).to_contain_text("llm")
            assert (tab.evaluate(GREEN) == 0) == tab.title().startswith("Stale") == bool(stale), tab.url

    assert_all(stale=None)
    lone_site.plane.stop_apiserver()
    assert_all(stale="Cannot reach the API server")
    assert_usable(page)
    for file in ("report.html", "report.csv", "incidents.csv"):  # A file cannot be marked as stale.
        reply = context.request.get(f"{console.url}outages/{file}")
        assert (reply.status, "Cannot reach the API server" in reply.text()) == (503, True)
    visit(refused := context.new_page(), f"{console.url}outages/report.csv?since=7d")
    lone_site.plane.start_apiserver()
    assert_all(stale=None)
    expect(refused).to_have_url(f"{console.url}outages?since=7d")
    refused.close()

    console.signal(signal.SIGSTOP)
    context.clock.install()
    context.clock.set_system_time(time.time() + 11)
    assert_all(stale="The console does not answer")
    console.signal(signal.SIGCONT)
    assert_all(stale=None)
    console.stop(grace=0)
    assert_all(stale="The console does not answer")


def test_a_drain_of_a_real_slurm_leads_from_its_cell_to_its_incident_and_the_report(
    page, needs_slurm, own_site, start_console, tmp_path
):
    with Slurm() as slurm:
        own_site.start(f"--allow-endpoint={own_site.namespace}={slurm.url}", wait=False)
        own_site.secret("lab", {"token": slurm.token()})
        own_site.source("lab", "Slurm", endpoint=slurm.url, secretRef={"name": "lab"})
        direct = start_console(own_site, "--slurm", slurm.program("scontrol"), "--interval=1s", **slurm.env)
        visit(page, f"{start_console(own_site).url}clusters/{own_site.namespace}/lab/topology")
        visit(other := page.context.new_page(), f"{direct.url}clusters/default/lab/topology")
        for tab in (page, other):
            expect(tab.get_by_role("link", name="h100-2: healthy")).to_be_visible()
            tab.evaluate("window.neverReloaded = true")

        slurm.run("scontrol update nodename=h100-2 state=drain reason='<b>ECC</b> errors'")
        for tab in (page, other):
            cell = tab.get_by_role("link", name="h100-2: unhealthy")
            expect(cell.locator("text")).to_have_text("X")
            assert tab.evaluate("window.neverReloaded")
            cell.click()
            expect(tab.locator("#verdict")).to_contain_text("<b>ECC</b> errors")

        page.locator("#incidents").get_by_role("link", name=re.compile(r"^\d{4}-")).click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Drained: h100-2")
        page.get_by_role("link", name="Outages of lab").click()
        page.get_by_role("link", name="This month").click()
        expect(page.locator("#causes")).to_contain_text("Drained")
        with page.expect_download() as download:
            page.get_by_role("link", name="Report").click()
        download.value.save_as(file := tmp_path / "saved.html")
        page.goto(file.as_uri())
        expect(page.locator("#causes")).to_contain_text("Drained")
