"""Stage 6: results.json and RESULTS.md, and what a comparison needs to know of the system."""

import json
import logging
from collections import defaultdict
from statistics import fmean
from typing import Any

from givekws.analysis.mistakes import worst_trials
from givekws.analysis.runs import FACTS, PROBES, RESULTS
from givekws.analysis.trial_kinds import trial_kinds
from givekws.data.trials import read_scores
from givekws.encoders.folder import describe_encoder
from givekws.errors import UserError
from givekws.experiment.decoding import SystemScores
from givekws.experiment.experiment import Experiment
from givekws.experiment.probes import probe_encoders
from givekws.experiment.results_text import BY_SPEAKER, SYNTHETIC, Results, lost_trials, pooled_by_text, report, table
from givekws.files import update_text, write_lines
from givekws.scoring.metrics import evaluate
from givekws.scoring.speakers import by_speaker
from givekws.utils.provenance import read_notes

log = logging.getLogger(__name__)


def run(experiment: Experiment) -> None:
    with experiment.in_turn():
        _score(experiment)


def _score(experiment: Experiment) -> None:
    system = SystemScores(experiment)
    results: Results = {}
    heads, facts = {}, _facts(experiment, system)
    model, speakers = system.model, dict[str, Results]()
    for name, opened in system.sets.items():
        for condition in opened.inputs:
            if system.changed(name, condition):
                raise UserError(f"{system.scores(name, condition)} is missing or out of date. Run with --stage 5.")
        heads[name] = read_notes(system.scores(name, opened.defaults[0]))["heads"]
        data, trials = experiment.work.sets[name], opened.trials
        if not trials.labels:
            log.info(f"{name} has no labels, so only its scores are given: {system.path / 'decode' / name}")
            continue
        scores = {condition: read_scores(system.scores(name, condition), trials) for condition in opened.inputs}
        kinds, facts["lengths"][name] = trial_kinds(data, trials, model.encoders.text_encoder)
        lost = {"lost_trials": len(data.lost_trials)} if data.lost_trials else {}
        groups: dict[str | None, dict[str, dict[str, float]]] = defaultdict(dict)
        for condition, inputs in opened.inputs.items():
            groups[inputs.condition.test_condition][condition] = evaluate(trials, scores[condition], kinds) | lost
        results[name] = {}
        for test_condition, rows in groups.items():
            results[name] |= rows | {
                f"{test_condition}+avg" if test_condition else "avg": _average(list(rows.values()))
            }
        named = {clip.id: clip.speaker for clip in data.clips.values()}
        speakers[name] = {condition: by_speaker(trials, own, named) for condition, own in scores.items()}
        defaults = [speakers[name][condition] for condition in opened.defaults]
        speakers[name]["avg"] = {speaker: _average([rows[speaker] for rows in defaults]) for speaker in defaults[0]}
        first = opened.defaults[0]
        facts["mistakes"][name] = worst_trials(
            data, trials, scores[first], model, opened.decoding(first).sources(model)
        )
    update_text(experiment.path / FACTS, json.dumps(facts))
    write_lines(experiment.path / RESULTS, [json.dumps(results, indent=2)])
    speakers = {name: found for name, found in speakers.items() if found["avg"]}
    write_lines(experiment.path / BY_SPEAKER, [json.dumps(speakers, indent=2)])
    write_lines(experiment.path / "RESULTS.md", report(experiment, system, results, heads, speakers))
    if experiment.options.probe:
        update_text(experiment.path / PROBES, json.dumps(probe_encoders(system.plan, list(system.sets)), indent=2))
    if experiment.options.list_in:
        with experiment.options.list_in.open("a") as listing:
            print(experiment.path, file=listing)
    print("\n".join(["AUC / EER in percent", "", *table(results), ""]))
    if pooled := pooled_by_text(system, results):
        print("\n".join(pooled))
    for line in lost_trials(experiment, system):
        print(line)
    if experiment.work.sources.synthetic:
        print(SYNTHETIC)
    log.info(f"wrote {experiment.path / 'RESULTS.md'}")


def _average(rows: list[dict[str, float]]) -> dict[str, float]:
    """Counts are the same in every condition, and stay whole."""
    return {key: value if isinstance(value, int) else fmean(row[key] for row in rows) for key, value in rows[0].items()}


def _facts(experiment: Experiment, system: SystemScores) -> dict[str, Any]:
    model = system.folder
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
