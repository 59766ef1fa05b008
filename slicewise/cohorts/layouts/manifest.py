"""A table with one row a case."""

import re
from pathlib import Path

from slicewise.cohorts.cohort import UNNAMED_MODALITY, Case, Cohort
from slicewise.cohorts.layouts.files import NoLabels, Request, distinct_ids
from slicewise.cohorts.names import abridged
from slicewise.cohorts.tables import FOOTER, TABLE_SUFFIXES, Table, is_footer, read_rows
from slicewise.errors import InputError
from slicewise.imaging.readers import stem

PATIENT_COLUMNS = ("patient", "patient_id", "patient id", "patientid", "subject", "subject_id", "participant_id")
# What spreadsheets, R and pandas write in a cell that has no path.
NO_FILE = frozenset({"", "-", "#n/a", "n/a", "na", "nan", "none", "null"})


def open_manifest(root: Path, request: Request) -> Cohort | None:
    """The cohort of a table, or of the `manifest.csv`, `.tsv` or `.xlsx` in a folder."""
    path = _manifest_in(root) if root.is_dir() else root
    if path is None:
        return None
    label_column = request.label_column or "label"
    table = read_rows(path, expect=["patient", label_column, "image", "image_*", "case", "mask", "mask_scheme"])
    patient_column = next((name for name in PATIENT_COLUMNS if name in table.columns), "patient")
    image_columns = _image_columns(path, table)
    if request.labelled:
        fix = "Add it, or name another with --data.label_column (--label_column outside training)."
        if "," in label_column:
            fix = "Name one column of classes: survival analysis, and several labels at once, are out of scope."
        _require(path, table, "label", label_column, fix, InputError if request.label_column else NoLabels)
        _require(path, table, "patient", patient_column, "Splits need it to keep each patient on one side.")
    rows = {
        line: row
        for line, row in table.rows.items()
        if not _is_remark(row, patient_column, list(image_columns.values()), request, path.parent)
    }
    if not rows:
        raise InputError(f"{path} has a header but no case. Add one row a case.")

    images = [
        {modality: file for modality, name in image_columns.items() if (file := _file(row[name], path.parent))}
        for row in rows.values()
    ]
    patients = [row.get(patient_column, "") for row in rows.values()]
    if request.labelled and (blank := [line for line, patient in zip(rows, patients, strict=True) if not patient]):
        raise InputError(
            f"{path}, line {abridged(blank)}: `{patient_column}` is empty. Fill it in, or remove "
            "the line if it is no case."
        )
    ids = _case_ids(path, rows, patients, images)
    used = {"case", "mask", patient_column, label_column, *image_columns.values()}
    cases = tuple(
        Case(
            id=case_id,
            patient=patient or case_id,
            label=row.get(label_column) or None,
            images=files,
            mask=_file(row.get("mask", ""), path.parent),
            mask_scheme=row.get("mask_scheme") or None,
            columns={name: value for name, value in row.items() if name not in used},
        )
        for case_id, patient, files, row in zip(ids, patients, images, rows.values(), strict=True)
    )
    remarks = [line for line in table.rows if line not in rows]
    return Cohort(
        cases,
        patients_known=all(patients),
        synthetic=any(row.get("synthetic", "").lower() in ("true", "1", "yes") for row in rows.values()),
        notes=(f"Passed over line {abridged(remarks)} of the manifest: it names no scan.",) if remarks else (),
    )


def _manifest_in(folder: Path) -> Path | None:
    names = [f"manifest{suffix}" for suffix in TABLE_SUFFIXES]
    found = sorted(path for path in folder.iterdir() if path.name.lower() in names)
    if len(found) > 1:
        raise InputError(f"{folder} holds {abridged(path.name for path in found)}. Give the path of the one to use.")
    return found[0] if found else None


def _image_columns(path: Path, table: Table) -> dict[str, str]:
    """Each modality's column."""
    columns = {match[1]: name for name in table.columns if (match := re.fullmatch(r"image_ ?(.+)", name))}
    if "image" in table.columns:
        # Beside `image`, a column such as `image_id` or `image_quality` is a remark, unless it holds scans.
        for name in columns.values():
            files = (_file(row[name], path.parent) for row in table.rows.values())
            if any(file and file.exists() for file in files):
                raise InputError(
                    f"{path} has both `image` and `{name}`. Name each modality: image_t1, image_flair, ..."
                )
        return {UNNAMED_MODALITY: "image"}
    if not columns:
        _require(path, table, "image", "image", "Add it, or one column a modality: image_t1, image_flair, ...")
    return columns


def _require(path: Path, table: Table, role: str, column: str, fix: str, fault: type[InputError] = InputError) -> None:
    if column not in table.columns:
        raise fault(f"{path} has no {role} column `{column}`, only {abridged(table.columns, 20)}. {fix}")


def _is_remark(row: dict[str, str], patient: str, images: list[str], request: Request, folder: Path) -> bool:
    """Whether a row is a comment, a total or the columns' units."""
    first, *others = filter(None, row.values())
    paths = [row[name] for name in images if row[name]]
    if not others and first.startswith("# "):
        return True
    if is_footer(row, request.label_column or "label"):
        # A total may count the images, or stand in their column.
        return all((cell.isdigit() or FOOTER.fullmatch(cell)) and not (folder / cell).exists() for cell in paths)
    if request.labelled:
        return not paths and (not row[patient] or (not others and next(iter(row.values())) == first))
    # Whatever has an ID gets a row of predictions, if only to say that it has no image.
    return not paths and not any(map(str.isalnum, row.get(patient, "") + row.get("case", "")))


def _file(cell: str, folder: Path) -> Path | None:
    if cell.lower() in NO_FILE:
        return None
    # Explorer's "Copy as path" adds the quotes.
    path = Path(cell.strip('"').replace("\\", "/"))
    return folder / (path.expanduser() if path.parts[:1] == ("~",) else path)


def _case_ids(
    path: Path, rows: dict[int, dict[str, str]], patients: list[str], images: list[dict[str, Path]]
) -> list[str]:
    """The `case` column, with gaps filled by the plainest names that tell the cases apart."""
    first_line: dict[str, int] = {}
    for line, row in rows.items():
        if row.get("case") and first_line.setdefault(row["case"], line) != line:
            raise InputError(
                f"{path}, lines {first_line[row['case']]} and {line}: both are case '{row['case']}'. "
                "Give each case one row and its own ID."
            )
    options = []
    multimodal = any(len(files) > 1 for files in images)
    for (line, row), patient, files in zip(rows.items(), patients, images, strict=True):
        file = next(iter(files.values()), None)
        name = stem(file) if file else f"line-{line}"
        folder = file.parent.name if file else ""
        plainest = [patient or folder, name] if multimodal else [name, patient or folder]
        own = [*plainest, f"{patient or folder}_{name}", "_".join(filter(None, [patient, folder, name]))]
        options.append([row.get("case") or option or name for option in own])
    return distinct_ids(options)
