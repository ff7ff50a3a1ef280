"""Recipes that start from sentences."""

import re
import shutil
from collections import defaultdict

import numpy as np
import pytest
from helpers import ROOT, encode, logits, results, run, small_recipe, write

from givekws.corpora.miniature.mouths import draw_mouth
from givekws.corpora.miniature.speech import speak
from givekws.data.datadir import DataDir
from givekws.media.writing import write_audio, write_video

TINY = [
    "--set=network.dim=16",
    "--set=noise={copies: 0, eval_snrs: [0]}",
    "--set=training={epochs: 1, pairs_per_epoch: 256}",
]
TINY += ["--set=mining={max_clips: 100, max_trials: 100, clips_per_keyword: 4}", "--tag=t", "--nj=1"]
SETS = ["dev", "eval_seen", "eval_blind"]
MANDARIN = ["你好", "世界", "朋友", "老师", "学生", "电脑", "天气", "中国", "音乐", "时间"]


def test_the_manual_leads_from_a_folder_of_videos_to_results(corpus, tmp_path):
    rng = np.random.default_rng(0)
    for voice, number in [(voice, number) for voice in ("m1", "m2", "f1", "f2") for number in range(8)]:
        text = " ".join(rng.choice(["blue", "green", "ship", "sheep", "black", "moon", "fish"], 5))
        samples, phones = speak(text, voice, 150, 50)
        folder = write(tmp_path / f"videos/speaker {voice}", **{f"{number}.txt": f"{text.capitalize()}.\r\n"})
        noisy = 0.9 * samples + rng.normal(0, 1e-3, len(samples))
        write_video(folder / f"{number}.mp4", draw_mouth(phones, len(samples) / 16000, 0, rng), noisy)
    (folder / "7.mp4").write_text("junk")
    commands = re.findall(r"```bash\n(.*?)```", (ROOT / "docs/new-corpus.md").read_text(), re.DOTALL)
    recipe = small_recipe(corpus, tmp_path / "recipe", "mining: {max_clips: 100, max_trials: 100}")
    done = run("bash", "-ec", "\n".join(commands), cwd=tmp_path, recipe=str(recipe))
    assert "# Results of give" in done.stdout and "(0 in train)" in done.stderr
    assert list(results(tmp_path / "work/exp/give")) == SETS
    assert (tmp_path / "work/data/train/lost").read_text().startswith("speaker_f2-7 cannot read audio")
    assert (
        "data/train is up to date" in run(recipe / "run.sh", "--work-dir", tmp_path / "work", "--stop-stage", 1).stderr
    )


@pytest.fixture(scope="module")
def grid_words(shared):
    words = defaultdict(list)
    for line in (shared / "data/grid_qeks/words.ctm").read_text().splitlines():
        recording, _, start, duration, word = line.split()
        words[recording[3:]].append((float(start), float(start) + float(duration), word))
    return dict(list(words.items())[::10])


def test_grid_crops_faces_and_lists_what_it_loses(shared, grid_words, tmp_path):
    corpus = shutil.copytree(shared / "data/grid_sample", tmp_path / "grid", copy_function=shutil.copyfile)
    for folder in (corpus, corpus / "alignments"):
        folder.chmod(0o755)
    for stem, words in grid_words.items():
        lines = "".join(f"{round(start * 25000)} {round(end * 25000)} {word}\n" for start, end, word in words)
        write(corpus / "alignments/s1", **{f"{stem}.align": lines})
        shutil.copyfile(shared / f"data/grid_qeks/recordings/s1-{stem}.mp4", write(corpus / "s1") / f"{stem}.mp4")
    wall, hum = [np.full((144, 180, 3), 90, np.uint8)] * 25, np.full((1, 16000), 0.1)
    encode(corpus / "s1/bbaa1a.mp4", wall, samples=hum)
    encode(corpus / "s1/bbaa2a.mp4", [wall[0][:96, :96]] * 25)
    encode(corpus / "s1/bbaa3a.mp4", samples=hum)
    write(corpus / "alignments/s1", **{"bbaa4a.align": "0 9000 bin"})
    script, options = ROOT / "egs/grid/run.sh", ["--corpus", corpus, "--work-dir", tmp_path / "work", *TINY]
    options += [
        "--set=visual_encoder_conf={epochs: 1, dim: 16}",
        "--set=mining={max_clips: 400, clips_per_keyword: 50}",
    ]
    assert re.search(
        r"loses 3 of 9\d utterances .*--max-lost allows 3%", run(script, *options, "--max-lost", 3, status=1).stderr
    )
    assert re.search("no face was found in .*bbaa1a.mp4, so that video counts as missing", run(script, *options).stderr)
    assert list(results(tmp_path / "work/exp/t")) == SETS
    lost = (tmp_path / "work/data/train/lost").read_text().splitlines()
    reasons = ["no path through its words", "has no audio stream", "has no video stream", "but no recording"]
    assert all(reason in line for reason, line in zip(reasons, lost, strict=True))
    assert list(tmp_path.glob("work/data/*/mouths.png")) and len(list(tmp_path.glob("work/dump/mouths/*/*.mp4"))) == 8


def test_lrs_runs_on_files_in_its_layout(shared, grid_words, tmp_path):
    for number, (stem, words) in enumerate(grid_words.items()):
        part = ["pretrain", "trainval", "test"][number % 3]
        table = "\nWORD START END ASDSCORE\n" + "".join(f"{word.upper()} {a:.2f} {b:.2f} 5\n" for a, b, word in words)
        text = f"Text:  {' '.join(word.upper() for *_, word in words)}\nConf:  4\n" + table * (part == "pretrain")
        folder = write(tmp_path / f"lrs3/{part}/talk{number % 12}", **{f"{number:05d}.txt": text})
        shutil.copyfile(shared / f"data/grid_qeks/recordings/s1-{stem}.mp4", folder / f"{number:05d}.mp4")
    small = ["--set=visual_encoder=lipreader", "--set=visual_encoder_conf={epochs: 0, dim: 16}", *TINY]
    said = run(ROOT / "egs/lrs/run.sh", "--corpus", tmp_path / "lrs3", "--work-dir", tmp_path / "work", *small).stderr
    assert "train: 54 sentences with word times, 27 of them by aligning" in said
    assert list(results(tmp_path / "work/exp/t")) == SETS


def test_librispeech_runs_without_video_and_may_be_copied(shared, work, tmp_path):
    options = ["--corpus", shared / "data/librispeech", "--work-dir", work, *TINY, "--set=mining.max_sentences=25"]
    run(ROOT / "egs/librispeech/run.sh", *options)
    assert list(results(work / "exp/t")) == SETS
    assert {clip.speaker for clip in DataDir.read(work / "data/eval_blind").clips.values()} == {"27"}
    copy = shutil.copytree(shared / "data/librispeech", tmp_path / "copy", copy_function=shutil.copyfile)
    said = run(ROOT / "egs/librispeech/run.sh", *options, "--corpus", copy, "--stop-stage", 4).stderr
    assert "model is up to date" in said and len(list(work.glob("dump/sentences-*"))) == 1


@pytest.fixture
def mandarin(tmp_path):
    """Sentences without spaces, with their word times."""
    rng, tables = np.random.default_rng(0), defaultdict(str)
    for voice, number in [(voice, number) for voice in ("m1", "m2", "f1", "f2") for number in range(10)]:
        name, words, sounds = f"{voice}-{number}", rng.choice(MANDARIN, 5), [np.zeros(3200)]
        for word in words:
            spoken = np.trim_zeros(speak(word, voice, int(rng.integers(150, 190)), 50, language="cmn")[0])
            tables["words_ctm"] += f"{name} 1 {sum(map(len, sounds)) / 16000:.2f} {len(spoken) / 16000:.2f} {word}\n"
            sounds.append(spoken)
        samples = np.concatenate([*sounds, sounds[0]])
        write_audio(write(tmp_path / "zh") / f"{name}.wav", 0.9 * samples + rng.normal(0, 1e-3, len(samples)))
        for table, value in {"wav_scp": f"{name}.wav", "utt2spk": voice, "text": "".join(words) + "。"}.items():
            tables[table] += f"{name} {value}\n"
    return write(tmp_path / "zh/train", **tables).parent


def test_sentencepiece_passes_the_six_stages_on_mandarin(kaldi, mandarin, work):
    script, options = (
        ROOT / "egs/custom/run.sh",
        ["--corpus", mandarin, "--work-dir", work, *TINY, "--set=mining.min_units=2"],
    )
    run(
        script,
        *options,
        "--set=text_encoder=sentencepiece",
        "--set=text_encoder_conf.merges=0",
        "--set=aligner=mfa",
    )
    assert list(results(work / "exp/t")) == SETS
    (ctm,) = work.glob("dump/align-*/phones.ctm")
    assert {line.split()[4] for line in ctm.read_text().splitlines()} <= {f"/{char}/" for char in "".join(MANDARIN)}
    assert ctm.with_name("failed").read_text().count("\n") < 10


def test_a_lexicon_passes_the_six_stages_and_travels_in_the_model(stages, givekws, finished, corpus, tmp_path):
    entries = "blue B L UW\nblack B L AE K\ngreen G R IY N\nred R EH D\nship SH IH P\nsheep SH IY P\n"
    lexicon = write(tmp_path, lexicon=entries) / "lexicon"
    options = ["--set=text_encoder=lexicon", f"--set=text_encoder_conf.lexicon={lexicon}", "--set=visual_encoder=none"]
    assert stages(1, 6, *options, "--tag", "t").status == 0
    lexicon.unlink()
    givekws("decode", finished / "exp/t/model", corpus / "test", tmp_path, "--precision", "float32")
    np.testing.assert_allclose(
        logits(tmp_path / "scores"), logits(finished / "exp/t/decode/test/clean/scores"), atol=1e-3
    )
