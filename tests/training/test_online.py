"""Features on the fly, and encoders that are trained with the network."""

import pytest
import torch
from helpers import EXACT, ROOT, logits, results, run

from givekws import Frames
from givekws.encoders.whisper import Whisper
from givekws.training.online_encoders import OnlineEncoders
from givekws.training.step import Step
from givekws.utils.weights import load_weights

pytestmark = pytest.mark.usefixtures("finished")
ONLINE = ["--set", "training.features=online"]
TUNED = [*ONLINE, "--set", "training={unfreeze: {audio: 2, video: all}, encoder_lr: 0.01, pairs_per_epoch: 30}"]
ROUGH = "{a: {video: zeroed, enroll_snr: 0, train_share: 0.2}, b: {cut: 0.5, dropped: 1, train_share: 0.3}}"


def weights(work, tag, part="network"):
    name = "network" if part == "network" else f"encoders/{part}/weights"
    return load_weights(work / f"exp/{tag}/model/{name}.safetensors")


def distance(first, second):
    return max(float((first[name].double() - second[name].double()).abs().max()) for name in first)


@pytest.mark.parametrize(
    "settings",
    [
        ["noise.share=0"],
        # The first epoch has the dumps' own noise, so all else can be compared too.
        ["training.epochs=1", f"conditions={ROUGH}", "objectives.enhancement=0.01", "audio_encoder_conf.layers=[1, 2]"],
    ],
)
def test_it_learns_what_dumps_teach_and_needs_none(stages, work, settings):
    options, before = [f"--set={setting}" for setting in settings], set(work.glob("dump/train-*/feats.scp"))
    assert stages(3, 4, *options, *ONLINE, "--tag", "online").status == 0
    assert set(work.glob("dump/train-*/feats.scp")) == before
    assert stages(3, 4, *options, "--tag", "dumped").status == 0
    assert stages(4, 4, *options, "--set", "training.epochs=0", "--tag", "untrained").status == 0
    online, dumped, untrained = (weights(work, tag) for tag in ("online", "dumped", "untrained"))
    assert distance(online, dumped) < distance(untrained, dumped) / 50


def test_each_epoch_has_new_noise(stages, monkeypatch):
    queries, encode = [], OnlineEncoders.forward

    def noting(encoders, batch):
        queries.append({float(row.sum()) for row in batch.query["audio"].unpad()})
        return encode(encoders, batch)

    monkeypatch.setattr(OnlineEncoders, "forward", noting)
    assert stages(3, 4, *ONLINE, "--set", "noise.share=1", "--set", "training.batch_size=64").status == 0
    first, second = queries
    assert 10 < len(first) <= 20 and not first & second


def test_a_tuned_model_scores_with_its_own_encoders_and_resumes_exactly(
    stages, givekws, work, corpus, tmp_path, monkeypatch
):
    options = [*TUNED, "--set", "training={checkpoint_seconds: 0, keep: best, average: 2}", "--device", "cpu"]
    result = stages(3, 6, *options, "--tag", "tuned")
    frozen, tuned = (weights(work, tag, "audio") for tag in ("small", "tuned"))
    assert {name[:8] for name in frozen if not torch.equal(frozen[name], tuned[name])} == {"layers.2", "layers.3"}
    assert distance(weights(work, "small", "video"), weights(work, "tuned", "video")) > 0

    givekws("decode", work / "exp/tuned/model", corpus / "test", tmp_path / "out", *EXACT)
    assert logits(tmp_path / "out/scores") == pytest.approx(
        logits(work / "exp/tuned/decode/test/clean/scores"), abs=2e-3
    )
    assert f"whose dev EER is {results(work / 'exp/tuned')['dev']['avg']['eer']:.2f}" in result.err

    step, calls = Step.__call__, iter(range(100))

    def interrupted(self, *batches):
        if next(calls) == 3:
            raise KeyboardInterrupt
        return step(self, *batches)

    monkeypatch.setattr(Step, "__call__", interrupted)
    assert stages(4, 4, *options, "--tag", "broken").status == 130
    assert "resuming after step 3" in stages(4, 4, *options, "--tag", "broken").err
    for part in ("network", "audio", "video"):
        assert distance(weights(work, "broken", part), weights(work, "tuned", part)) == 0


def test_every_unfrozen_weight_learns_in_bfloat16(stages, work):
    settings = "training={unfreeze: {audio: 1}, encoder_lr: 0.1, epochs: 1, pairs_per_epoch: 8}"
    options = [*ONLINE, "--set", settings, "--set", "objectives.enhancement=0.01", "--precision", "bfloat16"]
    assert stages(3, 4, *options, "--set", "noise.eval_snrs=[]", "--tag", "half").status == 0
    frozen, tuned = (weights(work, tag, "audio") for tag in ("small", "half"))
    assert [name for name in frozen if name.startswith("layers.3") and torch.equal(frozen[name], tuned[name])] == []


def test_two_processes_tune_as_one_does(stages, work, corpus):
    """The last batch has one pair, so the second process encodes nothing."""
    options = [*TUNED, "--set", "training={epochs: 1, pairs_per_epoch: 33}", "--ngpu", 0]
    assert stages(3, 4, *options, "--tag", "one").status == 0
    more = ["--work-dir", work, "--train-config", corpus / "small.yaml", *EXACT, "--stage", 4, "--stop-stage", 4]
    assert (
        "with 2 processes" in run(ROOT / "egs/custom/run.sh", *more, *options, "--num-nodes", 2, "--tag", "two").stderr
    )
    for part in ("network", "audio", "video"):
        one, two, other = (weights(work, tag, part) for tag in ("one", "two", "small"))
        assert distance(one, two) < distance(one, other) / 100


def test_the_gradient_goes_through_whispers_cached_padding():
    """It must be the slope of the output itself, which the padding's keys and values are part of."""
    (encoder := Whisper()).load_pretrained()
    encoder.unfreeze(1)
    weight, clip = encoder.layers[-1].self_attn["v_proj"].weight, Frames.pad([0.1 * torch.randn(4000, 1)])

    def output():
        encoder.clear_cache()
        return encoder(clip).values[..., :20].mean()

    (before := output()).backward()
    with torch.no_grad():
        weight += 1e-3 * weight.grad / weight.grad.norm()
        assert (output() - before) / 1e-3 == pytest.approx(float(weight.grad.norm()), rel=0.05)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["training={features: dumps, unfreeze: {audio: 1}}"], "Set training.features to 'online'"),
        (["training.unfreeze={text: 1}"], "training.unfreeze.text"),
        (["training.unfreeze={audio: 5}"], "the encoder 'whisper' cannot be unfrozen: 5 layers were asked for"),
        (["training.unfreeze={video: 9}", "visual_encoder_conf.seed=1"], "the encoder 'lipreader' cannot be unfrozen"),
        (["training.unfreeze={video: 1}", "visual_encoder=none"], "but visual_encoder is 'none'"),
    ],
)
def test_what_cannot_be_unfrozen_is_refused_before_any_work(stages, work, settings, message):
    before = set(work.glob("dump/*"))
    assert stages(3, 4, *ONLINE, *(f"--set={setting}" for setting in settings)).refused(message)
    assert set(work.glob("dump/*")) == before
