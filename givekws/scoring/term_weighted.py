"""How well a search finds keywords: NIST's term-weighted value, and recall against false alarms."""

from collections.abc import Mapping, Sequence

import numpy as np

from givekws.errors import UserError, unknown
from givekws.scoring.detections import Detection
from givekws.scoring.matching import correct
from givekws.scoring.references import Occurrence

BETA = 999.9  # NIST's cost of a false alarm, at one trial a second
RATES = (1, 3, 10, 30, 100)  # false alarms a keyword an hour


def evaluate_search(
    hits: Sequence[Detection], occurrences: Mapping[str, Sequence[Occurrence]], seconds: float, rule: str = "nist"
) -> dict[str, float]:
    """The term-weighted values leave out the keywords that never occur. Recall, in percent, is pooled over all."""
    counts = {name: len(own) for name, own in occurrences.items()}
    total, spoken = sum(counts.values()), sum(map(bool, counts.values()))
    trials = round(seconds) if rule == "nist" else seconds
    if not total:
        raise UserError("none of the keywords occurs in the reference")
    if trials <= max(counts.values()):
        raise UserError(f"{seconds:g} s is too short for these occurrences. Give the length of all recordings.")
    for name in {hit.keyword for hit in hits} - occurrences.keys():
        raise UserError(f"the hits name an {unknown('keyword', name, occurrences)}")
    hits = sorted(hits, key=lambda hit: -hit.confidence)
    right = correct(hits, occurrences, rule)
    own = np.array([counts[hit.keyword] for hit in hits], float)
    gains = np.where(right, 1 / own.clip(min=1), -BETA / (trials - own) * (own > 0)) / spoken
    confidences = np.array([hit.confidence for hit in hits])
    ends = np.flatnonzero(np.diff(confidences, prepend=np.inf, append=-np.inf))  # how many each threshold accepts
    values, found, wrong = (np.append(0, x.cumsum()) for x in (gains, right, ~right))
    accepted, hours = int((confidences >= 0.5).sum()), len(counts) * seconds / 3600
    # NIST's best threshold accepts at least one hit that counts, so its value may be negative.
    tried = ends[ends > np.argmax(own > 0)] if rule == "nist" and own.any() else ends
    best = tried[values[tried].argmax()]
    return {
        "atwv": float(values[accepted]),
        "mtwv": float(values[best]),
        "mtwv_confidence": float(confidences[best - 1]) if best else 1.0,
        "recall": float(100 * found[accepted] / total),
        "false_alarms_an_hour": float(wrong[accepted] / hours),
        **{f"recall_at_{r}": float(100 * found[ends][wrong[ends] <= r * hours].max() / total) for r in RATES},
        "keywords": len(counts),
        "occurrences": total,
        "hits": accepted,
    }
