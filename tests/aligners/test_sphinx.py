import numpy as np
import pytest
from helpers import write

from givekws.aligners.sphinx import Sphinx
from givekws.corpora.miniature.speech import speak
from givekws.data.alignments import by_utterance, read_ctm
from givekws.data.clip import Clip
from givekws.data.datadir import DataDir
from givekws.encoders.g2p import G2p
from givekws.errors import UserError
from givekws.media.writing import write_audio


def align(clips):
    encoder = G2p()
    encoder.load_pretrained()
    words = {clip.id: encoder.words(clip.text) for clip in clips}
    return Sphinx().align(clips, words, {word: encoder.units(word) for spoken in words.values() for word in spoken})


def test_word_boundaries_are_near_grids_own(shared):
    clips = DataDir.read(shared / "data/grid_qeks/dev").having("audio")
    truth, aligned = by_utterance(read_ctm(shared / "data/grid_qeks/words.ctm", []), clips), align(clips)
    assert len(aligned.failed) <= 2
    assert np.median([abs(words[1].start - truth[name][1].start) for name, words in aligned.words.items()]) <= 0.04


def test_a_clip_that_cannot_be_aligned_is_listed_and_harms_no_other(corpus):
    good = DataDir.read(corpus / "train").clips["m1-red_ship"]
    short = Clip("short", "r", "s", good.audio, text="far too many words for this", end=0.05)
    aligned = align([short, good])
    assert list(aligned.failed) == ["short"]
    assert [phone.label for phone in aligned.phones[good.id]] == ["R", "EH1", "D", "SH", "IH1", "P"]
    assert aligned.phones == align([good]).phones


def test_other_phones_are_refused():
    with pytest.raises(UserError, match="only English ARPAbet phones"):
        Sphinx().align([], {}, {"ni": ["n", "i3"]})


def test_tags_are_no_words_and_unknown_speech_keeps_its_place(givekws, tmp_path):
    samples = speak("green ships follow the blue moon", "m1", 150, 50)[0]
    write_audio(tmp_path / "a.wav", 0.9 * samples + np.random.default_rng(0).normal(0, 1e-3, len(samples)))
    texts = {"a": "[noise] green ships follow the {LG} blue moon [laughter]", "b": "green ships <unk> the blue moon"}
    texts["c"] = "[noise]"
    files = {
        "wav_scp": "a a.wav\nb a.wav\nc a.wav\n",
        "text": "".join(f"{key} {text}\n" for key, text in texts.items()),
    }
    assert givekws("align", write(tmp_path / "data", **files), tmp_path / "ali").status == 0
    tagged, unknown = read_ctm(tmp_path / "ali/words.ctm", [], words=True).values()
    assert " ".join(word.label for word in tagged) == "green ships follow the blue moon"
    assert " ".join(word.label for word in unknown) == texts["b"]
    assert [word.start for word in unknown[4:]] == pytest.approx([word.start for word in tagged[4:]], abs=0.06)
