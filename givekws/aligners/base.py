"""What an aligner must do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from givekws.data.alignments import Alignment
from givekws.data.clip import Clip
from givekws.registry import Registry


@dataclass
class Aligned:
    """Every clip is in `phones` or in `failed`, which gives the reason."""

    phones: Alignment = field(default_factory=dict)
    words: Alignment = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)


class Aligner:
    def align(self, clips: Sequence[Clip], words: Mapping[str, list[str]], lexicon: Mapping[str, list[str]]) -> Aligned:
        """`words` gives each clip's words by its id, and `lexicon` each word's phones."""
        raise NotImplementedError


aligners: Registry[Aligner] = Registry("aligner")
