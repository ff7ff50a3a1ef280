"""The enrolments of a trial list that are no single utterance: a text alone, or a group of examples."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from givekws.kaldi.text_tables import read_table
from givekws.text.words import is_only_tags, plain_words, written_text

GROUPS, TEXTS = "enroll2utt", "enroll2text"


@dataclass(frozen=True)
class Enrollments:
    """Both tables are by the id that the trials use."""

    groups: dict[str, list[str]] = field(default_factory=dict)  # the utterances that are its examples
    texts: dict[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, folder: Path, problems: list[str], utterances: Container[str] | None = None) -> Enrollments:
        """Read the folder's two tables, and check their ids against the `utterances`."""
        groups = read_table(folder / GROUPS, "list of utterances", problems)
        texts = read_table(folder / TEXTS, "text", problems)
        for name, (line, text) in texts.items():
            if name in groups:
                problems.append(f"{folder / TEXTS}:{line}: '{name}' is also in {GROUPS}. Give one another id.")
            if text and is_only_tags(text):
                problems.append(f"{folder / TEXTS}:{line}: '{name}' has only tags. Expected the keyword's words.")
        if utterances is not None:
            for file, table in ((GROUPS, groups), (TEXTS, texts)):
                taken = ((name, line) for name, (line, _) in table.items() if name in utterances)
                problems += [f"{folder / file}:{n}: '{name}' is an utterance. Give it another id." for name, n in taken]
            for line, members in groups.values():
                strangers = (name for name in members.split() if name not in utterances)
                problems += [f"{folder / GROUPS}:{line}: unknown utterance '{name}'" for name in strangers]
        return cls(
            {name: sorted(set(members.split())) for name, (_, members) in sorted(groups.items()) if members},
            {name: " ".join(text.split()) for name, (_, text) in sorted(texts.items())},
        )

    @property
    def names(self) -> set[str]:
        return self.groups.keys() | self.texts.keys()

    def examples(self, name: str) -> list[str]:
        """List the keys under which any enrolment's features lie."""
        return self.groups.get(name, [name])

    def utterances(self, name: str) -> list[str]:
        """List the utterances that any enrolment needs."""
        return [] if name in self.texts else self.examples(name)

    def only(self, names: Iterable[str]) -> Enrollments:
        kept = sorted(name for name in set(names) if name in self.groups or name in self.texts)
        return Enrollments(
            {name: self.groups[name] for name in kept if name in self.groups},
            {name: self.texts[name] for name in kept if name in self.texts},
        )

    def renamed(self, utterances: Mapping[str, str]) -> Enrollments:
        groups = {name: sorted({utterances[old] for old in members}) for name, members in self.groups.items()}
        return Enrollments(groups, self.texts)

    def tables(self) -> dict[str, list[str]]:
        """Give the lines of both files."""
        return {
            GROUPS: [" ".join([name, *members]) for name, members in sorted(self.groups.items())],
            TEXTS: [f"{name} {text}" for name, text in sorted(self.texts.items())],
        }


def keyword_words(text: str | None) -> tuple[str, ...]:
    """Give what two transcripts of one keyword share: their words, without case, punctuation and tags."""
    return tuple(plain_words(written_text(text or "")))
