from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import EXACT, logits, results

from givekws.data.alignments import read_alignment
from givekws.data.media import read_media
from givekws.experiment.training_data import TrainingData
from givekws.kaldi.arks import read_matrices, write_matrices

FURTHER = ["no_video", "zeroed_video", "other_video", "late_video", "dropped_frames", "covered_frames", "noisy_enroll"]


def test_further_conditions_are_scored_beside_the_defaults_without_training_again(stages, givekws, finished, tmp_path):
    before = results(finished / "exp/small")["test"]
    assert "model is up to date" in stages(1, 6, "--conditions", "local/conditions.yaml").err
    found, decode = results(finished / "exp/small")["test"], finished / "exp/small/decode/test"
    assert {key: found[key] for key in before} == before
    crossed = [name + snr for name in FURTHER for snr in ("", "+snr-5", "+avg")]
    assert list(found) == [*before, *crossed, "reverb", "reverb+avg", "talker", "talker+avg"]
    scores = [logits(file).tobytes() for file in decode.glob("*/scores")]
    assert len(set(scores)) == len(scores) == 18
    assert "| test, late_video " in (finished / "exp/small/RESULTS.md").read_text()

    tables = {
        s: f"scp:{next(finished.glob(f'dump/test-{s}-{chr(63) * 10}/feats.scp'))}" for s in ("text", "audio", "video")
    }
    video, queries = (
        dict(read_matrices(tables["video"])),
        {key for key, _ in read_matrices(tables["audio"]) if key[0] == "m"},
    )
    for name, changed in [("no_video", {}), ("zeroed_video", {key: 0 * video[key] for key in queries})]:
        write_matrices(
            f"ark:{tmp_path}/v.ark", ({k: m for k, m in video.items() if k not in queries} | changed).items()
        )
        given = [f"--{stream}={table}" for stream, table in (tables | {"video": f"ark:{tmp_path}/v.ark"}).items()]
        givekws(
            "compute-scores", decode.parents[1] / "model", finished / "data/test/trials", tmp_path / "s", *given, *EXACT
        )
        np.testing.assert_allclose(logits(tmp_path / "s"), logits(decode / name / "scores"), atol=1e-4)


def test_a_system_without_video_meets_only_the_conditions_that_it_can_hear(stages, finished):
    assert (
        stages(3, 6, "--conditions", "local/conditions.yaml", "--set", "visual_encoder=none", "--tag", "deaf").status
        == 0
    )
    assert {c.partition("+")[0] for c in results(finished / "exp/deaf")["dev"]} == {
        *("clean", "snr-5", "avg", "noisy_enroll", "reverb", "talker")
    }


@pytest.fixture
def seen(monkeypatch):
    """The batches of each training, with its plan."""
    found, make = [], TrainingData._make_batches

    def noting(data, epoch):
        found.append((make(data, epoch), data.plan))
        return found[-1][0]

    monkeypatch.setattr(TrainingData, "_make_batches", noting)
    return found


def test_conditions_take_their_shares_of_training(stages, finished, seen):
    wanted = "{a: {video: zeroed, train_share: 0.3}, b: {video: removed, enroll_snr: 0, train_share: 0.2}, "
    wanted += "c: {reverb: 1, dropped: 1, train_share: 0.1}}"
    options = ["--set", f"conditions={wanted}", "--set", "training.drop_video=0"]
    assert stages(3, 4, *options, "--tag", "small").refused("conditions.a.video (was None, now zeroed)")
    assert stages(4, 4, *options, "--tag", "rough").status == 0
    (batches, plan), counts = seen[0], np.zeros(4)
    batches.pairs_per_epoch, batches.needs = 1600, {"clean_audio"}
    clean = {matrix[0, 0] for _, matrix in read_matrices(f"scp:{plan.unchanged('train')['audio'].dump.path}/feats.scp")}
    (reverb,) = finished.glob("dump/train-audio-reverb-*/feats.scp")
    echoing = {matrix[0, 0] for _, matrix in read_matrices(f"scp:{reverb}")}
    for batch in batches.epoch(0, 0, torch.device("cpu")):
        video, present = batch.query["video"].values, batch.query.present["video"]
        firsts = (side["audio"].values[:, 0, 0].numpy() for side in (batch.enroll, batch.query))
        noisy, echo = (
            np.isclose(x[:, None], list(known), atol=2e-6).any(1)
            for x, known in zip(firsts, (clean, echoing), strict=True)
        )
        counts += [(present & ~video.flatten(1).any(1)).sum(), (~present).sum(), (~noisy).sum(), echo.sum()]
    assert counts / 1600 == pytest.approx([0.3, 0.2 + 0.1, 0.2, 0.1], abs=0.035)  # frozen video is missing too


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("{late: {video_dely: 1}}", "Did you mean 'conditions.late.video_delay'"),
        ("{../x: {reverb: 1}}", "cannot name a condition"),
        ("{avg: {reverb: 1}}", "cannot name a condition"),
        ("{a: {train_share: 0.6}, b: {train_share: 0.6}}", "more than 1"),
    ],
)
def test_a_wrong_condition_is_refused(stages, setting, message):
    assert stages(1, 1, "--set", f"conditions={setting}").refused(message)


def test_phone_times_and_clean_features_follow_a_cut_or_a_delay(stages, finished, seen):
    wanted = "{cut: {cut: 0.6, train_share: 0.4}, late: {video_delay: 0.08, train_share: 0.3}}"
    options = ["--set", f"conditions={wanted}", "--set", "objectives.enhancement=0.01"]
    assert stages(3, 4, *options, "--set", "training.pairs_per_epoch=200", "--tag", "rough").status == 0
    batches, plan = seen[0]
    phones, change = (
        read_alignment(plan.alignment.path / "phones.ctm"),
        plan.inputs("train")["cut"].condition.query_audio,
    )
    expected = []  # for each clip: its length in frames once cut, and the phones' times in what is left
    for clip, samples in zip(clips := plan.train.having("audio"), read_media("audio", clips), strict=True):
        left = replace(change, noise=None).apply(clip, np.arange(len(samples)) / 16000)
        times = np.clip([phone[:2] for phone in phones[clip.id]], left[0], left[-1]) - left[0]
        expected.append((-(-len(left) // 320), times))
    cut = late = 0
    for batch in batches.epoch(0, 0, torch.device("cpu")):
        units, lengths = batch.query_units, batch.query["audio"].lengths.tolist()
        assert torch.equal(batch.clean_audio.mask, batch.query["audio"].mask)
        for row, (spans, aligned) in enumerate(zip(units.spans.numpy(), units.aligned.numpy(), strict=True)):
            count = int((units.ids[row] >= 0).sum())
            assert spans.max() <= lengths[row] / 50 + 0.02
            fitting = [times for length, times in expected if (length, len(times)) == (lengths[row], count)]
            cut += any(np.allclose(spans[aligned], times[aligned[:count]], atol=0.02) for times in fitting)
            late += bool(torch.isclose(units.of("video").spans[row, 0, 1], units.spans[row, 0, 1] + 0.08))
    assert (cut / 200, late / 200) == pytest.approx((0.4 * 0.8, 0.3), abs=0.08)


def test_augmentations_reach_every_training_query_and_phone_times_follow(stages, finished, seen):
    options = ["--set", "augmentations={speed: {factors: [2]}, crop: {}}", "--set", "objectives.enhancement=0.01"]
    options += ["--set", "conditions={late: {video_delay: 0.08, train_share: 0.3, scored: false}}"]
    assert stages(3, 4, *options, "--set", "training={epochs: 1, drop_video: 0}").status == 0
    assert list(finished.glob("exp/small_augmentations.crop-on_*/model"))
    batches, plan = seen[0]
    clips, phones = plan.train.having("audio"), read_alignment(plan.alignment.path / "phones.ctm")
    halved = [(len(x) / 32000, phones[c.id][-1][1] / 2) for c, x in zip(clips, read_media("audio", clips), strict=True)]
    for batch in batches.epoch(0, 0, torch.device("cpu")):
        audio, video = batch.query["audio"].lengths / 50, batch.query["video"].lengths / 25
        torch.testing.assert_close(audio, video, atol=0.061, rtol=0)
        for found in zip(audio.tolist(), batch.query_units.spans.amax((1, 2)).tolist(), strict=True):
            assert any(np.allclose(found, expected, atol=0.021) for expected in halved)


def test_a_plugin_serves_online_training_and_a_test_condition(stages, givekws, finished, tmp_path):
    givekws("new-plugin", "augmentation", "clipping", "--out", file := tmp_path / "clipping.py")
    options = ["--plugin", file, "--tag", "t", "--set", "augmentations.clipping.share=0.5"]
    options += ["--set", "training={features: online, epochs: 1, pairs_per_epoch: 32}"]
    options += ["--set", "conditions.loud={augmentations: {clipping: {lowest: 0}}, snrs: []}"]
    assert stages(3, 6, *options).status == 0
    decode = finished / "exp/t/decode/test"
    assert not np.allclose(logits(decode / "loud/scores"), logits(decode / "clean/scores"), atol=1e-3)
    file.write_text(file.read_text().replace("-limit, limit", "0, limit"))
    assert stages(4, 4, *options).refused("the training features")
    assert stages(4, 4, "--set", "augmentations={cut: {}}").refused("augmentations.cut may spoil a target")


def test_the_targets_that_a_cut_turns_away_are_still_augmented(stages, finished, seen):
    options = ["--set", "augmentations={speed: {factors: [2]}}", "--set", "training={epochs: 0, pairs_per_epoch: 200}"]
    assert stages(3, 4, *options, "--set", "conditions={cut: {cut: 0.3, train_share: 1, scored: false}}").status == 0
    batches, plan = seen[0]
    longest = max(map(len, read_media("audio", plan.train.having("audio")))) / 320
    lengths = [b.query["audio"].lengths[b.labels > 0] for b in batches.epoch(0, 0, torch.device("cpu"))]
    assert torch.cat(lengths).max() == pytest.approx(longest / 2, abs=1)
