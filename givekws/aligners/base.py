"""What an aligner must do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from givekws.data.alignments import Alignment, Interval
from givekws.data.clip import Clip
from givekws.registry import Registry


@dataclass
class Aligned:
    """Every clip is in `phones` or in `failed`, which gives the reason."""

    phones: Alignment = field(default_factory=dict)
    words: Alignment = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)

    def add(
        self, name: str, words: list[str], lexicon: Mapping[str, list[str]], spans: Sequence[tuple[float, float]]
    ) -> None:
        """Note a clip's times, from the start and end of each phone of its words."""
        self.failed.pop(name, None)
        self.phones[name], self.words[name], remaining = [], [], iter(spans)
        for word in words:
            own = list(islice(remaining, len(lexicon[word])))
            self.phones[name] += [Interval(*span, phone) for span, phone in zip(own, lexicon[word], strict=True)]
            self.words[name].append(Interval(own[0][0], own[-1][1], word))


class Aligner:
    sharded = True  # False: `align` gets all the clips at once, to learn from them, and may run `jobs` processes
    takes_unknown = False  # True: `words` may hold `<unk>`, which `lexicon` lacks, for any speech. It gets no times
    jobs = 1
    workspace: Path  # an empty folder for `align`, removed when it has ended well

    def check(self) -> None:
        """Fetch or refuse what `align` will need. A recipe calls this before its first stage."""

    def align(self, clips: Sequence[Clip], words: Mapping[str, list[str]], lexicon: Mapping[str, list[str]]) -> Aligned:
        """`words` gives each clip's words by its id, and `lexicon` each word's phones."""
        raise NotImplementedError


aligners: Registry[Aligner] = Registry("aligner")
