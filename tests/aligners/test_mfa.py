"""The real Montreal Forced Aligner, and the Kaldi programs that come with it."""

import json
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from givekws.aligners import mfa, run
from givekws.data.alignments import by_utterance, read_ctm
from givekws.data.datadir import DataDir
from givekws.encoders.g2p import G2p
from givekws.errors import UserError
from givekws.jobs.run import Jobs
from givekws.kaldi.arks import read_matrices
from givekws.registry import Choice

pytestmark = pytest.mark.usefixtures("shared")  # so that the plain test command does not install MFA


def align(clips, workspace, **options):
    encoder, aligner = G2p(), mfa.Mfa(**options)
    encoder.load_pretrained()
    aligner.workspace = workspace
    words = {clip.id: encoder.words(clip.text) for clip in clips}
    lexicon = {word: encoder.units(word) for spoken in words.values() for word in spoken}
    return aligner.align(clips, words, lexicon)


@pytest.fixture(scope="module")
def clips(shared):
    return DataDir.read(shared / "data/grid_qeks/dev").having("audio")


@pytest.fixture(scope="module")
def first_run(clips, tmp_path_factory):
    workspace = tmp_path_factory.mktemp("mfa") / "a workspace"
    hopeless = replace(clips[0], id="hopeless", text="far too many words for this " * 5, end=clips[0].start + 0.02)
    return align([*clips, hopeless], workspace), workspace / "model.zip"


def test_a_model_trained_on_the_corpus_finds_the_words_and_lists_what_it_loses(first_run, clips, shared):
    aligned, truth = first_run[0], by_utterance(read_ctm(shared / "data/grid_qeks/words.ctm", []), clips)
    assert (list(aligned.failed), len(aligned.phones)) == (["hopeless"], len(clips))
    assert np.median([abs(words[1].start - truth[name][1].start) for name, words in aligned.words.items()]) <= 0.04


def test_speech_that_the_transcript_lacks_takes_its_own_time(first_run, clips, shared, tmp_path):
    chosen = [replace(clip, text=f"<unk> {clip.text.split()[1]}") for clip in clips[:20]]
    encoder, data = G2p(), DataDir({clip.id: clip for clip in chosen})
    encoder.load_pretrained()
    aligned = run.align(data, encoder, Choice("mfa", {"model": str(first_run[1])}), Jobs(1), tmp_path)
    assert all([word.label for word in aligned.words[clip.id]] == clip.text.split()[1:] for clip in chosen)
    truth = by_utterance(read_ctm(shared / "data/grid_qeks/words.ctm", []), chosen)
    assert np.median([abs(words[0].start - truth[name][1].start) for name, words in aligned.words.items()]) <= 0.08


def test_two_runs_at_once_with_a_model_by_path_and_by_name(first_run, clips, tmp_path, monkeypatch):
    (models := tmp_path / "root/pretrained_models/acoustic").mkdir(parents=True)
    (models / "mine.zip").write_bytes(first_run[1].read_bytes())
    monkeypatch.setenv("MFA_ROOT_DIR", str(tmp_path / "root"))
    short = replace(clips[0], id="short", text="a", end=clips[0].start + 0.03)
    with ThreadPoolExecutor() as pool:
        by_path = pool.submit(align, [*clips[:12], short], tmp_path / "a", model=str(first_run[1]), beam=1)
        by_name = pool.submit(align, clips[12:15], tmp_path / "b", model="mine")
    assert list(by_path.result().phones.keys() ^ {clip.id for clip in clips[:12]}) == ["short"]
    assert list(by_name.result().phones) == [clip.id for clip in clips[12:15]]


@pytest.mark.parametrize(
    ("meta", "message"),
    [
        ({}, "is not the zip file of an MFA acoustic model"),
        ({"phones": ["b", "l", "u"]}, "lacks the text encoder's phones B IH L N UW"),
        ({"phones": ["B", "IH", "L", "N", "UW"]}, r"mfa align failed .*beam100\.log"),
    ],
)
def test_a_model_that_cannot_serve_is_named(clips, tmp_path, meta, message):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr("model/meta.json", json.dumps(meta))
    with pytest.raises(UserError, match=message):
        align(clips[:1], tmp_path / "a", model=str(tmp_path / "model.zip"))


@pytest.mark.parametrize(("form", "tolerance"), [("ark", 1e-5), ("ark,t", 1e-4), ("compressed", 0.3)])
def test_kaldi_reads_our_dumps_and_we_read_its_output(kaldi, model, tmp_path, form, tolerance):
    (scp,) = model.parents[2].glob("dump/dev-video-*/feats.scp")
    options = ["--compress=true"] if form == "compressed" else []
    written = f"{'ark' if options else form},scp:{tmp_path}/a.ark,{tmp_path}/a.scp"
    subprocess.run([kaldi / "copy-feats", *options, f"scp:{scp}", written], check=True)
    ours = dict(read_matrices(f"scp:{scp}"))
    for specifier in (f"ark:{tmp_path}/a.ark", f"scp:{tmp_path}/a.scp"):
        theirs = dict(read_matrices(specifier))
        assert list(theirs) == list(ours)
        np.testing.assert_allclose(*(np.concatenate([*t.values()]) for t in (theirs, ours)), atol=tolerance, rtol=0)
