"""One query of any length against keywords: a clip is scored whole, and a sentence by its best span."""

import math
from collections.abc import Sequence

import numpy as np

from givekws.data.clip import MAX_SECONDS
from givekws.data.recordings import Recording
from givekws.data.video import FRAME_RATE
from givekws.decoding.judge import Judge
from givekws.decoding.keyword import Keyword
from givekws.decoding.search import Search
from givekws.runtime import Runtime

NOTHING = -1000.0  # the logit of a query that is silent and still, whose sigmoid is 0


def longest_whole(judge: Judge, keyword: Keyword) -> float:
    """Seconds. Up to this, a query is like the model's training clips, or may be the keyword spoken slowly."""
    return min(max(judge.model.longest_query, 2 * keyword.seconds), MAX_SECONDS)


def query_logits(judge: Judge, keywords: Sequence[Keyword], query: Recording, runtime: Runtime) -> np.ndarray:
    limits, logits = np.array([longest_whole(judge, keyword) for keyword in keywords]), np.full(len(keywords), NOTHING)
    block = query.head(math.ceil(limits.max() * FRAME_RATE) + 1)
    whole, searched = np.flatnonzero(limits >= block.seconds).tolist(), np.flatnonzero(limits < block.seconds).tolist()
    if whole and block.streams(0, block.frames):
        features = {s: judge.encode(s, [media], runtime, block.noisy)[0] for s, media in block.media.items()}
        heads = [judge.heads.index(judge.require_head(keywords[number], features)) for number in whole]
        logits[whole] = judge.logits(keywords, [features], [(k, 0) for k in whole], runtime)[range(len(whole)), heads]
    if searched:
        for number, _, _, logit, _ in Search(judge, [keywords[k] for k in searched], runtime, None).spans(query):
            logits[searched[number]] = max(logits[searched[number]], logit)
    return logits
