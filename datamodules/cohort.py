"""The DataModule."""

import os
from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from joblib import cpu_count
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader

from slicewise.cohorts.cohort import Case, Cohort
from slicewise.cohorts.covariates import describe_covariates
from slicewise.cohorts.demo import Variant, demo_cohort
from slicewise.cohorts.labels import Task, assign_classes, in_model_classes, require_known_labels
from slicewise.cohorts.layouts import open_cohort, renamed
from slicewise.cohorts.leaks import OnLeak, settle_leaks, trained_on, without_trained
from slicewise.cohorts.names import abridged, column_key
from slicewise.cohorts.review import reviewed
from slicewise.cohorts.splits import Split, column_folds, k_folds, repeated_splits, single_split
from slicewise.console import say
from slicewise.datamodules.augmentation import ROTATION, Augment, Augmentation, transformed
from slicewise.datamodules.datasets import Batches, CaseBatches, SliceInputs
from slicewise.datamodules.incidental import describe_findings
from slicewise.datamodules.outlining import fair_splits, to_outline
from slicewise.datamodules.prepared import PreparedCohort
from slicewise.datamodules.sampler import StepSampler
from slicewise.datamodules.scanners import SLIGHT_TURN, OtherHospital
from slicewise.datamodules.selection import NO_MASK, checked, chosen_modalities, without_failed, without_seen
from slicewise.datamodules.slice_grid import matching, slice_grid
from slicewise.errors import InputError, require, require_choices
from slicewise.imaging.masks import MaskScheme
from slicewise.imaging.normalisation import Normalisation
from slicewise.imaging.preprocessing import Preprocessing
from slicewise.imaging.slicing import Plane
from slicewise.inference.masking import OutlineMasks
from slicewise.inference.model import Model
from slicewise.networks.classifier import AUTOENCODER

DEFAULT_FOLDS, MAX_WORKERS = 5, 8


class TrainedAutoencoder(NamedTuple):
    """What an autoencoder has learned from: its slices, their fingerprints, and its model file or else the cases."""

    preprocessing: Preprocessing
    seen: np.ndarray
    source: Path | Sequence[Case]


@dataclass
class CohortDataModule(LightningDataModule):
    """A cohort, checked, split by patient and cut into slices.

    Args:
        root: A manifest, or a cohort's folder. Without one, a synthetic demo cohort is used.
        demo: Which demo cohort that is.
        label_column: The column that holds the labels, if it is not `label`.
        classes: A list selects labels. A mapping merges them, as in {normal: [healthy], tumour: [glioma], exclude:
            [stroke]}, and has to place them all: "*" is every other label. Without it, each label is a class.
        exclude: Labels to leave out, wherever `classes` puts them.
        positive: Which of two classes sensitivity refers to. "*" is the last in alphabetical order, unless its name,
            such as normal, LGG or wild type, says that it is the negative one.
        modalities: Which to use, the one that gives the grid first. Without it, all that the cohort has.
        mask_scheme: What the masks' numbers mean, where the layout does not say.
        val: The share of cases that choose the epoch.
        test: The share of cases that are only scored. Folds set their own.
        skip_failed: Go on without the cases that fail the checks, listing each.
        on_leak: If the cohort's own split divides a patient or separates duplicates: refuse it, drop the leaked test
            cases, or split afresh.
        allow_leaks: Accept such a split as it is. The report says so.
        separate_ids: The cohort numbers its patients separately from the one that the model, a named autoencoder or
            an outlining model was trained on, so an equal ID is another person.
        shuffle_labels: Train and score on randomly dealt labels: a control that should land at chance.
        by: Columns to break the figures down by, besides site and the modalities present.
        covariates: Columns such as age and sex. The model joins them with the images, and the run reports what the
            images add to them.
        review: The table that a run's review.html exports. Its labels are corrected and its unusable cases left out.
        plane: Of the slices.
        size: A slice's rows and columns. Without it, they follow the cohort's proportions and `pixels`.
        pixels: The side of a square with as many pixels as a slice, when `size` is read off the cohort. Without
            it, one that suits the encoder.
        max_slices: Longer scans are averaged into this many slabs. Without it, it is read off the cohort.
        normalisation: What is made equal across scans: the median tissue, the 99th percentile or white matter.
        bias_correction: Run N4 first.
        align: Register each case's modalities rigidly to its first.
        augment: Mirror, turn, shift, scale and brighten the training scans at random.
        transform: A MONAI transform to augment with instead, after the two settings below. It takes
            (modalities, H, W, slices) in [0, 1].
        vary_scanner: Also change their contrast, sharpness, noise and bias field, and dim or strip the skull.
        incidental_findings: Also paint white-matter lesions, wide ventricles and wide sulci into scans of every class,
            so that the model learns that they are no tumour. Turn it off if the classes differ in these.
        copies: How many augmented copies of each training scan a frozen encoder encodes.
        modality_dropout: The chance of hiding each modality of a training case. One always stays.
        batch_size: Cases a step, on each device. Without it, 8 volumes or 32 single images.
        num_workers: Processes that load slices. Without it, none on a CPU and up to eight beside a GPU.
        seed: Of the split, the order of the cases and the first weights. Without it, `seed_everything`'s, or 0.
        strict: Which of `classes` and `exclude` may only name labels that the cohort has. A recipe's list synonyms.
    """

    root: Path | None = None
    demo: Variant = "tumours"
    label_column: str | None = None
    classes: dict[str, list[str]] | list[str] | None = None
    exclude: list[str] = field(default_factory=list)
    positive: str | None = None
    modalities: list[str] | None = None
    mask_scheme: MaskScheme | None = None
    val: float = 0.14
    test: float = 0.14
    skip_failed: bool = False
    on_leak: OnLeak = "refuse"
    allow_leaks: bool = False
    separate_ids: bool = False
    shuffle_labels: bool = False
    by: list[str] = field(default_factory=list)
    covariates: list[str] = field(default_factory=list)
    review: Path | None = None
    plane: Plane = "axial"
    size: tuple[int, int] | None = None
    pixels: int | None = None
    max_slices: int | None = None
    normalisation: Normalisation = "median"
    bias_correction: bool = False
    align: bool = False
    # Two DataModules that differ only in how they load are equal: they have the same cases and split.
    augment: bool = field(default=True, compare=False)
    transform: Callable | None = field(default=None, compare=False)
    vary_scanner: bool = field(default=False, compare=False)
    incidental_findings: bool = field(default=False, compare=False)
    copies: int = field(default=0, compare=False)
    modality_dropout: float = field(default=0.1, compare=False)
    batch_size: int | None = field(default=None, compare=False)
    num_workers: int | None = field(default=None, compare=False)
    seed: int = field(default_factory=lambda: int(os.environ.get("PL_GLOBAL_SEED", 0)))
    strict: Sequence[str] = ("classes", "exclude")

    def __post_init__(self) -> None:
        super().__init__()
        if not isinstance(self.root, str | os.PathLike | None):
            raise InputError(
                f"--data.root must be a path, not a {type(self.root).__name__}. Save a table as a CSV file."
            )
        if np.shape(self.size or (0, 0)) != (2,) or not callable(self.transform or id):
            raise InputError("--data.size must be a slice's rows and columns, and --data.transform one transform.")
        require_choices(self, "data")
        require(self, "data", "batch_size", low=2)
        require(self, "data", "copies", "num_workers", low=0)
        require(self, "data", "max_slices", low=1, high=1024)
        require(self, "data", "modality_dropout", "val", "test", low=0, high=1)
        require(self, "data", "pixels", "size", low=16, high=1024)
        if self.allow_leaks and self.on_leak != "refuse":
            raise InputError(f"--data.allow_leaks keeps a leak, and --data.on_leak {self.on_leak} ends it. Choose one.")
        if self.modalities == []:
            raise InputError("--data.modalities is empty. Name at least one, or pass null to use them all.")
        if self.transform and not self.augment:
            raise InputError("--data.transform needs --data.augment true.")
        names = [self.covariates] if isinstance(self.covariates, str) else self.covariates or ()
        self.covariates = list(dict.fromkeys(column_key(str(name)) for name in names))
        # The splits that `open` draws: one, unless a cross-validation asks for its folds.
        self.folds: tuple[int | str | None, int | None] | None = None
        self.splits: list[Split] = []
        self._pinned = False

    def __getstate__(self) -> dict[str, Any]:
        """A copy leaves the Trainer behind. To a worker process, each of its tensors would travel as an open file."""
        return vars(self) | {"trainer": None}

    def path(self, labelled: bool = True) -> Path:
        """The cohort's. An autoencoder gets phantoms of its own, so that a classifier still has unseen ones."""
        return Path(self.root).expanduser() if self.root else demo_cohort(self.demo, seed=0 if labelled else 1)

    def read(self, labelled: bool = True) -> Cohort:
        """The cases as the files give them."""
        options: dict[str, Any] = {"label_column": self.label_column, "mask_scheme": self.mask_scheme}
        cohort = open_cohort(self.path(labelled), labelled=labelled, **options)
        if cohort.synthetic:
            say("The cohort is SYNTHETIC: generated phantoms. Pass --data.root to use real scans.")
        columns = sorted({name for case in cohort.cases for name in case.columns})
        if unknown := [name for name in self.by if column_key(name) not in columns]:
            raise InputError(f"--data.by names '{unknown[0]}', but the cohort's columns are: {abridged(columns, 20)}.")
        return cohort

    def open(
        self,
        encoder: str = AUTOENCODER,
        labelled: bool | None = True,
        autoencoder: TrainedAutoencoder | None = None,
        mask_fault: Callable[[Case], str | None] | None = None,
        outlines: Path | None = None,
        outline_modality: str | None = None,
    ) -> None:
        """Label, check and split the cohort, and settle its slices. This sets `cohort`, `splits` and `split`.

        Args:
            encoder: The name of what the slices are for.
            labelled: Whether labels are needed. None uses them if it can, so that the split is a classifier's.
            autoencoder: A trained one, whose slices are matched and whose patients are not tested.
            mask_fault: For a forest, which reads one modality's files itself: why a case's mask will not do.
            outlines: For a forest, the model whose outlines stand in for masks. It must not have seen a test patient.
            outline_modality: Which of the cohort's that model reads.
        """
        if self._pinned:
            return
        task = self._task(labelled)
        modalities = chosen_modalities(task.cohort, self.modalities, single=bool(mask_fault))
        if masks := outlines and OutlineMasks.open(outlines, task.cohort.modalities, outline_modality):
            task = to_outline(task, modalities[0], masks)
            modalities = tuple(dict.fromkeys([*modalities, *masks.modalities.values()]))
        covariates = self.covariates if task.classes else ()
        # A fault in them shows before the scans are read.
        describe_covariates(task, covariates, self.label_column)
        task, audit = checked(task, modalities, self.skip_failed)
        faults = {case.id: fault for case in task.cohort.cases if mask_fault and (fault := mask_fault(case))}
        task = without_failed(task, faults, NO_MASK, self.skip_failed)
        profiles = [next(iter(audit.profiles[case.id].values())) for case in task.cohort.cases]
        size, count = slice_grid(profiles, encoder, self.plane, self.pixels)
        size = (self.size[0], self.size[1]) if self.size else size
        shape = Preprocessing(modalities, size, 1 if count == 1 else self.max_slices or count, self.plane)
        say(task.describe())
        if covariates:
            say(describe_covariates(task, covariates, self.label_column))
        # A forest's slices only illustrate the report and tell unfamiliar scans.
        if not mask_fault:
            shape = replace(
                shape, normalisation=self.normalisation, bias_correction=self.bias_correction, align=self.align
            )
            shape = matching(shape, autoencoder.preprocessing, bool(self.size or self.pixels)) if autoencoder else shape
            length = "one" if shape.max_slices == 1 else f"up to {shape.max_slices} {shape.plane}"
            say(f"Slices: {length} a case, {shape.size[0]} x {shape.size[1]}, from {', '.join(shape.modalities)}")
        notices = ["The labels were shuffled, as a control. These figures should be at chance."] * self.shuffle_labels
        self.cohort = PreparedCohort(task, audit, shape, notices)
        self.splits = self._split(autoencoder)
        if outlines and masks:
            folds, repeats = self.folds or (1, None)
            asked = len(self.splits) if folds or repeats else None
            self.splits, notice = fair_splits(self.splits, self.cohort, masks, outlines, self.separate_ids, asked)
            self.cohort.notices.extend(filter(None, [notice]))
        self.split = self.splits[0]
        if len(self.splits) == 1:
            say(f"Split: {self.split.sizes}")

    def open_for(self, model: Model, trained: Path | Sequence[Case]) -> PreparedCohort:
        """The cohort in a model's classes, less the patients of those cases or of that model file's run."""
        cohort, modalities = self.read(), model.preprocessing.modalities
        cohort = replace(cohort, cases=tuple(renamed(case, modalities) for case in cohort.cases))
        task = in_model_classes(cohort, model.classes, model.label_map, *self._labels(cohort, model.classes))
        if masks := getattr(model.scorer, "masks", None):
            task = to_outline(task, modalities[0], masks)
        task, audit = checked(self.relabelled(task), modalities, self.skip_failed)
        recognised = audit.recognised(task.cohort.cases, model.seen)
        task, notices = without_trained(task, audit.groups, recognised, trained, self.separate_ids)
        model.require_covariates(task.cohort.cases)
        say(task.describe())
        return PreparedCohort(task, audit, model.preprocessing, notices)

    def for_split(self, cohort: PreparedCohort, split: Split) -> Self:
        """These settings on one split of a cohort that is open already."""
        data = copy(self)
        data.cohort, data.split, data.splits, data._pinned = cohort, split, [split], True
        return data

    def relabelled(self, task: Task) -> Task:
        """The task after any review, and with its labels shuffled if that is asked for."""
        task = reviewed(task, Path(self.review).expanduser()) if self.review else task
        cases = task.cohort.cases
        others = np.random.default_rng(self.seed).permutation(len(cases)) if self.shuffle_labels else range(len(cases))
        return task.with_cases([replace(case, label=cases[n].label) for case, n in zip(cases, others, strict=True)])

    @property
    def effective_batch_size(self) -> int:
        """Volumes are larger and fewer than images: 32 would fill the memory, and leave a few steps an epoch."""
        return self.batch_size or (32 if self.cohort.preprocessing.max_slices == 1 else 8)

    def slice_inputs(self, augmented: bool, mirror_axis: int | None = None) -> SliceInputs:
        """What loads cases' slices."""
        shape = self.cohort.preprocessing
        augment: Augment | None = None
        if augmented and self.augment:
            own = self.transform and partial(transformed, deepcopy(self.transform))
            varied = self.incidental_findings or self.vary_scanner
            augment = own or Augmentation(shape.size, shape.plane == "sagittal", SLIGHT_TURN if varied else ROTATION)
            if varied:
                augment = OtherHospital(shape.modalities, self.incidental_findings, self.vary_scanner, augment)
            if self.incidental_findings:
                self.cohort.once("findings", lambda: say(describe_findings(shape.modalities)))
        return SliceInputs(self.cohort.pixels, shape.modalities, augment, self.modality_dropout, mirror_axis)

    def setup(self, stage: str) -> None:
        """slicewise's own modules open the data themselves. Any other gets `pixels`, `lengths` and `labels`."""
        if not self.splits and not hasattr(self.trainer and self.trainer.lightning_module, "configure_dataset"):
            if self.covariates:
                raise InputError("Only slicewise's own classifiers use covariates. Leave them out for this module.")
            self.open()

    def train_dataloader(self) -> DataLoader:
        return self._loader("train")

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        return loader if len(loader := self._loader("val")) else []

    def test_dataloader(self) -> DataLoader:
        return self._loader("test")

    def predict_dataloader(self) -> DataLoader:
        return self._loader("predict")

    def _loader(self, part: str) -> DataLoader:
        trainer, train = self.trainer, part == "train"
        dataset: Batches
        if configure := getattr(trainer and trainer.lightning_module, "configure_dataset", None):
            dataset = configure(self, part)
        else:
            cases, classes = self.split.parts.get(part, self.split.test), self.cohort.task.classes
            dataset = CaseBatches(cases, classes, [cases] * train, self.effective_batch_size, self.slice_inputs(train))
        rank, ranks, epoch = (trainer.global_rank, trainer.world_size, trainer.current_epoch) if trainer else (0, 1, 0)
        items = dataset.train if train else dataset.held_out
        sampler = StepSampler(items, dataset.batch_size, dataset.limit, rank, ranks, self.seed, shuffle=train)
        # On resuming, workers fetch ahead before Lightning has set the epoch.
        sampler.set_epoch(epoch)
        on_gpu = trainer is not None and trainer.strategy.root_device.type == "cuda"
        spare = min(MAX_WORKERS, max(0, cpu_count() // trainer.num_devices - 1)) if trainer and on_gpu else 0
        workers = (spare if self.num_workers is None else self.num_workers) * (train and dataset.needs_workers)
        options: dict[str, Any] = {"num_workers": workers, "persistent_workers": workers > 0, "pin_memory": on_gpu}
        # With its own generator, the loader leaves the random state that dropout uses alone.
        return DataLoader(dataset, None, sampler=sampler, generator=torch.Generator(), **options)

    def _labels(self, cohort: Cohort, model_classes: Sequence[str] = ()) -> tuple[Any, list[str]]:
        """`classes` and `exclude`, as text."""

        def text(value: Any) -> Any:
            if isinstance(value, dict):
                return {str(name): text(labels) for name, labels in value.items()}
            return value and [str(label) for label in ([value] if isinstance(value, str) else value)]

        given = {"classes": text(self.classes), "exclude": text(self.exclude)}
        require_known_labels(cohort, **{name: given[name] for name in self.strict}, model_classes=model_classes)
        return given["classes"], given["exclude"]

    def _task(self, labelled: bool | None) -> Task:
        if labelled is not False:
            try:
                cohort, positive = self.read(), None if self.positive is None else str(self.positive)
                return self.relabelled(assign_classes(cohort, *self._labels(cohort), positive))
            except InputError:
                if labelled or self.classes or self.exclude or self.review or self.positive is not None:
                    raise
        cohort = self.read(labelled=False)
        return Task(replace(cohort, cases=tuple(replace(case, label=None) for case in cohort.cases)), (), None, {}, {})

    def _split(self, autoencoder: TrainedAutoencoder | None) -> list[Split]:
        """The splits, with no leak that the user has not asked for."""
        cohort, (folds, repeats) = self.cohort, self.folds or (None, None)
        cases, groups, shares = cohort.cases, cohort.audit.groups, (self.val, self.test, self.seed)
        if folds is None:
            folds = "fold" if any("fold" in case.columns for case in cases) else DEFAULT_FOLDS
        if not self.folds:
            splits = [single_split(cases, groups, *shares)]
        elif repeats is not None:
            splits = repeated_splits(cases, groups, repeats, *shares)
        elif isinstance(folds, int):
            splits = k_folds(cases, groups, folds, self.val, self.seed)
        else:
            splits = column_folds(cases, groups, folds, self.val, self.seed)
        splits, dropped, notices = settle_leaks(splits, groups, self.on_leak, self.allow_leaks, *shares)
        cohort.task.dropped.update(dropped)
        if autoencoder:
            by_id, notice = trained_on(cohort.task.cohort, groups, autoencoder.source, self.separate_ids)
            splits = without_seen(splits, cohort, cohort.audit.recognised(cases, autoencoder.seen) | by_id)
            notices += [f"Autoencoder: {notice}"] if notice and splits[0].test else []
        for notice in notices:
            say(notice)
        cohort.notices.extend(notices)
        return splits
