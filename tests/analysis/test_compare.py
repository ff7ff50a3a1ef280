"""`givekws compare` on made-up scores, whose truth is known."""

import csv
import json
import shutil

import numpy as np
import pytest
from helpers import write

from givekws.analysis.markup import Table
from givekws.scoring.metrics import Roc

LABELS = np.arange(1500) % 5 == 0
PAIRS = [f"e{n % 301} q{n}" for n in range(len(LABELS))]
LEVELS = {"clean": 15, "snr5": 5, "snr-5": -5}


def experiment(work, tag, skill, seed=0, ablated=None, **settings):
    """Targets lie `skill` deviations above the rest at 0 dB, and a tenth more for each dB."""
    rng, folder = np.random.default_rng([seed, *tag.encode()]), work / "exp" / tag
    write(
        work / "data/test", trials="".join(f"{p} {'non' * (not t)}target\n" for p, t in zip(PAIRS, LABELS, strict=True))
    )
    skills = {condition: skill + snr / 10 for condition, snr in LEVELS.items()}
    skills |= {"off": ablated + 1.5, "off+snr5": ablated + 0.5, "off+snr-5": ablated - 0.5} if ablated else {}
    noise = rng.normal(size=len(LABELS))
    for condition, apart in skills.items():
        lines = "".join(f"{pair} {score}\n" for pair, score in zip(PAIRS, noise + apart * LABELS, strict=True))
        write(folder / "decode/test" / condition, scores=lines)
        (folder / "decode/test" / condition / "decode.yaml").write_text(f"ablation: {'removed' * ('off' in condition)}")
    settings = {"fusion": "give", "visual_encoder": "lips", "training.seed": seed} | settings
    (folder / "analysis.json").write_text(json.dumps(settings | {"settings": settings, "visual_encoder_conf": {}}))
    return folder


def eer(folder, condition):
    return float(Roc.of(LABELS, np.loadtxt(folder / "decode/test" / condition / "scores", usecols=2)).eer)


def rows(file):
    return list(csv.DictReader(file.open()))


@pytest.fixture
def compare(givekws, tmp_path):
    return lambda *arguments: givekws("compare", *arguments, "--out", tmp_path / "out", "--resamples", 500)


def test_gains_seeds_and_verdicts_follow_the_scores(compare, work, tmp_path):
    mask = experiment(work, "mask", 1.2, ablated=1.2, fusion="mask")
    give = [experiment(work, tag, 1.9, seed, ablated=0.8) for seed, tag in enumerate(["give", "give_seed1"])]
    strong = experiment(work, "strong", 4, visual_encoder="better")
    said = compare(mask, *give, strong).out
    assert "mask shows no gain from its video" in said and "give uses its video" in said
    assert "Whether strong uses its video was not tested" in said

    table = {row["System"]: row for row in rows(tmp_path / "out/table1.csv")}
    seeds = [np.mean([eer(run, condition) for condition in LEVELS]) for run in give]
    assert table["give (2 seeds)"]["test avg EER"] == f"{np.mean(seeds):.2f} ± {np.std(seeds, ddof=1):.2f}"
    gain = 100 - 100 * np.mean([eer(run, "snr-5") for run in give]) / eer(mask, "snr-5")
    assert table["Fusion: give against mask"]["test -5 dB EER"] == f"{gain:.1f}*"
    assert table["mask, removed"]["test clean EER"] == table["mask"]["test clean EER"]
    gains = {row["Systems"]: row["Gain (dB)"] for row in rows(tmp_path / "out/snr_gain.csv")}
    assert float(gains.pop("Fusion: give against mask")) == pytest.approx(7, abs=2)
    assert gains == dict.fromkeys(
        ["Encoder: strong against give", "strong against mask"], "more than the measured range of 10 dB"
    )
    assert all((tmp_path / "out" / name).read_bytes().startswith(b"%PDF") for name in ("figure2.pdf", "det.pdf"))


def test_bare_scores_are_enough(compare, work):
    folders = [experiment(work, tag, 1) for tag in "ab"]
    for file in [*work.rglob("*.json"), *work.rglob("*.yaml")]:
        file.unlink()
    assert "b against a" in compare(*folders).out


def edit(file, change):
    file.write_text(change(file.read_text()))


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (
            lambda b: edit(b / "decode/test/snr5/scores", lambda t: t.partition("\n")[2]),
            ["b/decode/test/snr5", "e0 q0"],
        ),
        (lambda b: edit(b / "decode/test/clean/scores", lambda t: t + "e1 q1 99\n"), ["'e1 q1' already has the score"]),
        (lambda b: edit(b / "decode/test/clean/scores", lambda t: "e1 q1 nan\n" + t), ["clean/scores:1", "finite"]),
        (
            lambda b: edit(b / "../../data/test/trials", lambda t: t.partition("\n")[2]),
            ["different trials", "other/data"],
        ),
        (lambda b: shutil.rmtree(b / "decode/test/snr5"), ["different noise conditions", "exp/b has clean, snr-5"]),
        (lambda b: (b / "decode/test").rename(b / "decode/more"), ["exp/b has no scores for the set 'test'"]),
        (lambda b: shutil.rmtree(b / "decode"), ["exp/b has no decode/"]),
    ],
)
def test_what_cannot_be_compared_is_refused_by_name(compare, work, tmp_path, harm, words):
    a, b = experiment(work, "a", 1), experiment(tmp_path / "other", "b", 1)
    harm(b)
    assert compare(a, b).refused(*words)
    assert not (tmp_path / "out").exists()


def test_a_set_with_one_class_is_refused(compare, work):
    a = experiment(work, "a", 1)
    edit(work / "data/test/trials", lambda text: text.replace("nontarget", "target"))
    assert compare(a).refused("'test' needs both targets and nontargets")


def test_other_noise_and_scores_older_than_their_model_are_refused(compare, stages, finished, tmp_path):
    small = finished / "exp/small"
    stages(3, 6, "--model", small / "model", "--set", "noise.seed=1", "--tag", "other")
    assert compare(small, finished / "exp/other").refused("different noise in test/snr-5")
    stages(4, 4, "--set", "training.epochs=3")
    assert compare(small).refused("older than the model")


def test_text_stays_text_in_tables():
    table = Table("t", "", "", [["a", "b"]], [["=1+1", "-2.5"], [r"\input{x}_50% & $y$", "[a|<b>]"], ["@x", "-1+cmd"]])
    assert table.csv().splitlines()[1::2] == ["'=1+1,-2.5", "'@x,'-1+cmd"]
    assert (
        table.latex()[5]
        == r"\textbackslash{}input\{x\}\_50\% \& \$y\$ & {[}a\textbar{}\textless{}b\textgreater{}{]} \\"
    )
    assert r"\[a\|\<b\>\]" in table.markdown()[3]
