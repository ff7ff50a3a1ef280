"""How much of the phones a linear classifier can read from an encoder's frames: section 3.2 of the paper."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
import torch
import torch.nn.functional as F

from givekws.data.alignments import Alignment, frame_phones, plain_phone
from givekws.errors import UserError

BATCHES, BATCH_CLIPS, LEARNING_RATE = 2000, 4, 0.003
# ARPAbet phones that look alike: consonants by where they are made, and vowels by opening and rounding.
VISEMES = ["P B M", "F V", "TH DH", "T D N L", "S Z", "SH ZH CH JH", "K G NG HH Y", "R ER", "W UW UH"]
VISEMES += ["AO OW OY", "AA AH AW AY", "AE EH EY", "IH IY"]
VISEME_OF = {phone: viseme for viseme in VISEMES for phone in viseme.split()}
Probed = dict[str, float]


def sample[T](clips: Sequence[T], batches: int = BATCHES) -> list[T]:
    """Give the same clips in the same order for every encoder.

    None comes twice, or the probe could learn it by heart.
    """
    return [clips[i] for i in np.random.default_rng(0).permutation(len(clips))[: batches * BATCH_CLIPS].tolist()]


def probe(features: Iterable[tuple[str, np.ndarray]], phones: Alignment, rate: float) -> Probed:
    """Give accuracies in percent on the frames within phones. Each batch is scored before it is learnt from.

    Beside each stands that of always guessing the commonest class. Units other than ARPAbet have no visemes.
    """
    units = sorted({plain_phone(phone.label) for times in phones.values() for phone in times})
    tasks = {"phoneme": dict(zip(units, units, strict=True))} | (
        {"viseme": VISEME_OF} if VISEME_OF.keys() >= {*units} else {}
    )
    classifiers = {name: _Online(classes) for name, classes in tasks.items()}
    clips, batches, count, sums = iter(features), 0, 0, torch.zeros(())
    while batch := list(islice(clips, BATCH_CLIPS)):
        labels = np.array([unit for name, matrix in batch for unit in frame_phones(phones[name], len(matrix), rate)])
        frames = torch.from_numpy(np.concatenate([matrix for _, matrix in batch])[labels != ""]).double()
        if len(frames):
            batches, count, sums = batches + 1, count + len(frames), sums + torch.stack([frames, frames**2]).sum(1)
            mean, square = sums / count  # of all frames so far, so that no encoder's scale matters
            standard = ((frames - mean) / (square - mean**2).clamp(min=1e-12).sqrt()).float()
            for classifier in classifiers.values():
                classifier.score_and_learn(standard, labels[labels != ""].tolist())
    if not count:
        raise UserError("no frame lies within a phone, so there is nothing to probe")
    found: Probed = {}
    for name, classifier in classifiers.items():
        found |= {name: 100 * classifier.right / count, f"{name}_commonest": 100 * int(classifier.seen.max()) / count}
    return found | {"frames": count, "batches": batches}


class _Online:
    def __init__(self, classes: dict[str, str]) -> None:
        names = sorted(set(classes.values()))
        self.number = {unit: names.index(name) for unit, name in classes.items()}
        self.right, self.seen = 0, torch.zeros(len(names), dtype=torch.long)
        self.weight: torch.Tensor | None = None

    def score_and_learn(self, frames: torch.Tensor, units: list[str]) -> None:
        if self.weight is None:
            self.weight = torch.zeros(len(self.seen), frames.shape[1], requires_grad=True)
            self.optimizer = torch.optim.Adam([self.weight], LEARNING_RATE)
        # The classes' counts so far serve as the bias, so that features which tell nothing cost little.
        logits, target = (
            F.linear(frames, self.weight, (self.seen + 1).log()),
            torch.tensor([self.number[u] for u in units]),
        )
        self.right += int((logits.argmax(1) == target).sum())
        self.seen += target.bincount(minlength=len(self.seen))
        self.optimizer.zero_grad()
        F.cross_entropy(logits, target).backward()
        self.optimizer.step()
