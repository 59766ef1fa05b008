import multiprocessing
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import cli
import slicewise
from slicewise.datamodules.painting import Painter
from tests.commands.driving import QUICK, QUICK_AUTOENCODER, call, edited, metrics, scan_of, table, train


@pytest.fixture(scope="module")
def run(phantoms, tmp_path_factory):
    return train(phantoms, tmp_path_factory.mktemp("fit") / "run", "--report", "true")


def probabilities(run):
    return table(run / "predictions.csv").set_index("case").filter(like="p_")


def weights(run):
    scorer = torch.load(run / "model.ckpt", weights_only=True)["scorer"]
    return torch.cat(
        [
            each.flatten().float()
            for part in (scorer["encoders"][0], scorer["folds"][0]["readout"])
            for each in part.values()
        ]
    )


def test_the_run_folder_holds_what_is_documented(run):
    for name in ("model.ckpt", "report.html", "report-shareable.html", "config.yaml", "checkpoints/last.ckpt"):
        assert (run / name).stat().st_size
    predictions, splits = table(run / "predictions.csv"), table(run / "splits.csv")
    assert list(predictions) == ["case", "patient", "fold", "label", "predicted", "p_normal", "p_tumour"]
    assert list(splits) == ["case", "patient", "fold", "split"]
    assert set(predictions.case) == set(splits.case[splits.split == "test"])
    assert metrics(run)["synthetic"]


def test_the_model_file_names_no_patient_and_no_path(run, phantoms):
    content = (run / "model.ckpt").read_bytes()
    assert b"phantom-" not in content
    assert phantoms.parent.name.encode() not in content
    assert run.parent.name.encode() not in content
    assert "phantom-" not in (run / "report-shareable.html").read_text()


@pytest.mark.parametrize(
    "flags",
    [
        ["--model.head", "densenet"],
        ["--model.head", "lstm", "--model.finetune", "false", "--data.copies", 1],
        ["--model.head", "rnn", "--data.plane", "sagittal", "--model.mirror", "true"],
        [
            "timm",
            "--model.head",
            "patches",
            "--model.finetune",
            "false",
            "--model.mirror",
            "true",
            "--model.second_look",
            2,
        ],
        ["timm", "--model.head", "lstm", "--model.finetune_blocks", 2],
    ],
    ids=lambda flags: " ".join(map(str, flags)).replace("--", ""),
)
def test_the_model_file_alone_gives_the_runs_probabilities(flags, phantoms, tiny_timm, tmp_path, monkeypatch):
    flags = [*tiny_timm(), *flags[1:]] if flags[0] == "timm" else flags
    run = train(phantoms, tmp_path / "run", *flags)
    expected = probabilities(run)
    copy = shutil.copy(run / "model.ckpt", tmp_path / "alone.ckpt")
    shutil.rmtree(run)
    if "--model.weights" in flags:
        flags[flags.index("--model.weights") + 1].unlink()
    monkeypatch.setenv("SLICEWISE_CACHE", str(tmp_path / "empty"))
    model = slicewise.load(copy)
    for case, row in expected.iterrows():
        assert list(model.predict(scan_of(phantoms, case)).probabilities.values()) == pytest.approx(list(row), abs=1e-4)
    assert expected.p_tumour.nunique() == len(expected)
    assert not (tmp_path / "empty").exists()


def test_the_saved_recipe_repeats_the_run_and_another_seed_does_not(run, tmp_path, monkeypatch):
    monkeypatch.setenv("SLICEWISE_CACHE", str(tmp_path / "cache"))
    assert call("fit", "--config", run / "config.yaml", "--out", tmp_path / "again", "--report", "false") == 0
    assert probabilities(tmp_path / "again").equals(probabilities(run))
    flags = ["--seed_everything", 1, "--report", "false"]
    assert call("fit", *flags, "--config", run / "config.yaml", "--out", tmp_path / "other") == 0
    assert not table(tmp_path / "other/splits.csv").equals(table(run / "splits.csv"))


def test_nothing_that_is_learnt_depends_on_a_test_patient(run, phantoms, tmp_path, monkeypatch):
    parts = table(run / "splits.csv").set_index("case").split

    def with_split(frame):
        return frame.assign(split=frame.case.map(parts))

    def with_other_test_cases(frame):
        frame = with_split(frame)
        frame.loc[frame.split == "test", "label"] = ["normal", "glioma"] * 3
        return frame.drop(frame.index[frame.split == "test"][:2])

    models = []
    for change in (with_split, with_other_test_cases):
        monkeypatch.setenv("SLICEWISE_CACHE", str(tmp_path / f"cache-{change.__name__}"))
        models.append(train(edited(phantoms, tmp_path / f"{change.__name__}.csv", change), tmp_path / change.__name__))
    assert (models[0] / "model.ckpt").read_bytes() == (models[1] / "model.ckpt").read_bytes()


def test_the_autoencoder_is_reused_only_for_the_same_cases_and_settings(run, phantoms, tmp_path, capsys):
    train(phantoms, tmp_path / "head", "--model.head", "rnn", "--model.learning_rate", "1e-05")
    assert "Reusing the autoencoder" in capsys.readouterr().out
    for number, flags in enumerate((["--autoencoder.growth", 3], ["--data.val", 0.3])):
        train(phantoms, tmp_path / str(number), *flags, "--model.finetune", "false", "--model.head", "rnn")
        assert "Reusing the autoencoder" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("stage", "epoch"), [("autoencoder", 0), ("autoencoder", 1), ("classifier", 0), ("classifier", 2)]
)
def test_an_interrupted_run_resumes_to_the_same_weights(stage, epoch, phantoms, tmp_path, monkeypatch, capsys):
    from slicewise.training import callbacks

    flags = ["--autoencoder.epochs", 2, "--trainer.max_epochs", 3, "--model.dropout", 0.1, "--model.head", "lstm"]
    flags += ["--model.settling", 0.9]  # So that the last epoch is kept, which comes after the break.
    unbroken = weights(train(phantoms, tmp_path / "unbroken", *flags))

    def die(self, trainer, module, *_):
        if stage in type(module).__name__.lower() and trainer.current_epoch == epoch:
            raise OSError("power cut")

    monkeypatch.setenv("SLICEWISE_CACHE", str(tmp_path / "cache"))
    with monkeypatch.context() as patch:
        patch.setattr(callbacks, "SECONDS_BETWEEN_CHECKPOINTS", 0)
        patch.setattr(callbacks.ResumeCheckpoint, "on_train_batch_end", die)
        arguments = ["--config", "screening.yaml", "--data.root", phantoms, "--out", tmp_path / "run", *QUICK, *flags]
        assert call("fit", *arguments) == 1
    shutil.rmtree(tmp_path / "cache")
    capsys.readouterr()
    assert call("fit", "--ckpt_path", tmp_path / "run/checkpoints/last.ckpt") == 0
    said = capsys.readouterr().out
    assert ("Resuming" in said) == (epoch > 0)
    assert ("Trained the autoencoder" in said) == (stage == "autoencoder")
    assert torch.equal(weights(tmp_path / "run"), unbroken)


def test_a_killed_process_resumes_to_the_same_weights(phantoms, tmp_path, monkeypatch):
    flags, out = ["--trainer.max_epochs", 6, "--model.head", "lstm", "--model.dropout", 0.1], tmp_path / "run"
    flags += ["--model.settling", 0.9]  # So that the last epoch is kept, which comes after the break.
    unbroken = weights(train(phantoms, tmp_path / "unbroken", *flags))
    monkeypatch.setenv("OMP_NUM_THREADS", str(torch.get_num_threads()))
    arguments = [
        *map(str, ("fit", "--config", "screening.yaml", "--data.root", phantoms, "--out", out, *QUICK, *flags))
    ]
    with subprocess.Popen([sys.executable, cli.__file__, *arguments]) as process:
        while process.poll() is None and not (out / "checkpoints/last.ckpt").exists():
            time.sleep(0.005)
        process.kill()
    assert (out / "checkpoints/last.ckpt").exists() and not (out / "model.ckpt").exists()
    assert call(*arguments) == 0
    assert torch.equal(weights(out), unbroken)


def test_a_recipe_is_read_as_utf_8_in_any_locale(tmp_path, capsys):
    recipe, ascii_locale = tmp_path / "recipe.yaml", {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    recipe.write_text("data: {positive: méningiome}", "utf-8-sig")
    command = [sys.executable, cli.__file__, "fit", "--config", recipe, "--print_config"]
    printed = subprocess.run(command, env=os.environ | ascii_locale, capture_output=True, text=True, check=True)
    assert r"positive: m\xe9ningiome" in printed.stdout
    recipe.write_text("data: {positive: méningiome}", "cp1252")
    assert call("fit", "--config", recipe) == 1
    assert "Save it as UTF-8" in capsys.readouterr().err


def test_a_finished_run_can_be_trained_for_longer_but_not_changed(run, tmp_path, capsys):
    last = run / "checkpoints/last.ckpt"
    before = (run / "model.ckpt").read_bytes()
    assert call("fit", "--ckpt_path", last, "--model.head", "rnn") == 1
    assert "other `model` settings" in capsys.readouterr().err
    assert (
        call("fit", "--ckpt_path", last, "--trainer.max_epochs", 3, "--out", tmp_path / "longer", "--report", "false")
        == 0
    )
    assert "of 3" in capsys.readouterr().out
    assert (run / "model.ckpt").read_bytes() == before


def test_a_run_never_overwrites_anything(run, phantoms, tmp_path, monkeypatch, capsys):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/config.yaml").write_text("mine")
    for out, cause in ((run, "finished run"), (tmp_path / "mine", "other files")):
        assert call("fit", "--config", run / "config.yaml", "--out", out) == 1
        assert cause in capsys.readouterr().err
    assert (tmp_path / "mine/config.yaml").read_text() == "mine"
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        assert (
            call("fit", "--config", "screening.yaml", "--data.root", phantoms, *QUICK, "--trainer.max_epochs", 1) == 0
        )
    assert sorted(path.name for path in Path("runs").iterdir()) == ["screening-1", "screening-2"]


@pytest.mark.parametrize("finetune", [False, True])
def test_lesions_are_painted_into_training_scans_only(finetune, phantoms, tiny_timm, tmp_path, monkeypatch):
    painted, pixels = set(), Painter.pixels
    monkeypatch.setattr(Painter, "pixels", lambda self, case: painted.add(case.id) or pixels(self, case))
    run = train(phantoms, tmp_path / "run", *tiny_timm(), "--model.head", "lesions", "--model.finetune", finetune)
    assert painted == set(table(run / "splits.csv").query("split == 'train'").case)


def test_a_mistyped_flag_does_not_use_up_the_folder(phantoms, tiny_timm, tmp_path):
    arguments = ["--data.root", phantoms, "--out", tmp_path / "run", *QUICK, "--model.encoder", "resnet81"]
    assert call("fit", "--config", "pretrained/screening.yaml", *arguments) == 1
    train(phantoms, tmp_path / "run", *tiny_timm(), config="pretrained/screening.yaml")


def test_a_flag_beats_the_recipe_wherever_it_stands(capsys):
    with pytest.raises(SystemExit):
        call(
            "fit",
            "--model.head",
            "rnn",
            "--data.classes",
            "{a: [b], c: [d]}",
            "--config=screening.yaml",
            "--print_config",
        )
    config = yaml.safe_load(capsys.readouterr().out)
    assert (config["model"]["head"], config["model"]["finetune"]) == ("rnn", True)
    assert config["data"]["classes"] == {"a": ["b"], "c": ["d"]}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--config", "nowhere.yaml"], "shipped recipes"),
        (["--data.root", "nowhere"], "no such file"),
        (["--model.head", "gru"], "model.head"),
        (["--model.dropout", 2], "--model.dropout is 2"),
        (["--model.encoder", "hf-hub:someone/else"], "timm has no network"),
        (["--model.encoder", "test_vit", "--model.weights", "nowhere.pth"], "there is no such file"),
        (["--data.by", "[ward]"], "--data.by names 'ward'"),
        (["--data.modalities", "[flair]"], "No case has 'flair'"),
        (["--data.classes", "[glioma, normal]", "--data.positive", "null"], "--data.positive"),
        (["--data.val", 0], "Nothing is held out"),
        (["--folds", 3], "crossval"),
        (["--model.learning_rate", "1e30"], "diverged"),
        (["--ckpt_path", "nowhere/model.ckpt"], "last.ckpt"),
    ],
)
def test_a_bad_setting_gets_a_short_message(flags, message, phantoms, tmp_path, capsys):
    assert (
        call("fit", "--config", "screening.yaml", "--data.root", phantoms, "--out", tmp_path / "run", *QUICK, *flags)
        == 1
    )
    error = capsys.readouterr().err
    assert message in error
    assert len(error.splitlines()) < 12


def test_failed_cases_stop_a_run_unless_it_is_told_to_skip_them(phantoms, tmp_path, capsys):
    (tmp_path / "cut.nii.gz").write_bytes(scan_of(phantoms, "phantom-5-001").read_bytes()[:900])
    manifest = edited(
        phantoms, tmp_path / "m.csv", lambda frame: frame.replace(frame.image[0], str(tmp_path / "cut.nii.gz"))
    )
    assert call("fit", "--config", "screening.yaml", "--data.root", manifest, "--out", tmp_path / "run", *QUICK) == 1
    assert "phantom-5-001" in capsys.readouterr().err
    run = train(manifest, tmp_path / "run", "--data.skip_failed", "true", "--trainer.max_epochs", 1)
    assert "Left out phantom-5-001" in capsys.readouterr().out
    assert len(table(run / "splits.csv")) == 29


def test_an_own_split_that_divides_a_patient_is_refused_unless_allowed(phantoms, tmp_path, capsys):
    def leaking(frame):
        frame["split"] = np.resize(["train", "train", "train", "test"], len(frame))
        frame.loc[3, "patient"] = frame.patient[0]
        return frame

    manifest = edited(phantoms, tmp_path / "m.csv", leaking)
    assert call("fit", "--config", "screening.yaml", "--data.root", manifest, "--out", tmp_path / "run", *QUICK) == 1
    assert "leaks" in capsys.readouterr().err
    run = train(manifest, tmp_path / "run", "--data.allow_leaks", "true", "--trainer.max_epochs", 1)
    assert "divides patients" in metrics(run)["notices"][0]


def test_a_named_autoencoder_keeps_what_it_saw_out_of_the_figures(run, phantoms, tmp_path, capsys):
    tested = list(table(run / "predictions.csv").case)
    unlabelled = edited(phantoms, tmp_path / "m.csv", lambda frame: frame[~frame.case.isin(tested[2:])][["image"]])
    named = tmp_path / "autoencoder"
    assert (
        call("fit", "--config", "autoencoder.yaml", "--data.root", unlabelled, "--out", named, *QUICK_AUTOENCODER) == 0
    )
    assert "Autoencoder" in (named / "report.html").read_text()
    capsys.readouterr()
    using = train(phantoms, tmp_path / "run", "--autoencoder.weights", named / "model.ckpt")
    assert "Trained the autoencoder" not in capsys.readouterr().out
    assert list(table(using / "predictions.csv").case) == tested[2:]
    assert "2 test cases" in metrics(using)["notices"][0]
    assert (
        call(
            "test",
            "--ckpt_path",
            using / "model.ckpt",
            "--data.root",
            phantoms,
            "--out",
            tmp_path / "test",
            "--report",
            "false",
        )
        == 0
    )
    assert set(table(tmp_path / "test/predictions.csv").case) == set(tested[2:])


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [(["--help"], "numpy"), (["predict"], "pytorch_lightning lightning_fabric monai timm pandas matplotlib")],
)
def test_light_commands_import_nothing_heavy(arguments, unwanted, run, phantoms):
    if arguments == ["predict"]:
        arguments = ["predict", "--ckpt_path", str(run / "model.ckpt"), str(scan_of(phantoms, "phantom-5-001"))]
    code = f"import sys, cli; assert cli.main({arguments}) == 0; assert not set({unwanted.split()}) & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=Path(cli.__file__).parent, check=True)


@pytest.mark.parametrize("method", ["forkserver", "spawn"])
def test_workers_give_the_same_model_however_they_are_started(phantoms, tmp_path, method):
    alone = train(phantoms, tmp_path / "alone", "--trainer.max_epochs", 1)
    before = multiprocessing.get_start_method()
    multiprocessing.set_start_method(method, force=True)
    try:
        helped = train(phantoms, tmp_path / "helped", "--trainer.max_epochs", 1, "--data.num_workers", 1)
    finally:
        multiprocessing.set_start_method(before, force=True)
    assert list(table(helped / "predictions.csv").p_tumour) == pytest.approx(
        list(table(alone / "predictions.csv").p_tumour), abs=1e-3
    )
