"""Features of an encoder's own training clips that are as hard as those of new clips.

A fitted encoder knows its training clips by heart, and a network that learnt from those features would trust them too
much. So the clips are split into folds, and each fold is encoded by a twin that was fitted on the others. A linear map
brings the twin's features into the space of the encoder itself, which serves all other clips.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from givekws.data.clip import Clip
from givekws.encoders.base import Encoder
from givekws.encoders.extract import extract
from givekws.frames import Frames
from givekws.utils.runtime import Runtime

FOLDS = 2
FEWEST_GROUPS = 2 * FOLDS  # speakers or recordings, for the folds to be made of whole ones
MAPPED_CLIPS, RIDGE = 2000, 1e-3  # the most that a map is fitted on, and its penalty as a share of the variance


class FoldEncoder(Encoder):
    """A twin, followed by its map."""

    def __init__(self, twin: Encoder, mapping: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.twin, self.weight, self.bias = twin, nn.Buffer(mapping["weight"]), nn.Buffer(mapping["bias"])
        self.output_dim, self.rate, self.clean_gain = len(self.bias), twin.rate, twin.clean_gain
        self.output_layers = twin.output_layers

    def forward(self, inputs: Frames) -> Frames:
        features = self.twin(inputs)
        return features.with_values(F.linear(features.values, self.weight, self.bias))


def split_into_folds(clips: Sequence[Clip]) -> list[list[Clip]]:
    """Split by speaker or else by recording, since clips of one recording may overlap.

    Failing both, into runs of clips.
    """
    speakers_are_named = any(clip.speaker != clip.id for clip in clips)
    for key in ("speaker", "recording") if speakers_are_named else ("recording",):
        sizes = Counter(getattr(clip, key) for clip in clips)
        if len(sizes) >= FEWEST_GROUPS:
            fold_of, totals = {}, [0] * FOLDS
            for group in np.random.default_rng(0).permutation(sorted(sizes)).tolist():
                fold_of[group] = totals.index(min(totals))
                totals[fold_of[group]] += sizes[group]
            return [[clip for clip in clips if fold_of[getattr(clip, key)] == fold] for fold in range(FOLDS)]
    return [list(clips[fold * len(clips) // FOLDS : (fold + 1) * len(clips) // FOLDS]) for fold in range(FOLDS)]


def fit_mapping(
    twin: Encoder, encoder: Encoder, stream: str, clips: Sequence[Clip], runtime: Runtime
) -> dict[str, Tensor]:
    """Fit it by ridge regression on clips that both have learnt from, so that it does not learn to mend the twin's
    errors.
    """
    chosen = [clips[i] for i in np.sort(np.random.default_rng(0).permutation(len(clips))[:MAPPED_CLIPS]).tolist()]
    x, y = (
        torch.from_numpy(np.concatenate([features for _, features in extract(each, stream, chosen, runtime)])).double()
        for each in (twin, encoder)
    )
    centred = x - x.mean(0)
    covariance = centred.T @ centred
    ridge = RIDGE * covariance.diagonal().mean().clamp(min=1e-12) * torch.eye(len(covariance))
    weight = torch.linalg.solve(covariance + ridge, centred.T @ y).T
    return {"weight": weight.float(), "bias": (y.mean(0) - weight @ x.mean(0)).float()}
