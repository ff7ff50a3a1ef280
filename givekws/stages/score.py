"""Stage 6: results.json and RESULTS.md, and what a comparison needs to know of the system."""

import json
import logging
from collections import defaultdict
from statistics import fmean
from typing import Any

from givekws.analysis.mistakes import worst_trials
from givekws.analysis.trial_kinds import trial_kinds
from givekws.data.trials import read_scores
from givekws.encoders.folder import describe_encoder, load_text_encoder
from givekws.errors import UserError
from givekws.files import update_text, write_lines
from givekws.provenance import read_notes
from givekws.scoring.metrics import evaluate
from givekws.stages.decode import Decodes
from givekws.stages.experiment import Experiment
from givekws.stages.probes import probe_encoders
from givekws.stages.report import SYNTHETIC, Results, lost_trials, report, table
from givekws.stages.runs import FACTS, PROBES, RESULTS

log = logging.getLogger(__name__)


def run(experiment: Experiment) -> None:
    with experiment.in_turn():
        _score(experiment)


def _score(experiment: Experiment) -> None:
    decodes = Decodes(experiment)
    results: Results = {}
    heads, facts = {}, _facts(experiment, decodes)
    network, encoder = decodes.network, load_text_encoder(decodes.model.encoders["text"])
    for name, opened in decodes.sets.items():
        for condition in opened.inputs:
            if decodes.changed(name, condition):
                raise UserError(f"{decodes.scores(name, condition)} is missing or out of date. Run with --stage 5.")
        heads[name] = read_notes(decodes.scores(name, opened.defaults[0]))["heads"]
        data, trials = experiment.work.sets[name], opened.trials
        if not trials.labels:
            log.info(f"{name} has no labels, so only its scores are given: {decodes.path / 'decode' / name}")
            continue
        scores = {condition: read_scores(decodes.scores(name, condition), trials) for condition in opened.inputs}
        kinds, facts["lengths"][name] = trial_kinds(data, trials, encoder)
        lost = {"lost_trials": len(data.lost_trials)} if data.lost_trials else {}
        groups: dict[str | None, dict[str, dict[str, float]]] = defaultdict(dict)
        for condition, inputs in opened.inputs.items():
            groups[inputs.condition.further][condition] = evaluate(trials, scores[condition], kinds) | lost
        results[name] = {}
        for further, rows in groups.items():
            results[name] |= rows | {f"{further}+avg" if further else "avg": _average(list(rows.values()))}
        first = opened.defaults[0]
        facts["mistakes"][name] = worst_trials(data, trials, scores[first], network, opened.decoding(first).tables())
    update_text(experiment.path / FACTS, json.dumps(facts))
    write_lines(experiment.path / RESULTS, [json.dumps(results, indent=2)])
    write_lines(experiment.path / "RESULTS.md", report(experiment, decodes, results, heads))
    if experiment.options.probe:
        update_text(experiment.path / PROBES, json.dumps(probe_encoders(decodes.plan, list(decodes.sets)), indent=2))
    if experiment.options.list_in:
        with experiment.options.list_in.open("a") as listing:
            print(experiment.path, file=listing)
    print("\n".join(["AUC / EER in percent", "", *table(results), ""]))
    for line in lost_trials(experiment, decodes):
        print(line)
    if experiment.work.sources.synthetic:
        print(SYNTHETIC)
    log.info(f"wrote {experiment.path / 'RESULTS.md'}")


def _average(rows: list[dict[str, float]]) -> dict[str, float]:
    """Counts are the same in every condition, and stay whole."""
    return {key: value if isinstance(value, int) else fmean(row[key] for row in rows) for key, value in rows[0].items()}


def _facts(experiment: Experiment, decodes: Decodes) -> dict[str, Any]:
    model = decodes.model
    settings = model.training.get("settings", {"the model": model.fingerprint})
    return {
        **model.config.model_dump(include={"visual_encoder", "visual_encoder_conf", "fusion"}),
        "weights": model.weights_digest,
        "encoders": [describe_encoder(folder)["fingerprint"] for folder in model.encoders.values()],
        "settings": settings | {"training.epochs": model.config.training.epochs},
        "synthetic": experiment.work.sources.synthetic,
        "lengths": {},
        "mistakes": {},
    }
