import pytest
from helpers import write
from praatio import textgrid

from givekws.data.alignments import read_ctm, read_textgrid
from givekws.errors import UserError


def grid_file(path, names):
    """Only the first tier has intervals."""
    grid = textgrid.Textgrid()
    for number in range(len(names)):
        grid.addTier(
            textgrid.IntervalTier(f"tier{number}", [] if number else [(0.1, 0.2, "B"), (0.2, 0.3, "sil")], 0, 1)
        )
    grid.save(str(path), "long_textgrid", includeBlankSpaces=True)
    text = path.read_text()
    for number, name in enumerate(names):
        text = text.replace(f"tier{number}", name)
    path.write_text(text)
    return path


@pytest.mark.parametrize(
    "names", [["phone"], ["ann - phones", "words"], ["phones", "notes", "notes"], ["Phones", "Phones"]]
)
def test_the_tier_of_phones_is_found_under_its_usual_names(tmp_path, names):
    assert read_textgrid(grid_file(tmp_path / "a.TextGrid", names)) == [(0.1, 0.2, "B")]


def test_a_textgrid_without_phones_is_refused(tmp_path):
    with pytest.raises(UserError, match="expected one tier named 'phones', found words"):
        read_textgrid(grid_file(tmp_path / "a.TextGrid", ["words"]))


def test_among_word_times_tags_are_no_words_but_unknown_speech_keeps_its_place(tmp_path):
    labels = ["[noise]", "noise", "{LG}", "<UNK>", "<sil>", "[unintelligible]"]
    write(tmp_path, words_ctm="".join(f"u 1 {n} 1 {label}\n" for n, label in enumerate(labels)))
    assert read_ctm(tmp_path / "words.ctm", [], words=True) == {
        "u": [(1, 2, "noise"), (3, 4, "<unk>"), (5, 6, "<unk>")]
    }
