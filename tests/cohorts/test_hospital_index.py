import shutil
from pathlib import Path

import numpy as np
import pytest

import cli
from slicewise.cohorts.hospital import listing
from slicewise.cohorts.hospital.rules import DEFAULT_RULES
from slicewise.cohorts.layouts import open_cohort
from slicewise.cohorts.tables import read_rows
from slicewise.imaging.readers import read_scan
from tests.imaging import writers as w

SMALL = w.VOXELS[14:20, 14:20, :6]
OLD_RULES = Path(__file__).parents[1] / "stored" / "index-rules-edition-1.yaml"
PROTOCOL = {1: "localizer", 2: "AX T1", 3: "AX T2", 4: "AX FLAIR", 5: "AX T1 POST"}


def series(patient, number, description, **tags):
    """Its voxels tell which series it is."""
    study = {
        "StudyInstanceUID": f"1.{sum(patient.encode())}",
        "StudyDate": "20210304",
        "AccessionNumber": f"A{patient}",
    }
    scanner = {"Manufacturer": "GE", "ManufacturerModelName": "Signa", "MagneticFieldStrength": 15000}
    tags = {"PatientID": patient, "PatientName": "Doe^Jane", **study, **scanner, **tags}
    return w.dicom_slices(SMALL + number, **{"SeriesNumber": number, "SeriesDescription": description, **tags})


def numbers(case):
    return {modality: int(read_scan(path).voxels[0, 0, 0] - SMALL[0, 0, 0]) for modality, path in case.images.items()}


@pytest.fixture
def index(tmp_path):
    def run(*flags, out="manifest.csv"):
        return cli.main(["index", str(tmp_path / "export"), "--out", str(tmp_path / out), *map(str, flags)])

    return run


def table(path):
    return list(read_rows(path).rows.values())


def test_only_the_columns_that_are_named_are_carried(tmp_path, index, capsys):
    w.save_dicom(tmp_path / "export", series("007", 2, "AX T1"))
    (sheet := tmp_path / "sheet.csv").write_text("Name;MRN;Diagnosis;Age at scan;Sex;Mask\nDoe;007;glioma;54,5;F;no\n")
    for flag in ("[Age at scan, sex]", "Age at scan, sex"):
        assert index("--labels", sheet, "--columns", flag) == 0
        (case,) = open_cohort(tmp_path / "manifest.csv").cases
        assert (case.columns["age at scan"], case.columns["sex"]) == ("54,5", "F") and "name" not in case.columns
        assert "unless --columns names them: name, mask." in capsys.readouterr().out
    for name, cause in (("weight", "does not have"), ("mask", "has a meaning in a manifest")):
        assert index("--labels", sheet, "--columns", name) == 1
        assert cause in capsys.readouterr().err


@pytest.mark.parametrize("out", ["manifest.csv", "elsewhere/m.xlsx", "export/mixed/m.tsv"])
def test_an_export_and_a_sheet_become_a_cohort(tmp_path, index, out):
    export = tmp_path / "export"
    for number, description in PROTOCOL.items():
        w.save_dicom(export / "007" / str(number), series("007", number, description))
        w.save_dicom(export / "mixed", series("NA", number, description), f"s{number}-")
    w.save_dicom(export / "mixed", series("=B", 3, "AX T2"), "b")
    w.save_dicom(export / "007" / "6", series("007", 6, "T1 POST", ImageType="DERIVED\\SECONDARY"))
    w.save_dicom(export / "C", series("C", 2, "AX T1"))
    (export / "viewer.exe").write_bytes(b"MZ")
    (tmp_path / "sheet.csv").write_text("Name;MRN;Histology\nDoe;007;glioma\nDoe;NA;met\nDoe;=B;met\nDoe;D;met\n")

    flags = ["--labels", tmp_path / "sheet.csv", "--patient_column", "MRN", "--label_column", "Histology"]
    assert index(*flags, out=out) == 0
    out = tmp_path / out
    cases = open_cohort(out).cases
    complete = {"t1": 2, "t2": 3, "flair": 4, "t1ce": 5}
    assert {case.patient: (case.label, numbers(case)) for case in cases} == {
        "007": ("glioma", complete),
        "NA": ("met", complete),
        "=B": ("met", {"t2": 3}),
    }
    assert {(case.columns["scanner"], case.columns["field_strength"]) for case in cases} == {("GE Signa", "1.5")}
    assert "Doe" not in str(table(out))
    problems = table(out.with_stem(f"{out.stem}-problems"))
    assert [(row["problem"], row["patient"], row["sheet_line"]) for row in problems] == [
        ("unmatched", "D", "5"),
        ("unmatched", "C", ""),
    ]
    uses = [row["use"] for row in table(out.with_stem(f"{out.stem}-series")) if row["patient"] == "007"]
    assert uses == ["left out: localiser", "t1", "t2", "flair", "t1ce", "left out: derived"]


def test_a_tie_is_listed_until_the_rules_are_edited(tmp_path, index):
    for number, description in {2: "AX T1", 3: "AX T2", 4: "AX T2 repeat"}.items():
        w.save_dicom(tmp_path / "export" / str(number), series("P", number, description))
    sagittal = w.dicom_slices(*w.reoriented(SMALL, w.AFFINE, "ASR"), PatientID="P", StudyInstanceUID="1.80")
    for one in sagittal:
        one.SeriesDescription = "SAG T1"
    w.save_dicom(tmp_path / "export" / "sagittal", sagittal)
    assert index() == 0
    assert numbers(open_cohort(tmp_path, labelled=False).cases[0]) == {"t1": 2}
    (problem,) = table(tmp_path / "manifest-problems.csv")
    assert problem["problem"] == "ambiguous"
    assert "series 3 'AX T2' or series 4 'AX T2 repeat'" in problem["detail"]

    with (tmp_path / "index-rules.yaml").open("a") as rules:
        rules.write("  - last\n")
    assert index() == 0
    assert numbers(open_cohort(tmp_path, labelled=False).cases[0]) == {"t1": 2, "t2": 4}
    assert not (tmp_path / "manifest-problems.csv").exists()


def test_an_edited_or_foreign_file_is_never_overwritten(tmp_path, index, capsys):
    w.save_dicom(tmp_path / "export", series("P", 2, "AX T1"))
    assert index() == index() == 0
    edited = (tmp_path / "manifest.csv").read_text().replace("P,P,,", "P,P,glioma,")
    for name in ("manifest.csv", "own.csv", "a-series.csv", "b-problems.csv"):
        (tmp_path / name).write_text(edited)
        assert index(out=name.replace("-series", "").replace("-problems", "")) == 1
        assert f"{name} will not be replaced" in capsys.readouterr().err
        assert (tmp_path / name).read_text() == edited


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_earlier_releases_rules_are_brought_up_to_date(tmp_path, index, capsys, newline):
    w.save_dicom(tmp_path / "export", series("P", 2, "T1 vor KM"))
    (copy := tmp_path / "index-rules.yaml").write_text(OLD_RULES.read_text(), newline=newline)
    assert index() == 0
    assert numbers(open_cohort(tmp_path, labelled=False).cases[0]) == {"t1": 2}
    assert copy.read_bytes() == DEFAULT_RULES.read_bytes()
    assert "now holds today's" in capsys.readouterr().out
    assert index() == 0
    assert "earlier release" not in capsys.readouterr().out


@pytest.mark.parametrize("named", [False, True], ids=["edited", "named"])
def test_earlier_rules_that_the_user_edited_or_named_are_kept_and_pointed_out(tmp_path, index, capsys, named):
    w.save_dicom(tmp_path / "export", series("P", 2, "T1 vor KM"))
    (copy := tmp_path / "index-rules.yaml").write_text(text := OLD_RULES.read_text() + "  - last\n" * (not named))
    assert index(*["--rules", copy] * named) == 0
    assert numbers(open_cohort(tmp_path, labelled=False).cases[0]) == {"t1ce": 2}
    assert copy.read_text() == text
    assert "based on an earlier release's rules" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("tags", "modality"),
    [
        ({"ContrastBolusVolume": 7.5}, "t1ce"),
        ({"ContrastBolusVolume": 0}, "t1"),
        ({"ContrastBolusAgent": "ohne KM"}, "t1"),
        ({"ContrastBolusAgent": "0 ml"}, "t1"),
        ({"ContrastBolusAgent": "10 ml Dotarem"}, "t1ce"),
    ],
)
def test_the_header_tells_of_an_injection(tmp_path, index, tags, modality):
    w.save_dicom(tmp_path / "export", series("P", 2, "", AcquisitionContrast="T1", **tags))
    assert index() == 0
    assert numbers(open_cohort(tmp_path, labelled=False).cases[0]) == {modality: 2}


def test_dicom_files_named_img(tmp_path, index):
    for file in list(w.save_dicom(tmp_path / "export", series("P", 2, "AX T1")).iterdir()):
        file.rename(file.with_suffix(".img"))
    assert index() == 0
    assert numbers(open_cohort(tmp_path, labelled=False).cases[0]) == {"t1": 2}


def test_split_repeated_and_broken_series(tmp_path, index):
    export = tmp_path / "export"
    split = series("P", 2, "AX T1")
    w.save_dicom(export / "0001", split[:3])
    w.save_dicom(export / "0002", split[3:])
    shutil.copytree(w.save_dicom(export / "t2", series("P", 3, "AX T2")), export / "a copy")
    (export / "a copy" / "IM0").unlink()
    gap = series("P", 4, "AX FLAIR")
    w.save_dicom(export / "gap", gap[:2] + gap[3:])
    cut = w.save_dicom(export / "cut", series("P", 5, "T1 POST")) / "IM0"
    cut.write_bytes(cut.read_bytes()[:400])
    (export / "t2" / "loop").symlink_to(export)

    assert index() == 0
    (case,) = open_cohort(tmp_path, labelled=False).cases
    assert {name: read_scan(path).voxels.shape for name, path in case.images.items()} == dict.fromkeys(
        ["t1", "t2"], SMALL.shape
    )
    assert case.images["t2"] == export / "t2"
    details = [row["detail"] for row in table(tmp_path / "manifest-problems.csv")]
    for detail, cause in zip(details, ["truncated or damaged", "missing slice", "may lack a slice"], strict=True):
        assert cause in detail


def test_enhanced_files_are_judged_by_their_functional_groups(tmp_path):
    whole = w.enhanced(series("P", 2, "", EchoPulseSequence="SPIN"))
    whole.ContrastBolusAgentSequence = [w.dataset(CodeMeaning="Gadobutrol")]
    shared = whole.SharedFunctionalGroupsSequence[0]
    shared.MRTimingAndRelatedParametersSequence = [w.dataset(RepetitionTime=500)]
    shared.MREchoSequence = [w.dataset(EffectiveEchoTime=10)]
    (found,) = listing.list_series(w.save_dicom(tmp_path, [whole])).series
    expected = {"slices": 6, "tr": 500, "te": 10, "ti": None, "agent": "Gadobutrol", "plane": "axial"}
    assert expected.items() <= found.fields.items()


def test_only_headers_are_read_and_processes_give_the_same(tmp_path, monkeypatch):
    for number in (2, 3):
        slices = series("P", number, PROTOCOL[number], PixelData=b"no")
        w.save_dicom(tmp_path / str(number), slices)
    alone = listing.list_series(tmp_path)
    assert [(each.fields["slices"], each.fault) for each in alone.series] == [(6, ""), (6, "")]
    monkeypatch.setattr(listing, "FILES_A_PROCESS", 1)
    assert listing.list_series(tmp_path) == alone


def test_nothing_to_index_is_an_error(tmp_path, index, capsys):
    assert index() == 1
    assert "is not a folder" in capsys.readouterr().err
    (tmp_path / "export").mkdir()
    (tmp_path / "export" / "scans.zip").write_bytes(b"PK")
    assert index() == 1
    assert "Unzip" in capsys.readouterr().err
    w.save_dicom(tmp_path / "export", series("P", 1, "localizer"))
    assert index() == 1
    assert "No study has a usable series" in capsys.readouterr().err
    assert not (tmp_path / "manifest.csv").exists()


def test_the_real_series(real_data, tmp_path):
    assert cli.main(["index", str(real_data / "dicom"), "--out", str(tmp_path / "manifest.csv")]) == 0
    (case,) = open_cohort(tmp_path, labelled=False).cases
    assert (list(case.images), case.columns["field_strength"]) == (["t1"], "3")
    assert np.shape(read_scan(case.images["t1"]).voxels) == (256, 256, 35)
