import shutil
from dataclasses import replace

import numpy as np
import pytest

from rvos import RvosError, figures

HOSTILE = '<b>"$x" & </div></script>'


def setting(example, gain):
    masks = {"right": example.truth, HOSTILE: ~example.truth}
    return figures.DialSetting(example, masks, {HOSTILE: {"J&F": gain, HOSTILE: None}})


@pytest.fixture(scope="module")
def dials():
    long, twins = figures.dial_examples(
        [f"test+lengths=24+evidence=12+likeness={x}" for x in (0, 100)], kind="texture"
    )
    short = next(figures.find_examples(split="test+lengths=4", kind="texture"))
    return {
        "likeness": {"unlike": setting(long, "+1.0"), "twins": setting(twins, "-2.0")},
        HOSTILE: {HOSTILE: setting(short, HOSTILE)},
    }


def test_the_examples_are_the_first_video_that_keeps_its_sentence():
    splits = [f"test+videos=8+lengths=24+evidence={x}" for x in (12, 25, 100)]
    sentences = [
        [(x.video.name, x.text) for x in figures.find_examples(split=split, kind="texture")]
        for split in splits
    ]
    kept = min(set.intersection(*map(set, sentences)))
    assert kept != sentences[0][0]  # The generator drew the first video again.
    examples = figures.dial_examples(splits, kind="texture")
    assert [(x.video.name, x.text) for x in examples] == [kept] * 3
    assert [x.video.scene.textured[:, 0].sum() for x in examples] == [3, 6, 24]


def test_splits_that_share_no_video_are_refused():
    with pytest.raises(RvosError, match="no video keeps"):
        figures.dial_examples(["test+videos=2", "val+videos=2"])


def test_settings_that_are_missing_or_unlike_are_refused(dials):
    one = dials["likeness"]["twins"]
    for empty in ({}, {"speed": {}}):
        with pytest.raises(RvosError, match="at least one setting"):
            figures.dial_explorer(empty, alt="")
    for change in ({"masks": {}}, {"gains": {}}, {"gains": {HOSTILE: {"J": 1}}}):
        with pytest.raises(RvosError, match="methods or measures"):
            figures.dial_explorer({"dial": {"a": one, "b": replace(one, **change)}}, alt="")


def test_the_html_is_deterministic_self_contained_and_escaped(dials):
    html, again = (figures.dial_explorer(dials, alt=HOSTILE, title=HOSTILE).html for _ in "ab")
    assert html == again and not any(x in html for x in ("://", " id=", "<b>"))


def test_a_picture_that_settings_share_is_stored_once(dials):
    one = dials["likeness"]["twins"]
    pages = [figures.dial_explorer({"dial": dict.fromkeys(x, one)}, alt="") for x in ("a", "abc")]
    assert pages[0].html.count("base64,") == pages[1].html.count("base64,") > 6


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with api.sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        chromium = playwright.chromium.launch(executable_path=path, args=flags)
        yield chromium.new_context(offline=True, viewport={"width": 390, "height": 800})


def test_the_keyboard_turns_the_dials_on_a_phone(dials, browser):
    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    def texts(selector):
        return page.locator(selector).all_text_contents()

    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.set_content(figures.dial_explorer(dials, alt="").html)
    assert texts("td") == ["+1.0", "not run"] and texts("output") == ["unlike", "0"]
    unlike = page.locator("img").first.get_attribute("src")

    press("Tab", "Tab", "Tab", "ArrowRight")
    assert texts("td") == ["-2.0", "not run"] and texts("output") == ["twins", "0"]
    assert page.locator("img").first.get_attribute("src") != unlike

    press("Tab", "Tab", "End")
    assert texts(".rvos-note")[0].startswith("Frame 23 of 24.")
    assert texts(".rvos-readout") == ["", "J = 1.00", "J = 0.00"]

    press(*["Shift+Tab"] * 3, "Enter")  # This dial has one setting, of four frames.
    assert texts("[aria-pressed=true]") == [HOSTILE] and texts("td") == [HOSTILE, "not run"]
    assert texts("output") == [HOSTILE, "3"] and texts(".rvos-note")[0].startswith("Frame 3 of 4.")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth") and not faults


def test_the_clip_plays_on_through_a_turn_and_one_pause_stops_it(dials, browser):
    page = browser.new_page()
    page.clock.install(time=0)
    page.set_content(figures.dial_explorer(dials, alt="").html)
    page.clock.pause_at(10_000)
    page.get_by_role("button", name="Play").click()
    page.clock.run_for(250)
    page.get_by_role("slider", name="likeness").fill("1")
    page.clock.run_for(450)
    page.get_by_role("button", name="Pause").click()
    page.clock.run_for(450)
    assert page.locator("output").all_text_contents() == ["twins", "3"]


def test_a_brief_spell_of_evidence_is_among_the_frames_shown(dials, monkeypatch):
    one = dials["likeness"]["twins"]
    monkeypatch.setattr(one.example.video, "holds", lambda _: np.arange(24) == 11)
    html = figures.dial_explorer({"dial": {"a": one}}, alt="").html
    assert "[0,5,11,14,18,23]" in html and "[0,0,1,0,0,0]" in html
