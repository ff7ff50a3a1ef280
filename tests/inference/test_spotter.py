"""Search and the Python interface, with a model that has learnt its keywords."""

import json
import re
import shlex
import shutil
import tracemalloc
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from helpers import EXACT, ROOT, encode, logits, run, write

from givekws import Keyword, Spotter, UserError
from givekws.data.clip import Clip
from givekws.data.media import read_media
from givekws.data.recordings import Recording
from givekws.media.writing import write_audio, write_video
from givekws.scoring.detections import read_detections
from givekws.search import searcher

SPOKEN = ["green", "blue", "red_ship", "black", "blue", "green", "black", "blue"]


class Talk(NamedTuple):
    file: object
    audio: np.ndarray
    video: np.ndarray
    middles: dict


def media(corpus, name):
    clip = Clip(name, name, "", str(corpus / f"media/{name}.wav"), str(corpus / f"media/{name}.mp4"))
    audio, video = (next(read_media(stream, [clip])) for stream in ("audio", "video"))
    return np.pad(audio, (0, 640))[: 640 * len(video)], video


@pytest.fixture(scope="module")
def talk(corpus, tmp_path_factory):
    """Keywords of the test voices end to end, with their word times beside them."""
    parts = [media(corpus, f"{'mf'[n % 2]}4-{word}") for n, word in enumerate(SPOKEN)]
    edges, middles = np.cumsum([0, *(len(video) / 25 for _, video in parts)]), {}
    for word, start, end in zip(SPOKEN, edges, edges[1:], strict=False):
        middles.setdefault(word, []).append((start + end) / 2)
    audio, video = map(np.concatenate, zip(*parts, strict=True))
    lines = (f"talk 1 {a:.2f} {b - a:.2f} {word}\n" for word, a, b in zip(SPOKEN, edges, edges[1:], strict=False))
    folder = write(tmp_path_factory.mktemp("it's a talk"), words_ctm="".join(lines))
    write(folder, wav_scp="talk talk.mp4\n", video_scp="talk talk.mp4\n")
    write_video(folder / "talk.mp4", video, audio, crf=12)
    return Talk(folder / "talk.mp4", audio, video, middles)


@pytest.fixture(scope="module")
def spotter(able):
    return Spotter.load(able)


@pytest.fixture(scope="module")
def blue(spotter, corpus):
    return spotter.enroll("blue", corpus / "media/m1-blue.wav", corpus / "media/m1-blue.mp4")


def middles(hits):
    return [(hit.start + hit.end) / 2 for hit in hits]


def test_each_occurrence_is_found_once_whatever_the_blocks(spotter, blue, talk, monkeypatch):
    assert middles(spotter.search(blue, talk.file)) == pytest.approx(talk.middles["blue"], abs=0.15)
    monkeypatch.setattr(searcher, "BLOCK", 15)  # shorter than two keywords, so that occurrences straddle blocks
    assert middles(spotter.search(blue, talk.file)) == pytest.approx(talk.middles["blue"], abs=0.15)


@pytest.mark.parametrize("streams", [["audio"], ["video"], ["audio", "video"]])
def test_a_hit_has_the_score_of_its_span_as_a_clip(able, blue, talk, streams):
    spotter, rates = Spotter.load(able, precision="float32"), {"audio": 16000, "video": 25}
    hits = spotter.search(blue, **{stream: getattr(talk, stream) for stream in streams}, rejected=True)
    best = max(hits, key=lambda hit: hit.score)
    cut = {s: getattr(talk, s)[round(best.start * rates[s]) : round(best.end * rates[s])] for s in streams}
    assert spotter.score(blue, **cut) == pytest.approx(best.score, abs=1e-4)
    assert min(abs(middle - middles([best])[0]) for middle in talk.middles["blue"]) < 0.2


def test_a_sentence_gets_the_score_of_its_best_span(spotter, blue, talk, corpus):
    without = [
        np.concatenate(x) for x in zip(*(media(corpus, f"m4-{w}") for w in ("green", "red_ship") * 2), strict=True)
    ]
    best = max(hit.score for hit in spotter.search(blue, audio=talk.audio, video=talk.video))
    misses = [1 - score for score in (spotter.score(blue, talk.audio, talk.video), best, spotter.score(blue, *without))]
    assert misses[0] == pytest.approx(misses[1], rel=0.5)
    assert misses[2] > 100 * misses[0]


def test_arrays_score_as_files_do(spotter, blue, corpus):
    file = corpus / "media/f4-blue.wav"
    audio = next(read_media("audio", [Clip("", "", "", str(file))]))
    expected = spotter.score(blue, audio=str(file))
    for same in (
        audio.astype(float),
        audio.tolist(),
        np.round(audio * 32768).astype(np.int16),
        np.stack([audio] * 2, 1),
    ):
        assert spotter.score(blue, audio=same) == pytest.approx(expected, abs=1e-4)
    twice = np.fft.irfft(np.fft.rfft(audio), 2 * len(audio)) * 2
    assert spotter.score(blue, audio=twice, sample_rate=32000) == pytest.approx(expected, abs=0.05)
    for wrong, message in [
        ({"audio": audio * 32768}, "32768"),
        ({"video": np.zeros((5, 64, 64, 3))}, "96, 96"),
        ({}, "needs"),
    ]:
        with pytest.raises(UserError, match=message):
            spotter.score(blue, **wrong)


def test_several_examples_give_the_mean_logit_and_can_be_saved(spotter, corpus, tmp_path):
    files, query = [corpus / f"media/{voice}-blue.wav" for voice in ("m1", "f2")], corpus / "media/f4-black.wav"
    spotter.enroll(text="blue", audio=files).save(tmp_path / "blue")
    keywords = [Keyword.load(tmp_path / "blue"), *(spotter.enroll("blue", file) for file in files)]
    both, *each = (np.log(p / (1 - p)) for p in (spotter.score(keyword, query) for keyword in keywords))
    assert both == pytest.approx(np.mean(each), abs=1e-3)
    assert abs(each[0] - each[1]) > 0.01


@pytest.mark.parametrize("hiss", [0, 3e-3])
def test_an_example_is_trimmed_to_its_speech(spotter, talk, corpus, hiss):
    audio, video = media(corpus, "m1-blue")
    quiet = np.pad(audio, 16000) + np.random.default_rng(0).normal(0, hiss, len(audio) + 32000)
    quiet[3000:3040] = 0.9  # a click
    at_rest = np.pad(video, [(25, 25), (0, 0), (0, 0), (0, 0)], "edge")
    tight = spotter.enroll(audio=audio, video=video)
    assert len(tight.examples[0]["video"]) == len(video)
    for streams in (
        {"audio": quiet},
        {"video": at_rest},
        {"audio": quiet, "video": video},
        {"audio": quiet, "video": at_rest},
    ):
        keyword = spotter.enroll(**streams)
        assert keyword.seconds == pytest.approx(tight.seconds, abs=0.3)
        assert all(len(features) > 5 for features in keyword.examples[0].values())
    assert len(keyword.examples[0]["audio"]) == 2 * len(keyword.examples[0]["video"])
    assert middles(spotter.search(keyword, talk.file)) == pytest.approx(talk.middles["blue"], abs=0.15)


def test_a_keyword_of_other_encoders_is_refused(model, blue, corpus):
    with pytest.raises(UserError, match="another audio encoder"):
        Spotter.load(model).score(blue, corpus / "media/f4-blue.wav")


def test_decisions_follow_the_calibration_of_their_streams(spotter, blue, corpus):
    target, other = (spotter.decide(blue, *media(corpus, f"f4-{word}")) for word in ("blue", "green"))
    assert (target.accepted, other.accepted) == (True, False)
    assert target.llr > 0 > other.llr
    strict, lax = (spotter.decide(blue, media(corpus, "f4-blue")[0], false_alarms=rate).threshold for rate in (0.5, 20))
    assert strict > lax
    assert len({head.equal_error for head in spotter.thresholds.heads.values()}) == 21


def test_a_rate_that_the_calibration_cannot_support_is_reported(givekws, spotter, blue, able, talk, corpus, caplog):
    for rate, warned in ((20, False), (0.01, True)):
        spotter.decide(blue, *media(corpus, "f4-blue"), false_alarms=rate)
        assert ("The lowest that it supports, 0.05, is used" in caplog.text) == warned
    said = givekws("spot", able, talk.file, "--text", "blue", "--false-alarms", 0.1).err
    assert said.count("too little data for a rate of false alarms of 0.1 for a keyword in an hour") == 1


def test_silence_and_scraps_give_nothing(spotter, blue, talk, tmp_path):
    write_video(tmp_path / "still.mp4", talk.video[:1].repeat(75, 0), np.zeros(48000))
    assert spotter.search(blue, tmp_path / "still.mp4", rejected=True) == []
    assert spotter.search(blue, audio=talk.audio[:900], rejected=True) == []
    assert spotter.score(blue, np.zeros(8000)) == spotter.score(blue, np.zeros(80000)) == 0
    for keyword, message in [
        ({"text": "?!"}, "nothing to pronounce"),
        ({"audio": np.zeros(8000)}, "silent"),
        ({"text": "a " * 500}, "limit is 900"),
    ]:
        with pytest.raises(UserError, match=message):
            spotter.enroll(**keyword)


def test_a_files_name_is_never_a_command(spotter, blue, tmp_path):
    (file := tmp_path / "a; touch ran |").write_bytes(b"")
    with pytest.raises(UserError, match="must not end in"):
        spotter.search(blue, file)


def test_a_long_recording_is_read_in_bounded_memory(talk, tmp_path):
    peaks = []
    for repeats in (2, 8):
        write_video(
            file := tmp_path / f"{repeats}.mp4", np.tile(talk.video, (repeats, 1, 1, 1)), np.tile(talk.audio, repeats)
        )
        tracemalloc.start()
        frames = sum(
            min(len(block.media.get("video", ())), 50)
            for block in Recording.of_file(file, ["audio", "video"]).blocks(50, 10)
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert frames == repeats * len(talk.video)
    assert peaks[1] < 1.2 * peaks[0]


def test_face_video_is_cropped_on_the_way(spotter, blue, shared, tmp_path, givekws):
    face = next(file for file in sorted((shared / "data/grid_sample").rglob("*")) if file.suffix in (".mpg", ".mp4"))
    assert givekws("crop", face, tmp_path / "mouth.mp4").status == 0
    direct, cropped = (spotter.search(blue, video=file, rejected=True) for file in (face, tmp_path / "mouth.mp4"))
    assert [hit[:3] for hit in direct] == [hit[:3] for hit in cropped] != []


def test_spot_writes_four_formats_that_read_back_alike(givekws, able, talk, corpus, tmp_path):
    kwlist = (
        '<kwlist><kw kwid="KW-&lt;1"><kwtext>Blue</kwtext></kw><kw kwid="KW-2"><kwtext>green</kwtext></kw></kwlist>'
    )
    options = [
        "spot",
        able,
        talk.file,
        "--keywords",
        write(tmp_path, list=kwlist) / "list",
        "--enroll-dir",
        corpus / "dev",
    ]
    found = []
    for form in ("text", "json", "ctm", "kwslist"):
        (file := tmp_path / f"hits.{form}").write_text(givekws(*options, "--format", form).out)
        found.append(
            sorted((h.keyword, h.file, h.start, round(h.end, 2)) for h in read_detections(file) if h.confidence >= 0.5)
        )
    assert found[0] == found[1] == found[2] == found[3]
    assert [hit[:2] for hit in found[0]] == [("KW-2", "talk")] * 2 + [("KW-<1", "talk")] * 3
    rows = json.loads(givekws("spot", able, talk.file, "--text", "blue", "--json", "--threshold", 0.5).out)
    assert {"file", "start", "end", "score"} <= rows[0].keys()
    assert givekws("spot", able, talk.file).refused("--text")


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_bad_file_costs_only_itself_and_damage_is_reported(givekws, able, talk, tmp_path, jobs):
    junk, empty = write(tmp_path, **{"junk.mp4": "junk"}) / "junk.mp4", tmp_path / "empty.wav"
    write_audio(empty, talk.audio)
    empty.write_bytes(empty.read_bytes().partition(b"data")[0] + b"data\0\0\0\0")
    damaged = encode(tmp_path / "gap.mkv", samples=[talk.audio], audio="flac", lost=(1, 2))
    done = givekws("spot", able, junk, empty, talk.file, damaged, "--text", "blue", "--nj", jobs)
    assert done.refused("junk.mp4", "empty.wav") and done.out.count(str(talk.file)) == 3
    assert re.search(r"gap.mkv: the audio from 1\.\d+ to 2\.\d+ s is missing", done.err)
    assert "blue: blue /B L UW1/" in done.err


def test_each_pronunciation_of_a_keyword_is_searched_for(spotter, talk, tmp_path):
    read, as_red = spotter.enroll("read ship"), spotter.enroll("read /R EH D/ ship")
    assert (len(read.pronunciations), len(as_red.pronunciations), as_red.name) == (2, 1, "read ship")
    texts = ["green /G R IY N/", "blue /B L UW/"]
    replace(spotter.enroll(texts[0]), pronunciations=tuple(texts)).save(tmp_path / "both")
    green, both = (spotter.search(x, talk.file) for x in (spotter.enroll(texts[0]), Keyword.load(tmp_path / "both")))
    assert green and middles(both) == pytest.approx(sorted(middles(green) + talk.middles["blue"]), abs=0.15)


def test_decoding_without_trials_scores_every_utterance_against_every_keyword(
    givekws, able, spotter, talk, corpus, tmp_path
):
    write_audio(tmp_path / "long.wav", talk.audio)
    data = write(
        tmp_path / "data",
        wav_scp=f"long long.wav\nshort {corpus}/media/f4-black.wav\n",
        text="long green, blue.\nshort black\n",
    )
    keywords = write(tmp_path, words="\ufeffblue\r\n\r\nblack") / "words"
    assert givekws("decode", able, data, tmp_path / "out").refused("--keywords")
    assert givekws("decode", able, data, tmp_path / "out", "--keywords", keywords, *EXACT).status == 0
    trials = ["blue long target", "blue short nontarget", "black long nontarget", "black short target"]
    assert (tmp_path / "out/trials").read_text().splitlines() == trials
    files = [tmp_path / "long.wav", corpus / "media/f4-black.wav"]
    expected = [spotter.score(spotter.enroll(text), file) for text in ("blue", "black") for file in files]
    np.testing.assert_allclose(1 / (1 + np.exp(-logits(tmp_path / "out/scores"))), expected, atol=1e-3)
    assert givekws("decode", able, data, tmp_path / "out", "--enroll-dir", corpus / "dev").status == 0
    assert len(logits(tmp_path / "out/scores")) == 20


def test_a_model_without_calibration_asks_for_it(givekws, able, talk, corpus, tmp_path):
    (shutil.copytree(able, tmp_path / "model") / "calibration.yaml").unlink()
    spot = ["spot", tmp_path / "model", talk.file, "--text", "blue"]
    assert givekws(*spot).refused("no thresholds", "givekws calibrate")
    assert givekws("calibrate", tmp_path / "model", corpus / "dev").status == 0
    assert givekws(*spot).status == 0


def test_the_manuals_commands_and_code_run(givekws, able, talk, corpus, tmp_path, monkeypatch):
    """In a new recipe, with the files that the README, docs/decoding.md and docs/search.md name."""
    assert givekws("new-recipe", tmp_path).status == 0
    monkeypatch.chdir(tmp_path)
    shutil.copytree(able, "exp/best/model")
    for name, source in {"test": corpus / "test", "examples": corpus / "dev", "meetings": talk.file.parent}.items():
        assert givekws("combine-data", f"data/{name}", source).status == 0
    for name, source in {"example": "m1-blue", "query": "f4-blue"}.items():
        write_video(tmp_path / f"{name}.mp4", *media(corpus, source)[::-1], crf=12)
        shutil.copy(corpus / f"media/{source}.wav", f"{name}.wav")
    shutil.copy(talk.file, "meeting.mp4")
    write(tmp_path, **{"keywords.txt": "blue\ngreen\n"})
    pages = "".join((ROOT / f"{name}.md").read_text() for name in ("README", "docs/decoding", "docs/search"))
    for block in re.findall(r"```bash\n(.*?)```", pages, re.DOTALL):
        for program, *words in (shlex.split(line, comments=True) for line in block.splitlines() if line):
            assert givekws(*words).status == 0 if program == "givekws" else run(program, *words, cwd=tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", pages, re.DOTALL)), names)
    assert middles(names["hits"]) == pytest.approx(talk.middles["blue"], abs=0.15)
    assert "recall_at_10 100.0" in (tmp_path / "exp/best/search/results").read_text()
    assert "eer" in (tmp_path / "exp/best/decode_test/results").read_text()
    assert (tmp_path / "exp/ali/phones.ctm").read_text()
