import shutil

import pytest
from helpers import write

from givekws.data.datadir import DataDir
from givekws.data.groups import Groups
from givekws.errors import UserError

TABLES = {
    "enroll2utt": "\ufeffblues\tm4-blue  f4-blue\r\n\r\nunused f4-green\r\n",
    "enroll2text": "typed  red   ship\r\n",
    "trials": "blues m4-blue target\nblues m4-green nontarget\ntyped m4-red_ship target\nf4-green m4-green target\n",
}


@pytest.fixture
def folder(own_corpus):
    return write(own_corpus / "test", **TABLES)


def test_groups_and_texts_are_read_and_written_again(folder, tmp_path):
    data = DataDir.read(folder)
    assert data.enrollments.groups == {"blues": ["f4-blue", "m4-blue"]}
    assert data.enrollments.texts == {"typed": "red ship"}
    assert [clip.id for clip in data.having("text", data.on_side("enroll"))] == [
        "f4-blue",
        "f4-green",
        "m4-blue",
        "typed",
    ]
    assert "typed" not in [clip.id for clip in data.having("text")]
    data.write(tmp_path / "copy")
    assert DataDir.read(tmp_path / "copy") == data


def test_a_speaker_is_a_group_if_all_its_utterances_say_the_same(folder):
    names = list(DataDir.read(folder).clips)
    write(folder, trials="blue m4-green nontarget\n", utt2spk="".join(f"{name} {name[3:]}\n" for name in names))
    assert DataDir.read(folder).enrollments.groups == {"blue": ["f4-blue", "m4-blue"]}
    write(folder, trials="f4 m4-green nontarget\n", utt2spk="".join(f"{name} {name[:2]}\n" for name in names))
    with pytest.raises(UserError, match=r"utt2spk: .* 'f4' have different transcripts: 'black' and 'blue'"):
        DataDir.read(folder)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"enroll2utt": "blues m4-blue ghost\n"}, "enroll2utt:1: unknown utterance 'ghost'"),
        ({"enroll2utt": "blues m4-blue\nblues f4-blue\n"}, "enroll2utt:2: 'blues' is already on line 1"),
        ({"enroll2utt": "blues m4-blue m4-green\n"}, "different transcripts: 'blue' and 'green'"),
        ({"enroll2text": "typed red\nm4-blue blue\n"}, "enroll2text:2: 'm4-blue' is an utterance"),
        ({"enroll2text": "typed red\nblues blue\n"}, "enroll2text:2: 'blues' is also in enroll2utt"),
        ({"enroll2text": "typed [noise]\n"}, "enroll2text:1: 'typed' has only tags"),
        ({"trials": "m4-blue typed target\n"}, "trials:1: unknown utterance 'typed'"),
        ({"enroll2text": "", "text": "typed red ship\n"}, "text:1: .* belongs in enroll2text"),
    ],
)
def test_a_wrong_enrolment_is_named_with_its_line(folder, tables, message):
    with pytest.raises(UserError, match=message):
        DataDir.read(write(folder, **tables))


def test_a_group_goes_with_any_example_that_is_lost_or_left_out(givekws, folder, tmp_path):
    rest = ["typed m4-red_ship target", "f4-green m4-green target"]
    assert list(DataDir.read(folder).without({"f4-blue": "damaged"}).trials.lines()) == rest
    listing = write(tmp_path, list="m4-blue\nm4-green\nm4-red_ship\nf4-green\n") / "list"
    givekws("subset-data", "--utt-list", listing, folder, tmp_path / "part")
    assert list(DataDir.read(tmp_path / "part").trials.lines()) == rest
    assert "6 trials" in givekws("combine-data", tmp_path / "both", tmp_path / "part", folder).err
    assert DataDir.read(tmp_path / "both").enrollments == DataDir.read(folder).enrollments
    write(tmp_path / "part", enroll2text="typed green\n")
    assert givekws("combine-data", tmp_path / "both", tmp_path / "part", folder).refused("'typed' differs")

    assert givekws("fix-data", folder).status == 0 and len(DataDir.read(folder).trials) == 4
    (folder.parent / "media/f4-blue.wav").unlink()
    assert givekws("fix-data", folder).status == 0 and list(DataDir.read(folder).trials.lines()) == rest


def test_a_group_never_holds_the_query_nor_a_copy_or_a_stretch_of_it(corpus, tmp_path):
    shutil.copy(corpus / "media/m1-blue.wav", tmp_path / "copy.wav")
    spans = {
        "query": "a 0.1 0.3",
        "overlaps": "a 0.25 0.4",
        "touches": "a 0 0.1",
        "copied": "b 0.1 0.3",
        "far": "c 0 -1",
    }
    folder = write(
        tmp_path / "set",
        wav_scp=f"a {corpus}/media/m1-blue.wav\nb copy.wav\nc {corpus}/media/m2-blue.wav\n",
        segments="".join(f"{name} {span}\n" for name, span in spans.items()),
        text="".join(f"{name} {'Blue!' if name == 'far' else 'blue'}\n" for name in spans),
        enroll2text="typed blue\n",
        trials="".join(f"{name} query target\n" for name in [*spans, "typed"]) + "query far target\n",
    )
    groups = Groups.of(DataDir.read(folder), by_text=True)
    assert groups.examples("overlaps", "query") == ["far", "touches"]
    assert groups.examples("query", "far") == ["copied", "overlaps", "query", "touches"]
    assert groups.examples("typed", "query") == ["typed"]
    assert Groups.of(DataDir.read(folder)).examples("query", "query") == ["query"]
