"""A trained model, ready for raw scans."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Union, cast

import numpy as np
import torch

from slicewise.cohorts.cohort import Case
from slicewise.cohorts.covariates import require_no_thousands
from slicewise.cohorts.layouts import open_inputs, renamed
from slicewise.cohorts.layouts.modalities import split_name
from slicewise.cohorts.names import column_key, label_key
from slicewise.errors import InputError
from slicewise.imaging.preprocessing import Preprocessing, read_images, to_slices
from slicewise.imaging.readers import stem
from slicewise.imaging.readers.in_memory import as_file
from slicewise.imaging.scan import Scan
from slicewise.imaging.slicing import Slices
from slicewise.inference.calibration import Calibration, decide, margin
from slicewise.inference.covariates import Joint, covariate_warnings
from slicewise.inference.evidence import Evidence
from slicewise.inference.familiarity import Familiarity, describe
from slicewise.inference.model_file import read_model_file, write_model_file
from slicewise.inference.scorer import Scorer, Scores, scorer_from_state
from slicewise.outputs import writing
from slicewise.parallel import in_parallel

if TYPE_CHECKING:
    from nibabel.spatialimages import SpatialImage

SYNTHETIC = "This model was trained on synthetic phantoms, and says nothing about real scans."
CLOSE_CALL = "The answer is a close call."
# The `label_key` of a class that has no tumour. "no", "negative" and "0" count only beside a class named as a tumour.
NORMAL = re.compile(
    r"normal(s|brain|controls?)?|healthy(brain|volunteers?)?|(healthy)?controls?|hc"
    r"|(no[nt]?|without)(tumou?r|lesion|cancer)s?|tumou?rfree"
)
# An outline of more than this share of the brain has leaked.
LARGEST_OUTLINE = 0.5
TUMOUR = re.compile(r"(brain)?tumou?rs?")
Image = Union[str, Path, "SpatialImage"]


@dataclass
class Prediction:
    """A model's answer for one case.

    Args:
        case: Its name.
        predicted: The class. With two, the model's threshold decides, which need not be 0.5.
        probabilities: By class.
        warning: Why the answer may not be trusted, if there is a reason.
        error: Why there is no answer. Only `Model.predict_cases` gives these.
        evidence: Where the evidence lies, if that was asked for.
        embedding: What the model's last layer saw.
        outline: With the evidence, a 0/1 mask of the tumour on the input's grid. Empty if the scan is called normal.
        alone: From `Model.predict_slices`, the answers of the models in `Model.alone`.
    """

    case: str
    predicted: str | None = None
    probabilities: dict[str, float] = field(default_factory=dict)
    warning: str = ""
    error: str = ""
    evidence: Evidence | None = field(default=None, repr=False)
    embedding: np.ndarray | None = field(default=None, repr=False, compare=False)
    outline: Scan | None = field(default=None, repr=False, compare=False)
    alone: dict[str, "Prediction"] = field(default_factory=dict, repr=False, compare=False)

    @property
    def volume_ml(self) -> float | None:
        """The outline's volume. None without an outline, or for a scan that has no geometry."""
        if self.outline is None or not self.outline.has_geometry:
            return None
        return float(np.count_nonzero(self.outline.voxels) * abs(np.linalg.det(self.outline.affine[:3, :3])) / 1000)


@dataclass(frozen=True, eq=False)
class Model:
    """One fold's model, or the ensemble of several, which averages their calibrated probabilities and thresholds.

    Args:
        classes: Their names. Of two, the second is the positive one.
        label_map: The class, or "exclude", of each label that its recipe lists or its cohort has.
        synthetic: Whether it learned from generated phantoms.
        preprocessing: What it does to a scan.
        scorer: From a case to each fold's logits.
        calibrations: One a fold, of its `logits`.
        familiarity: What the training scans were like.
        seen: (scans, length) fingerprints of all that it or its autoencoder learned from.
        joints: With covariates, each fold's model of those and the scorer's logits.
    """

    classes: tuple[str, ...]
    label_map: dict[str, str]
    synthetic: bool
    preprocessing: Preprocessing
    scorer: Scorer = field(repr=False)
    calibrations: tuple[Calibration, ...]
    familiarity: Familiarity = field(repr=False)
    seen: np.ndarray = field(repr=False)
    joints: tuple[Joint, ...] = field(default=(), repr=False)

    @property
    def covariates(self) -> tuple[str, ...]:
        """The columns that it needs beside the scans."""
        return tuple(self.joints[0].names) if self.joints else ()

    @property
    def threshold(self) -> float | None:
        """The probability of the positive class from which it is predicted. None with more than two classes."""
        thresholds = [each.threshold for each in self.calibrations if each.threshold is not None]
        return float(np.mean(thresholds)) if thresholds else None

    @property
    def normal(self) -> tuple[str, ...]:
        """The classes that have no tumour, going by their names."""
        return normal_classes(self.classes)

    @property
    def alone(self) -> dict[str, "Model"]:
        """With covariates, the models of the "covariates" alone and of the "images" alone."""
        joints = {"covariates": tuple(replace(joint, both=joint.covariates) for joint in self.joints), "images": ()}
        return {
            part: replace(self, joints=own, calibrations=tuple(joint.calibrations[part] for joint in self.joints))
            for part, own in joints.items()
            if self.joints
        }

    def fold(self, index: int) -> "Model":
        """One fold's model alone. Folds are in the order of the run's splits.csv."""
        joints = self.joints and (self.joints[index],)
        return replace(self, scorer=self.scorer.fold(index), calibrations=(self.calibrations[index],), joints=joints)

    def logits(self, case: Case, scores: Scores) -> np.ndarray:
        """(folds, classes): the scorer's, joined with the case's covariates if the model has any."""
        joined = [joint.logits(case, each) for joint, each in zip(self.joints, scores.logits, strict=False)]
        return np.array(joined) if joined else scores.logits

    def probabilities(self, logits: Iterable[np.ndarray]) -> np.ndarray:
        """(classes,), from each fold's logits."""
        calibrated = zip(self.calibrations, logits, strict=True)
        return np.asarray(np.mean([calibration.probabilities(each) for calibration, each in calibrated], axis=0))

    def require_covariates(self, cases: Sequence[Case]) -> None:
        """Raise unless the model can read those cases' covariates."""
        for name in self.covariates:
            require_no_thousands(cases, name)
        for case in cases if self.joints else ():
            self.joints[0].values(case)

    def predict(
        self,
        scan: Image | Mapping[str, Image],
        *,
        mask: Image | None = None,
        mask_scheme: str | None = None,
        covariates: Mapping[str, Any] | None = None,
        evidence: bool = False,
    ) -> Prediction:
        """Predict one case.

        Args:
            scan: A file, a nibabel image or a folder that holds one case. Or one for each modality, as {"t1": path}.
            mask: The tumour's segmentation, for the models that need one.
            mask_scheme: What the mask's numbers mean.
            covariates: For the models that need them, as {"age": 54, "sex": "F"}. None is a missing value.
            evidence: Whether to work out where the evidence lies, and outline the tumour.

        Raises:
            InputError: The scan cannot be read, or does not suit the model.
        """
        if mask is not None and getattr(self.scorer, "masks", None):
            raise InputError("This model draws its own outlines, as it did in training. Leave out the mask.")
        if covariates is not None and not self.joints:
            raise InputError("This model learned from scans alone. Leave out the covariates.")
        given = [*(scan.values() if isinstance(scan, Mapping) else [scan]), *([] if mask is None else [mask])]
        if not all(isinstance(each, str | PathLike) for each in given):
            # Through a file, an image gets the very checks that a file does, and a forest can read it.
            with TemporaryDirectory() as folder:
                paths = [as_file(each, Path(folder) / str(number)) for number, each in enumerate(given)]
                files = dict(zip(scan, paths, strict=False)) if isinstance(scan, Mapping) else paths[0]
                options: dict[str, Any] = {"mask_scheme": mask_scheme, "covariates": covariates, "evidence": evidence}
                try:
                    return self.predict(files, mask=None if mask is None else paths[-1], **options)
                except InputError as error:
                    text = str(error) if mask is None else str(error).replace(str(paths[-1]), "the mask")
                    raise InputError(re.sub(rf"{re.escape(folder)}\S*\w", "the image", text)) from error
        scan, mask = cast(Path | dict[str, Path], scan), cast(Path | None, mask)
        if isinstance(scan, Mapping):
            images = {str(name).strip().lower(): Path(cast(Path, path)).expanduser() for name, path in scan.items()}
            case = renamed(Case("case", "case", None, images), self.preprocessing.modalities)
            if unknown := set(case.images) - set(self.preprocessing.modalities):
                known = ", ".join(self.preprocessing.modalities)
                raise InputError(f"The model has no modality '{min(unknown)}'. It reads {known}.")
        else:
            case, *others = self.cases_in(scan)
            if others:
                raise InputError(f"{scan} holds {len(others) + 1} cases. Use `predict_cases(model.cases_in(path))`.")
        case = replace(case, mask=Path(mask) if mask else case.mask, mask_scheme=mask_scheme or case.mask_scheme)
        if covariates is not None:
            cells = {column_key(name): "" if value is None else str(value) for name, value in covariates.items()}
            case = replace(case, columns={**case.columns, **cells})
        self.require_covariates([case])
        return self._answer(case, *self._read(case), evidence)

    def cases_in(self, path: str | Path) -> tuple[Case, ...]:
        """The cases that a scan, a case's folder, a manifest or a cohort's folder stands for."""
        cases = open_inputs(Path(path), self.preprocessing.modalities, volumes=self.preprocessing.max_slices > 1).cases
        if "label" in self.covariates:
            # The model's own labels came from another column.
            cases = tuple(replace(case, columns={**case.columns, "label": case.label or ""}) for case in cases)
        for name in self.covariates:
            require_no_thousands(cases, name)
        return cases

    def predict_cases(self, cases: Sequence[Case], *, evidence: bool = False) -> Iterator[Prediction]:
        """Predict in order, reading ahead. A bad case gets an `error`, and the rest go on."""

        def read(case: Case) -> tuple[Scan, Slices] | InputError:
            try:
                covariate_warnings(self.joints, case)  # This raises before a scan is read in vain.
                return self._read(case)
            except InputError as error:
                return error

        for case, loaded in zip(cases, in_parallel(read, cases), strict=True):
            try:
                if isinstance(loaded, InputError):
                    raise loaded
                prediction = self._answer(case, *loaded, evidence)
            except InputError as error:
                prediction = Prediction(case.id, error=str(error))
            yield prediction

    def outline(self, case: Case) -> Scan:
        """The outline of a case that is known to have a tumour, whatever the model would call it."""
        scan, slices = self._read(case)
        alone = self.alone.get("images", self)
        found = alone._decided(case, slices, self.scorer.score(case, slices), True, scan, has_tumour=True).outline
        if found is None:
            raise InputError("A forest cannot outline a tumour. Give the model.ckpt of a network.")
        return found

    def predict_slices(
        self, case: Case, slices: Slices, *, evidence: bool = False, warn: bool = False, scan: Scan | None = None
    ) -> Prediction:
        """Predict from preprocessed slices. The evidence is for the positive class, or else the predicted one.

        With `warn`, a scan that is unlike the training scans gets that warning, and no other is given.
        With `evidence` and the first modality's `scan`, the tumour is outlined on that scan's grid.
        """
        scores = self.scorer.score(case, slices)
        prediction = self._decided(case, slices, scores, evidence, scan)
        alone = {part: model._decided(case, slices, scores, False, None) for part, model in self.alone.items()}
        return replace(prediction, warning=self._doubts(slices, scores, prediction)[0] if warn else "", alone=alone)

    def _doubts(self, slices: Slices, scores: Scores, prediction: Prediction) -> tuple[str, str]:
        """The warnings, or "", that the scan is unlike the training scans and that the answer is a close call."""
        close, unsure = np.mean([(each.close, each.unsure) for each in self.calibrations], axis=0)
        own, modalities = margin(list(prediction.probabilities.values()), self.threshold), self.preprocessing.modalities
        unlike = self.familiarity.warning(describe(slices), modalities, scores.features, sure=bool(own >= unsure))
        return unlike, CLOSE_CALL if own < close else ""

    def _decided(
        self, case: Case, slices: Slices, scores: Scores, evidence: bool, scan: Scan | None, has_tumour: bool = False
    ) -> Prediction:
        probabilities = self.probabilities(self.logits(case, scores))
        if not np.isfinite(probabilities).all():
            raise InputError(
                f"The model's probabilities for {case.id} are not finite. Its training diverged or its weights are "
                "damaged: train it again, with a lower learning rate if this recurs."
            )
        chosen = int(decide(probabilities, self.threshold))
        found, mask, warning = None, None, ""
        if evidence and scores.evidence:
            from slicewise.imaging.brain import brain_mask
            from slicewise.inference.outlines import outline, thin_slices

            normal, brain = np.isin(self.classes, self.normal), brain_mask(slices.pixels)
            target = 1 if len(self.classes) == 2 else chosen
            cells = scores.evidence(target) * brain
            found = Evidence(cells * np.float32(probabilities[target] / (cells.max() or 1)), slices, scan)
            if scan and normal[chosen] and not has_tumour:
                mask = replace(scan, voxels=np.zeros(scan.voxels.shape, np.uint8))
            elif scan:
                modality = next(name for name in self.preprocessing.modalities if name in case.images)
                # The evidence for a class with no tumour says nothing of where one is.
                cells = scores.evidence(int((probabilities - normal).argmax())) * brain if normal[target] else cells
                own = thin_slices(slices, scan, modality, self.preprocessing)
                mask, share = outline(cells, brain, own, scan, scores.decoders())
                if not mask.voxels.any():
                    warning = "The evidence points nowhere, so there is no outline."
                elif share > LARGEST_OUTLINE:
                    warning = f"The outline covers {share:.0%} of the brain, and is probably wrong."
            found = replace(found, outline=mask)
        by_class = dict(zip(self.classes, probabilities.tolist(), strict=True))
        return Prediction(
            case.id, self.classes[chosen], by_class, warning, evidence=found, embedding=scores.embedding, outline=mask
        )

    def _read(self, case: Case) -> tuple[Scan, Slices]:
        scans = read_images(case.images, self.preprocessing.modalities)
        return next(iter(scans.values())), to_slices(scans, self.preprocessing)

    def _answer(self, case: Case, scan: Scan, slices: Slices, evidence: bool) -> Prediction:
        scores = self.scorer.score(case, slices)
        prediction = self._decided(case, slices, scores, evidence, scan)
        if evidence and prediction.evidence is None:
            raise InputError("A forest has no evidence map. Predict without asking for one.")
        modalities = self.preprocessing.modalities
        present = [modality for modality in modalities if modality in case.images]
        absent = [modality for modality in modalities if modality not in present]
        warnings = (
            SYNTHETIC if self.synthetic else "",
            f"Predicted from {', '.join(present)} alone, without {', '.join(absent)}." if absent else "",
            *(_misnamed(case.images[modality], modality, modalities) for modality in present),
            *covariate_warnings(self.joints, case),
            *self._doubts(slices, scores, prediction),
            prediction.warning,
        )
        return replace(prediction, warning=" ".join(filter(None, warnings)))

    def save(self, path: str | Path) -> None:
        """Write the model file, in the place of no file but another model."""
        contents = {
            "classes": list(self.classes),
            "label_map": self.label_map,
            "synthetic": self.synthetic,
            "preprocessing": asdict(self.preprocessing),
            "scorer": self.scorer.state(),
            "calibrations": [asdict(calibration) for calibration in self.calibrations],
            "familiarity": self.familiarity.state(),
            "seen": torch.from_numpy(self.seen),
            "joints": [asdict(joint) for joint in self.joints],
        }
        with writing(Path(path).expanduser(), "a model") as scratch:
            write_model_file(scratch, contents)


def normal_classes(classes: Sequence[str]) -> tuple[str, ...]:
    """Those of a model's classes that have no tumour."""
    beside_tumour = len(classes) == 2 and any(TUMOUR.fullmatch(label_key(name)) for name in classes)
    absent = {"no", "negative", "false", "0"} if beside_tumour else set()
    return tuple(name for name in classes if NORMAL.fullmatch(label_key(name)) or label_key(name) in absent)


def _misnamed(path: Path, modality: str, modalities: Sequence[str]) -> str:
    """A warning for a file whose name says that it is another sequence, which its looks may not give away."""
    named = split_name(stem(path), modalities)[1]
    if split_name(modality)[1] is None or named in (None, modality):
        return ""
    return f"The file given as {modality} is named as {named}."


def load_model(path: Path, device: str) -> Model:
    """See `slicewise.load`."""
    contents = read_model_file(path)
    if "scorer" not in contents:
        raise InputError(f"{path} is an autoencoder, which predicts nothing. Name it with --autoencoder.weights.")
    return model_from(contents, device)


def model_from(contents: dict[str, Any], device: str) -> Model:
    """The model that a file's contents describe."""
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"The device '{device}' is not available here. Try cpu.") from error
    try:
        scorer = scorer_from_state(contents["scorer"], device)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"The model does not fit its network. Has a class of your own changed? {error}") from error
    return Model(
        tuple(contents["classes"]),
        contents["label_map"],
        contents["synthetic"],
        Preprocessing(**contents["preprocessing"]),
        scorer,
        tuple(Calibration(**calibration) for calibration in contents["calibrations"]),
        Familiarity.from_state(contents["familiarity"]),
        contents["seen"].numpy().copy(),
        tuple(map(Joint.from_state, contents.get("joints", ()))),
    )
