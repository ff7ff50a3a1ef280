"""Scores from a data directory, through the very encoders that the model was trained on."""

import functools

from tqdm import tqdm

from givekws.data.changes import CLEAN, Change
from givekws.data.datadir import DataDir
from givekws.data.features import FeatureTable
from givekws.data.trials import Trials
from givekws.decoding.trials import Scored, score_trials
from givekws.encoders.extract import extract
from givekws.encoders.folder import load_encoder
from givekws.model.folder import ModelFolder
from givekws.runtime import Runtime


def decode(model: ModelFolder, data: DataDir, trials: Trials, change: Change, runtime: Runtime) -> Scored:
    network = model.load_network()
    encoder = functools.cache(lambda stream: load_encoder(model.encoders[stream]))

    def table(stream: str, names: list[str], change: Change = CLEAN) -> FeatureTable:
        clips = data.having(stream, names)
        matrices = extract(encoder(stream), stream, clips, runtime, change) if clips else []
        progress = tqdm(matrices, stream, len(clips), unit="clip", disable=None, leave=False)
        return FeatureTable.from_matrices(progress, f"the data's {stream}")

    both = trials.enroll + trials.query
    enroll = {"text": table("text", trials.enroll), "audio": table("audio", trials.enroll if change.noise else both)}
    query = {"audio": table("audio", trials.query, change) if change.noise else enroll["audio"]}
    if "video" in model.encoders:
        enroll["video"] = query["video"] = table("video", both)
    return score_trials(network, trials, enroll, query, runtime)
