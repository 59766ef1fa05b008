"""Score cases with the model as it is delivered, and gather all that the report shows."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from slicewise.cohorts.cohort import Case
from slicewise.cohorts.names import column_key, counted
from slicewise.cohorts.review import FLATTERED, review_summary
from slicewise.console import say, track
from slicewise.datamodules.prepared import PreparedCohort, shard
from slicewise.errors import InputError
from slicewise.evaluation.localisation import Localisation, distance_to
from slicewise.evaluation.overlap import overlap
from slicewise.evaluation.results import Results, other_column
from slicewise.evaluation.review import PAGE, write_pictures, write_review
from slicewise.evaluation.summary import summary_lines
from slicewise.evaluation.writing import write_results
from slicewise.imaging.masks import read_mask, tumour_only
from slicewise.imaging.readers import read_scan
from slicewise.imaging.scan import Scan
from slicewise.imaging.slicing import Slices, as_scan
from slicewise.inference.covariates import covariate_warnings
from slicewise.inference.evidence import slice_tiles
from slicewise.inference.model import Model, Prediction
from slicewise.inference.network_scorer import NetworkScorer
from slicewise.inference.scorer import Scorer
from slicewise.lightning_modules.classifier import familiarity_of
from slicewise.parallel import in_parallel
from slicewise.training.ranks import Ranks
from slicewise.training.recipe import Recipe
from slicewise.training.run_folder import Run
from slicewise.training.tracking import Tracker

# Each fold's model and test cases, by its name.
Folds = Mapping[str, tuple[Model, Sequence[Case]]]


def encode_ahead(cohort: PreparedCohort, folds: Sequence[tuple[Scorer, Sequence[Case]]], ranks: Ranks) -> None:
    """Put this rank's share of the test cases' features in the cache, where the first one will find them."""
    work = shard([(scorer, case) for scorer, cases in folds for case in cases], ranks)
    for scorer, case in track(work, "Encoding the test cases", len(work)):
        scorer.score(case, cohort.slices(case))


def score(
    recipe: Recipe,
    cohort: PreparedCohort,
    folds: Folds,
    warn: bool = False,
    review: Path | None = None,
    **fields: Any,
) -> Results:
    """The results of each fold's model on its cases, with those other `fields`.

    `warn` counts the unfamiliar scans. `review` is the folder that gets a review page, if the recipe wants a report.
    """
    folds = _with_own_familiarity(folds, cohort) if warn and len(folds) > 1 else folds
    # Shuffled labels are not the cohort's, so there is nothing to review.
    review = review if recipe.config.report and not recipe.data.shuffle_labels else None
    distances, outlines, embedded, unfamiliar, unfit, doubtful = [], [], [], {}, set(), set()
    rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
    work = [(name, model, case) for name, (model, cases) in folds.items() for case in cases]
    has_evidence = any(model.scorer.has_evidence for model, _ in folds.values())
    masked = has_evidence and any(case.mask for *_, case in work)
    profiles = (cohort.audit.profiles[case.id] for *_, case in work)
    placed = all(profile.has_geometry for each in profiles for profile in each.values())
    unit = "mm" if placed else "pixels"
    # The review page shows a case's first test.
    shown = {case.id: name for name, _, case in reversed(work) if review}

    def read(item: tuple[str, Model, Case]) -> tuple[Scan | None, Scan | None]:
        """Only a case that is known to be normal, or has a mask, can have its outline scored."""
        name, model, case = item
        scored = masked and (case.mask or case.label in model.normal)
        return _scan_and_tumour(case) if scored or (case.mask and shown.get(case.id) == name) else (None, None)

    for (scan, tumour), (name, model, case) in zip(
        track(in_parallel(read, work), "Scoring", len(work)), work, strict=True
    ):
        slices, drawn = cohort.slices(case), shown.get(case.id) == name
        if drawn and not scan:
            prediction = _outlined_on_slices(model, case, slices, warn)
        else:
            prediction = model.predict_slices(case, slices, evidence=bool(scan), warn=warn, scan=scan)
        if review and drawn:
            has_geometry = cohort.audit.profiles[case.id][next(iter(case.images))].has_geometry
            modalities = cohort.preprocessing.modalities
            write_pictures(review, case, modalities, slices, has_geometry, prediction.evidence, tumour)
        for part, answer in {"": prediction, **prediction.alone}.items():
            rows[part].append(prediction_row(case, name, answer.predicted, answer.probabilities))
        doubtful |= {(case.id, text.removesuffix(".")) for text in covariate_warnings(model.joints, case)}
        if prediction.warning:
            unfamiliar[case.id] = prediction.warning
        if prediction.evidence and tumour and (distance := distance_to(tumour, prediction.evidence.peak)) is not None:
            distances.append(distance)
        if masked and case.mask and not tumour:
            unfit.add(case.id)
        elif scan and prediction.outline:
            identity = {"case": case.id, "patient": case.patient, "fold": name, "unit": unit}
            outlines.append(identity | overlap(prediction.outline, tumour, placed))
        if name == work[0][0]:
            embedded.append((prediction.embedding, case.label))
    if unfit:
        count = counted(len(unfit), "case")
        cohort.notices.append(f"Outlines were not scored for {count} whose mask does not fit the first modality.")
    for text, number in sorted(Counter(text for _, text in doubtful).items()):
        cohort.notices.append(f"{text}, in {counted(number, 'scored case')}.")
    if folds:
        fields["details"]["thresholds"] = {name: model.threshold for name, (model, _) in folds.items()}
    if work and (covariates := work[0][1].covariates):
        fields["details"]["covariates"] = covariates
    if embedded:
        points, labels = zip(*embedded, strict=True)
        fields["embeddings"] = {**fields.get("embeddings", {}), "The model's embedding": (np.array(points), labels)}

    task, by_id = cohort.task, {case.id: case for case in cohort.cases}
    if task.marks:
        cohort.notices.insert(0, f"{review_summary(task)} {FLATTERED}")
        fields["methods"] = f"{fields.get('methods', '')} {review_summary(task)}"
    cases = pd.DataFrame(
        {other_column(name): cell for name, cell in c.columns.items()}
        | {"case": c.id, "patient": c.patient, "label": c.label or "", "modalities": "+".join(c.images)}
        for c in cohort.cases
    ).fillna("")
    header = ["case", "patient", "fold", "label", "predicted", *(f"p_{name}" for name in task.classes)]
    varied = [column for column in ("site", "modalities") if column in cases and cases[column].nunique() > 1]

    def picture(case: str, fold: Any) -> np.ndarray:
        slices = cohort.slices(by_id[case])
        if has_evidence:
            scan, tumour = _scan_and_tumour(by_id[case])
            if found := folds[str(fold)][0].predict_slices(by_id[case], slices, evidence=True, scan=scan).evidence:
                return found.picture(tumour)
        return slice_tiles(slices, [len(slices.pixels) // 2])[0]

    results = Results(
        classes=task.classes,
        positive=task.positive,
        synthetic=task.cohort.synthetic or any(model.synthetic for model, _ in folds.values()),
        predictions=pd.DataFrame(rows.pop("", []), columns=header),
        alone={part: pd.DataFrame(own) for part, own in rows.items()},
        cases=cases,
        patients_known=task.cohort.patients_known,
        labels=task.label_counts(),
        unfamiliar=unfamiliar if warn else None,
        by=list(dict.fromkeys([*varied, *(other_column(column_key(name)) for name in recipe.data.by)])),
        exclusions=task.dropped,
        findings=cohort.audit.findings,
        notices=cohort.notices,
        picture=picture,
        has_evidence=has_evidence,
        localisation=Localisation(distances, unit) if distances else None,
        outlines=pd.DataFrame(outlines) if outlines else None,
        **fields,
    )
    if review and work:
        write_review(results, task.marks, review)
    return results


def report(results: Results, folder: Path, recipe: Recipe, tracker: Tracker, part: str = "test") -> Run:
    """Write the results, and end the console with them and where they are."""
    metrics = write_results(results, folder, recipe.config.report)
    if results.classes:
        say("\n".join(["", *summary_lines(metrics)]))
    if results.localisation:
        say(f"Evidence: {results.localisation.summary()}")
    say(f"Report: {folder / 'report.html'}" if recipe.config.report else f"Results: {folder / 'metrics.json'}")
    if recipe.config.report and (folder / PAGE).is_file():
        say(f"Review: {folder / PAGE}")
    tracker.results(metrics, part)
    return Run(folder, metrics, results.predictions)


def prediction_row(case: Case, fold: str, predicted: str | None, probabilities: Mapping[str, float]) -> dict[str, Any]:
    """A row of predictions.csv or validation.csv."""
    known = {"case": case.id, "patient": case.patient, "fold": fold, "label": case.label, "predicted": predicted}
    return {**known, **{f"p_{label}": value for label, value in probabilities.items()}}


def _with_own_familiarity(folds: Folds, cohort: PreparedCohort) -> Folds:
    """The ensemble's has seen every fold's test cases. Each fold gets one that is fitted without its own."""
    first, scorer, own = next(iter(folds.values()))[0], None, {}
    if isinstance(first.scorer, NetworkScorer) and any(first.familiarity.features):
        scorer = replace(first.scorer, cached=True)
    for name, (model, tested) in folds.items():
        ids = {case.id for case in tested}
        usual = familiarity_of(cohort, [case for case in cohort.cases if case.id not in ids], scorer)
        own[name] = replace(model, familiarity=usual), tested
    return own


def _outlined_on_slices(model: Model, case: Case, slices: Slices, warn: bool) -> Prediction:
    """An outline that is only looked at needs no finer grid than the slices, which saves most of its time."""
    # With room for one more, the slices do not pass for slabs that hide thinner ones.
    model = replace(model, preprocessing=replace(model.preprocessing, max_slices=len(slices.pixels) + 1))
    return model.predict_slices(case, slices, evidence=True, warn=warn, scan=as_scan(slices.pixels[:, 0], slices))


def _scan_and_tumour(case: Case) -> tuple[Scan, Scan | None]:
    scan = read_scan(next(iter(case.images.values())))
    # The checks may have laid the mask on another modality, and a slab can miss the tumour altogether.
    with suppress(InputError):
        return scan, tumour_only(read_mask(case.mask, scan), case.mask_scheme) if case.mask else None
    return scan, None
