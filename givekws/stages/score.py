"""Stage 6: results.json and RESULTS.md."""

import json
import logging
from statistics import fmean

from givekws.data.trials import read_scores
from givekws.errors import UserError
from givekws.files import write_lines
from givekws.scoring.metrics import evaluate
from givekws.stages.decode import Decodes
from givekws.stages.experiment import Experiment
from givekws.stages.report import SYNTHETIC, Results, report, table

log = logging.getLogger(__name__)


def run(experiment: Experiment) -> None:
    decodes = Decodes(experiment)
    results: Results = {}
    heads = {}
    for name, data in decodes.sets.items():
        for condition in data.queries:
            scores = decodes.scores(name, condition)
            if (notes := decodes.notes(name, condition)) is None:
                raise UserError(f"{scores} is missing or out of date. Run with --stage 5.")
            heads[name] = notes["heads"]
            if data.trials.labels:
                results.setdefault(name, {})[condition] = evaluate(data.trials, read_scores(scores, data.trials))
        if name in results:
            rows = list(results[name].values())
            averaged = {key: fmean(row[key] for row in rows) for key in rows[0] if key.startswith(("auc", "eer"))}
            results[name]["avg"] = rows[0] | averaged
        else:
            log.info(f"{name} has no labels, so only its scores are given: {scores.parent.parent}")
    write_lines(experiment.path / "results.json", [json.dumps(results, indent=2)])
    write_lines(experiment.path / "RESULTS.md", report(experiment, decodes, results, heads))
    print("\n".join(["AUC / EER in percent", "", *table(results), ""]))
    if experiment.work.sources.synthetic:
        print(SYNTHETIC)
    log.info(f"wrote {experiment.path / 'RESULTS.md'}")
