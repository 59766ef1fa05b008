"""`--data.covariates`, from the command line and from Python."""

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning import Trainer
from sklearn.metrics import roc_auc_score

import slicewise
from slicewise.cohorts.demo import write_demo_cohort
from slicewise.datamodules import CohortDataModule
from slicewise.evaluation.restoring import restore
from slicewise.lightning_modules import ForestClassifier
from tests.commands.driving import call, edited, metrics, scan_of, table

FOREST = ["--config", "grading-radiomics.yaml", "--forest.trees", 10, "--model.inner_folds", 3, "--report", "false"]
FOREST += ["--forest.normalisation", "none", "--data.bias_correction", "false", "--data.modalities", "null"]


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """The scans tell the `label`. Age tells the `marker`, of which the scans know nothing."""
    folder = tmp_path_factory.mktemp("covariates")

    def change(rows):
        rows = rows.assign(marker=np.where(rows.age > 52, "present", "absent"), copy=rows.label, number=rows.patient)
        rows["age"] = [f"{age},5" for age in rows.age]
        rows.loc[3, "age"], rows.loc[4, "sex"] = "NA", ""
        return rows

    return edited(write_demo_cohort(folder, "grades", patients=24, seed=3), folder / "study.csv", change)


def crossval(cohort, out, *flags):
    flags = ["--data.root", cohort, "--out", out, "--folds", 3, "--data.covariates", "[Age, sex]", *flags]
    assert call("crossval", *FOREST, *flags) == 0
    return out


@pytest.fixture(scope="module")
def run(cohort):
    return crossval(cohort, cohort.parent / "run")


def test_where_age_is_noise_the_gain_is_clear(run):
    added = metrics(run)["added_value"]
    assert set(added) == {"covariates", "images", "both", "gain"} and added["gain"]["auc"]["low"] > 0
    areas = {}
    for part, name in (("covariates", "-covariates"), ("images", "-images"), ("both", "")):
        rows = table(run / f"predictions{name}.csv")
        areas[part] = roc_auc_score(rows.label == "GBM", rows.p_GBM)
        assert added[part]["auc"]["value"] == pytest.approx(areas[part])
    assert added["gain"]["auc"]["value"] == pytest.approx(areas["both"] - areas["covariates"])
    assert added["both"]["auc"] == metrics(run)["by_case"]["auc"]
    assert ("below chance" in str(metrics(run)["notices"])) == (areas["covariates"] < 0.5)


@pytest.fixture(scope="module")
def marker_run(cohort):
    labels = ["--data.label_column", "marker", "--data.classes", "null", "--data.positive", "*", "--data.by", "[label]"]
    return crossval(cohort, cohort.parent / "marker", *labels)


def test_where_age_decides_the_gain_holds_zero(marker_run):
    found = metrics(marker_run)
    gain = found["added_value"]["gain"]["auc"]
    assert found["positive"] == "present" and found["added_value"]["covariates"]["auc"]["value"] > 0.9
    assert gain["low"] < 0 < gain["high"]


def test_a_column_called_label_is_not_taken_for_the_runs_labels(cohort, marker_run):
    first, (results, again) = metrics(marker_run), restore(marker_run, ["Label"], None)
    assert list(first["by_column"]["label column"]) == list(again["by_column"]["label column"]) == ["GBM", "LGG"]
    assert list(results.cases.label) == list(table(cohort).marker)
    assert again["added_value"] == first["added_value"] and list(results.alone) == ["covariates", "images"]


def test_another_cohorts_label_is_not_taken_for_the_column_that_the_model_learned(marker_run, tmp_path):
    manifest = write_demo_cohort(tmp_path, "grades", patients=2, seed=9)
    other = edited(manifest, tmp_path / "other.csv", lambda rows: rows.assign(label="absent", marker="present"))
    with pytest.raises(slicewise.InputError, match="learned the column `marker`"):
        slicewise.test(marker_run, other, tmp_path / "test")
    tested = slicewise.test(marker_run, other, tmp_path / "test", {"data.label_column": "marker", "report": False})
    assert list(tested.predictions.label) == ["present"] * 2


def test_adapt_calibrates_all_three_models_on_the_local_cases(run, tmp_path):
    manifest = write_demo_cohort(tmp_path / "local", "grades", patients=12, seed=8)
    local = edited(manifest, tmp_path / "local.csv", lambda rows: rows.drop(rows.index[rows.label == "GBM"][:2]))
    adapted = slicewise.adapt(run, local, tmp_path / "run", {"report": False})
    assert [each.threshold for each in adapted.model.alone.values()] == pytest.approx([0.4, 0.4])
    assert adapted.metrics["added_value"]["both"]["auc"] == adapted.metrics["by_case"]["auc"]


def test_the_images_alone_are_the_run_without_covariates(cohort, run, tmp_path):
    plain = crossval(cohort, tmp_path, "--data.covariates", "[]")
    pd.testing.assert_frame_equal(table(run / "predictions-images.csv"), table(plain / "predictions.csv"))
    assert "added_value" not in metrics(plain)


def test_a_fold_learns_nothing_from_its_test_cases(cohort, run, tmp_path):
    tested = table(run / "splits.csv").query("fold == '1' and split == 'test'").case
    change = lambda rows: rows.assign(  # noqa: E731
        age=rows.age.mask(rows.case.isin(tested), "900"), sex=rows.sex.mask(rows.case.isin(tested), "other")
    )
    other = slicewise.load(crossval(edited(cohort, tmp_path / "other.csv", change), tmp_path / "run"))
    own = slicewise.load(run)
    assert (other.joints[0], other.calibrations[0]) == (own.joints[0], own.calibrations[0])
    assert other.joints[1] != own.joints[1]


def test_the_model_file_repeats_the_run_and_names_nobody(cohort, run):
    assert "phantom" not in str(torch.load(run / "model.ckpt", weights_only=True)["joints"])
    model, row = slicewise.load(run).fold(0), table(run / "predictions.csv").iloc[0]
    own = table(cohort).set_index("case").loc[row.case]
    given = {"Age": float(own.age.replace(",", ".")), "sex": own.sex.lower()}
    scan = scan_of(cohort, row.case, "image_t1ce")
    answer = model.predict(scan, mask=own["mask"], mask_scheme="brats2017", covariates=given)
    assert answer.probabilities["GBM"] == pytest.approx(row.p_GBM)
    with pytest.raises(slicewise.InputError, match="needs `age` and `sex`"):
        model.predict(scan)


def test_predict_names_what_is_missing_or_strange(cohort, run, tmp_path, capsys):
    values = {"age": ["50", "", "18250", "fifty", "50"], "sex": ["F", "F", "F", "F", "female"]}
    manifest = edited(cohort, tmp_path / "new.csv", lambda rows: rows[:5].assign(**values))
    assert call("predict", "--ckpt_path", run, manifest, "--out", tmp_path / "out.csv") == 1
    rows = table(tmp_path / "out.csv")
    assert "covariate" not in rows.warning[0] and "`age` is missing" in rows.warning[1]
    assert "`age` is far outside" in rows.warning[2] and "`sex` is a category that" in rows.warning[4]
    assert "`age`" in rows.error[3] and "'fifty'" in rows.error[3] and list(rows.error).count("") == 4
    capsys.readouterr()
    manifest = edited(cohort, tmp_path / "new.csv", lambda rows: rows[:1].drop(columns="sex"))
    assert call("predict", "--ckpt_path", run, manifest) == 1
    assert "needs `sex`," in capsys.readouterr().err


def test_test_gives_the_added_value_again(run, tmp_path):
    again = slicewise.test(run, out=tmp_path / "test", settings={"report": False})
    assert again.metrics["added_value"] == metrics(run)["added_value"]
    assert "The covariate `age` is missing, and was imputed, in 1 scored case." in again.metrics["notices"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("label", "is the label"),
        ("copy", "is the label"),
        ("patient", "is an ID"),
        ("number", "is an ID"),
        ("weight", "other columns are: age"),
        ("synthetic", "the same in every case"),
    ],
)
def test_columns_that_cannot_be_covariates_are_refused(cohort, name, cause):
    with pytest.raises(slicewise.InputError, match=cause):
        CohortDataModule(cohort, positive="GBM", covariates=[name]).open()


def test_three_classes_with_a_fine_tuned_network(phantoms, tiny_timm, tmp_path, capsys):
    flags = ["--data.root", phantoms, "--data.exclude", "[metastasis]", "--data.covariates", "[age, sex, site]"]
    flags += [*tiny_timm(), "--data.size", "[32, 32]", "--data.max_slices", 3, "--trainer.max_epochs", 1]
    flags += ["--model.head", "lstm", "--model.finetune", "true", "--data.val", 0.2, "--report", "false"]
    assert call("fit", "--config", "pretrained/classify.yaml", *flags, "--out", tmp_path / "run") == 0
    rows, found = table(tmp_path / "run/predictions-covariates.csv"), metrics(tmp_path / "run")
    expected = roc_auc_score(rows.label, rows[["p_glioma", "p_meningioma", "p_normal"]], multi_class="ovr")
    assert found["added_value"]["covariates"]["auc"]["value"] == pytest.approx(expected)
    assert call("export", "--ckpt_path", tmp_path / "run", "--out", tmp_path / "model.onnx") == 1
    assert "needs the covariates age, sex, site" in capsys.readouterr().err


def test_a_stock_trainer_joins_them_too(cohort):
    data = CohortDataModule(cohort, label_column="marker", positive="present", covariates=["age"], val=0, test=0.3)
    module = ForestClassifier(trees=5, inner_folds=2, normalisation="none")
    trainer = Trainer(max_epochs=1, logger=False, enable_checkpointing=False, enable_progress_bar=False)
    trainer.fit(module, data)
    assert module.to_model().covariates == ("age",)
    assert trainer.test(module, data, verbose=False)[0]["test_auc"] > 0.9


def test_any_label_keeps_a_normal_class_negative_and_refuses_measurements(phantoms):
    data = CohortDataModule(phantoms, classes=["glioma", "normal"], positive="*")
    data.open()
    assert data.cohort.task.classes == ("normal", "glioma")
    with pytest.raises(slicewise.InputError, match="regression and survival analysis are out of its scope"):
        CohortDataModule(phantoms, label_column="age", positive="*").open()
    with pytest.raises(slicewise.InputError, match="survival analysis, and several labels at once"):
        CohortDataModule(phantoms, label_column="[time, event]").read()
