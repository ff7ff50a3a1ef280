import numpy as np
import pytest

from givekws.data.clip import Clip
from givekws.encoders.english import english_words
from givekws.encoders.extract import extract
from givekws.encoders.folder import load_encoder, save_encoder
from givekws.encoders.g2p import G2p
from givekws.encoders.pronunciations import known_units, phrases
from givekws.errors import UserError
from givekws.registry import Choice
from givekws.utils.runtime import Runtime


def pretrained(**options):
    encoder = G2p(**options)
    encoder.load_pretrained()
    return encoder


def features(encoder, texts):
    return dict(extract(encoder, "text", [Clip(text, text, text, text=text) for text in texts], Runtime()))


def test_predictions_equal_the_official_encoders(shared):
    reference, encoder = np.load(shared / "reference/g2p.npz"), pretrained(dictionary=False)
    for text, states in features(encoder, [name for name in reference.files if "/" not in name]).items():
        assert encoder.text_units(text) == list(reference[f"{text}/phones"])
        np.testing.assert_allclose(states, reference[text], atol=1e-4)


def test_the_dictionary_comes_first_and_unknown_words_are_predicted():
    known, predicted = pretrained(), pretrained(dictionary=False)
    assert (known.units("one"), predicted.units("one")) == (["W", "AH1", "N"], ["OW1", "N"])
    assert known.units("blorpish") == predicted.units("blorpish")
    assert features(known, ["one blue"])["one blue"].shape == (6, 256)


def test_a_lexicon_wins_and_travels_with_the_encoder(tmp_path):
    (lexicon := tmp_path / "lexicon.txt").write_text("<unk> SPN\nA  EY1\nA(2) AH0\n")
    save_encoder(tmp_path / "saved", "text", Choice("g2p", {"lexicon": str(lexicon)}), pretrained(lexicon=lexicon))
    lexicon.write_text("a XX\n")
    assert load_encoder(tmp_path / "saved").units("a") == ["EY1"]
    with pytest.raises(UserError, match=r"lexicon\.txt:1: expected a word and its ARPAbet phones"):
        pretrained(lexicon=lexicon)


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("Bin, BLUE!", "bin blue"),
        ("\u201cDon\u2019t\u201d", "don't"),
        ("café-au-lait", "cafe au lait"),
        ("R&D room 1,021", "r and d room one thousand twenty one"),
        ("2nd", "second"),
    ],
)
def test_text_as_people_type_it(typed, words):
    assert english_words(typed) == words.split()


@pytest.mark.parametrize(("text", "message"), [("?!", "nothing to pronounce"), ("bin 你好", "cannot pronounce '你'")])
def test_what_cannot_be_pronounced_is_refused(text, message):
    with pytest.raises(UserError, match=message):
        features(pretrained(), [text])


@pytest.fixture(scope="module")
def g2p():
    return pretrained()


@pytest.mark.parametrize(
    ("text", "phones"),
    [
        ("GPU", "JH IY P IY Y UW"),
        ("NHS", "EH N EY CH EH S"),
        ("MP3", "EH M P IY TH R IY"),
        ("TTS", "T IY T IY EH S"),
        ("U.S.A.", "Y UW EH S EY"),
        ("9 a.m.", "N AY N EY EH M"),
        ("plan A", "P L AE N EY"),
        ("a plan", "AH P L AE N"),
        ("[noise] {LG} Nguyen /W IH N/ <unk> is", "W IH N IH Z"),
    ],
)
def test_letters_are_said_by_name_and_given_phones_win(g2p, text, phones):
    assert known_units(g2p)(text) == tuple(phones.split())
    assert features(g2p, [text])[text].shape == (len(phones.split()), 256)


def test_homophones_and_all_pronunciations_are_one_word(g2p):
    phrase = phrases(g2p)
    for sentence, keyword in [
        ("I read it", "red"),
        ("I read it", "reed it"),
        ("the US navy", "U.S."),
        ("2 ships", "too"),
    ]:
        assert phrase(sentence).holds(phrase(keyword))
    for sentence, keyword in [
        ("bread", "red"),
        ("red", "reed"),
        ("blue <unk> now", "blue now"),
        ("[noise] a", "noise"),
    ]:
        assert not phrase(sentence).holds(phrase(keyword))


def test_a_shown_pronunciation_can_be_edited_and_given_back(givekws):
    shown = givekws("pronounce", "--text", "read it").out.rstrip("\n").split("\t")
    assert shown[0] == "read_it" and {"read /R EH1 D/ it /IH1 T/", "read /R IY1 D/ it /IH1 T/"} <= set(shown)
    assert givekws("pronounce", "--text", "read /r ey d/ it /IH1 T/").out == "read_it\tread /R EY1 D/ it /IH1 T/\n"
    assert givekws("pronounce", "--text", "read /R E D/").refused("unknown ARPAbet phone 'E'")
    assert givekws("pronounce", "--text", "[noise]").refused("nothing to pronounce")
