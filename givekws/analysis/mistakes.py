"""A system's worst misses and false alarms, with the similarity matrices that its matchers saw."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from givekws.data.datadir import DataDir
from givekws.data.trials import Trials
from givekws.model.feature_source import TrialSources
from givekws.model.kws_model import KwsModel

EACH, LARGEST = 3, 100  # trials of each kind, and the side to which a matrix is shrunk


def worst_trials(
    data: DataDir, trials: Trials, scores: np.ndarray, model: KwsModel, sources: TrialSources
) -> list[dict[str, Any]]:
    """Give the targets that score lowest and the nontargets that score highest, each with another query.

    A group is shown by its first example.
    """
    found, labels = [], np.array(trials.labels)
    for target, order in ((True, np.argsort(scores)), (False, np.argsort(-scores))):
        worst: dict[str, int] = {}
        for row in order[labels[order] == target].tolist():
            if len(worst) < EACH:
                worst.setdefault(trials.query[row], row)
        for row in worst.values():
            enroll, query = data.enrolled_clip(trials.enroll[row]), data.clips[trials.query[row]]
            facts = {"target": target, "score": float(scores[row]), "enroll": trials.enroll[row], "query": query.id}
            matrices = _similarities(model, enroll.id, query.id, sources)
            found.append(facts | {"enroll_text": enroll.text, "query_text": query.text, "similarities": matrices})
    return found


@torch.no_grad()
def _similarities(model: KwsModel, enroll: str, query: str, sources: TrialSources) -> dict[str, list[list[int]]]:
    """Give each branch's cosines in hundredths, with a row for each frame of the enrolment."""
    left = model.embed_enroll(sources.enroll.batch(model, [enroll], torch.device("cpu"))).shared
    right = model.embed_query(sources.query.batch(model, [query], torch.device("cpu"))).shared
    matrices = {}
    for e, q in (branch for branch in model.network.branches if branch[0] in left and branch[1] in right):
        cosines = F.normalize(left[e].unpad()[0], dim=1) @ F.normalize(right[q].unpad()[0], dim=1).T
        shrunk = F.adaptive_avg_pool2d(cosines[None], (min(len(cosines), LARGEST), min(cosines.shape[1], LARGEST)))
        matrices[f"{e} against {q}"] = (100 * shrunk[0]).round().int().tolist()
    return matrices
