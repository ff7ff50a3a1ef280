"""Kaldi data directories."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from givekws.data.alignments import Alignment, by_utterance, read_ctm, write_ctm
from givekws.data.clip import MAX_SECONDS, MAX_SENTENCE_SECONDS, Clip
from givekws.data.enrollments import Enrollments
from givekws.data.feature_lists import FeatureList, feature_files
from givekws.data.tables import (
    SCP,
    check_speakers,
    has_media,
    read_keyed,
    read_segments,
    read_sources,
    read_trials,
    spans_of_features,
)
from givekws.data.trials import Trials
from givekws.errors import UserError, refuse
from givekws.files import digest, write_lines
from givekws.kaldi.text_tables import read_rows, read_table
from givekws.media.sources import MEDIA

LOST = "lost"
OWN_TABLES = ("text", "segments", "trials", "utt2spk")  # which tell a data directory from a folder of features


@dataclass(frozen=True)
class DataDir:
    clips: dict[str, Clip]
    trials: Trials | None = None
    phones: Alignment = field(default_factory=dict)
    as_is: bool = False  # the queries are noisy already
    merged: dict[str, str] = field(default_factory=dict)  # a repeated clip's id -> the utterance that stands for it
    textgrids: dict[str, Path] = field(default_factory=dict)  # by utterance or recording; read by stage 1
    words: Alignment = field(default_factory=dict)  # of sentences, for mining
    lost: dict[str, str] = field(default_factory=dict)  # utterances that could not be used, with the reason
    lost_trials: list[str] = field(default_factory=list)  # the lines of the trials that named one
    enrollments: Enrollments = field(default_factory=Enrollments)  # those of the trials that are no utterance
    features: dict[str, FeatureList] = field(default_factory=dict)  # by the file's name. They may list further keys

    @classmethod
    def read(cls, folder: Path, limit: float = MAX_SECONDS) -> DataDir:
        problems: list[str] = []
        data = cls.parse(folder, problems, limit=limit)
        refuse(problems)
        return data

    @classmethod
    def parse(cls, folder: Path, problems: list[str], lenient: bool = False, limit: float = MAX_SECONDS) -> DataDir:
        """Read what can be read, and add the rest to `problems`. Media files must exist, but are not opened.

        If `lenient`, an utterance without its recording is only lost, and a segment may be as long as a sentence.
        """
        require_data_dir(folder)
        features = {file.name: FeatureList.read(file) for file in feature_files(folder)}
        missing: dict[str, str] = {}  # recordings, and then utterances, with the problem
        sources = {stream: read_sources(folder / name, problems, missing) for stream, name in SCP.items()}
        recordings, lost = sources["audio"].keys() | sources["video"].keys(), dict[str, str]()
        longest = MAX_SENTENCE_SECONDS if lenient else limit
        if has_media(folder):
            spans = read_segments(folder / "segments", recordings, longest, problems, lost)
        else:
            spans = spans_of_features(folder, features, longest, problems, lost)
            recordings = {recording for recording, _, _ in spans.values()}
        if features and missing and missing.keys() == recordings:
            missing = {key: f"{why}. To use its features alone, move this table away." for key, why in missing.items()}
        texts = read_keyed(folder / "text", "transcript", spans, problems, lost)
        speakers = read_keyed(folder / "utt2spk", "speaker", spans, problems, lost)
        check_speakers(folder, speakers, spans, problems)
        clips = {}
        for name, (recording, start, end) in sorted(spans.items()):
            audio, video = (sources[stream].get(recording) for stream in MEDIA)
            speaker = speakers.get(name, name)
            clips[name] = Clip(name, recording, speaker, audio, video, texts.get(name), start, end, limit)
        if not clips:
            problems.append(f"{folder} holds no utterances")
        times = []
        for ctm in (folder / "phones.ctm", folder / "words.ctm"):
            found = read_ctm(ctm, problems, words=ctm.stem == "words") if ctm.exists() else {}
            strangers = found.keys() - clips.keys() - recordings - lost.keys()
            problems += [f"{ctm}: unknown utterance '{key}'" for key in sorted(strangers)]
            times.append(by_utterance(found, clips.values()) if found else {})
        trials, enrollments = read_trials(folder, clips, lost, problems)
        earlier = {key: reason for key, (_, reason) in read_table(folder / LOST, "reason", problems).items()}
        dropped = (
            [" ".join(fields) for _, fields in read_rows(path)] if (path := folder / "lost_trials").exists() else []
        )
        data = cls(
            clips, trials, times[0], (folder / "as_is").exists(), words=times[1], lost=earlier, lost_trials=dropped
        )
        data = replace(data, enrollments=enrollments, features=features)
        if not lenient:
            problems += [*missing.values(), *lost.values()]
            return data
        return data.without(lost | {c.id: missing[c.recording] for c in clips.values() if c.recording in missing})

    def without(self, lost: Mapping[str, str]) -> DataDir:
        """Drop these utterances and their trials, and note them with the reasons."""
        if not lost:
            return self
        trials, dropped = self.trials, []
        if trials:
            spoilt = {name for name in set(trials.enroll) if lost.keys() & self.enrollments.utterances(name)}
            gone = [enroll in spoilt or query in lost for enroll, query in trials]
            dropped = list(trials.select([row for row, fate in enumerate(gone) if fate]).lines())
            trials = trials.select([row for row, fate in enumerate(gone) if not fate])
        reasons = self.lost | {name: " ".join(reason.split()) for name, reason in lost.items()}
        return replace(
            self.subset(self.clips.keys() - lost.keys(), trials), lost=reasons, lost_trials=self.lost_trials + dropped
        )

    def write(self, folder: Path) -> None:
        """Write the tables that apply, sorted as Kaldi wants them. Trials keep their order."""
        clips = [self.clips[name] for name in sorted(self.clips)]
        whole = all(clip.id == clip.recording and not clip.start and clip.end is None for clip in clips)
        trials = self.trials or Trials([], [])
        tables = {
            **{SCP[s]: sorted({f"{c.recording} {getattr(c, s)}" for c in clips if c.has(s)}) for s in MEDIA},
            **{name: listed.lines([*self.clips, *self.merged]) for name, listed in self.features.items()},
            "segments": [] if whole else [f"{c.id} {c.recording} {c.start} {c.end or -1}" for c in clips],
            "text": [f"{clip.id} {clip.text}" for clip in clips if clip.text],
            "utt2spk": [f"{clip.id} {clip.speaker}" for clip in clips],
            "spk2utt": spk2utt({clip.id: clip.speaker for clip in clips}),
            "trials": list(trials.lines()),
            "trial_ids": trials.id_lines(),
            **self.enrollments.tables(),
            "merged": [f"{old} {new}" for old, new in sorted(self.merged.items())],
            LOST: [f"{name} {reason}" for name, reason in sorted(self.lost.items())],
            "lost_trials": self.lost_trials,
            "as_is": ["The queries are noisy already, so no noise is added."] if self.as_is else [],
        }
        for name, lines in tables.items():
            if lines:
                write_lines(folder / name, lines)
        if self.phones:
            write_ctm(folder / "phones.ctm", self.phones)

    def subset(self, names: Iterable[str], trials: Trials | None = None) -> DataDir:
        clips = {name: self.clips[name] for name in sorted(set(names))}
        phones, words = ({name: times[name] for name in clips if name in times} for times in (self.phones, self.words))
        merged = {old: new for old, new in self.merged.items() if new in clips}
        part = replace(self, clips=clips, trials=trials, phones=phones, words=words, merged=merged)
        return replace(part, enrollments=self.enrollments.only(trials.enroll if trials else ()))

    def enrolled_clip(self, name: str) -> Clip:
        """Give an utterance, a text as a clip without media, or the first example of a group."""
        if name in self.enrollments.texts:
            return Clip(name, name, name, text=self.enrollments.texts[name])
        return self.clips[self.enrollments.examples(name)[0]]

    def on_side(self, side: str) -> list[str]:
        """List what has features on the "enroll" or "query" side of the trials. A group's examples stand for it."""
        names = dict.fromkeys(getattr(self.trials, side, ()))
        return [example for name in names for example in self.enrollments.examples(name)]

    @property
    def all_ids(self) -> list[str]:
        """The ids of all utterances, and of the enrolments that are a text alone."""
        return [*self.clips, *self.enrollments.texts]

    def having(self, stream: str, names: Iterable[str] | None = None) -> list[Clip]:
        """Give the clips, or the named ones, that have a stream.

        Those of one recording come together, to be read once.
        """
        clips = self.clips.values() if names is None else map(self.enrolled_clip, set(names))
        return sorted((clip for clip in clips if clip.has(stream)), key=lambda c: (c.recording, c.start, c.id))

    def describe(self) -> str:
        facts = [f"{len(self.clips):,} utterances"]
        if self.merged:
            facts[0] += f" (after merging {len(self.merged):,} repeats)"
        for stream in ("text", *MEDIA):
            if lacking := len(self.clips) - len(self.having(stream)):
                facts.append(f"{lacking:,} without {stream}")
        if self.features and not any(clip.audio or clip.video for clip in self.clips.values()):
            facts.append(f"features in {' '.join(self.features)}")
        if self.phones:
            facts.append(f"{len(self.phones):,} with phone times")
        if self.trials:
            labels = self.trials.labels
            facts.append(f"{len(self.trials):,} trials ({f'{sum(labels):,} targets' if labels else 'unlabelled'})")
        if self.enrollments.groups:
            facts.append(f"{len(self.enrollments.groups):,} groups of examples")
        if self.enrollments.texts:
            facts.append(f"{len(self.enrollments.texts):,} enrolments by text alone")
        if self.lost:
            trials = f" with {len(self.lost_trials):,} trials" if self.lost_trials else ""
            facts.append(f"{len(self.lost):,} lost{trials}")
        if self.as_is:
            facts.append("noisy already")
        return ", ".join(facts)

    @property
    def files(self) -> list[str]:
        """Every source and TextGrid. The methods below take their `hashes`."""
        sources = [source for clip in self.clips.values() for source in (clip.audio, clip.video) if source]
        return sources + [str(file) for file in self.textgrids.values()]

    def fingerprint(self, stream: str, hashes: Mapping[str, str], clips: Iterable[Clip] | None = None) -> str:
        """Give a hash that changes when the text, audio or video of these clips does, and not with where it lies."""
        clips = self.having(stream) if clips is None else clips
        if stream == "text":
            return digest([(clip.id, clip.text) for clip in clips])
        return digest([f"{clip.id} {hashes[getattr(clip, stream)]} {clip.start} {clip.end}" for clip in clips])

    def content(self, hashes: Mapping[str, str]) -> str:
        """Give a hash that changes with anything in it but paths."""
        return digest(
            [self.fingerprint(stream, hashes) for stream in ("text", *MEDIA)],
            [(clip.recording, clip.speaker) for clip in self.clips.values()],
            [vars(self.trials), vars(self.enrollments)] if self.trials else None,
            [self.phones, self.words, self.as_is, sorted(self.lost), self.lost_trials],
            {key: hashes[str(file)] for key, file in self.textgrids.items()},
        )


def is_data_dir(folder: Path) -> bool:
    return has_media(folder) or (bool(feature_files(folder)) and any((folder / name).is_file() for name in OWN_TABLES))


def require_data_dir(folder: Path) -> None:
    """One that the user has named may also hold features and nothing else."""
    if not has_media(folder) and not feature_files(folder):
        raise UserError(f"{folder} is not a data directory: it has no wav.scp or video.scp, and no feats.scp")


def spk2utt(speakers: Mapping[str, str]) -> list[str]:
    """Give that table's lines, from each utterance's speaker."""
    pairs = sorted((speaker, name) for name, speaker in speakers.items())
    return [" ".join([speaker, *(name for _, name in own)]) for speaker, own in groupby(pairs, lambda pair: pair[0])]
