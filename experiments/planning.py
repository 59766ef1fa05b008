"""From a recipe to what a run will do: its study and its splits."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from experiments.forest_cohort import forest_modality, with_masks
from experiments.learners.autoencoder import named_autoencoder
from experiments.recipe import Recipe
from experiments.slice_grid import slice_grid
from experiments.study import Study, checked, chosen_modalities, labelled_task, read_cohort
from slicewise.cohorts.labels import Task
from slicewise.cohorts.names import counted, some
from slicewise.cohorts.splits import Split, column_folds, k_folds, leaks, repeated_splits, single_split
from slicewise.console import say
from slicewise.errors import InputError
from slicewise.imaging.preprocessing import Preprocessing
from slicewise.networks.classifier import AUTOENCODER

DEFAULT_FOLDS = 5


def open_study(recipe: Recipe) -> Study:
    """Open, label and check the recipe's cohort, and settle its preprocessing."""
    data, labelled = recipe.data, recipe.method != "autoencoder"
    cohort = read_cohort(data, labelled=labelled)
    if labelled:
        task = labelled_task(cohort, data, recipe.seed)
    else:
        task = Task(replace(cohort, cases=tuple(replace(case, label=None) for case in cohort.cases)), (), None, {}, {})
    named, forest = named_autoencoder(recipe), recipe.method == "forest"
    modalities = (forest_modality if forest else chosen_modalities)(task.cohort, data.modalities)
    task, found = checked(task, modalities, data.skip_failed)
    task, notices = with_masks(task, recipe) if forest else (task, [])

    profiles = [next(iter(found.profiles[case.id].values())) for case in task.cohort.cases]
    size, count = slice_grid(profiles, data, recipe.model.encoder if recipe.method == "network" else AUTOENCODER)
    settings = Preprocessing(modalities, size, count, data.plane, data.normalisation, data.bias_correction, data.align)
    if forest:
        # A forest reads the files itself. Its slices only illustrate the report and tell unfamiliar scans.
        settings = Preprocessing(modalities, size, count, data.plane)
    study = Study(task, found, named.suited(settings, sized=bool(data.size or data.pixels)) if named else settings)
    study.notices.extend(notices)
    if data.shuffle_labels:
        study.notices.append("The labels were shuffled, as a control. These figures should be at chance.")
    labels = {case.id: case.label for case in cohort.cases}
    _describe(study, {name: {labels[case.id] for case in study.cases if case.label == name} for name in task.classes})
    if not forest:
        _describe_slices(study.preprocessing)
    return study


def plan_splits(command: str, recipe: Recipe, study: Study) -> list[Split]:
    """The one split of `fit`, or the folds of `crossval`, with no leak that the user has not asked for."""
    splits = _drawn(command, recipe, study)
    if found := list(dict.fromkeys(leak for split in splits for leak in leaks(split, study.audit.groups))):
        if not recipe.data.allow_leaks:
            raise InputError(
                f"The cohort's own split leaks in {counted(len(found), 'place')}: {some(found, 3)}. Correct it, "
                "split at random, or pass --data.allow_leaks true to reproduce a published split."
            )
        study.notices.append(
            "The split divides patients or separates copies of an image, as was allowed. The figures may be too high."
        )
    if named := named_autoencoder(recipe):
        splits = _without_seen(splits, study, study.recognised(named.seen))
    if len(splits) == 1:
        say("Split: " + ", ".join(f"{len(cases)} {name}" for name, cases in splits[0].parts.items()))
    return splits


def _drawn(command: str, recipe: Recipe, study: Study) -> list[Split]:
    cases, groups, data, seed = study.cases, study.audit.groups, recipe.data, recipe.seed
    folds, repeats = recipe.config.folds, recipe.config.repeats
    if command != "crossval":
        return [single_split(cases, groups, data.val, data.test, seed)]
    if folds is not None and repeats is not None:
        raise InputError("Give --folds or --repeats, not both. If the recipe sets one, pass it as null.")
    if repeats is not None:
        return repeated_splits(cases, groups, repeats, data.val, data.test, seed)
    if folds is None:
        folds = "fold" if any("fold" in case.columns for case in cases) else DEFAULT_FOLDS
    if isinstance(folds, int):
        return k_folds(cases, groups, folds, data.val, seed)
    return column_folds(cases, groups, folds, data.val, seed)


def _without_seen(splits: Sequence[Split], study: Study, seen: set[str]) -> list[Split]:
    """Keep what a named autoencoder learned from out of every test part."""
    tested = {case.id for split in splits for case in split.test}
    if tested and tested <= seen:
        raise InputError(
            "The autoencoder was trained on every test patient, so none can be scored. "
            "Train it on other patients, or drop --autoencoder.weights to train one for each split."
        )
    if left_out := sorted(tested & seen):
        study.task.dropped.update(dict.fromkeys(left_out, "not scored: the autoencoder was trained on its patient"))
        study.notices.append(
            f"Left out of the figures: {counted(len(left_out), 'test case')} whose patients the autoencoder saw."
        )
    return [replace(split, test=tuple(case for case in split.test if case.id not in seen)) for split in splits]


def _describe(study: Study, labels: dict[str, set[str | None]]) -> None:
    cases = study.cases
    patients = len({case.patient for case in cases})
    left_out = f", and {len(study.task.dropped)} left out" if study.task.dropped else ""
    say(f"Cohort: {counted(len(cases), 'case')} of {counted(patients, 'patient')}{left_out}")
    counts = Counter(case.label for case in cases)
    for name, merged in labels.items():
        made_of = "" if merged == {name} else f" ({some(sorted(map(str, merged)))})"
        say(f"  {name}: {counts[name]}{made_of}{', positive' if name == study.task.positive else ''}")


def _describe_slices(settings: Preprocessing) -> None:
    count = "one" if settings.max_slices == 1 else f"up to {settings.max_slices} {settings.plane}"
    say(f"Slices: {count} a case, {settings.size[0]} x {settings.size[1]}, from {', '.join(settings.modalities)}")
