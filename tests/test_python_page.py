"""The code of docs/python.md runs, in a folder that has its own `configs` and `datamodules`."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import cli
from slicewise.cohorts.demo import write_demo_cohort
from slicewise.training.recipe import SHIPPED
from tests.commands.driving import edited, scan_of, table

ROOT = Path(cli.__file__).parent
BLOCKS = re.findall(r"```(python|bash)\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def folder(phantoms, tiny_timm, tmp_path_factory):
    """The page's code, with a tiny encoder in place of the one that is downloaded."""
    folder, weights = tmp_path_factory.mktemp("page"), str(tiny_timm()[3])
    for name in ("configs", "datamodules", "lightning_modules", "cohort", "other-cohort", "pretrained"):
        (folder / name).mkdir()
    for name in ("configs", "datamodules", "lightning_modules"):
        (folder / name / "__init__.py").write_text("raise SystemExit('slicewise imported a folder of the user')")
    other = write_demo_cohort(folder / "other", patients=8, seed=9)
    for source, name in ((phantoms, "cohort"), (other, "other-cohort")):
        two_labels = lambda rows: rows.assign(label=rows.label.where(rows.label == "normal", "tumour"))  # noqa: E731
        edited(source, folder / name / "manifest.csv", two_labels)
    shutil.copy(scan_of(other, table(other).case[0]), folder / "scan.nii.gz")
    recipe = yaml.safe_load((SHIPPED / "pretrained/screening.yaml").read_text())
    recipe["model"] |= {"encoder": "test_vit", "depths": None, "weights": weights, "inner_folds": 2}
    recipe["data"] |= {"size": [32, 32], "max_slices": 4, "copies": 1}
    recipe["trainer"]["max_epochs"] = 1
    (folder / "pretrained/screening.yaml").write_text(yaml.safe_dump(recipe))

    python = [code for language, code in BLOCKS if language == "python"]
    (folder / "my_networks.py").write_text(next(code for code in python if "class " in code))
    script = "\n".join(code for code in python if "class " not in code)
    script = re.sub(r'"vit_small[^)]*\],', f'"test_vit", weights={weights!r},', script)
    script = script.replace("max_epochs=12", "max_epochs=1").replace('"model.depths"', '"model.weights"')
    commands = "".join(code for language, code in BLOCKS if language == "bash").replace("\\\n", "")
    script += "\nimport shlex, sys\nfrom slicewise.commands import main\n"
    script += f"for line in {commands.splitlines()!r}:\n    assert main(shlex.split(line)[1:]) == 0\n"
    (folder / "page.py").write_text(script)
    done = run(folder, "page.py")
    assert done.returncode == 0, done.stderr
    return folder


def run(folder, *arguments):
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run([sys.executable, *map(str, arguments)], cwd=folder, env=env, capture_output=True, text=True)


def test_each_example_leaves_its_report_model_and_evidence(folder):
    for name, part in (("a", "a score for every patch"), ("b", "AttentionHead"), ("c", "SmallEncoder")):
        assert part in (folder / "runs" / name / "report.html").read_text()
    assert (folder / "model.ckpt").is_file() and (folder / "maps/scan.png").is_file()
    assert (folder / "first-maps/scan_mask.nii.gz").is_file()
    saved = yaml.safe_load((folder / "runs/b/config.yaml").read_text())
    assert saved["objects"]["model.head"].startswith("AttentionHead ")


def test_a_model_file_never_imports_the_class_that_it_names(folder):
    row = table(folder / "runs/c/predictions.csv").iloc[0]
    command = [ROOT / "cli.py", "predict", "--ckpt_path", "runs/c", scan_of(folder / "cohort/manifest.csv", row.case)]
    without = run(folder, *command)
    assert without.returncode == 1 and "needs the class SmallEncoder" in without.stderr
    assert run(folder, *command, "--plugin", "my_networks", "--out", "p.csv").returncode == 0
    assert table(folder / "p.csv").p_tumour[0] == pytest.approx(row.p_tumour, abs=1e-4)
