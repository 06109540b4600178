import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from icm.analysis.report import write_report
from tests.analysis.made_runs import learns_at, make_group, make_run

HOSTILE = "<b>x</b></script><!--<img src=x onerror=alert(1)><a href='x'>%{y}&amp;{{7*7}}"
VISITS = [(step, float(x), float(y), 1 + x, 1.0 + y) for step in (100, 200) for x in range(3) for y in range(3)]


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        (pytest.fail if os.environ.get("ICM_REQUIRE_BROWSER") else pytest.skip)("There is no chromium on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens the report of tmp_path, and fails the test on any error, dialog or request."""
    page, trouble = browser.new_page(offline=True), []
    page.on("console", lambda message: message.type in ("error", "warning") and trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))

    def open_report():
        write_report([tmp_path], tmp_path / "page.html")
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield open_report
    page.close()
    assert trouble == []


def hover_text(page, marker):
    marker.scroll_into_view_if_needed()
    box = marker.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    return page.locator(".hovertext")


def test_the_page_draws_and_answers_offline(show, tmp_path):
    make_group(tmp_path / "ppo", [learns_at(start) for start in (400, 200, 30)], {"curiosity.kind": "none"})
    make_group(tmp_path / "icm", [learns_at(start) for start in (10, 60, 100)], visits=VISITS)
    page = show()
    expect(page.locator(".verdict")).to_contain_text("The seeds cannot tell")
    expect(page.locator(".plot .cartesianlayer")).to_have_count(6)
    expect(page.locator(".maps .heatmaplayer image")).to_have_count(4)  # visits and curiosity, in two periods
    expect(page.locator(".final .point")).to_have_count(8)  # six seeds and two means
    expect(hover_text(page, page.locator(".maps .heatmaplayer image").first)).to_contain_text("Share of steps: 11%")

    lines = page.locator(".learning .scatterlayer .trace")
    expect(lines).to_have_count(10)  # six seeds, two means and two bands
    page.get_by_label("Single seeds").uncheck()
    expect(lines).to_have_count(4)
    page.get_by_label("PPO").uncheck()
    expect(lines).to_have_count(2)

    page.get_by_role("button", name="Steps to threshold").click()
    expect(page.locator(".runs td:nth-child(9)")).to_have_text(
        ["1,000", "1,100", "1,400", "1,800", "2,800", "not reached"]
    )

    page.set_viewport_size({"width": 400, "height": 800})
    expect(page.locator("html")).to_have_js_property("scrollWidth", 400)


def test_a_hostile_name_stays_text(show, tmp_path):
    for folder, start in (("<img src=x onerror=alert(2)>", HOSTILE), ("<u>plain", None)):
        options = {"visits": VISITS, "coordinates": [HOSTILE, HOSTILE], "status": HOSTILE, "error": HOSTILE}
        returns = learns_at(100, 2 if start else 1)
        make_run(tmp_path / folder, returns, settings={"env.id": HOSTILE, "init_from": start}, **options)
    page = show()
    expect(page.locator("h2")).to_have_text(HOSTILE)
    expect(page.locator(".maps .g-xtitle").first).to_have_text(HOSTILE)
    expect(page.locator(".final .ytick").filter(has_text="init_from=<b>x</b>")).to_have_count(1)
    expect(hover_text(page, page.locator(".final .point").first)).to_contain_text(HOSTILE)
    page.evaluate("Plotly.Fx.hover(document.querySelector('.learning .plot'), [{curveNumber: 0, pointNumber: 9}])")
    expect(page.locator(".learning .hovertext")).to_contain_text(HOSTILE)
    expect(page.locator("img, u, svg a")).to_have_count(0)


def test_a_long_page_draws_its_charts_when_they_are_reached(show, tmp_path):
    for task in range(8):
        make_run(tmp_path / str(task), learns_at(100), settings={"env.id": f"Task-v{task}"})
    for epochs in (1, 2, 3):
        make_run(tmp_path / f"0-{epochs}", [1], settings={"env.id": "Task-v0", "ppo.epochs": epochs}, visits=VISITS)
    page = show()
    folded = page.locator(".maps details").nth(2)
    expect(folded.locator("image")).to_have_count(0)
    folded.locator("summary").click()
    expect(folded.locator("image")).to_have_count(4)
    last = page.locator(".plot").last
    expect(last.locator(".cartesianlayer")).to_have_count(0)
    last.scroll_into_view_if_needed()
    expect(last.locator(".cartesianlayer")).to_have_count(1)


def test_a_narrow_table_breaks_no_number_at_its_minus(show, tmp_path):
    make_group(tmp_path, [[-tiny] * 30 for tiny in (1.25e-5, 2.25e-5, 3.25e-5)])
    page = show()
    page.set_viewport_size({"width": 400, "height": 800})
    lines = page.locator(".summary td", has_text="e-05").first.evaluate(
        """cell => {
            const lines = {}, letter = new Range(), texts = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT);
            for (let text; (text = texts.nextNode()); )
                for (let at = 0; at < text.length; at++) {
                    letter.setStart(text, at), letter.setEnd(text, at + 1);
                    (lines[letter.getBoundingClientRect().top] ??= []).push(text.data[at]);
                }
            return Object.values(lines).map(line => line.join("").trim()).filter(Boolean);
        }"""
    )
    assert set(lines) == {"-2.25e-05", "[-3.25e-05,\u00a0-1.25e-05]"}
