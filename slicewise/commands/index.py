"""`slicewise index`."""

from collections import Counter
from pathlib import Path

from slicewise.atomic import replacing
from slicewise.cohorts.hospital import editions, outputs
from slicewise.cohorts.hospital.joining import join
from slicewise.cohorts.hospital.listing import list_series
from slicewise.cohorts.hospital.rules import DEFAULT_RULES, load_rules
from slicewise.cohorts.hospital.series import Examination
from slicewise.cohorts.hospital.sheet import Row, read_sheet
from slicewise.cohorts.hospital.studies import Problem, assemble_studies
from slicewise.cohorts.names import abridged, counted
from slicewise.cohorts.tables import TABLE_SUFFIXES
from slicewise.console import say
from slicewise.errors import InputError
from slicewise.outputs import output_file

RULES_NAME = "index-rules.yaml"
PROBLEMS_SHOWN = 5


def index(
    folder: Path,
    *,
    out: Path,
    labels: Path | None = None,
    label_column: str | None = None,
    columns: list[str] | str | None = None,
    patient_column: str | None = None,
    accession_column: str | None = None,
    date_column: str | None = None,
    date_format: str | None = None,
    within_days: int = 0,
    all_studies: bool = False,
    rules: Path | None = None,
) -> None:
    """List a DICOM export's series, give them modalities and labels, and write a manifest to review.

    Args:
        folder: The export, in any arrangement of subfolders.
        out: The manifest (CSV, TSV or xlsx). Tables of all series and of all problems go beside it.
        labels: A sheet of diagnoses (CSV, TSV or xlsx). With it, the manifest holds only studies that have a label.
        label_column: The sheet's column of labels, if not `label` or `diagnosis`.
        columns: Other columns of the sheet to copy to the manifest, as in '[age, sex]'.
        patient_column: Join on this column of patient IDs.
        accession_column: Join on this column of accession numbers.
        date_column: Join on this column of study dates too.
        date_format: How the sheet writes dates, such as %d/%m/%Y.
        within_days: How far a row's date may lie from the study's.
        all_studies: Let a row that fits several studies of one patient label them all.
        rules: Which series is which modality. By default index-rules.yaml beside the manifest, written on first use.
    """
    out = output_file("out", out, outputs.KINDS[0], TABLE_SUFFIXES)
    if within_days < 0:
        raise InputError(f"--within_days {within_days} is negative. Give 0 or more days.")
    named = {"patient": patient_column, "accession": accession_column, "date": date_column, "label": label_column}
    if not labels and (columns or any(named.values())):
        raise InputError("Columns are named, but no sheet. Give it with --labels.")
    series_table, problem_table = (out.with_stem(f"{out.stem}-{name}") for name in ("series", "problems"))
    outputs.refuse_if_edited([out, series_table, problem_table])
    rules_file = rules or out.with_name(RULES_NAME)
    defaults = not rules and editions.is_replaceable(rules_file)
    chosen_rules = load_rules(DEFAULT_RULES if defaults else rules_file)
    carried = columns.split(",") if isinstance(columns, str) else columns or ()
    sheet = read_sheet(labels, named, date_format, carried) if labels else None
    if (within_days or date_format) and not (sheet and "date" in sheet.columns):
        raise InputError("--within_days and --date_format need a column of dates. Name it with --date_column.")

    listing = list_series(folder.expanduser().resolve())
    studies = assemble_studies(listing.series, chosen_rules)
    say(f"Studies: {len(studies)}. Series: {len(listing.series)}. Files that are no image: {listing.other_files}.")
    problems = [Problem("unusable", message) for message in listing.unreadable]
    problems += [problem for study in studies for problem in study.problems]
    kept = [study for study in studies if study.images]
    labelled: dict[Examination, Row] = {}
    if sheet:
        say("Columns: " + ", ".join(f"{role} is `{name}`" for role, name in sheet.columns.items()) + ".")
        if sheet.unused:
            say(f"Not copied to the manifest, unless --columns names them: {abridged(sheet.unused, 20)}.")
        if sheet.footer:
            say(f"Totals or notes below the table, and no diagnoses: line {abridged(sheet.footer)}.")
        examinations = [study.examination for study in studies]
        labelled, unsettled = join(sheet, examinations, within_days=within_days, all_studies=all_studies)
        problems += unsettled
        detail = "The headers have no patient ID, which splits need, so the study is left out. Export it with one."
        problems += [Problem("unusable", detail, each) for each in labelled if not each.patient]
        kept = [study for study in kept if study.examination in labelled and study.examination.patient]

    base = out.parent.resolve()
    manifest = outputs.manifest_rows(kept, labelled, chosen_rules.modalities, base)
    listed = outputs.problem_rows(problems, sheet)
    outputs.write_tables({out: manifest, series_table: outputs.series_rows(studies, base), problem_table: listed})
    if defaults:
        if rules_file.exists():
            say(f"{rules_file} held an earlier release's rules, unedited, and now holds today's.")
        with replacing(rules_file) as scratch:
            scratch.write_bytes(DEFAULT_RULES.read_bytes())
    elif editions.is_outdated(rules_file):
        say(
            f"{rules_file} is based on an earlier release's rules, which name more series wrongly. "
            f"Make your changes in a copy of {DEFAULT_RULES} instead."
        )

    say(f"{series_table}: what became of each series, by the rules in {rules_file}.")
    if listed:
        _summarise(listed, problem_table)
    if not kept:
        raise InputError(f"No study has {'a label and ' if sheet else ''}a usable series. See {problem_table}.")
    found = Counter(modality for study in kept for modality in study.images)
    shares = ", ".join(f"{found[name]} with {name}" for name in chosen_rules.modalities)
    say(f"{out}: {counted(len(kept), 'case')}, {shares}.")
    say(f"Review it, then run: slicewise check {out}" if sheet else "To train on it, add labels with --labels.")


def _summarise(problems: outputs.Rows, table: Path) -> None:
    kinds = Counter(row["problem"] for row in problems)
    say(f"{table}: {', '.join(f'{count} {kind}' for kind, count in kinds.items())}.")
    for kind in kinds:
        for row in [row for row in problems if row["problem"] == kind][:PROBLEMS_SHOWN]:
            where = [row["sheet_line"] and f"line {row['sheet_line']}", row["patient"], row["study_date"]]
            say(f"  {', '.join(filter(None, [kind, *where]))}: {row['detail']}")
