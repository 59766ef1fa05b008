import pytest

from slicewise.cohorts.cohort import Case, Cohort
from slicewise.cohorts.labels import assign_classes
from slicewise.errors import InputError

LABELS = ["normal", "Normal.", "Glioma", "\uff47lioma\u200b ", "meningioma", "unknown", None]
COHORT = Cohort(tuple(Case(str(index), str(index), label, {}) for index, label in enumerate(LABELS)))


def labels(task):
    return {case.id: case.label for case in task.cohort.cases}


def test_each_label_is_a_class_however_it_is_spelt():
    task = assign_classes(COHORT)
    assert task.classes == ("Glioma", "meningioma", "normal")
    assert list(labels(task).values()) == ["normal", "normal", "Glioma", "Glioma", "meningioma"]


def test_the_star_merges_other_labels_but_not_unknown_ones():
    task = assign_classes(COHORT, {"tumour": ["*"], "normal": ["healthy"]}, positive="Tumour")
    assert (task.classes, task.positive) == (("normal", "tumour"), "tumour")
    assert labels(task) == {"0": "normal", "1": "normal", "2": "tumour", "3": "tumour", "4": "tumour"}
    assert task.dropped == {"5": "it has no label", "6": "it has no label"}


@pytest.mark.parametrize("choice", [{"classes": ["Glioma", "meningioma"]}, {"exclude": ["NORMAL"]}])
def test_selecting_leaves_the_rest_out_with_a_reason(choice):
    task = assign_classes(COHORT, positive="glioma", **choice)
    assert task.classes == ("meningioma", "Glioma")
    assert set(labels(task)) == {"2", "3", "4"}
    assert "'normal'" in task.dropped["0"]


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        ({"classes": ["normal", "glioma"]}, "needs a positive class"),
        ({"classes": ["normal", "glioma"], "positive": "yes"}, "'yes' is not one"),
        ({"positive": "glioma"}, "there are 3 classes"),
        ({"classes": ["normal", "gliomas"]}, "No case belongs to the class 'gliomas'"),
        ({"classes": ["normal"]}, "two classes or more"),
        ({"classes": {"a": ["glioma"], "b": ["Glioma"]}}, "in both a and b"),
        ({"classes": ["normal", "Normal"]}, "twice"),
    ],
)
def test_an_unclear_choice_is_refused(choice, cause):
    with pytest.raises(InputError, match=cause):
        assign_classes(COHORT, **choice)
