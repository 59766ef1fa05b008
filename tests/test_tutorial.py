"""The commands of docs/tutorial.md run as they stand, on a demo cohort that is laid out as a hospital's would be."""

import re
import shlex
from pathlib import Path

import nibabel
import yaml

import cli
import slicewise
from slicewise.cohorts.demo import write_demo_cohort
from slicewise.training.recipe import SHIPPED
from tests.commands.driving import metrics, table
from tests.imaging.writers import dicom_slices, save_dicom

PAGE = (Path(cli.__file__).parent / "docs/tutorial.md").read_text()


def test_from_an_export_and_a_sheet_to_the_files_of_a_paper(tmp_path, tiny_timm, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = table(write_demo_cohort(Path("demo"), "grades", patients=14, seed=3))
    for number, row in rows.iterrows():
        scan = nibabel.load(Path("demo", row.image_t1ce)).slicer[:, :, 8:40:4]
        tags = {"PatientID": row.patient, "StudyInstanceUID": f"1.{number}", "SeriesDescription": "AX T1 POST"}
        save_dicom(Path("export", str(number)), dicom_slices(scan.get_fdata().astype("uint16"), scan.affine, **tags))
    sheet = rows[["patient", "label", "age", "sex"]].set_axis(["MRN", "Grade", "Age", "Sex"], axis=1)
    sheet.assign(Name="Doe").to_excel("patients.xlsx", index=False)
    rows[["case"]].assign(predicted=rows.label).to_csv("readings.csv", index=False)
    Path("review.csv").write_text(f"case,mark\n{rows.case[0]},unusable\n")
    write_demo_cohort(Path("other"), "grades", patients=6, seed=9)
    write_demo_cohort(Path("new"), "grades", patients=1, seed=10)
    # A recipe in the working folder comes before the shipped one. This one has a tiny encoder and downloads nothing.
    recipe = yaml.safe_load((SHIPPED / "pretrained/classify.yaml").read_text())
    recipe["model"] |= {"encoder": "test_vit", "depths": None, "weights": str(tiny_timm()[3]), "inner_folds": 2}
    recipe["data"] |= {"size": [32, 32], "max_slices": 2}
    Path("pretrained").mkdir()
    Path("pretrained/classify.yaml").write_text(yaml.safe_dump(recipe | {"folds": 2, "trainer": {"max_epochs": 1}}))

    for command in "".join(re.findall(r"```bash\n(.*?)```", PAGE, re.DOTALL)).replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(command)
        # Drawing takes most of the time, and the page names no file of these runs.
        quick = ["--report", "false"] * (arguments[0] in ("test", "adapt"))
        assert program == "slicewise" and cli.main(arguments + quick) == 0, command

    run = Path("runs/grade")
    named = re.findall(r"`([\w/-]+\.\w{3,4})`", PAGE.partition("## 8.")[2]) + re.findall(
        r"`runs/grade/(.+?\.html)`", PAGE
    )
    assert len(named) > 10 and [name for name in named if not (run / name).is_file()] == []
    assert metrics(run)["by_case"]["cases"] == 14 and {"age", "sex"} <= set(metrics(run)["by_column"])
    assert metrics(Path("runs/reviewed"))["by_case"]["cases"] == 13
    assert metrics(Path("runs/external"))["added_value"]["gain"]["auc"]["value"] is not None
    assert Path("comparison.html").is_file() and list(table("predictions.csv").error) == [""]

    slicewise.index(
        "export", "again/manifest.csv", labels="patients.xlsx", label_column="Grade", columns=["age", "sex"]
    )
    assert table(Path("again/manifest.csv")).equals(table(Path("cohort/manifest.csv")))
    slicewise.check("again", out="again.png")
    assert Path("again.png").is_file()
