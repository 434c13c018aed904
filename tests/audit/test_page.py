"""The page in Chromium: verdicts by mouse, touch and keyboard, their persistence, and the download."""

import pytest

from edgeheads.evaluation.crossings import LineCrossing, read_crossings
from tests.support.scenes import requires_programs
from tests.support.servers import find_program

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
pytestmark = requires_programs("chromium")

LINE_NAME = '=</script><b>"door", 1'


@pytest.fixture
def page():
    """Yield a phone-sized page, and fail if it raises an error or makes a request."""
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=find_program("chromium"))
        page = browser.new_page(viewport={"width": 375, "height": 760}, has_touch=True)
        errors, urls = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: urls.append(request.url))
        yield page
        browser.close()
    assert errors == []
    assert [url for url in urls if not url.endswith("/audit.html") and not url.startswith(("data:", "blob:"))] == []


def assert_totals(page, *expected):
    expect(page.locator("#totals dd")).to_have_text(list(expected))


def download_crossings(page, button_name):
    with page.expect_download() as download:
        page.get_by_role("button", name=button_name).click()
    assert download.value.suggested_filename == "crossings.csv"
    assert ',"=' not in download.value.path().read_text()
    return read_crossings(download.value.path())


def test_verdicts_update_the_scores_survive_a_reload_and_are_saved(run_audit, page):
    result = run_audit(names=[LINE_NAME])
    page.goto(result.page_path.as_uri())
    expect(page.locator("h3")).to_have_text(LINE_NAME)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert_totals(page, "0/2", "–", "–")

    page.get_by_role("button", name="✓ Right").first.tap()
    page.get_by_role("button", name="Save crossings.csv").click()
    assert download_crossings(page, "Save without them") == result.crossings[:1]
    page.locator(".thumbnail").first.press("ArrowRight")
    page.keyboard.press("w")
    assert_totals(page, "2/2", "50%", "100%")

    strip = page.locator(".strip")
    strip.click(position={"x": strip.bounding_box()["width"] * 0.35, "y": 20})
    page.get_by_role("button", name="Add missed “in”").click()
    for key in ("ArrowLeft", "Enter", "ArrowLeft"):
        page.keyboard.press(key)
    page.get_by_role("button", name="Add missed “out”").press("Enter")
    page.reload()
    assert_totals(page, "2/2", "50%", "33.3%")
    expect(page.locator(".marker")).to_have_text(["✓ in", "+ out", "✕ out", "+ in"])
    missed = [(pytest.approx(time, abs=0.05), LINE_NAME, direction) for time, direction in ((3.1, "out"), (3.5, "in"))]
    assert download_crossings(page, "Save crossings.csv") == [result.crossings[0], *missed]

    page.get_by_role("button", name="Remove").first.click()
    assert_totals(page, "2/2", "50%", "50%")

    # A run with other results does not inherit these verdicts, and saving it loses none of its truth.
    truth = [LineCrossing(0.5, LINE_NAME, "in"), LineCrossing(1, "gate", "in")]
    run_audit(names=[LINE_NAME], truth=truth)
    page.reload()
    assert_totals(page, "2/2", "50%", "100%")
    page.get_by_role("combobox").select_option("errors")
    expect(page.locator(".card")).to_contain_text("Not in truth")
    assert download_crossings(page, "Save crossings.csv") == truth
