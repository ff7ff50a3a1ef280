"""Needs the environment of tools/install_espnet.sh: tools/espnet/bin/python -m pytest tests/encoders/test_espnet.py"""

import sys

import numpy as np
import pytest
import torch
from helpers import run, write

from givekws.data.datadir import DataDir
from givekws.data.media import read_media
from givekws.kaldi.arks import read_matrices

asr = pytest.importorskip("espnet2.tasks.asr", reason="ESPnet is an optional extra: see tools/install_espnet.sh")
MODEL = """
encoder: conformer
encoder_conf: {output_size: 48, attention_heads: 2, linear_units: 64, num_blocks: 2, input_layer: conv2d}
decoder: transformer
decoder_conf: {attention_heads: 2, linear_units: 64, num_blocks: 1}
frontend_conf: {fs: 16k, hop_length: 160}
max_epoch: 2
batch_size: 5
batch_type: unsorted
use_tensorboard: false
use_matplotlib: false
token_type: char
best_model_criterion: [[valid, loss, min]]
keep_nbest_models: 1
num_workers: 0
model_conf: {report_cer: false, report_wer: false}
"""


@pytest.fixture(scope="module")
def checkpoint(corpus, tmp_path_factory):
    """A small recogniser, trained by ESPnet's own program on our data directory."""
    folder, data = tmp_path_factory.mktemp("espnet"), DataDir.read(corpus / "train")
    data.write(folder)
    tokens = ["<blank>", "<unk>", "<space>", *"abcdeghiklnprsu", "<sos/eos>"]
    write(folder, tokens="\n".join(tokens) + "\n", **{"model.yaml": MODEL})
    command = [sys.executable, "-m", "espnet2.bin.asr_train", "--config", "model.yaml", "--token_list", "tokens"]
    for part in ("train", "valid"):
        command += [f"--{part}_data_path_and_name_and_type={d}" for d in ("wav.scp,speech,sound", "text,text,text")]
    run(*command, "--collect_stats", "true", "--output_dir", "stats", cwd=folder)
    shapes = [f"--{part}_shape_file=stats/{part}/speech_shape" for part in ("train", "valid")]
    normalize = ["--normalize", "global_mvn", "--normalize_conf", f"stats_file={folder}/stats/train/feats_stats.npz"]
    run(*command, *shapes, *normalize, "--output_dir", "exp", cwd=folder)
    return folder / "exp/valid.loss.best.pth"


def test_features_equal_espnets_own(givekws, checkpoint, corpus, tmp_path):
    options = ["--set", f"checkpoint={checkpoint}"]
    assert givekws("compute-feats", "audio", "espnet", corpus / "dev", f"ark:{tmp_path}/a.ark", *options).status == 0
    ours, clips = dict(read_matrices(f"ark:{tmp_path}/a.ark")), DataDir.read(corpus / "dev").having("audio")
    model, _ = asr.ASRTask.build_model_from_file(checkpoint.with_name("config.yaml"), checkpoint)
    for clip, samples in zip(clips, read_media("audio", clips), strict=True):
        with torch.no_grad():
            theirs, _ = model.eval().encode(torch.from_numpy(samples)[None], torch.tensor([len(samples)]))
        np.testing.assert_allclose(ours[clip.id], theirs[0], atol=1e-4)


def test_the_recipe_runs_on_it_and_espnet_reads_the_dumps(givekws, stages, work, checkpoint, corpus, tmp_path):
    from espnet2.train.dataset import ESPnetDataset

    options = ["--set", "audio_encoder=espnet", "--set", f"audio_encoder_conf.checkpoint={checkpoint}", "--tag", "e"]
    assert stages(1, 6, "--corpus", corpus, *options).status == 0
    assert "rate: 25.0" in (work / "exp/e/model/encoders/audio/encoder.yaml").read_text()
    assert givekws("decode", work / "exp/e/model", corpus / "test", tmp_path).status == 0
    scp = next(work.glob("dump/dev-audio-*/feats.scp"))
    dataset = ESPnetDataset([(str(scp), "speech", "kaldi_ark")])
    for key, matrix in read_matrices(f"scp:{scp}"):
        np.testing.assert_allclose(dataset[key][1]["speech"], matrix, atol=1e-5)
