"""Stage 3: each stream of each set through its frozen encoder, into Kaldi arks."""

from itertools import product

from givekws.experiment.dump_plan import DumpPlan
from givekws.experiment.encoder_fitting import make_encoder, make_twins
from givekws.experiment.experiment import Experiment
from givekws.experiment.feature_dumps import dump_features, dump_media_lengths
from givekws.experiment.own_features import require_merged_clips_to_agree
from givekws.experiment.preflight import require_streams


def run(experiment: Experiment) -> None:
    plan = DumpPlan(experiment)
    sets = list(experiment.sets_used(plan.work.sets))
    for name, encoder in product(sets, plan.precomputed.values()):
        require_merged_clips_to_agree(plan.work.data / name, plan.data(name), encoder)
    if experiment.trains:
        require_streams(plan.train, experiment.config.streams)
    for stream in experiment.config.streams:
        make_encoder(plan, stream)
    if experiment.trains:
        for stream in experiment.config.streams:
            make_twins(plan, stream)
        dump_media_lengths(plan)
    dump_features(plan, sets)
