import logging
import shutil
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import nibabel
import numpy as np
import pytest
import torch
from monai.transforms import RandFlip
from pytorch_lightning.callbacks import EarlyStopping

import cli
import slicewise
from slicewise.training.fitting import Fitter
from tests.commands.driving import QUICK, metrics, scan_of, table
from tests.lightning_modules.test_trainer import Largest

SETTINGS = {flag[2:]: value for flag, value in zip(QUICK[::2], QUICK[1::2], strict=True)} | {"model.head": "rnn"}


def state():
    loggers = [logging.getLogger(name) for name in ("", "pytorch_lightning", "lightning_fabric", "timm", "torch")]
    handlers = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
    torchs = [torch.get_num_threads(), torch.get_rng_state().tolist(), torch.are_deterministic_algorithms_enabled()]
    return [each.level for each in loggers], list(warnings.filters), handlers, torchs, np.random.get_state()[1].tolist()


def stopper():
    return [EarlyStopping("val_loss", min_delta=99, patience=1)]


@pytest.fixture(scope="module")
def run(phantoms, tmp_path_factory):
    # One callback object serves every stage and fold. Were it reused, it would end the second at once.
    settings = SETTINGS | {"folds": 2, "trainer.max_epochs": 5, "trainer.callbacks": stopper(), "data.exclude": []}
    before = state()
    run = slicewise.crossval("screening.yaml", phantoms, tmp_path_factory.mktemp("api") / "run", settings)
    assert state() == before
    return run


def test_a_run_holds_what_its_folder_does(run):
    assert run.metrics == metrics(run.folder)
    assert list(run.predictions.p_tumour) == pytest.approx(list(table(run.folder / "predictions.csv").p_tumour))
    assert len(run.model.calibrations) == 2
    folds = [torch.load(path)["result"]["curves"] for path in run.folder.glob("checkpoints/fold-*.pt")]
    assert [[point["epoch"] for point in curve if point["stage"] != "autoencoder"] for curve in folds] == [[1, 2]] * 2


def test_test_scores_the_runs_own_cases(run, tmp_path):
    tested = slicewise.test(run.folder, out=tmp_path / "test", settings={"report": False})
    assert list(tested.predictions.p_tumour) == pytest.approx(list(run.predictions.p_tumour), abs=1e-5)
    assert tested.model.threshold == run.model.threshold


def test_a_nibabel_image_gives_its_files_answer(run, phantoms):
    path = scan_of(phantoms, "phantom-5-001")
    image, expected = nibabel.load(path), run.model.predict(path).probabilities
    turned = nibabel.Nifti1Image(image.get_fdata(), image.affine, image.header).as_reoriented([[1, -1], [0, 1], [2, 1]])
    for each in (image, turned, {"image": turned}):
        assert run.model.predict(each).probabilities == pytest.approx(expected, abs=1e-4)
    with pytest.raises(slicewise.InputError, match="not ndarray"):
        run.model.predict(image.get_fdata())
    with pytest.raises(slicewise.InputError, match=r"^the image is constant"):
        run.model.predict(nibabel.Nifti1Image(0 * image.get_fdata(), image.affine))


def test_a_programs_own_float32_precision_changes_no_answer_and_is_kept(run, phantoms):
    code = f"""
import torch, slicewise
model, scan = slicewise.load({str(run.folder)!r}), {str(scan_of(phantoms, "phantom-5-001"))!r}
expected = model.predict(scan).probabilities
for precision in ("ieee", "tf32", "bf16", "ieee"):
    torch.backends.fp32_precision = precision
    assert abs(model.predict(scan, evidence=True).probabilities["tumour"] - expected["tumour"]) < 1e-6, precision
    assert torch.backends.mkldnn.matmul.fp32_precision == precision
"""
    subprocess.run([sys.executable, "-c", code], cwd=Path(cli.__file__).parent, check=True)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model.haed": "rnn"}, "model.haed"),
        ({"model.head": torch.nn.Linear(1, 1)}, "CustomHead"),
        ({"model.haed": object()}, "model.haed"),
    ],
)
def test_a_bad_setting_raises(settings, cause, tmp_path):
    with pytest.raises(slicewise.InputError, match=cause):
        slicewise.fit("screening.yaml", out=tmp_path, settings=settings)


def test_an_interrupted_run_goes_on_only_with_the_same_objects(phantoms, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = SETTINGS | {"folds": 2, "data.transform": RandFlip(), "trainer.max_epochs": 1}
    fit = Fitter.classifier
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Fitter, "classifier", lambda self: fit(self) if self.data.split.fold == "1" else interrupt())
        slicewise.crossval("screening.yaml", phantoms, settings=settings | {"model.head": Largest(4)})
    with pytest.raises(slicewise.InputError, match="has to be given again"):
        slicewise.crossval("runs/screening-crossval-1/config.yaml")
    for width, folder in ((8, "screening-crossval-2"), (4, "screening-crossval-1")):
        run = slicewise.crossval("screening.yaml", phantoms, settings=settings | {"model.head": Largest(width)})
        assert run.folder.name == folder
        assert [fold.classifier.architecture.head_args for fold in run.model.scorer.folds] == [{"width": width}] * 2


def interrupt():
    raise KeyboardInterrupt


def test_a_run_knows_its_own_files(run, phantoms, tmp_path):
    copy = Path(shutil.copytree(run.folder, tmp_path / "copy"))
    run.model.fold(0).save(copy / "model.ckpt")
    with pytest.raises(slicewise.InputError, match="does not lie in its run's folder"):
        slicewise.test(copy / "model.ckpt", out=tmp_path / "test")
    settings = {"ckpt_path": copy / "checkpoints/last.ckpt", "trainer.callbacks": stopper()}
    with pytest.raises(slicewise.InputError, match=r"model\.ckpt has been changed"):
        slicewise.crossval("screening.yaml", settings=settings)
