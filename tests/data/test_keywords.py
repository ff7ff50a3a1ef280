import os

import pytest

from givekws.data.keywords import read_keywords
from givekws.errors import UserError

PLAIN, NAMED = {"bin_blue": "bin blue", "red": "red"}, {"kw1": "bin blue", "kw2": "red"}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("list", "\ufeff bin  blue \r\n\r\nmp3 player", {"bin_blue": "bin blue", "mp3_player": "mp3 player"}),
        ("list", "KW101-0001 bin blue\nKW101-0002 red\n", {"KW101-0001": "bin blue", "KW101-0002": "red"}),
        ("list", "one\tbin blue\n2\tred\n", {"one": "bin blue", "2": "red"}),
        ("list", '<?xml version="1.0"?>\n<kwlist><kw kwid="a"><kwtext>R&amp;D</kwtext></kw></kwlist>', {"a": "R&D"}),
        ("list", "# for Monday\nK9 unit\nOPEN DOOR :2.5\n", {"K9_unit": "K9 unit", "OPEN_DOOR": "OPEN DOOR"}),
        ("list", "- bin blue  # the first\n- red /1e-20/\n", PLAIN),
        ("list", "1. bin blue\r2. red\r", PLAIN),
        (
            "list",
            "hey, you\n1,000 ships\ntext\n",
            {"hey,_you": "hey, you", "1,000_ships": "1,000 ships", "text": "text"},
        ),
        ("list", "Nguyen /W IH N/\n", {"Nguyen": "Nguyen /W IH N/"}),
        ("list", "kw1,bin blue\nkw2, red\n", NAMED),
        ("list", "kw1\t911\nkw2\tword\n", {"kw1": "911", "kw2": "word"}),
        ("list", "one\tbin blue\ntwo\ttext\n", {"one": "bin blue", "two": "text"}),
        ("a.tsv", "kw1\tbin blue\tcolour\nkw2\tred\tcheck again\n", NAMED),
        ("a.tsv", 'Count\tKeyword\n12\t"bin blue"\n7\tred\n', PLAIN),
        ("a.csv", "id,text\nkw1,bin blue\nkw2,red\n", NAMED),
        ("a.csv", 'sep=;\nOur keywords;;\n;;\nNote;Keyword;KW ID\n"two\nlines";bin blue;kw1\n;red;kw2\n;;\n', NAMED),
        ("a.csv", 'keyword\n"bin blue"\nred\n', PLAIN),
        ("a.csv", "bin blue,,\nred,,\n", PLAIN),
        ("a.csv", "text,pronunciation\nNguyen,W IH N\nred,\n", {"Nguyen": "Nguyen /W IH N/", "red": "red"}),
    ],
)
def test_lists_are_read_as_people_write_them(tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content.encode())
    assert read_keywords(tmp_path / name) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1 bin blue\n2 red\n", "unclear which lines start with an id"),
        (b"kw1 bin\nlay red\n", "unclear"),
        (b"kw1 bin\nkw1 lay\n", "list:2: the id 'kw1' already"),
        (b"bin blue\t12\nlay red\t7\n", "'bin blue' in the first column does not look like an id"),
        (b"blue\t12\nred\t7\n", "may hold counts or weights"),
        (b"bin blue 12\nlay red 7\n", "may be a count or a weight"),
        (b"blue\tB L UW\n", "may hold pronunciations"),
        (b"blue;kw1\nred;kw2\n", "the ids seem to be in the second column"),
        (b"Nummer;Begriff\n1;blau\n2;rot\n", "line 1 may be a header"),
        (b"blue, red, green\n", "several keywords"),
        (b"blue,red,green\n", "several keywords"),
        (b"id,text\nkw1,hey, you\n", "list:2: the row has more cells"),
        (b'id,text\nkw1,"blue\nkw2,red\n', "list:2: a cell's double quotes do not close"),
        (b"id,text,text\nkw1,a,b\n", "two columns are named 'text'"),
        (b"id,text\nkw1,\n", "list:2: the keyword 'kw1' has no text"),
        (b"\n", "holds no keywords"),
        (b"<kwlist><kw", "not valid XML"),
        ('<?xml version="1.0" encoding="GB2312"?><kwlist>你</kwlist>'.encode("gb2312"), "Save it as UTF-8"),
        ("blue\n".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_an_ambiguous_list_is_refused(tmp_path, content, message):
    (tmp_path / "list").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_keywords(tmp_path / "list")


def test_a_list_may_come_through_a_pipe(tmp_path):
    read_end, write_end = os.pipe()
    with os.fdopen(read_end), os.fdopen(write_end, "w") as pipe:
        pipe.write("bin blue\nred\n")
        pipe.close()
        assert read_keywords(tmp_path / f"/dev/fd/{read_end}") == PLAIN
