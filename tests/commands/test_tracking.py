"""With the real client, offline: what it stores is what `wandb sync` would send."""

import json
import os
import socket
import struct
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import yaml

from slicewise.training.recipe import SHIPPED
from slicewise.training.tracking import QUIET_CLIENT
from tests.commands.driving import QUICK, call, edited, metrics, table, train

FROZEN = ["--model.finetune", "false", "--model.head", "rnn"]
BLOCK, HEADER = 32768, 7


@pytest.fixture(autouse=True)
def wandb(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    folders = {f"WANDB_{kind}_DIR": str(tmp_path / "client") for kind in ("CACHE", "CONFIG", "DATA")}
    before = dict(os.environ)
    os.environ.update({"WANDB_MODE": "offline", **QUIET_CLIENT, **folders})
    monkeypatch.chdir(tmp_path)
    client = pytest.importorskip("wandb")
    yield client
    client.teardown()
    os.environ.clear()
    os.environ.update(before)


@dataclass
class Stored:
    run: object
    config: dict
    history: list
    summary: dict
    everything: str


def records(path):
    """The log is in LevelDB's format: blocks of chunks, each of which is a record or a piece of one."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, place, pieces = path.read_bytes(), HEADER, b""
    while place + HEADER <= len(data):
        if (left := -place % BLOCK) and left < HEADER:
            place += left
            continue
        _, length, kind = struct.unpack_from("<IHB", data, place)
        pieces += data[place + HEADER : place + HEADER + length]
        place += HEADER + length
        if kind in (1, 4):
            yield Record.FromString(pieces)
            pieces = b""


def stored(folder):
    def values(items):
        return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}

    runs = []
    for path in folder.glob("wandb/offline-run-*/*.wandb"):
        found = list(records(path))
        run = next(each.run for each in found if each.HasField("run"))
        config = values([*run.config.update, *(item for each in found for item in each.config.update)])
        history = [values(each.history.item) for each in found if each.HasField("history")]
        summary = values(item for each in found for item in each.summary.update)
        files = [file.read_text() for file in path.parent.glob("files/**/*") if file.is_file()]
        runs.append(Stored(run, config, history, summary, "\n".join([*map(str, found), *files])))
    return sorted(runs, key=lambda each: each.run.run_id)


def test_each_fold_is_a_run_of_one_group_and_nothing_private_is_stored(phantoms, tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "ward-seven")
    monkeypatch.setattr(sys, "argv", ["/home/dr-who/cli.py", "--data.root", "secret-argument"])
    sites = lambda frame: frame.assign(clinic=["st-elsewhere", "sacred-heart"] * 15)  # noqa: E731
    manifest = edited(phantoms, tmp_path / "private-cohort.csv", sites)
    flags = ["--folds", "clinic", "--data.by", "[clinic]", "--trainer.default_root_dir", "secret-logs", "--wandb"]
    run = train(manifest, tmp_path / "secret-run", *FROZEN, *flags, command="crossval")
    folds, figures = stored(run), metrics(run)
    assert [each.config["fold"] for each in folds] == [1, 2]
    assert len({each.run.run_group for each in folds}) == 1 and folds[0].run.run_group
    for each, name in zip(folds, table(run / "splits.csv").fold.unique(), strict=True):
        assert (each.config["model.head"], each.config["trainer.max_epochs"]) == ("rnn", 2)
        assert [row["head/epoch"] for row in each.history if "head/val_loss" in row] == [1, 2]
        assert [row["autoencoder/epoch"] for row in each.history if "autoencoder/train_loss" in row] == [1]
        assert each.summary["test/brier"] == figures["by_fold"][name]["brier"]
        assert each.summary["test_pooled/auc"] == figures["by_case"]["auc"]["value"]
        private = ["secret", "private-cohort", "phantom-", "elsewhere", "sacred", "clinic", "ward-seven", "dr-who"]
        for text in [*private, tmp_path.name, sys.executable, "Trained the", "git {"]:
            assert text not in each.everything


def test_two_runs_in_one_folder_do_not_clash_and_send_more_only_when_asked(phantoms, tmp_path):
    os.environ["WANDB_RUN_ID"] = "stale"
    command = ["fit", "--config", "screening.yaml", "--data.root", phantoms, *QUICK, *FROZEN]
    assert call(*command, "--wandb") == 0
    assert call(*command, "--wandb", "--wandb_also", "[names, report]", "--report", "true") == 0
    assert call("fit", "--config", "runs/screening-1/config.yaml") == 0
    assert call("test", "--ckpt_path", "runs/screening-1/model.ckpt", "--report", "false", "--wandb") == 0
    (plain,), (full,), (tested,) = (
        stored(tmp_path / "runs" / name) for name in ("screening-1", "screening-2", "test-1")
    )
    assert len({plain.run.run_id, full.run.run_id, tested.run.run_id}) == 3
    assert "data.root" not in plain.config and full.config["data.root"] == str(phantoms)
    assert "data:image" in full.everything or "<svg" in full.everything
    assert "<svg" not in plain.everything and "data:image" not in plain.everything
    assert tested.summary["test/auc"] == plain.summary["test/auc"]
    assert not (tmp_path / "runs/run-1/wandb").exists()


def test_a_missing_package_is_named_before_any_work(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert call("fit", "--wandb", "--out", tmp_path / "run") == 1
    assert "pip install wandb" in capsys.readouterr().err and not (tmp_path / "run").exists()


def agent_command(name, values, run_id, monkeypatch):
    """Have the agent's own code build a trial's command and environment, from the file as W&B reads it."""
    from wandb import wandb_agent
    from wandb.sdk.launch.sweeps.utils import load_sweep_config

    file = load_sweep_config(str(SHIPPED / "sweeps" / name))
    assert all(isinstance(value, int | float) for each in file["parameters"].values() for value in each["values"])
    monkeypatch.setattr(wandb_agent, "AgentProcess", SimpleNamespace)
    os.environ["WANDB_SWEEP_ID"] = "sweep1"
    agent = SimpleNamespace(
        _sweep_command=file["command"], _in_jupyter=False, _function=None, _forward_signals=False, _run_processes={}
    )
    chosen = {key: each["values"][-1] for key, each in file["parameters"].items()} | values
    arguments = {key: {"value": value} for key, value in chosen.items()}
    wandb_agent.Agent._command_run(agent, {"run_id": run_id, "program": file["program"], "args": arguments})
    assert agent._run_processes[run_id].env == dict(os.environ)
    return agent._run_processes[run_id].command


@pytest.mark.parametrize("name", ["screening.yaml", "typing.yaml"])
def test_the_agents_command_line_runs_a_trial_with_no_test_figure(name, phantoms, tmp_path, monkeypatch, capsys):
    os.environ["SLICEWISE_COHORT"] = str(phantoms)
    command = agent_command(name, {}, "trial1", monkeypatch)
    assert command[:5] == ["/usr/bin/env", "slicewise", "fit", f"--config=configs/{name}", f"--data.root={phantoms}"]
    assert command[-3:] == ["--model.learning_rate=1e-05", "--model.dropout=0.2", "--model.weight_decay=1e-05"]
    assert call(*command[2:], *QUICK, "--model.finetune_epochs=1") == 0
    run = tmp_path / "runs/agent/trial1"
    (trial,) = stored(run)
    assert (trial.run.run_id, trial.run.sweep_id) == ("trial1", "sweep1")
    assert yaml.safe_load((run / "config.yaml").read_text())["model"]["learning_rate"] == 0.00001
    assert trial.history[-1]["val_loss"] > 0 and not trial.history[-1]["diverged"]
    assert not [key for row in [trial.summary, *trial.history] for key in row if "test" in key]
    assert str(phantoms.parent) not in trial.everything and tmp_path.name not in trial.everything
    assert not (run / "predictions.csv").exists() and "AUC" not in capsys.readouterr().out


def test_under_an_agent_folds_share_a_run_and_diverging_is_no_failure(phantoms, tmp_path, monkeypatch, wandb, capsys):
    os.environ["SLICEWISE_COHORT"] = str(phantoms)
    command = agent_command("screening.yaml", {}, "folds", monkeypatch)
    assert call("crossval", *command[3:], *QUICK, *FROZEN, "--folds", 2, "--out", "trials") == 0
    (trial,) = stored(tmp_path / "trials/folds")
    assert "model.ckpt --data.root ANOTHER_COHORT" in capsys.readouterr().out
    assert {"fold 1/head/val_loss", "fold 2/head/val_loss", "val_loss"} <= {key for row in trial.history for key in row}
    wandb.teardown()
    command = agent_command("screening.yaml", {"model.learning_rate": 1e38}, "wild", monkeypatch)
    assert call(*command[2:], *QUICK, *FROZEN, "--out", "trials") == 0
    (trial,) = stored(tmp_path / "trials/wild")
    assert trial.history[-1]["diverged"] and "val_loss" not in trial.history[-1]
