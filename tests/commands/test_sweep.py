import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
import yaml
from scipy.stats import kstest, loguniform
from sklearn.metrics import log_loss

import slicewise
from slicewise.cohorts.demo import write_demo_cohort
from slicewise.commands.arguments import take_flag
from slicewise.commands.parsing import parse_recipe
from slicewise.commands.sweep_files import with_sweep
from slicewise.inference.features import weights_digest
from slicewise.training.fitting import Fitter
from slicewise.training.recipe import find_recipe
from slicewise.training.sweeps.space import points
from slicewise.training.sweeps.trials import plan_trials
from tests.commands.driving import QUICK, call, edited, scan_of, table, train

RATES = {"model.learning_rate": {"values": [1e38, 1e-5, 0.03]}}
COMMAND = ["${env}", "slicewise", "fit", "--config", "screening.yaml", "--model.finetune=false", "--model.head=rnn"]


def sweep_file(folder, parameters=RATES, **more):
    path = folder / "grid.yaml"
    path.write_text(yaml.safe_dump({"method": "grid", "parameters": parameters, "command": COMMAND} | more))
    return path


def sweep(file, manifest, out, *flags):
    return call("sweep", file, "--data.root", manifest, "--out", out, *QUICK, *flags)


def parsed(file, *flags):
    recipes, flags = take_flag(with_sweep(str(file), list(flags))[1], "--config")
    return parse_recipe("fit", [find_recipe(name) for name in recipes], flags)


def planned(file, *flags):
    return plan_trials(parsed(file, *flags))


@pytest.fixture(scope="module")
def run(phantoms, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    assert sweep(sweep_file(folder), phantoms, folder / "run") == 0
    return folder / "run"


@pytest.fixture
def learned(monkeypatch):
    """The split and learning rate of each trial. The trial numbered `stop`, from 0, is interrupted once."""

    class Calls(list):
        stop = None

    calls, learn = Calls(), Fitter.classifier

    def spy(self, stages):
        if calls.stop == len(calls):
            calls.stop = None
            raise KeyboardInterrupt
        calls.append((self.data.split, self.recipe.module.learning_rate))
        return learn(self, stages)

    monkeypatch.setattr(Fitter, "classifier", spy)
    return calls


@pytest.mark.parametrize("folder", ["sweeps", "sweeps/paper"])
@pytest.mark.parametrize(("name", "head"), [("screening", "densenet"), ("typing", "lstm")])
def test_the_shipped_files_hold_the_papers_grid(folder, name, head):
    recipe = parsed(f"{folder}/{name}.yaml")
    assert bool(recipe.module.finetune_epochs) == (folder == "sweeps")
    paper = product([1e-1, 1e-2, 1e-3, 1e-4, 1e-5], [0, 0.05, 0.1, 0.15, 0.2], [1e-2, 1e-3, 1e-4, 1e-5])
    names = ("model.learning_rate", "model.dropout", "model.weight_decay")
    assert points(recipe.config.sweep, 0) == [dict(zip(names, values, strict=True)) for values in paper]
    assert (recipe.module.head, recipe.module.finetune, recipe.data.root) == (head, False, None)


@pytest.mark.parametrize("name", ["screening", "typing", "grading"])
def test_a_pretrained_recipes_sweep_tries_the_recipe_itself_among_others(name):
    recipe = parse_recipe("fit", [find_recipe(f"pretrained/{name}.yaml")], [])
    trials = planned(f"sweeps/pretrained/{name}.yaml")
    assert len(trials) == 12 and set(trials[0].point) == {"model.learning_rate", "model.dropout", "model.weight_decay"}
    assert [trial.recipe.as_yaml() for trial in trials].count(recipe.as_yaml()) == 1


def test_the_papers_grid_takes_a_pretrained_recipe():
    module = parsed("sweeps/screening.yaml", "--config", "pretrained/screening.yaml").module
    assert module.finetune_epochs == 0 and module.inner_folds > 1


def test_trials_share_an_encoder_that_learned_only_the_training_labels(run, phantoms, tmp_path, capsys):
    parts = table(run / "splits.csv").set_index("case").split
    file = sweep_file(tmp_path, {"model.learning_rate": {"values": [1e-3, 1e-2]}})

    def encoder_after_swapping(part):
        def relabelled(frame):
            frame["split"] = frame.case.map(parts)
            frame.loc[frame.split == part, "label"] = np.where(frame.label == "normal", "glioma", "normal")[
                frame.split == part
            ]
            return frame

        # With a cache of its own, each run has to train the encoder.
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SLICEWISE_CACHE", str(tmp_path / f"cache-{part}"))
            manifest = edited(phantoms, tmp_path / f"{part}.csv", relabelled)
            assert sweep(file, manifest, tmp_path / part, "--model.finetune_epochs=1") == 0
        assert capsys.readouterr().out.count("Trained the encoder") == 1
        return weights_digest(slicewise.load(tmp_path / part).scorer.folds[0].classifier.encoder.state_dict())

    assert encoder_after_swapping("none") == encoder_after_swapping("val") != encoder_after_swapping("train")
    # QUICK asks for inner folds, whose cases the encoder has learned.
    assert set(table(tmp_path / "none/validation.csv").case) == set(parts.index[parts == "val"])
    assert call("fit", "--config", tmp_path / "none/best.yaml", "--out", tmp_path / "fit") == 0
    assert (tmp_path / "fit/predictions.csv").read_text() == (tmp_path / "none/predictions.csv").read_text()


def test_a_shared_encoder_is_reused_under_other_heads_but_not_other_augmentation(phantoms, tmp_path, capsys):
    changes = {"--model.dropout=0": None, "--data.batch_size=3": True, "--data.vary_scanner=true": False}
    for number, (flag, reused) in enumerate(changes.items()):
        train(phantoms, tmp_path / str(number), *COMMAND[-2:], "--model.finetune_epochs=1", flag)
        assert reused in (None, "Reusing the encoder" in capsys.readouterr().out)


def test_a_shared_encoder_needs_validation_cases(phantoms, tmp_path, capsys):
    assert sweep(sweep_file(tmp_path), phantoms, tmp_path / "run", "--model.finetune_epochs=1", "--data.val=0") == 1
    assert "Set --data.val above 0" in capsys.readouterr().err


def test_trials_are_ranked_on_held_out_cases_and_a_diverged_one_comes_last(run):
    trials, held_out = table(run / "trials.csv"), table(run / "validation.csv")
    assert list(trials.columns) == ["fold", "rank", "trial", "model.learning_rate", "val_loss", "val_auc", "status"]
    assert list(trials.status) == ["finished", "finished", "diverged"]
    assert float(trials.val_loss[0]) < float(trials.val_loss[1])
    assert "test" not in set(held_out.merge(table(run / "splits.csv"), on="case").split)
    tumour = (held_out.label == "tumour").to_numpy()
    odds = held_out.p_tumour / held_out.p_normal * (~tumour).sum() / tumour.sum()
    weights = np.where(tumour, 1 / tumour.sum(), 1 / (~tumour).sum())
    assert float(trials.val_loss[0]) == pytest.approx(log_loss(tumour, odds / (1 + odds), sample_weight=weights))


def test_the_best_recipe_gives_the_winners_predictions_as_an_ordinary_fit(run, tmp_path):
    best = yaml.safe_load((run / "best.yaml").read_text())
    assert (best["model"]["learning_rate"], best["sweep"]) == (
        table(run / "trials.csv")["model.learning_rate"][0],
        None,
    )
    assert call("fit", "--config", run / "best.yaml", "--out", tmp_path / "fit") == 0
    assert (tmp_path / "fit/predictions.csv").read_text() == (run / "predictions.csv").read_text()


def test_other_labels_for_the_test_patients_change_no_trial(run, phantoms, tmp_path):
    parts = table(run / "splits.csv").set_index("case").split

    def relabelled(frame):
        frame["split"] = frame.case.map(parts)
        tested = frame.split == "test"
        frame.loc[tested, "label"] = np.where(frame.label[tested] == "normal", "glioma", "normal")
        return frame

    assert sweep(sweep_file(tmp_path), edited(phantoms, tmp_path / "other.csv", relabelled), tmp_path / "run") == 0
    assert (tmp_path / "run/trials.csv").read_text() == (run / "trials.csv").read_text()
    assert list(table(tmp_path / "run/predictions.csv").label) != list(table(run / "predictions.csv").label)


def test_an_interrupted_sweep_carries_on_but_not_with_another_grid(run, phantoms, tmp_path, learned, capsys):
    file, out, learned.stop = sweep_file(tmp_path), tmp_path / "run", 2
    assert sweep(file, phantoms, out) == 130
    assert sweep(sweep_file(tmp_path, {"model.dropout": {"values": [0, 0.1]}}), phantoms, out) == 1
    assert "other `sweep` settings" in capsys.readouterr().err
    assert call("sweep", "--ckpt_path", out / "checkpoints/last.ckpt") == 0
    assert [rate for _, rate in learned] == RATES["model.learning_rate"]["values"]
    for name in ("trials.csv", "predictions.csv"):
        assert (out / name).read_text() == (run / name).read_text()


def test_crossval_chooses_inside_each_fold_and_says_so(phantoms, tmp_path, learned, monkeypatch):
    reported = []
    monkeypatch.setattr("slicewise.evaluation.report.write_report", lambda results, *_: reported.append(results))
    file, out, learned.stop = sweep_file(tmp_path), tmp_path / "run", 4
    flags = ["crossval", "--sweep", file, "--data.root", phantoms, "--out", out, "--folds", 2, *QUICK, "--report=true"]
    assert call(*flags) == 130
    assert call(*flags) == 0
    splits, trials = table(out / "splits.csv"), table(out / "trials.csv")
    assert [split.fold for split, _ in learned] == list("111222")
    for split, _ in learned:
        tested = set(splits.patient[(splits.fold == split.fold) & (splits.split == "test")])
        assert tested and not tested & {case.patient for part in split.parts.values() for case in part}
    assert sorted(table(out / "predictions.csv").case) == sorted(table(phantoms).case)
    chosen, methods = list(trials.groupby("fold").first()["model.learning_rate"]), reported[0].methods
    assert "Within each fold, a grid of 3 trials varied model.learning_rate" in methods
    assert all(f"{rate} in {chosen.count(rate)} fold" in methods for rate in chosen)
    assert f"peak learning rate {chosen[0]:g}, weight decay" in methods and "Of the 6 trials, 2 diverged" in methods


def test_folds_that_chose_different_heads_and_depths_make_one_model(phantoms, tiny_timm, tmp_path):
    choices = (["--model.head", "patches", "--model.depths", "[2]"], ["--model.head", "lstm"])
    flags = [*tiny_timm("test_resnet"), "--model.finetune", "false"]
    first, second = (slicewise.load(train(phantoms, tmp_path / each[1], *flags, *each)) for each in choices)
    scorer = replace(first.scorer, folds=first.scorer.folds + second.scorer.folds)
    replace(first, scorer=scorer, calibrations=first.calibrations + second.calibrations).save(tmp_path / "both.ckpt")
    scan = scan_of(phantoms, table(phantoms).case[0])
    *alone, both = (
        each.predict(scan, evidence=True) for each in (first, second, slicewise.load(tmp_path / "both.ckpt"))
    )
    assert both.probabilities["tumour"] == pytest.approx(np.mean([each.probabilities["tumour"] for each in alone]))
    assert np.array_equal(both.evidence.cells > 0, alone[0].evidence.cells + alone[1].evidence.cells > 0)


def test_trials_in_other_processes_rank_as_they_do_here(run, phantoms, tmp_path, learned, monkeypatch):
    monkeypatch.setattr("slicewise.training.sweeps.workers.TRIALS_PER_WORKER", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    assert sweep(sweep_file(tmp_path), phantoms, tmp_path / "run") == 0
    assert len(learned) == 1
    assert list(table(tmp_path / "run/trials.csv").trial) == list(table(run / "trials.csv").trial)
    ours, theirs = (table(folder / "predictions.csv").p_tumour for folder in (run, tmp_path / "run"))
    assert list(theirs) == pytest.approx(list(ours), abs=1e-3)


def test_a_forests_settings_can_be_swept(tmp_path):
    manifest = write_demo_cohort(tmp_path / "grades", "grades", patients=12)
    command = ["fit", "--config=grading-radiomics.yaml", "--data.bias_correction=false", "--model.inner_folds=2"]
    file = sweep_file(tmp_path, {"forest.trees": {"values": [1, 9]}}, command=command)
    assert call("sweep", file, "--data.root", manifest, "--out", tmp_path / "run", "--report=false") == 0
    trials, best = table(tmp_path / "run/trials.csv"), yaml.safe_load((tmp_path / "run/best.yaml").read_text())
    assert trials.val_loss[0] < trials.val_loss[1] and best["forest"]["trees"] == trials["forest.trees"][0]


def test_a_sweep_whose_trials_all_diverge_says_so(phantoms, tmp_path, capsys):
    assert sweep(sweep_file(tmp_path, {"model.learning_rate": {"values": [1e38]}}), phantoms, tmp_path / "run") == 1
    assert "Every trial diverged" in capsys.readouterr().err


def test_nested_constant_and_textual_values_are_read_and_flags_beat_them(tmp_path, monkeypatch):
    monkeypatch.setenv("SCANS", str(tmp_path))
    text = """
        method: grid
        command: [python, cli.py, fit, --data.root, "${envvar:SCANS}", --data.copies, 3, "${args}"]
        parameters:
          model: {parameters: {weight_decay: {values: [1e-5, 1e-2]}, dropout: {values: [0, 0.1]}}}
          data.max_slices: {value: 7}
          trainer.max_epochs: {min: 2, max: 3}
    """
    (tmp_path / "grid.yaml").write_text(text, encoding="utf-16", newline="\r\n")
    recipes = [trial.recipe for trial in planned(tmp_path / "grid.yaml", "--model.dropout", "0.3", "--data.copies=1")]
    found = [(each.module.weight_decay, each.config.trainer.max_epochs) for each in recipes]
    assert found == [(1e-5, 2), (1e-5, 3), (1e-2, 2), (1e-2, 3)]
    assert {(r.module.dropout, r.data.copies, r.data.max_slices, r.data.root) for r in recipes} == {
        (0.3, 1, 7, tmp_path)
    }


def test_random_points_follow_their_distributions_and_the_seed():
    parameters = {
        "rate": {"distribution": "log_uniform_values", "min": "1e-5", "max": 0.1},
        "same": {"distribution": "log_uniform", "min": math.log(1e-5), "max": math.log(0.1)},
        "batch": {"distribution": "q_uniform", "min": 8, "max": 32, "q": 8},
        "epochs": {"min": 1, "max": 3},
        "head": {"values": ["rnn", "lstm"], "probabilities": [0.9, 0.1]},
    }
    search = {"method": "random", "run_cap": 1000, "parameters": parameters}
    drawn = points(search, 0)
    assert len(drawn) == 1000 and drawn == points(search, 0) != points(search, 1)
    for name in ("rate", "same"):
        assert kstest([point[name] for point in drawn], loguniform(1e-5, 0.1).cdf).pvalue > 0.01
    assert {repr(point["batch"]) for point in drawn} == {"8", "16", "24", "32"}
    assert {point["epochs"] for point in drawn} == {1, 2, 3}
    assert np.mean([point["head"] == "rnn" for point in drawn]) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"method": "bayes"}, "must be grid or random"),
        ({"method": "random"}, "`run_cap` must say"),
        ({"metric": {"name": "test/auc", "goal": "maximize"}}, "held-out cases only"),
        ({"command": ["python", "train.py"]}, "runs `fit` or `crossval`"),
        ({"command": ["fit", "--data.plane=${envvar:NO_SUCH_PLANE}"]}, "NO_SUCH_PLANE, which is not set"),
        ({"parameters": {"model.dropout": [0, 0.1]}}, "model.dropout needs `values"),
        ({"parameters": {"model.dropout": {"min": 0.0, "max": 0.5}}}, "needs `method: random`"),
        ({"parameters": {"model.dropout": {"values": [0, 7]}}}, "trial with model.dropout 7 cannot run"),
        ({"parameters": {"model.dropout": {"values": ["much"]}}}, "trial with model.dropout much cannot run"),
        ({"parameters": {"dropout": {"values": [0]}}}, "dropout, which is no setting"),
        ({"parameters": {"forest.trees": {"values": [5]}}}, "forest.trees, which this recipe does not use"),
        ({"parameters": {name: {"min": 1, "max": 1000} for name in "abcd"}}, "2000 is the most"),
        *(
            ({"parameters": {name: {"values": [1, 2]}}}, f"{name} cannot be swept")
            for name in ("data.pixels", "data.val", "seed_everything", "model.inner_folds", "trainer.devices")
        ),
    ],
)
def test_what_cannot_be_swept_is_refused_before_any_work(changes, cause, tmp_path, capsys):
    assert call("sweep", sweep_file(tmp_path, **changes), "--out", tmp_path / "run") == 1
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"), [([], "Name the sweep file"), (["configs/typing.yaml"], "not a sweep")]
)
def test_the_command_needs_a_sweep_file(arguments, cause, capsys):
    assert call("sweep", *arguments) == 1
    assert cause in capsys.readouterr().err


def test_a_sweep_varies_an_argument_of_the_users_head(tmp_path):
    head = "--model.head=tests.lightning_modules.test_trainer.Largest"
    trials = planned(sweep_file(tmp_path, {"model.head.width": {"values": [2, 3]}}), head)
    assert [(trial.point, trial.recipe.module.head.init_args()) for trial in trials] == [
        ({"model.head.width": width}, {"width": width}) for width in (2, 3)
    ]
