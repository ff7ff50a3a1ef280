"""Readers of other toolkits' and projects' layouts."""

import gzip
import json

import numpy as np
import pytest
from helpers import encode, lay_out, tone

from givekws.corpora.auto_avsr import AutoAvsr
from givekws.corpora.folder import Folder
from givekws.corpora.lhotse import Lhotse
from givekws.corpora.pairs import Pairs
from givekws.corpora.table import Table
from givekws.data.datadir import DataDir
from givekws.data.media import read_media
from givekws.errors import UserError
from givekws.media.writing import write_audio

FRAMES = [np.zeros((96, 96, 3), np.uint8)] * 5


def rows(data, *fields):
    return [tuple(getattr(clip, field) for field in fields) for clip in data.clips.values()]


def test_common_voice_is_split_by_its_tables_whose_quotes_stay_open(tmp_path):
    header = "client_id\tpath\tsentence_id\tsentence\tup_votes\n"
    tables = {
        "train": 'x\t1.mp3\t7\t"Go on\t2\ny\t2.mp3\t8\tshe said"\t2\ny\tgone.mp3\t8\tGone\t2\n',
        "dev": "z\t3.mp3\t9\tYes.\t2\n",
        "validated": "z\t3.mp3\t9\tYes.\t2\n",
        "invalidated": "z\t4.mp3\t9\tNo.\t0\n",
    }
    files = {f"en/{name}.tsv": header + table for name, table in tables.items()}
    files["en/reported.tsv"] = "sentence\treason\n"
    sets = Table().read(lay_out(tmp_path, files | {f"en/clips/{number}.mp3": "" for number in range(1, 5)}))
    assert sorted(sets) == ["dev", "train"] and list(sets["train"].lost) == ["en-clips-gone"]
    assert rows(sets["train"], "speaker", "text") == [("x", '"Go on'), ("y", 'she said"')]
    assert rows(sets["dev"], "audio") == [(str(tmp_path / "en/clips/3.mp3"),)]


@pytest.mark.parametrize(
    "table",
    [
        'path,text,start,end,split\nann/a b.wav,"Well, yes",0.5,1.5,train\nann/a b.wav,No,2,3,Test\n',
        "\ufeffClips;;\r\n\r\nFile name;Split;Start;End;Transcript\r\n"
        "ann\\a b;train;0,5;1,5;Well, yes\r\nann\\a b;test;2;3;No\r\n;;\r\n",
    ],
)
def test_a_table_of_clips_reads_alike_however_it_was_saved(tmp_path, table):
    sets = Table().read(lay_out(tmp_path, {"clips.csv": table, "audio/ann/a b.wav": ""}))
    found = {name: rows(data, "recording", "text", "start", "end") for name, data in sets.items()}
    assert found == {"train": [("audio-ann-a_b", "Well, yes", 0.5, 1.5)], "test": [("audio-ann-a_b", "No", 2, 3)]}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("path,text\na.wav,Well, yes\n", "a.csv:2: the row has more cells"),
        ("path,text\na.wav,yes\na.wav,no\n", "'a' names two utterances"),
        ("path,text,start,end\na.wav,yes,0:01,0:02\n", "a.csv:2: expected a start and a later end in seconds"),
        ("path,text,start,stop\na.wav,yes,16000,32000\n", "a.csv:2: the row has a start but no end"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, table, message):
    with pytest.raises(UserError, match=message):
        Table().read(lay_out(tmp_path, {"a.csv": table, "a.wav": ""}))


def test_libriphrase_gives_an_easy_and_a_hard_set_beside_clips_to_train_on(tmp_path):
    header = "".join(f"{side},{side}_spk,{side}_text,{side}_dur," for side in ("anchor", "comparison"))
    header += "type,target,class\n"
    row = "1/a.wav,1,null,0.5,2/{0}.wav,2,{1},0.5,diffspk_{2},{3},1\n".format
    files = {"all_1word.csv": header + row("b", "null", "positive", 1) + row("c", "cat", "easyneg", 0)}
    files["all_2word.csv"] = header + row("d", "dull", "hardneg", 0) + row("gone", "hull", "hardneg", 0)
    files["train.csv"] = "path,text\n2/e.wav,sky\n"
    sets = Pairs().read(
        lay_out(tmp_path, files | {f"wav/{name}.wav": "" for name in ("1/a", "2/b", "2/c", "2/d", "2/e")})
    )
    assert {name: list(data.trials.lines()) for name, data in sets.items() if data.trials} == {
        "all_easy": ["wav-1-a wav-2-b target", "wav-1-a wav-2-c nontarget"],
        "all_hard": ["wav-1-a wav-2-b target", "wav-1-a wav-2-d nontarget"],
    }
    assert rows(sets["all_hard"], "speaker", "text") == [("1", "null"), ("2", "null"), ("2", "dull")]
    assert sets["all_hard"].lost_trials == ["wav-1-a wav-2-gone nontarget"]
    assert rows(sets["train"], "text") == [("sky",)]
    lay_out(tmp_path, {"all_2word.csv": header + row("b", "null", "positive", 0)})
    with pytest.raises(UserError, match=r"all_2word\.csv:2: the pair has the opposite label at .*all_1word\.csv:2"):
        Pairs().read(tmp_path)


@pytest.mark.parametrize("as_cuts", [False, True])
def test_lhotses_supervisions_keep_their_channel_and_their_words_times(tmp_path, as_cuts):
    encode(tmp_path / "call.wav", samples=[tone(3, 200), tone(3)], audio="pcm_s16le")
    recording = {"id": "r", "duration": 3, "sources": [{"type": "file", "channels": [0, 1], "source": "call.wav"}]}
    said = {"id": "u", "recording_id": "r", "start": 1.0, "duration": 1.0, "channel": 1, "text": "Hi", "speaker": "b"}
    said["alignment"] = {"word": [["", 1.0, 0.25, None], ["hi", 1.25, 0.5, None]]}
    manifests = {"x_recordings_dev-clean": [recording], "x_supervisions_dev-clean": [said]}
    if as_cuts:
        cut = {"id": "c", "start": 0.75, "recording": recording, "supervisions": [said | {"start": 0.25}]}
        faster = {"recording": recording | {"transforms": [{"name": "Speed"}]}, "supervisions": [said | {"id": "u_sp"}]}
        manifests = {"cuts_valid": [cut, cut | faster, {"id": "mixed", "tracks": []}]}
    (folder := tmp_path / "manifests").mkdir()
    for name, entries in manifests.items():
        (folder / f"{name}.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, entries)).encode()))
    data = Lhotse().read(folder)["dev"]
    assert rows(data, "id", "speaker", "text", "start", "end") == [("u", "b", "Hi", 1, 2)]
    assert data.words == {"u": [(0.25, 0.75, "hi")]}
    data.write(tmp_path / "data")
    assert next(read_media("audio", DataDir.read(tmp_path / "data").clips.values())) == pytest.approx(tone(1), abs=1e-3)


SUBTITLES = {
    "talk.srt": "\ufeff1\r\n00:00:00,500 --> 00:00:01,000\r\n{\\an8}<i>- ANN: Hello</i>\r\nthere\r\n \r\n"
    "2\r\n00:00:01,000 --> 00:00:09,000\r\nR&D (laughs) 5\r\n",
    "talk.en-US.vtt": "WEBVTT\n\nNOTE a remark\n\nfirst\n00:00.500 --> 00:01.000 align:start\n"
    " \nHello<00:00.700><c> there</c>\n\n"
    "00:01.000 --> 00:01.010\nHello there\n \n\n"
    "second\n00:01.000 --> 00:09.000\nHello there\n&gt;&gt; R&amp;D [laughs] 5\n",
}


@pytest.mark.parametrize("name", SUBTITLES)
def test_each_subtitle_is_an_utterance(tmp_path, name):
    encode(lay_out(tmp_path, {name: SUBTITLES[name], "README.txt": "Talks"}) / "talk.mp4", FRAMES, samples=[tone(2)])
    data = Folder().read(tmp_path)["train"]
    assert rows(data, "text", "start", "end") == [("Hello there", 0.5, 1), ("R&D [laughs] 5", 1, None)]
    assert not data.lost and len(data.having("video")) == 2


def test_a_folder_tells_sets_and_speakers_and_what_lacks_its_partner(tmp_path):
    texts = {"ann/1.txt": "Hello\nthere\n", "ann/2.txt": "Gone", "test/bob/1.lab": "Bye", "val/1.txt": "Hm"}
    lay_out(tmp_path, texts | dict.fromkeys(["ann/3.wav", "test/bob/1.FLAC", "noise/hum.wav"], ""))
    encode(tmp_path / "ann/1.mp4", FRAMES)
    write_audio(tmp_path / "ann/1.wav", tone())
    encode(tmp_path / "val/1.webm", samples=[tone()], audio="libopus")
    sets = Folder().read(tmp_path)
    media = (str(tmp_path / f"ann/1.{suffix}") for suffix in ("wav", "mp4"))
    assert rows(sets["train"], "speaker", "text", "audio", "video") == [("ann", "Hello there", *media)]
    assert sorted(sets["train"].lost) == ["ann-2", "ann-3"]
    assert (rows(sets["test"], "speaker"), rows(sets["dev"], "video")) == ([("bob",)], [(None,)])


def test_auto_avsr_has_audio_and_text_in_files_of_their_own(tmp_path):
    files = {}
    for part, key in {"train": "pretrain/7/01_00", "test": "test/9/01"}.items():
        row = f"lrs3,lrs3_video_seg16s/{key}.mp4,25,4 5\n"
        files |= {f"labels/lrs3_{part}_transcript_lengths_seg16s{group}.csv": row for group in ("", ".2.0")}
        files |= {f"lrs3/lrs3_video_seg16s/{key}.mp4": "", f"lrs3/lrs3_text_seg16s/{key}.txt": "SO LG IT IS"}
    sets = AutoAvsr().read(lay_out(tmp_path, files | {"lrs3/lrs3_video_seg16s/test/9/01.wav": ""}))
    assert rows(sets["train"], "id", "speaker", "text") == [("lrs3-pretrain-7-01_00", "lrs3-7", "SO {LG} IT IS")]
    assert [audio[-3:] for data in sets.values() for (audio,) in rows(data, "audio")] == ["wav", "mp4"]
    assert list(sets) == ["test_lrs3", "train"]


@pytest.mark.parametrize("layout", ["custom", "table", "pairs", "lhotse", "folder", "auto_avsr", "lrs"])
def test_a_refused_corpus_is_told_of_the_other_layouts(stages, tmp_path, layout):
    done = stages(1, 1, "--corpus", lay_out(tmp_path / "other", {"a.csv": "x,y\n", "a.json": "{}"}), "--layout", layout)
    assert done.refused("--layout NAME", "librispeech") and f"\n  {layout} " not in done.err
