"""What the images add to the covariates."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from slicewise.cohorts.cohort import Case
from slicewise.cohorts.names import counted
from slicewise.cohorts.tables import write_table
from slicewise.console import track
from slicewise.datamodules.prepared import PreparedCohort
from slicewise.evaluation.answers import Answers
from slicewise.evaluation.intervals import estimates, paired_differences
from slicewise.evaluation.metrics import headline
from slicewise.evaluation.results import Results
from slicewise.inference.calibration import decide
from slicewise.inference.covariates import covariate_warnings
from slicewise.inference.model import Model
from slicewise.training.scoring import prediction_row

BELOW_CHANCE = (
    "The covariates alone scored below chance, as useless ones can in a small cohort. That inflates the gain, so judge "
    "the images by whether the AUC of both lies above 0.5."
)


def with_added_value(
    results: Results, cohort: PreparedCohort, folds: Mapping[str, tuple[Model, Sequence[Case]]], folder: Path
) -> Results:
    """A joint model's results with those of the covariates and the images alone, whose predictions are written."""
    work = [(fold, model, case) for fold, (model, cases) in folds.items() for case in cases if model.joints]
    if not work:
        return results
    rows: dict[str, list[dict]] = {"covariates": [], "images": []}
    for fold, model, case in track(work, "Scoring the images alone", len(work)):
        images = model.scorer.score(case, cohort.slices(case)).logits
        logits = [joint.logits(case, each) for joint, each in zip(model.joints, images, strict=True)]
        for part in rows:
            alone = replace(model, calibrations=tuple(joint.calibrations[part] for joint in model.joints))
            probabilities = alone.probabilities([each[part] for each in logits])
            predicted = model.classes[int(decide(probabilities, alone.threshold))]
            rows[part].append(
                prediction_row(case, fold, predicted, dict(zip(model.classes, probabilities, strict=True)))
            )
    for part, table in rows.items():
        write_table(table, folder / f"predictions-{part}.csv")
    frames = {part: pd.DataFrame(table) for part, table in rows.items()} | {"both": results.predictions}
    answers = {part: Answers.from_frame(frame, results.classes) for part, frame in frames.items()}
    figures = {part: estimates(each) for part, each in answers.items()}
    figures["gain"] = paired_differences(answers["both"], answers["covariates"])
    added = {part: headline(values, results.positive) for part, values in figures.items()}
    if (area := added["covariates"]["auc"]["value"]) is not None and area < 0.5:
        cohort.notices.append(BELOW_CHANCE)
    warned = {(case.id, text) for _, model, case in work for text in covariate_warnings(model.joints, case)}
    counts = Counter(sorted(text for _, text in warned))
    cohort.notices.extend(
        f"{text.removesuffix('.')}, in {counted(count, 'scored case')}." for text, count in counts.items()
    )
    return replace(results, details={**results.details, "covariates": work[0][1].covariates, "added_value": added})
