import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.commands import steadyframe

MARKUP = "<img src=x onerror=document.title='hacked'> & {{7}}"
PIXELS = "[...document.querySelectorAll('canvas')].map(canvas => canvas.toDataURL())"


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        trouble = []
        page.on("pageerror", trouble.append)
        page.on("request", lambda request: request.url.endswith(".html") or trouble.append(request.url))
        yield page
        assert not trouble


def test_a_models_report_plays_in_step_and_keeps_names_as_text(page, aliasing, photos, clip, tmp_path):
    named, report = shutil.copytree(clip, tmp_path / MARKUP), tmp_path / "report.html"
    options = ["--steps", 45, "--crop-px", 32, "--no-keep-style", "--clip", named, "--report", report, "--json"]
    result = steadyframe("stabilize", *aliasing, photos, "-o", tmp_path / "out.pth", *options).json
    page.goto(report.as_uri())

    expect(page.locator("#verdict")).to_have_text(result["clip"]["verdict"])
    expect(page.locator("dd").first).to_have_text(f"{result['clip']['comparison']['net_reduction']:.2f}x")
    expect(page.locator("body")).to_contain_text(MARKUP)
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 5

    page.wait_for_function("document.getElementById('position').valueAsNumber > 2")
    page.get_by_role("button", name="Pause").click()
    shown = []
    for frame in ("1", "6", "1"):
        page.get_by_label("Frame", exact=True).fill(frame)
        shown.append(page.evaluate(PIXELS))
    assert shown[0] == shown[2]
    assert len({*shown[0], *shown[1]}) == 4

    page.set_viewport_size({"width": 420, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 420


def test_a_report_from_stills_alone(page, aliasing, photos, tmp_path):
    steadyframe("measure", *aliasing, photos, "--report", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#verdict")).to_contain_text("flickers")
    expect(page.locator("canvas")).to_have_count(1)


def test_an_experiments_report_shows_its_claims_and_pictures(page, tmp_path):
    result = steadyframe("reproduce", "gestures", "--scale", "smoke", "-o", tmp_path, "--json").json
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".words td:first-child")).to_have_text([claim["claim"] for claim in result["claims"]])
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 5

    page.set_viewport_size({"width": 420, "height": 800})  # a wide table scrolls by itself, and its names stay whole
    assert page.evaluate("document.documentElement.scrollWidth") <= 420
    assert page.get_by_role("cell", name="DSFN", exact=True).bounding_box()["height"] < 40
