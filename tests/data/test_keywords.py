import pytest

from givekws.data.keywords import read_keywords
from givekws.errors import UserError


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("\ufeff bin  blue \r\n\r\nmp3 player", {"bin_blue": "bin blue", "mp3_player": "mp3 player"}),
        ("KW101-0001 bin blue\nKW101-0002 red\n", {"KW101-0001": "bin blue", "KW101-0002": "red"}),
        ("one\tbin blue\n2\tred\n", {"one": "bin blue", "2": "red"}),
        ('<?xml version="1.0"?>\n<kwlist><kw kwid="a"><kwtext>R&amp;D</kwtext></kw></kwlist>', {"a": "R&D"}),
    ],
)
def test_lists_are_read_as_people_write_them(tmp_path, content, expected):
    (tmp_path / "list").write_bytes(content.encode())
    assert read_keywords(tmp_path / "list") == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 bin blue\n2 red\n", "unclear which lines start with an id"),
        ("kw1 bin\nlay red\n", "unclear"),
        ("kw1 bin\nkw1 lay\n", "list:2: the id 'kw1' already"),
        ("\n", "holds no keywords"),
        ("<kwlist><kw", "not valid XML"),
    ],
)
def test_an_ambiguous_list_is_refused(tmp_path, content, message):
    (tmp_path / "list").write_text(content)
    with pytest.raises(UserError, match=message):
        read_keywords(tmp_path / "list")
