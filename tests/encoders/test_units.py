import pytest
from helpers import write

from givekws.data.clip import Clip
from givekws.encoders import TrainingSet
from givekws.encoders.english import english_words
from givekws.encoders.pronunciations import known_units
from givekws.encoders.units import Lexicon, SentencePiece
from givekws.errors import UserError
from givekws.utils.runtime import Runtime

ENTRIES = "\ufeff<unk> spn\r\n妈 m a1\r\n麻\tm a2\r\n研究 y an2 j iu1\r\n研究生 y an2 j iu1 sh eng1\r\n"
ENTRIES += "生命 sh eng1 m ing4\r\n妈 x\r\nÉté e t e\r\nte t e\r\nl'eau l o\r\n"


@pytest.fixture
def lexicon(tmp_path):
    (encoder := Lexicon(write(tmp_path, **{"lexicon.txt": ENTRIES}) / "lexicon.txt")).load_pretrained()
    return encoder


def test_a_lexicon_splits_unspaced_text_and_keeps_tones(lexicon):
    assert lexicon.words("妈\uff0c研究生命。E\u0301TÉ l\u2019eau!") == ["妈", "研究", "生命", "été", "l'eau"]
    assert [known_units(lexicon)(text) for text in "妈麻"] == [("m", "a1"), ("m", "a2")]
    for text, lacking in [("妈马麻", "马麻"), ("tete", "tete")]:
        with pytest.raises(UserError, match=f"lacks '{lacking}'"):
            lexicon.words(text)


@pytest.mark.parametrize(
    "entries",
    [
        "blue 1.0 b l u\n",
        "blue 1 b l u\n",
        "blue\t0.99\t0.05\t1.0\t1.0\tb l u\n",
        "blue 0.2 b l y\nblue 1.0 b l u\n",
        ";;; a comment\nBLUE  b l u # a colour\nBLUE(2)  b l y\n",
    ],
)
def test_probabilities_and_comments_are_no_phones(tmp_path, entries):
    (encoder := Lexicon(write(tmp_path, lexicon=entries) / "lexicon")).load_pretrained()
    assert encoder.text_units("blue") == ["b", "l", "u"]


def test_an_entry_may_be_several_words_and_a_phone_may_be_a_number(tmp_path):
    (
        encoder := Lexicon(write(tmp_path, lexicon="new york\tn u y o k\nnew\tn y u\nneuf 9 f\n") / "lexicon")
    ).load_pretrained()
    assert encoder.text_units("New York new neuf") == [*"nuyok", *"nyu", *"9f"]
    with pytest.raises(UserError, match="bare:1: expected a word and its phones"):
        Lexicon(write(tmp_path, bare="a 1.0") / "bare").load_pretrained()


def test_sentencepiece_learns_units_and_spells_what_it_has_not_seen():
    encoder, restored = SentencePiece(merges=2), SentencePiece()
    encoder.fit(TrainingSet([Clip("u", "r", "s", text="你好世界, Spam 你好 sp 你好 sp")], {}, Runtime()))
    restored.restore(encoder.state_dict())
    assert restored.words("你好界猫 SPAM") == ["你好", "界", "猫", "spam"]
    assert restored.units("spam") == ["/sp/", "/a/", "/m/"]
    assert restored.tokenize("猫") != restored.tokenize("狗")


def test_g2p_points_to_them():
    with pytest.raises(UserError, match="lexicon or sentencepiece"):
        english_words("你好")
