import json
import shutil
from contextlib import suppress
from pathlib import Path

import nibabel
import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

import slicewise
from slicewise.cohorts.demo import write_demo_cohort
from slicewise.cohorts.leaks import training_ids
from slicewise.cohorts.names import patient_key
from slicewise.inference.calibration import Calibration
from slicewise.training.refitting import PRIOR_SD, recalibrated, weight_change
from tests.commands.driving import call, edited, table, train

STORED = Path(__file__).parents[1] / "stored"
QUIET = {"report": False}


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    manifest = write_demo_cohort(folder / "scans", "tumours", patients=14, seed=11)
    labels = {"label": lambda rows: np.where(rows.label == "normal", "normal", "tumour")}
    return edited(manifest, folder / "local.csv", lambda rows: rows.assign(patient="L" + rows.patient, **labels))


@pytest.fixture(scope="module")
def home(phantoms, tmp_path_factory):
    return train(phantoms, tmp_path_factory.mktemp("home") / "run")


@pytest.fixture(scope="module")
def adapted(home, local, tmp_path_factory):
    return slicewise.adapt(home, local, tmp_path_factory.mktemp("adapted") / "run", QUIET)


def answers(model, manifest):
    return np.array([each.probabilities["tumour"] for each in model.predict_cases(model.cases_in(manifest))])


def test_before_is_the_old_model_and_after_is_by_patient(home, local, adapted):
    rows, before = (
        table(local),
        table(adapted.folder / "predictions-before.csv").set_index("case").loc[table(local).case],
    )
    assert list(before.p_tumour) == pytest.approx(answers(slicewise.load(home), local), abs=1e-4)
    assert sorted(adapted.predictions.case) == sorted(rows.case)
    figures = adapted.metrics["adaptation"]
    assert figures["before"]["accuracy"]["value"] == pytest.approx((before.label == before.predicted).mean())
    assert figures["after"]["accuracy"] == adapted.metrics["by_case"]["accuracy"]
    shares = (100 * (each.label == each.predicted).mean() for each in (before, adapted.predictions))
    assert "Accuracy from {:.1f}% to {:.1f}%".format(*shares) in adapted.metrics["notices"][0]
    assert adapted.metrics["head_refitted"]
    assert adapted.model.threshold == pytest.approx((rows.label == "tumour").mean())


def test_a_folds_answers_come_from_a_model_that_never_saw_it(home, local, adapted, tmp_path):
    fold = adapted.predictions[adapted.predictions.fold == "1"].set_index("case")
    rest = edited(local, tmp_path / "rest.csv", lambda rows: rows[~rows.case.isin(fold.index)])
    held_out = edited(local, tmp_path / "fold.csv", lambda rows: rows[rows.case.isin(fold.index)])
    alone = slicewise.adapt(home, rest, tmp_path / "run", QUIET).model
    assert answers(alone, held_out) == pytest.approx(list(fold.p_tumour[table(held_out).case]), abs=5e-3)
    assert answers(adapted.model, held_out) != pytest.approx(answers(alone, held_out), abs=5e-3)


def test_the_new_model_knows_the_local_scans_and_the_earlier_patients(home, local, adapted, tmp_path):
    shutil.copy(adapted.folder / "model.ckpt", tmp_path)
    with pytest.raises(slicewise.InputError, match="trained on every patient"):
        slicewise.adapt(tmp_path / "model.ckpt", local, tmp_path / "again")
    with pytest.raises(slicewise.InputError, match="learned from every case"):
        slicewise.test(adapted)
    patient = table(home / "splits.csv").query("split == 'train'").patient.iloc[0]
    other = write_demo_cohort(tmp_path / "other", "tumours", patients=2, seed=12)
    other = edited(other, tmp_path / "other.csv", lambda rows: rows[:2].assign(patient=[patient, "new"]))
    assert list(slicewise.test(adapted, other, tmp_path / "test", QUIET).predictions.patient) == ["new"]
    assert adapted.model.familiarity.local[0].ranges[0]
    assert table(local).patient[0].encode() not in (tmp_path / "model.ckpt").read_bytes()


@pytest.mark.parametrize("kept", [0, 2])
def test_too_few_patients_of_a_class_are_refused(home, local, kept, tmp_path, capsys):
    few = edited(local, tmp_path / "few.csv", lambda rows: rows.drop(rows.index[rows.label == "normal"][kept:]))
    assert call("adapt", "--ckpt_path", home / "model.ckpt", "--data.root", few, "--out", tmp_path / "run") == 1
    assert f"normal has {kept} patients" in " ".join(capsys.readouterr().err.split())
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("flags", [["--model.head", "lstm"], ["--config", "screening.yaml"], ["--folds", "3"]])
def test_flags_that_it_has_no_use_for_are_refused(home, local, flags, capsys):
    assert call("adapt", "--ckpt_path", home, "--data.root", local, *flags) == 1
    assert f"{flags[0]} is not used" in capsys.readouterr().err


def test_a_second_value_is_not_blamed_on_the_recipe(capsys):
    assert call("fit", "--config", "screening.yaml", "--data.by", "age", "sex") == 1
    assert "'[age, sex]'" in (message := " ".join(capsys.readouterr().err.split())) and "yaml" not in message


def test_its_help_lists_only_the_flags_that_it_takes(capsys):
    with suppress(SystemExit):
        call("adapt", "--help")
    text = capsys.readouterr().out
    assert "--model.sensitivity" in text and "--data.root" in text
    assert not any(word in text for word in ("--model.head", "forest", "--trainer", "--config"))


@pytest.fixture(scope="module")
def joint(phantoms, tmp_path_factory):
    """A model with a covariate and a sensitivity, away from its run."""
    folder = tmp_path_factory.mktemp("joint")
    run = train(phantoms, folder / "run", "--data.covariates", "age", "--model.sensitivity", 0.99)
    return shutil.copy(run / "model.ckpt", folder)


def test_a_lone_model_keeps_its_sensitivity(joint, local, tmp_path):
    new = slicewise.adapt(joint, local, tmp_path / "run", QUIET)
    assert not new.metrics["head_refitted"]
    assert (answers(new.model, local) >= new.model.threshold)[table(local).label == "tumour"].all()
    assert not any("keep the earlier model" in notice for notice in new.metrics["notices"])
    balanced = slicewise.adapt(joint, local, tmp_path / "balanced", QUIET | {"model.sensitivity": None}).model
    assert balanced.threshold == pytest.approx((table(local).label == "tumour").mean())


def test_adapting_twice_does_not_hide_that_a_lone_models_patients_are_unknown(joint, tmp_path):
    run = joint
    for name, command, seed in (("B", slicewise.adapt, 14), ("C", slicewise.adapt, 15), ("D", slicewise.test, 16)):
        scans = write_demo_cohort(tmp_path / name, "tumours", patients=6, seed=seed)
        rows = {"patient": [f"{name}{n}" for n in range(6)], "label": ["normal", "tumour"] * 3}
        cohort = edited(scans, tmp_path / f"{name}.csv", lambda own, rows=rows: own[:6].assign(**rows))
        run = command(run, cohort, tmp_path / f"run-{name}", QUIET)
        assert "go unnoticed" in " ".join(run.metrics["notices"])
    assert {patient_key("B0"), patient_key("C0")} <= training_ids(tmp_path / "run-C")


def test_a_label_means_what_it_did_in_adapting(home, local, tmp_path):
    coded = {"normal": "negative", "tumour": "0"}
    cohort = edited(local, tmp_path / "coded.csv", lambda rows: rows.assign(label=rows.label.map(coded)))
    assert slicewise.load(home).label_map["0"] == "normal"
    new = slicewise.adapt(home, cohort, tmp_path / "run", QUIET | {"data.classes": {"tumour": ["0"]}})
    assert new.model.label_map == slicewise.load(home).label_map | {"0": "tumour"}


def test_scans_that_the_earlier_model_warned_of_are_named(home, local, adapted, tmp_path):
    def noise(rows):
        for number, path in enumerate(paths := [tmp_path / f"{case}.nii" for case in rows.case]):
            nibabel.Nifti1Image(np.random.default_rng(number).uniform(1, 2, (32, 32, 24)), np.eye(4)).to_filename(path)
        return rows[["case", "patient", "label"]].assign(image=paths)

    new = slicewise.adapt(home, edited(local, tmp_path / "noise.csv", noise), tmp_path / "run", QUIET)
    assert f"warned of {len(table(local))} of the {len(table(local))} cases" in " ".join(new.metrics["notices"])


@pytest.mark.parametrize(
    ("name", "variant"), [("format-1/forest.ckpt", "grades"), ("format-2/lesions.ckpt", "tumours")]
)
def test_a_stored_forest_or_network_can_be_adapted(name, variant, tmp_path):
    classes = list(json.loads((STORED / "expected.json").read_text())[name])
    scans = write_demo_cohort(tmp_path / "scans", variant, patients=6, seed=13)
    few = edited(scans, tmp_path / "few.csv", lambda rows: rows.assign(label=np.resize(classes[:2], len(rows))))
    run = slicewise.adapt(STORED / name, few, tmp_path / "run", QUIET)
    assert any("Too few patients to be sure" in notice for notice in run.metrics["notices"])
    assert run.model.predict(STORED / "phantom.nii.gz", mask=STORED / "phantom-mask.nii.gz").predicted in classes


def test_a_class_with_no_case_keeps_its_place():
    labels = np.arange(40) % 2
    logits = np.random.default_rng(0).normal(size=(40, 3)) + 3 * np.eye(3)[labels] + [2, -2, 0]
    new = recalibrated(Calibration(1.0, [0.0, 0.0, 0.0]), logits, labels, None)
    assert new.threshold is None
    assert (new.probabilities(logits).argmax(1) == labels).mean() > 0.85 > (logits.argmax(1) == labels).mean()
    assert new.probabilities([2, -2, 3]).argmax() == 2


def test_a_linear_head_moves_as_in_scikit_learns_ridge_logistic_regression():
    rng, labels = np.random.default_rng(0), np.arange(24) % 3 // 2
    inputs = rng.normal(size=(24, 40)) + labels[:, None] * 0.3
    gradients = torch.tensor(inputs[:, None] * [[-0.5], [0.5]], dtype=torch.float32)
    change = weight_change(gradients, torch.zeros(24, 2), torch.tensor(labels))
    prior = PRIOR_SD**2 / (inputs.var(0).sum() / 4)
    expected = LogisticRegression(alpha=1 / prior, class_weight="balanced", tol=1e-8, max_iter=1000).fit(inputs, labels)
    assert change.numpy() == pytest.approx(expected.coef_[0], abs=2e-3)


def test_its_outlines_are_refused_for_the_patients_that_it_was_adapted_to(adapted, local, tmp_path):
    own = {"data.classes": None, "data.positive": "tumour", "data.modalities": None, "forest.outlines": adapted.folder}
    with pytest.raises(slicewise.InputError, match="it was adapted"):
        slicewise.crossval("grading-radiomics.yaml", local, tmp_path / "run", own | {"folds": 2})
