"""A study as users run it, and its page in a browser."""

import csv
import os
import shutil

import pytest
from helpers import run, small_recipe
from playwright.sync_api import sync_playwright

NASTY = "</b><script>document.title='x'</script>blue"


@pytest.fixture(scope="module")
def study(corpus, tmp_path_factory):
    """Of the recipe's last two systems, made small."""
    folder = tmp_path_factory.mktemp("study")
    own = shutil.copytree(corpus, folder / "corpus")
    text = (own / "test/text").read_text()
    (own / "test/text").write_text(
        "".join(f"{line} {NASTY}\n" if line[0] == "m" else f"{line}\n" for line in text.splitlines())
    )
    recipe = small_recipe(own, folder / "recipe")
    script = recipe / "local/study.sh"
    lines = [
        line
        for line in script.read_text().splitlines()
        if not line.startswith(("system t", "system xeq_", "system give_"))
    ]
    script.write_text("\n".join(lines).replace("xeq_untrained", "xeq"))
    return run(script, "--corpus", own, "--nj", 1, "--resamples", 200, "--with-clips"), recipe


def test_the_study_trains_analyses_and_compares(study):
    done, recipe = study
    assert "Fusion: give against xeq" in done.stdout and "its video" in done.stdout
    tables = {file.stem: list(csv.reader(file.open())) for file in recipe.glob("study/*.csv")}
    assert [row[:2] for row in tables["probes"][1:]] == [["audio", "whisper"], ["video", "lipreader"]]
    assert [row[0] for row in tables["table1"][-3:]] == ["give, removed", "give, zeroed", "give, another clip's"]
    assert len(list(recipe.glob("dump/probe-*"))) == 3


def test_the_page_works_alone_in_a_browser_and_holds_media_only_when_asked(study, givekws, tmp_path):
    if not (chromium := shutil.which(os.environ.get("CHROMIUM", "chromium"))):
        pytest.skip("needs chromium on PATH, or named by CHROMIUM")
    recipe = study[1]
    assert givekws("compare", recipe / "exp/give", "--out", tmp_path, "--resamples", 100).status == 0
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 400, "height": 800})
        events = []
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        for file, videos in [(tmp_path / "report.html", 0), (recipe / "study/report.html", 24)]:
            events.clear()
            page.goto(file.as_uri())
            assert [event for event in events if not event.startswith("data:")] == [file.as_uri()]
            assert page.locator("script").count() == 0 and NASTY in page.locator("article").first.text_content()
            assert page.evaluate("document.images.length > 30 && [...document.images].every(i => i.naturalWidth)")
            assert page.evaluate("document.documentElement.scrollWidth") <= 400
            assert page.locator("video, audio").count() == videos
        play = """video => new Promise(done => {
            video.onended = () => done([video.videoWidth, video.webkitAudioDecodedByteCount > 0]);
            video.muted = true;
            video.play();
        })"""
        assert page.locator("details[open] video").first.evaluate(play) == [96, True]
