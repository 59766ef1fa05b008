"""Whether `predict` warns of the answers that are wrong, and of the wrong sequence. For the tables of docs/results.md.

python -m benchmarks.unfamiliar errors RUN DATA/hemispheres DATA/away-halves
python -m benchmarks.unfamiliar sequences DATA
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from zlib import crc32

import numpy as np
import pandas as pd
import skimage
import yaml
from jsonargparse import auto_cli

import slicewise
from slicewise.cohorts.cohort import Case
from slicewise.cohorts.names import label_key
from slicewise.cohorts.tables import read_table
from slicewise.imaging.orientation import canonical
from slicewise.imaging.preprocessing import Preprocessing, read_images, to_slices
from slicewise.imaging.readers import read_scan
from slicewise.imaging.scan import Scan
from slicewise.inference.familiarity import Familiarity, describe
from slicewise.inference.features import FrozenFeatures
from slicewise.inference.model import Model
from slicewise.networks.classifier import Architecture, Classifier
from slicewise.training.recipe import find_recipe

FOLDS = 5
# The slices that each recipe makes of its own cohort.
SHAPES = {"grading": ((182, 154), 24), "typing": ((224, 224), 1), "screening": ((238, 84), 24)}
Scans = Iterable[tuple[str, Scan]]


def errors(run: Path, home: Path, away: Path, step: int = 1) -> None:
    """Print how often the answers with and without a warning are wrong.

    Args:
        run: A network's. Each of its test cases is judged by a fold, and by usual ranges, that have not seen it.
        home: The run's cohort.
        away: A labelled cohort from elsewhere.
        step: Use only every so many of the home cases.
    """
    model = slicewise.load(run)
    model = replace(model, scorer=replace(model.scorer, cached=True))  # type: ignore[type-var]
    cases, shape, seen = {case.id: case for case in model.cases_in(home)[::step]}, model.preprocessing, {}
    for name, case in cases.items():
        slices = to_slices(read_images(case.images, shape.modalities), shape)
        seen[name] = describe(slices), case.patient, model.scorer.mean_features(slices)
    rows = []
    for index, (_, split) in enumerate(read_table(run / "splits.csv").groupby("fold", sort=False)):
        split = split[split.case.isin(cases)]
        descriptions, patients, features = zip(*map(seen.get, split.case[split.split != "test"]), strict=True)
        usual = Familiarity.fit(
            np.array(descriptions), patients, np.array(features) if any(model.familiarity.features) else None
        )
        tested = [cases[name] for name in split.case[split.split == "test"]]
        rows += judged(replace(model.fold(index), familiarity=usual), tested, "home")
    table = pd.DataFrame(rows + judged(model, model.cases_in(away), "away"))
    for by in (table.warning != "", table.warning):
        print(table.wrong.groupby([table.cohort, by]).agg(["size", "sum", "mean"]).round(3).to_string(), end="\n\n")


def judged(model: Model, cases: Sequence[Case], cohort: str) -> list[dict[str, object]]:
    """Each case's warning, and whether its answer is wrong."""
    return [
        {
            "cohort": cohort,
            "warning": answer.warning,
            "wrong": answer.predicted != model.label_map.get(label_key(case.label or ""), case.label),
        }
        for case, answer in zip(cases, model.predict_cases(cases), strict=True)
    ]


def sequences(data: Path) -> None:
    """Print how many scans a model warns of when it is sure of its answer, and when it is not.

    Args:
        data: The folder that holds brats/, brats-flair/, figshare/, gliomas/, hemispheres/ and dicom/.
    """

    def listed(name: str, column: str, step: int = 1) -> Iterator[tuple[str, Scan]]:
        for row in read_table(data / name / "manifest.csv")[::step].to_dict("records"):
            yield row["patient"], canonical(read_scan(data / name / row[column]))

    def only(sequence: str) -> Scans:
        return [(path.parent.name, read_scan(path)) for path in data.glob(f"brats/*/*/*_{sequence}.nii.gz")]

    head = canonical(read_scan(data / "dicom/series_dcm2niix.nii.gz"))
    pictures = sorted((Path(skimage.__file__).parent / "data").glob("*.[pj][np]g"))
    volumes = {"BraTS T1ce": listed("brats-flair", "image_t1ce"), "FLAIR at 2 mm": listed("brats-flair", "image_flair")}
    volumes |= {f"{name.upper()} at 1 mm": iter(only(name)) for name in ("flair", "t1", "t2")}
    slices: dict[str, Scans] = {
        "figshare": listed("figshare", "image", 6),
        "FLAIR": ((patient, cut(scan, 2, 0.55)) for patient, scan in listed("gliomas", "image_flair")),
        "plain T1": [("", cut(head, axis, share)) for axis in range(3) for share in (0.45, 0.55, 0.65)],
        "photographs": ((path.name, read_scan(path)) for path in pictures),
    }
    print("| Trained on | Given | Scans | No encoder: sure | unsure | Encoder: sure | unsure |\n" + "|---" * 7 + "|")
    show("grading", {**volumes, "plain T1 with a skull": [("", head)]})
    show("typing", slices)
    halves = (
        (patient, Scan(scan.voxels[:120], scan.affine)) for patient, scan in listed("brats-flair", "image_t1ce", 2)
    )
    show("screening", {"hemispheres": listed("hemispheres", "image"), "BraTS T1ce halves": halves})


def cut(scan: Scan, axis: int, share: float) -> Scan:
    """One slice of a volume."""
    kept = [each for each in range(3) if each != axis]
    voxels = scan.voxels.take([int(share * scan.voxels.shape[axis])], axis).transpose(*kept, axis)
    return Scan(voxels, np.diag([*np.linalg.norm(scan.affine[:3, kept], axis=0), 1, 1]))


def show(recipe: str, sets: dict[str, Scans]) -> None:
    """The first set is the training cohort. Each scan is judged by a fit that left its patient out."""
    settings = yaml.safe_load(find_recipe(f"pretrained/{recipe}.yaml").read_bytes())["model"]
    shape, seen = Preprocessing(("image",), *SHAPES[recipe]), {}
    built = Architecture(settings["encoder"], tuple(settings["depths"]), 0, "patches", 1, 2, 1, *SHAPES[recipe])
    source = FrozenFeatures(Classifier(built, built.new_encoder(True)))
    for name, scans in sets.items():
        sliced = ((patient, to_slices({"image": scan}, shape)) for patient, scan in scans)
        seen[name] = [
            (crc32(patient.encode()) % FOLDS, patient, describe(each), source.mean(source.cached(each.pixels))[None])
            for patient, each in sliced
        ]
    home, fits = next(iter(seen)), []
    for fold in range(FOLDS):
        _, patients, descriptions, features = zip(*(each for each in seen[home] if each[0] != fold), strict=True)
        fits.append([Familiarity.fit(np.array(descriptions), patients, each) for each in (None, np.array(features))])
    for name, cases in seen.items():
        counts = (
            sum(bool(fits[fold][kind].warning(own, "a", features, sure)) for fold, _, own, features in cases)
            for kind in (0, 1)
            for sure in (True, False)
        )
        print(f"| {home} | {name} | {len(cases)} | {' | '.join(map(str, counts))} |")


if __name__ == "__main__":
    auto_cli([errors, sequences])
