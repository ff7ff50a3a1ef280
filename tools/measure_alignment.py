"""Compare an alignment's word boundaries with a corpus's own: measure_alignment.py DATA_DIR REFERENCE_CTM WORDS_CTM

Only boundaries between two words of a clip count, since a clip's ends are given by its segment.
"""

import sys
from pathlib import Path

import numpy as np

from givekws.data.alignments import by_utterance, read_ctm
from givekws.data.datadir import DataDir
from givekws.errors import refuse


def main(data_dir: Path, reference_ctm: Path, words_ctm: Path) -> None:
    problems: list[str] = []
    clips = DataDir.read(data_dir).clips.values()
    reference, found = (by_utterance(read_ctm(ctm, problems), clips) for ctm in (reference_ctm, words_ctm))
    refuse(problems)
    pairs = [pair for name in found for pair in zip(found[name][1:], reference[name][1:], strict=True)]
    errors = np.round([1000 * abs(ours.start - theirs.start) for ours, theirs in pairs])
    print(f"{len(found)} of {len(clips)} clips aligned; boundary error: median {np.median(errors):.0f} ms, ", end="")
    print(f"mean {errors.mean():.0f} ms, {100 * (errors <= 50).mean():.1f}% within 50 ms")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
