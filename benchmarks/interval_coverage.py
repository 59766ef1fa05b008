"""How often the 95% intervals hold the true value, on simulated cohorts whose true values are known.

python -m benchmarks.interval_coverage [--cohorts 1000]
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from jsonargparse import auto_cli
from scipy.special import expit, ndtri

from slicewise.evaluation.answers import Answers
from slicewise.evaluation.intervals import Estimate, estimates, paired_differences
from slicewise.evaluation.metrics import headline
from slicewise.evaluation.scoring import point_values, weighted_scores

CLASSES = ("normal", "tumour")
METRICS = ("auc", "accuracy", "balanced_accuracy", "sensitivity", "specificity", "ppv", "brier")
# The share of a score's variance that all of a patient's cases, repeats and models have in common.
SHARED = 0.7


@dataclass(frozen=True)
class Setting:
    """Normal scores, shifted for tumours.

    Args:
        patients: How many are tested.
        auc: The true AUC, before any tumour is hidden.
        prevalence: The share of patients with a tumour.
        cases: The mean number of cases a patient, geometrically distributed.
        repeats: The mean number of times that a patient is tested.
        hidden: The share of tumours that score just as normal scans do.
        rival: The true AUC of a second model. The intervals are then those of the paired differences.
    """

    patients: int
    auc: float
    prevalence: float = 0.6
    cases: float = 1
    repeats: float = 1
    hidden: float = 0
    rival: float | None = None


SETTINGS = {
    "20 patients, AUC 0.75": Setting(20, 0.75),
    "20 patients, AUC 0.95": Setting(20, 0.95),
    "20 patients, AUC 0.99": Setting(20, 0.99),
    "20 patients, 30% of tumours invisible": Setting(20, 0.999, hidden=0.3),
    "60 patients, 10% with a tumour": Setting(60, 0.9, prevalence=0.1),
    "200 patients, AUC 0.9": Setting(200, 0.9),
    "30 patients of about 10 cases": Setting(30, 0.9, cases=10),
    "80 patients tested about 5 times": Setting(80, 0.9, repeats=5),
    "Paired, 20 patients, 0.99 against 0.95": Setting(20, 0.99, rival=0.95),
    "Paired, 200 patients, 0.9 against 0.85": Setting(200, 0.9, rival=0.85),
}


def simulate(setting: Setting, rng: np.random.Generator, patients: int) -> list[Answers]:
    """One cohort's answers from the model, and from its rival if it has one."""
    # Class sizes vary as they would between samples of one population, but neither class is absent.
    ill = np.arange(patients) < np.clip(rng.binomial(patients, setting.prevalence), 1, patients - 1)
    visible, own = ill & (rng.random(patients) >= setting.hidden), rng.normal(size=patients)
    owner = np.repeat(np.arange(patients), rng.geometric(1 / setting.cases, patients))
    case = np.repeat(np.arange(len(owner)), 1 + rng.poisson(setting.repeats - 1, patients)[owner])
    patient, answers = owner[case], []
    for auc in filter(None, (setting.auc, setting.rival)):
        shift = np.sqrt(2) * ndtri(auc)
        noise = np.sqrt(SHARED) * own[patient] + np.sqrt(1 - SHARED) * rng.normal(size=len(case))
        tumour = expit(shift * (shift * (visible[patient] - 0.5) + noise))
        truth, predicted = ill[patient].astype(int), (tumour >= 0.5).astype(int)
        answers.append(Answers(CLASSES, case, patient, case * 0, truth, predicted, np.stack([1 - tumour, tumour], 1)))
    return answers


@cache
def true_values(setting: Setting) -> dict[str, float]:
    """The figures of a cohort so large that they hardly vary."""
    population = simulate(setting, np.random.default_rng(0), 100_000)
    ours, *rival = (headline(point_values(answers), "tumour") for answers in population)
    return {metric: ours[metric] - (rival[0][metric] if rival else 0) for metric in METRICS}


def plain_auc(answers: list[Answers], rng: np.random.Generator) -> Estimate:
    """The usual percentile bootstrap over patients, for comparison."""
    patients = answers[0].patients
    counts = rng.multinomial(patients, np.full(patients, 1 / patients), 500).T.astype(np.float64)
    ours, *rival = (weighted_scores(each, counts, lambda share, _: share)["auc", None] for each in answers)
    low, high = np.nanquantile(ours - (rival[0] if rival else 0), [0.025, 0.975])
    return Estimate(value=None, low=low, high=high)


def coverage(setting: Setting, cohorts: int) -> dict[str, float]:
    """The share of cohorts whose interval holds the truth, by metric, and the AUC intervals' mean widths."""
    rng, truth = np.random.default_rng(1), true_values(setting)
    outcomes: dict[str, list[float]] = {name: [] for name in (*METRICS, "plain", "width", "plain_width")}
    for seed in range(cohorts):
        answers = simulate(setting, rng, setting.patients)
        found = paired_differences(answers[0], answers[1], seed) if setting.rival else estimates(answers[0], seed)
        intervals = headline(found, "tumour") | {"plain": plain_auc(answers, rng)}
        for name in (*METRICS, "plain"):
            low, high = intervals[name]["low"], intervals[name]["high"]
            if low is not None and high is not None:
                outcomes[name].append(low <= truth.get(name, truth["auc"]) <= high)
                if name in ("auc", "plain"):
                    outcomes["width" if name == "auc" else "plain_width"].append(high - low)
    return {name: float(np.mean(values)) for name, values in outcomes.items()}


def main(cohorts: int = 1000) -> None:
    """Print a Markdown table of coverage in percent.

    Args:
        cohorts: How many to simulate for each row.
    """
    header = ["Setting", *METRICS, "plain bootstrap's auc", "auc width (plain)"]
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for name, setting in SETTINGS.items():
        found = coverage(setting, cohorts)
        cells = [f"{100 * found[metric]:.1f}" for metric in (*METRICS, "plain")]
        print(f"| {name} | {' | '.join(cells)} | {found['width']:.3f} ({found['plain_width']:.3f}) |", flush=True)


if __name__ == "__main__":
    auto_cli(main)
