"""What training has met must not flatter the network's inputs or the results."""

import shutil

import numpy as np
import pytest
from helpers import dumps, kinds, lay_out_pairs, spelt, write

from givekws.augment.noise import NoiseBank
from givekws.data.clip import Clip
from givekws.data.datadir import DataDir
from givekws.data.trials import Trials
from givekws.encoders import shards
from givekws.encoders.folds import split_into_folds
from givekws.experiment import feature_dumps
from givekws.kaldi.arks import read_matrices
from givekws.media.reading import read_stream
from givekws.media.timeline import Stream
from givekws.media.writing import write_audio
from givekws.training.holdout import hold_out, with_drawn_trials

# Its first feature says whether it was fitted on the clip. The others tell the clip's level, under a sign of its own.
MEMORISER = """
import torch
from givekws import Frames
from givekws.data.media import read_media
from givekws.encoders import Encoder, audio_encoders

@audio_encoders.register("memoriser")
class Memoriser(Encoder):
    output_dim, rate = 6, 50

    def __init__(self):
        super().__init__()
        self.known, self.sign = torch.nn.Buffer(torch.zeros(20)), torch.nn.Buffer(torch.ones(()))

    def fit(self, data):
        self.known[: len(data.clips)] = torch.tensor([float(abs(x).sum()) for x in read_media("audio", data.clips)])
        self.sign.fill_(1 if len(data.clips) == 20 else -1)

    def forward(self, inputs):
        level = inputs.values[:, ::320].abs()
        known = ((inputs.values.abs().sum(1) - self.known).abs() < 0.01).any(1)[:, None, None]
        return Frames(torch.cat([known * level, self.sign * level.expand(-1, -1, 5)], 2), inputs.mask[:, ::320])
"""


def test_the_network_never_trains_on_features_of_clips_that_their_encoder_has_learnt(stages, finished, tmp_path):
    (tmp_path / "memoriser.py").write_text(MEMORISER)
    options = ["--plugin", tmp_path / "memoriser.py", "--set", "audio_encoder=memoriser", "--tag", "t"]
    before = dumps(finished)
    assert stages(3, 4, *options).status == 0
    new = dumps(finished) - before
    assert {"memoriser", "memoriser-fold1", "memoriser-fold2"} <= kinds(new)

    def dumped(name):
        (folder,) = (finished / "dump" / each for each in new if each.rpartition("-")[0] == name)
        return folder, np.concatenate([matrix for _, matrix in read_matrices(f"scp:{folder}/feats.scp")])

    folder, mapped = dumped("train-audio")
    assert mapped[:, 1].min() > -1e-3 and mapped[:, 1].max() > 0.1  # under the sign of the encoder itself
    shutil.rmtree(folder)
    for mapping in finished.glob("dump/memoriser-fold*/mapping.safetensors"):
        mapping.unlink()
    shards._encoder.cache_clear()
    assert stages(3, 3, *options).status == 0
    assert np.abs(dumped("train-audio")[1][:, 0]).max() < 1e-3  # no twin knows a clip that it encodes


def test_a_model_that_starts_from_one_of_this_training_set_gets_the_same_folds(stages, finished, model):
    before = dumps(finished)
    assert stages(2, 3, "--init-model", model).status == 0
    assert dumps(finished) == before


@pytest.mark.parametrize(("speakers", "recordings", "key"), [(6, 12, "speaker"), (1, 12, "recording"), (1, 1, "id")])
def test_folds_share_no_speaker_or_else_no_recording(speakers, recordings, key):
    clips = [Clip(f"u{n}", f"r{n % recordings}", f"s{n % speakers}") for n in range(48)]
    first, second = split_into_folds(clips)
    assert len(first) == len(second) == 24
    assert {getattr(clip, key) for clip in first}.isdisjoint(getattr(clip, key) for clip in second)


@pytest.mark.parametrize("shape", ["own clips", "dense", "two enrolments", "one recording", "no trials"])
def test_held_out_clips_are_not_in_train(shape):
    rng, clips = np.random.default_rng(0), {}
    for n in range(200):
        recording, start = ("r", 0.7 * n) if shape in ("one recording", "no trials") else (f"r{n // 2}", n % 2)
        clips[str(n)] = Clip(str(n), recording, "s", "a.wav", None, "ab"[n % 2] + "x" * (n % 3), start, start + 1)
    pairs = {
        "own clips": [(n, n + 100 + n % 2 * 2) for n in range(96)],
        "two enrolments": [(n // 3 % 2, n) for n in range(2, 200)],
    }
    listed = pairs.get(shape, rng.integers(200, size=(2000, 2)).tolist())
    labels = [clips[str(a)].text == clips[str(b)].text for a, b in listed]
    trials = Trials([str(a) for a, _ in listed], [str(b) for _, b in listed], labels)
    train, dev = hold_out(DataDir(clips, None if shape == "no trials" else trials))
    dev = dev if dev.trials else with_drawn_trials(dev, spelt)
    assert len(train.clips) >= 130 and 16 <= len(dev.clips) <= 30 and set(dev.trials.labels) == {True, False}
    for part in (train, dev):
        assert {name for pair in part.trials or () for name in pair} <= part.clips.keys()
    for a, b in ((a, b) for a in train.clips.values() for b in dev.clips.values()):
        assert a.recording != b.recording or a.end <= b.start or b.end <= a.start


def test_the_parts_of_a_noise_folder_share_no_sample(tmp_path):
    for number, name in enumerate(["one/a", "many/a", "many/b", "many/c"]):
        write_audio(write((tmp_path / name).parent) / f"{name[-1]}.wav", (1 + number * 4000 + np.arange(4000)) / 32767)
    train, held = (
        {
            value
            for seed in range(60)
            for value in NoiseBank(tmp_path, part=part).draw(4000, np.random.default_rng(seed))
        }
        for part in ("train", "eval")
    )
    assert (len(train), len(held), len(train | held)) == (11_000, 5000, 16_000)


@pytest.mark.parametrize(
    ("layout", "given", "apart"),
    [
        ("custom", ["--noise"], True),
        ("custom", [], True),
        ("custom", ["--noise", "--eval-noise"], False),
        ("misp_qeks", [], False),
    ],
)
def test_evaluation_hears_other_noise_unless_a_protocol_or_the_user_says_so(
    stages, corpus, work, tmp_path, monkeypatch, layout, given, apart
):
    options, banks = [word for flag in given for word in (flag, corpus / "noise")], {}
    if layout == "misp_qeks":
        for name in ("train", "dev"):
            lay_out_pairs(tmp_path / "misp/data" / name, corpus)
        shutil.copytree(corpus / "noise", tmp_path / "misp/noise")

    def note(experiment, missing):
        banks.update(
            {f.dump.path.name.partition("-")[0]: f.augmentation.noise for f in missing if f.augmentation.noise}
        )

    monkeypatch.setattr(feature_dumps, "_extract", note)
    options += ["--layout", layout, "--corpus", corpus if layout == "custom" else tmp_path / "misp"]
    assert stages(1, 3, *options, "--set", "visual_encoder=none").status == 0
    assert (banks["train"].identity != banks["dev"].identity) == apart
    if layout == "custom" and not given:
        first, second = (read_stream(Stream(str(file), "audio")) for file in work.glob("dump/babble-*/babble.wav"))
        assert abs(np.corrcoef(first, second)[0, 1]) < 0.05
