"""The pages in Chromium. `evaluate` works although the pages' own scripts are turned off."""

import shutil

import pytest
from site_data import HOSTILE, fill_with_hostile_text

pytestmark = pytest.mark.browser

# The least WCAG contrast of any text against the nearest background behind it.
LEAST_CONTRAST = """() => {
  const channels = colour => colour.match(/[\\d.]+/g).map(Number);
  const luminance = colour => [0.2126, 0.7152, 0.0722].reduce((sum, weight, i) => {
    const share = channels(colour)[i] / 255;
    return sum + weight * (share <= 0.04045 ? share / 12.92 : ((share + 0.055) / 1.055) ** 2.4);
  }, 0.05);
  const behind = element => {
    const colour = getComputedStyle(element).backgroundColor;
    return channels(colour)[3] === 0 ? behind(element.parentElement) : colour;
  };
  const hasText = element => [...element.childNodes].some(node => node.data?.trim());
  return Math.min(...[...document.body.querySelectorAll('*')].filter(hasText).map(element => {
    const ratio = luminance(getComputedStyle(element).color) / luminance(behind(element));
    return Math.max(ratio, 1 / ratio);
  }));
}"""
# Whatever is cut off, or pushes the page sideways.
TOO_WIDE = """() => [document.documentElement, ...document.querySelectorAll('.panel')]
  .filter(element => element.scrollWidth > element.clientWidth).map(element => element.id)"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium")
    assert program, "the browser tests need chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def open_tab(browser, site):
    contexts, faults = [], []

    def open_one(java_script_enabled=False, **options):
        contexts.append(
            browser.new_context(
                base_url=site.url, java_script_enabled=java_script_enabled, **options
            )
        )
        tab = contexts[-1].new_page()
        tab.on("console", lambda message: faults.append(message.text))
        tab.on("dialog", lambda dialog: (faults.append("a script ran"), dialog.dismiss()))
        tab.on("request", lambda sent: sent.url.startswith(site.url) or faults.append(sent.url))
        return tab

    yield open_one
    for context in contexts:
        context.close()
    assert faults == []


def tour(site):
    fast, slow, ours = map(site.run_id, ("fast", "slow", "warpmark"))
    return [
        *("/", "/search?q=softmax", "/search?q=softmax+rows=100", "/operations", "/records"),
        *("/runs", "/about", "/operations/softmax-w512", "/implementations/kernelbot-sum-2"),
        *(
            "/projects/warpmark",
            f"/runs/{ours}",
            "/runs/66fc69b5",
            f"/compare?run={fast}&run={slow}",
        ),
    ]


def tab_to(tab, selector):
    for _ in range(60):
        tab.keyboard.press("Tab")
        if tab.evaluate("selector => document.activeElement.matches(selector)", selector):
            assert tab.evaluate("getComputedStyle(document.activeElement).outlineStyle") != "none"
            return
    pytest.fail(f"the keyboard does not reach {selector}")


def test_from_a_search_to_a_comparison_by_keyboard(open_tab):
    tab = open_tab()
    tab.goto("/")
    tab_to(tab, "main input")
    tab.keyboard.type("softmax rows=256")
    tab.keyboard.press("Enter")
    tab.wait_for_url("**/search?*")
    for name in ("fast", "slow"):
        tab_to(tab, f"[aria-label='Compare {name}']")
        tab.keyboard.press("Space")
    tab_to(tab, "#exact button")
    tab.keyboard.press("Enter")
    tab.wait_for_url("**/compare?*")
    assert tab.locator(".large").all_inner_texts() == ["8.00 µs", "32.0 µs"]


def test_the_pickers_and_a_charts_points_lead_on(open_tab):
    tab = open_tab()
    tab.goto("/operations/softmax-w512")
    tab.get_by_label("Machine and protocol").select_option(index=1)
    tab.get_by_role("button", name="Show").click()
    assert "hopper on NVIDIA H100" in tab.locator(".lead").inner_text()
    tab.get_by_label("Workload").select_option(index=2)
    tab.get_by_role("button", name="Show").click()
    assert "32.0 µs" in tab.locator(".lead").inner_text()
    tab.locator("#sweep circle").first.click()
    assert tab.locator("#result").inner_text() == "8.00 µs"


def test_a_note_and_a_report_are_filed_through_the_forms(open_tab, site):
    tab, token = open_tab(), site.token("root", "--maintainer")
    tab.goto(f"/runs/{site.run_id('fast')}")
    assert not tab.locator("#report-filed").is_visible()
    for form, field in (("#add-note", "body"), ("#report", "detail")):
        tab.locator(f"{form} summary").click()
        tab.locator(f"{form} [name={field}]").fill(HOSTILE)
        tab.locator(f"{form} [name=token]").fill(token)
        tab.locator(f"{form} button").click()
    assert tab.locator("#notes article p").inner_text() == HOSTILE
    assert tab.locator("#report-filed").is_visible()
    assert [report["detail"] for report in site.api("/reports", token=token)["reports"]] == [
        HOSTILE
    ]


def test_hostile_text_runs_nothing(open_tab, site, space):
    fill_with_hostile_text(space)
    tab = open_tab(java_script_enabled=True)
    for path in ("/", "/operations/hostile", "/implementations/kernelbot-sum-4", "/records"):
        tab.goto(path)
        assert HOSTILE in tab.locator("main").inner_text()
        assert tab.locator("main img").count() == 0


@pytest.mark.parametrize("width", [320, 390, 800])
def test_pages_fit_a_narrow_screen(open_tab, site, width):
    tab = open_tab(viewport={"width": width, "height": 800})
    for path in tour(site):
        tab.goto(path)
        tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert tab.evaluate(TOO_WIDE) == [], path


@pytest.mark.parametrize(("scheme", "is_dark"), [("light", False), ("dark", True)])
def test_text_is_legible_and_controls_are_named(open_tab, site, scheme, is_dark):
    tab = open_tab(color_scheme=scheme)
    for path in tour(site):
        tab.goto(path)
        background = tab.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (int(background[4:].split(",")[0]) < 128) == is_dark
        assert tab.evaluate(LEAST_CONTRAST) >= 4.5, path
        unnamed = (
            ":is(input, select, textarea, .chart > svg):not([aria-label], label *, [type=hidden])"
        )
        assert tab.locator(unnamed).count() == 0, path
