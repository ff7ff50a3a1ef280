import pytest
from helpers import tone, write

from givekws.data.alignments import Interval
from givekws.data.content import merge_equal_clips, read_content
from givekws.data.datadir import DataDir
from givekws.data.media import read_media
from givekws.errors import UserError
from givekws.media.writing import write_audio

TABLES = {
    "wav_scp": "r1 one.wav\nr2 cat 'one.wav' |\n",
    "segments": "a r1 0.0 0.25\nb r1 0.25 -1\nc r2 0.1 0.3\n",
    "text": "a bin blue\nb at f\n",
    "utt2spk": "a s1\nb s1\nc s2\n",
    "trials": "a b nontarget\nb c target\na b nontarget\n",
}


@pytest.fixture
def folder(tmp_path):
    write_audio(tmp_path / "one.wav", tone())
    return write(tmp_path / "set", **TABLES)


def test_segments_and_commands_give_their_samples(folder):
    data = DataDir.read(folder)
    a, b, c = read_media("audio", data.clips.values())
    assert a == pytest.approx(tone()[:4000], abs=1e-4)
    assert b == pytest.approx(tone()[4000:], abs=1e-4)
    assert c == pytest.approx(tone()[1600:4800], abs=1e-4)


def test_a_written_directory_reads_the_same_from_anywhere(folder, tmp_path):
    data = DataDir.read(folder)
    data.write(tmp_path / "far/away")
    assert DataDir.read(tmp_path / "far/away") == data
    assert (tmp_path / "far/away/spk2utt").read_text() == "s1 a b\ns2 c\n"


def test_paths_may_start_where_kaldi_would_start_them(folder, tmp_path, monkeypatch):
    moved = write(tmp_path / "data/deep/set", **TABLES)
    monkeypatch.chdir(tmp_path)
    assert DataDir.read(moved) == DataDir.read(folder)


def test_tables_as_people_save_them(folder, tmp_path):
    def messy(name, text):
        lines = text.splitlines()[:: 1 if name == "trials" else -1]
        return "\ufeff" + " \r\n\r\n".join(line.replace(" ", "\t", 1) for line in lines)

    tables = TABLES | {"trials": "a b 0\nb c Target\na b NONTARGET\n"}
    saved = write(tmp_path / "saved", **{name: messy(name, text) for name, text in tables.items()})
    assert DataDir.read(saved) == DataDir.read(folder)


@pytest.mark.parametrize(
    ("table", "text", "message"),
    [
        ("wav_scp", "r1 gone.wav\nr2 one.wav", "wav.scp:1: no such file: .*gone.wav"),
        ("text", "a bin\nb\n", "text:2: 'b' has an empty transcript"),
        ("text", "a bin\na blue", "text:2: 'a' is already on line 1"),
        ("text", "z bin", "text:1: unknown utterance 'z'"),
        ("segments", "a r9 0 1\nb r1 0 1\nc r1 0 1", "segments:1: the recording 'r9'"),
        ("segments", "a r1 0.3 0.2\nb r1 0 1\nc r1 0 1", "segments:1: 'a' must start"),
        ("segments", "a r1 0,1 0,2\nb r1 0 1\nc r1 0 1", "segments:1: expected"),
        ("segments", "a r1 0 31\nb r1 0 1\nc r1 0 1", "the limit is 30 s"),
        ("utt2spk", "a s1\nb s1", "'c' has no speaker"),
        ("spk2utt", "s1 a b c", "utt2spk does not give 'c' to 's1'"),
        ("trials", "a z target", "trials:1: unknown utterance 'z'"),
        ("trials", "a b target\na b nontarget", "trials:2: 'a b' has the opposite label on line 1"),
        ("trials", "a b target\na c", "trials:2: expected"),
        ("trial_ids", "1 a b", "trial_ids: expected one line"),
        ("phones_ctm", "a 1 0.0 B", "phones.ctm:1: expected"),
    ],
)
def test_one_mistake_gives_one_message(folder, table, text, message):
    with pytest.raises(UserError, match=message) as caught:
        DataDir.read(write(folder, **{table: text}))
    assert "\n" not in str(caught.value)


def test_phone_times_of_a_recording_are_cut_to_its_segments(folder):
    write(folder, phones_ctm="r1 1 0.0 0.125 sil\nr1 1 0.125 0.125 B_B\nr1 1 0.375 0.125 AE1_E\nc 1 0.0 0.125 T\n")
    phones = DataDir.read(folder).phones
    assert phones == {"a": [Interval(0.125, 0.25, "B")], "b": [Interval(0.125, 0.25, "AE1")], "c": [(0, 0.125, "T")]}


def test_equal_clips_merge_and_every_trial_stays(folder):
    write(folder, segments="a r1 0.1 0.3\nb r1 0.1 0.3\nc r2 0.1 0.3\n", text="a bin\nb blue\nc bin\n")
    write(folder, trials="a b nontarget\nc b nontarget\na c target\n")
    merged = merge_equal_clips(data := DataDir.read(folder), read_content(data))
    assert merged.merged == {"c": "a"}  # b has the same sound, but other words
    assert list(merged.trials.lines()) == ["a b nontarget", "a b nontarget", "a a target"]
    assert merged.trials.ids == ["1", "2", "3"]

    write(folder, trials="a b nontarget\nc b target\n")
    with pytest.raises(UserError, match="trials 1 and 2 hold the same clips but have opposite labels"):
        merge_equal_clips(data := DataDir.read(folder), read_content(data))
