"""The lines that end a run on the console."""

from collections.abc import Mapping
from typing import Any

from slicewise.cohorts.names import counted
from slicewise.evaluation.overlap import outline_table
from slicewise.evaluation.table import Row, Table
from slicewise.evaluation.wording import NAMES, SYNTHETIC, Cell, leading, number, with_interval, with_spread


def summary_lines(metrics: Mapping[str, Any]) -> list[str]:
    """The result with its intervals beside the baseline, then the notices and whether it is synthetic."""
    lines = ["No case was tested."]
    if metrics["by_case"]:
        table = result_table(metrics, leading(metrics["positive"]))
        lines = [table.caption, *table.lines(), *filter(None, [threshold(metrics), unfamiliar_scans(metrics)])]
    if metrics.get("added_value"):
        table = added_value_table(metrics)
        lines += [table.caption, *table.lines(), gain(metrics)]
    if metrics["outlines"]:
        table = outline_table(metrics["outlines"])
        lines += [table.caption, *table.lines()]
    return [*lines, *(f"Note: {notice}" for notice in metrics["notices"]), *([SYNTHETIC] * metrics["synthetic"])]


def threshold(metrics: Mapping[str, Any]) -> str:
    """From which probability a case was called positive, or "" where the most probable class was taken."""
    if metrics.get("threshold") is None:
        return ""
    text, value = f"A case is called '{metrics['positive']}' from a probability of", f"{metrics['threshold']:.3f}"
    if len(metrics["by_fold"]) < 2:
        return f"{text} {value}."
    own = [each for each in metrics.get("thresholds", {}).values() if each is not None]
    span = f" ({min(own):.3f} to {max(own):.3f})" if own else ""
    whose = "The folds had their own" if "adaptation" in metrics else "That is the mean of the folds' own"
    return f"{text} {value}. {whose} thresholds{span}, which these figures use."


def added_value_table(metrics: Mapping[str, Any]) -> Table:
    """The three models of a run with covariates, and what the images add."""
    found, names = metrics["added_value"], leading(metrics["positive"])
    models = {"covariates": f"Covariates ({', '.join(metrics['covariates'])})", "images": "Images", "both": "Both"}
    rows: list[Row] = [
        [model, *(with_interval(name, found[key][name], difference=key == "gain") for name in names)]
        for key, model in (models | {"gain": "Gain: both less covariates"}).items()
    ]
    caption = "What the images add, with 95% intervals. The gain's are paired, and all but AUC's in percentage points."
    return Table(caption, ["Model", *(NAMES[name] for name in names)], rows)


def gain(metrics: Mapping[str, Any]) -> str:
    """Which model the main figures are of, and in words what the images add. "" with no covariates."""
    if not (added := metrics.get("added_value")):
        return ""
    text, area = f"The main figures are of the images with {', '.join(metrics['covariates'])}.", added["gain"]["auc"]
    if area["value"] is None:
        return text
    if area["low"] > 0 and added["both"]["auc"]["low"] > 0.5:
        return f"{text} The images add to the covariates: the interval of the AUC's gain lies above 0."
    why = "the AUC of both may be at chance" if area["low"] > 0 else "the interval of the AUC's gain is not above 0"
    return f"{text} These cases do not show that the images add anything: {why}."


def unfamiliar_scans(metrics: Mapping[str, Any]) -> str:
    """How many of the scored cases are unlike the training scans, or "" where that was not looked into."""
    if not (found := metrics["unfamiliar"]):
        return ""
    text = f"Unlike the training scans: {found['cases']} of {counted(metrics['by_case']['cases'], 'case')}."
    return f"{text} They are scored all the same." if found["cases"] else text


def scope(metrics: Mapping[str, Any]) -> str:
    """What was scored, as a sentence or two."""
    pooled, folds, positive = metrics["by_case"], len(metrics["by_fold"]), metrics["positive"]
    text = f"Scored {counted(pooled['cases'], 'case')}"
    if metrics["patients_known"]:
        text += f" of {counted(pooled['patients'], 'patient')}"
    if folds > 1:
        text += f", pooled over {folds} {'repeated splits' if pooled['predictions'] > pooled['cases'] else 'folds'}"
    return f"{text}. The positive class is '{positive}'." if positive else f"{text}."


def result_table(metrics: Mapping[str, Any], names: tuple[str, ...]) -> Table:
    """Those metrics by case, by patient where that differs, over the folds and for the majority baseline."""
    by_case, by_patient, folds = metrics["by_case"], metrics["by_patient"], metrics["over_folds"]
    columns: dict[str, list[Cell]] = {"By case (95% interval)": [with_interval(name, by_case[name]) for name in names]}
    if by_patient and by_case["cases"] != by_case["patients"]:
        heading = f"By patient ({by_patient['patients']} with one label)" if by_patient["left_out"] else "By patient"
        columns[heading] = [with_interval(name, by_patient[name]) for name in names]
    if folds:
        columns["Mean ± SD"] = [with_spread(name, folds[name]) for name in names]
    baseline = by_case["baseline"]
    columns[f"Always '{baseline['class']}'"] = [Cell(number(name, baseline[name])) for name in names]
    rows = [[NAMES[name], *cells] for name, *cells in zip(names, *columns.values(), strict=True)]
    return Table(scope(metrics), ["Metric", *columns], rows)
