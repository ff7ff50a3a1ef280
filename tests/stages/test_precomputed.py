"""The encoder `precomputed`, through the recipe and the commands."""

import shutil

import kaldiio
import numpy as np
import pytest
from helpers import EXACT, dumps, kinds, logits, results, stage_arguments, write

from givekws import Spotter, UserError
from givekws.cli import main
from givekws.data.datadir import DataDir
from givekws.data.media import read_media
from givekws.kaldi.arks import read_matrices, write_matrices

AUDIO = ["--set=audio_encoder=precomputed", "--set=audio_encoder_conf={table: feats.scp, rate: 50}"]
VIDEO = ["--set=visual_encoder=precomputed", "--set=visual_encoder_conf={table: feats_lips, rate: 25}"]
UNTIMED = ["--set=objectives={alignment: 0, contrastive: 0}"]
BOTH = [*AUDIO, *VIDEO, *UNTIMED, "--tag=own"]


def add_features(folder):
    """Write spectra as Kaldi's programs compress them, and pixels as doubles."""
    clips = list(DataDir.read(folder).clips.values())
    spectra, pixels = {}, {}
    for clip, samples, frames in zip(clips, read_media("audio", clips), read_media("video", clips), strict=True):
        power = np.abs(np.fft.rfft(samples[: len(samples) // 320 * 320].reshape(-1, 320)))
        spectra[clip.id] = np.log(power[:, :156].reshape(-1, 12, 13).mean(2) + 1e-3).astype(np.float32)
        pixels[clip.id] = frames[:, 16::16, 48, 0] / 255
    kaldiio.save_ark(f"{folder}/a.ark", spectra, scp=f"{folder}/feats.scp", compression_method=2)
    kaldiio.save_ark(f"{folder}/v.ark", pixels, scp=f"{folder}/feats_lips.scp")
    for table in ("feats.scp", "feats_lips.scp"):
        (folder / table).write_text((folder / table).read_text().replace(f"{folder.parent}/", ""))


@pytest.fixture(scope="module")
def with_media(corpus, tmp_path_factory):
    folder = shutil.copytree(corpus, tmp_path_factory.mktemp("features") / "corpus")
    for name in ("train", "dev", "test"):
        add_features(folder / name)
    return folder


@pytest.fixture(scope="module")
def without_media(with_media):
    ignored = shutil.ignore_patterns("media", "wav.scp", "video.scp")
    return shutil.copytree(with_media, with_media.with_name("bare"), ignore=ignored)


@pytest.fixture(scope="module")
def experiment(corpus, without_media, tmp_path_factory):
    work = tmp_path_factory.mktemp("own")
    for stage in range(1, 7):
        arguments = [*stage_arguments(stage, corpus, work), "--stages", 1, 6, "--corpus", without_media, *BOTH]
        assert main([str(argument) for argument in arguments]) == 0
    return work / "exp/own"


@pytest.fixture
def bare(without_media, tmp_path, monkeypatch):
    """A copy that a test may change. Its arks are found by their relative paths."""
    monkeypatch.chdir(shutil.copytree(without_media, tmp_path / "bare"))
    return tmp_path / "bare"


def change(folder, edit, table="feats"):
    matrices = edit(dict(read_matrices(f"scp:{folder}/{table}.scp")))
    write_matrices(f"ark,scp:{folder}/{table}.ark,{folder}/{table}.scp", matrices.items())


def test_a_recipe_without_media_scores_as_the_commands_do_and_claims_no_noise(givekws, experiment, bare, tmp_path):
    assert list(results(experiment)["test"]) == ["as_is", "avg"]
    assert "Evaluation noise: none added" in (experiment / "RESULTS.md").read_text()
    assert len(DataDir.read(experiment.parents[1] / "data/train").clips) == 20  # equal texts are not equal clips
    model, expected = experiment / "model", logits(experiment / "decode/test/as_is/scores")
    assert len(set(expected)) == 25
    assert "25 trials by the head tva_va" in givekws("decode", model, bare / "test", tmp_path / "out", *EXACT).err
    np.testing.assert_allclose(logits(tmp_path / "out/scores"), expected, atol=1e-3)
    givekws("compute-feats", "text", model, bare / "test", f"ark:{tmp_path}/text.ark", *EXACT)
    tables = f"--text=ark:{tmp_path}/text.ark", "--audio=scp:test/feats.scp", "--video=scp:test/feats_lips.scp"
    givekws("compute-scores", model, bare / "test/trials", tmp_path / "s", *tables, *EXACT)
    np.testing.assert_allclose(logits(tmp_path / "s"), expected, atol=1e-3)

    givekws("subset-data", "--first", bare / "test", 1, tmp_path / "enroll")
    givekws("decode", model, bare / "test", tmp_path / "by_example", "--enroll-dir", tmp_path / "enroll", *EXACT)
    np.testing.assert_allclose(np.sort(logits(tmp_path / "by_example/scores")[5:]), np.sort(expected[5:10]), atol=1e-3)
    assert givekws("calibrate", shutil.copytree(model, tmp_path / "model"), bare / "test").status == 0
    assert givekws("compare", experiment, "--out", tmp_path / "report", "--with-clips", "--resamples=100").status == 0


def test_empty_matrices_ranges_and_long_queries_are_scored(givekws, experiment, bare, tmp_path):
    change(bare / "test", lambda all: all | {"m4-blue": np.zeros((0, 0))}, "feats_lips")
    change(bare / "test", lambda all: all | {name: np.tile(all[name], (9, 1)) for name in ("m4-green", "m4-black")})
    lines = (bare / "test/feats.scp").read_text().splitlines()
    write(bare / "test", feats_scp="".join(f"{line}{'[0:19]' * line.startswith('m4-black')}\n" for line in lines))
    said = givekws("decode", experiment / "model", bare / "test", tmp_path / "out").err
    assert "5 trials by the head tva_a" in said and "1 queries, such as 'm4-green', are too long" in said


FAULTS = {
    "width": (
        lambda all: {k: m[:, :7] for k, m in all.items()},
        ["feats.scp", "is 7 wide", "12", "audio_encoder_conf.dim"],
    ),
    "nan": (lambda all: all | {"m4-blue": all["m4-blue"] * np.nan}, ["feats.scp: 'm4-blue'", "not finite"]),
    "key": (lambda all: {k: m for k, m in all.items() if k != "m4-blue"}, ["feats.scp lacks 1 of 10", "'m4-blue'"]),
    "length": (lambda all: all | {"m4-blue": np.ones((1600, 12))}, ["'m4-blue' has 1,600 frames", "conf.rate"]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_bad_features_are_named_before_any_work(stages, givekws, experiment, bare, work, fault):
    edit, words = FAULTS[fault]
    change(bare / "test", edit)
    assert stages(1, 6, "--corpus", bare, *BOTH).refused(*words) and not (work / "data").exists()
    assert givekws("decode", experiment / "model", bare / "test", work / "out").refused(*words)


def test_a_wrong_rate_table_or_ark_is_named(stages, bare):
    frames = {name: len(matrix) for name, matrix in read_matrices("scp:test/feats.scp")}
    write(bare / "test", segments="".join(f"{name} {name} 0 {count / 100}\n" for name, count in frames.items()))
    assert stages(1, 6, "--corpus", bare, *BOTH).refused("audio_encoder_conf.rate is 50", "100 frames a second")
    assert stages(1, 6, *BOTH, "--corpus", bare, "--set=audio_encoder_conf.table=feats_x.scp").refused(
        "has no feats_x.scp", "It has feats.scp, feats_lips.scp"
    )
    (bare / "dev/v.ark").unlink()
    assert stages(1, 6, "--corpus", bare, *BOTH).refused("feats_lips.scp", "no such file", "dev/v.ark")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], ["has no wav.scp", "audio_encoder: precomputed"]),
        ([*AUDIO, *VIDEO], ["objectives.alignment", "phones.ctm", "{alignment: 0, contrastive: 0}"]),
        ([*BOTH, "--probe"], ["--probe needs phone times"]),
        ([*BOTH, "--noise=noise"], ["--noise needs the audio"]),
        ([*BOTH, "--set=conditions={room: {reverb: 1}}"], ["conditions.room.reverb needs the audio"]),
        ([*BOTH, "--set=conditions={a: {video: other, train_share: 0.1, scored: false}}"], ["conditions.a.video"]),
        ([*BOTH, "--set=augmentations={speed: {}}"], ["augmentations.speed"]),
        ([*BOTH, "--set=objectives.enhancement=1"], ["objectives.enhancement"]),
        ([*BOTH, "--set=training.features=online"], ["training.features", "'dumps'"]),
        ([*AUDIO, "--set=training={features: online, unfreeze: {audio: 1}}"], ["training.unfreeze.audio"]),
        ([*BOTH, "--set=fusion_conf.heads=5"], ["fusion_conf.heads", "width of 12"]),
        ([*BOTH, "--set=audio_encoder_conf.table=../feats.scp"], ["option 'table'", "feats_hubert.scp"]),
    ],
)
def test_what_needs_media_is_refused_by_its_key(stages, bare, work, options, words):
    assert stages(1, 6, "--corpus", bare, *options).refused(*words) and not (work / "data").exists()


def test_a_model_of_features_refuses_media_and_noise(givekws, experiment, corpus, bare, tmp_path):
    model, clip = experiment / "model", corpus / "media/m4-blue.wav"
    noise = "--snr", 0, "--noise", corpus / "noise"
    assert givekws("decode", model, bare / "test", tmp_path, *noise).refused("--snr", "audio_encoder is 'precomputed'")
    assert givekws("decode", model, corpus / "test", tmp_path).refused("has no feats.scp")
    assert givekws("spot", model, clip, "--text", "blue").refused("was given audio", "givekws decode")
    assert givekws("make-feats", model, bare / "test", bare / "test").refused("must not be written over")
    with pytest.raises(UserError, match="reads feats"):
        Spotter.load(model).enroll(audio=clip)


def test_a_changed_ark_makes_its_features_and_scores_stale(stages, experiment, bare, work):
    shutil.copytree(experiment.parents[1], work)
    before, scores = dumps(work), logits(work / "exp/own/decode/test/as_is/scores")
    ark = bare / "test/v.ark"
    ark.write_bytes(ark.read_bytes()[:-8] + np.float64(9).tobytes())  # the list stays as it is
    said = stages(1, 5, "--corpus", bare, *BOTH).err
    assert "model is up to date" in said and "dev is up to date" in said and "Changed: the features" in said
    assert kinds(dumps(work) - before) == {"test-video", "test-video-checked"}
    assert np.count_nonzero(logits(work / "exp/own/decode/test/as_is/scores") != scores) == 5
    change(bare / "train", lambda all: {name: 2 * matrix for name, matrix in all.items()})
    assert stages(1, 4, *BOTH).refused("Changed: the training features")


def test_precomputed_video_goes_with_audio_from_media(stages, givekws, finished, with_media, corpus):
    said = stages(1, 3, "--corpus", with_media).err
    assert "0 new" in said  # the tables change nothing for a system that does not name them
    options = [*VIDEO, "--set=training.epochs=1", "--set=conditions={blind: {video: zeroed, snrs: []}}", "--tag=mixed"]
    assert stages(2, 6, *options).status == 0
    assert list(results(finished / "exp/mixed")["test"]) == ["clean", "snr-5", "avg", "blind", "blind+avg"]
    search = "spot", finished / "exp/mixed/model", corpus / "media/m4-blue.wav", "--text", "blue"
    assert givekws(*search).refused("--no-video") and givekws(*search, "--no-video").status == 0


def test_a_noisy_query_is_not_silently_merged_with_its_clean_twin(stages, experiment, with_media, tmp_path):
    folder = tmp_path / "corpus/test"
    audio = f"{with_media}/media/m4-blue.wav"
    write(folder, wav_scp=f"clean {audio}\nnoisy {audio}\n", trials="clean noisy\n")
    rng = np.random.default_rng(0)
    matrix, lips = rng.normal(size=(30, 12)), dict.fromkeys(["clean", "noisy"], np.zeros((0, 0)))
    write_matrices(f"ark,scp:{folder}/v.ark,{folder}/feats_lips.scp", lips.items())
    for noise, refused in [(1, True), (0.01, False)]:
        matrices = {"clean": matrix, "noisy": matrix + rng.normal(0, noise, matrix.shape)}
        write_matrices(f"ark,scp:{folder}/a.ark,{folder}/feats.scp", matrices.items())
        done = stages(1, 3, "--corpus", folder.parent, "--model", experiment / "model")
        assert done.refused("'noisy' and 'clean' have different features") if refused else done.status == 0
