import pytest

from slicewise.cohorts.cohort import Case, Cohort
from slicewise.cohorts.labels import assign_classes
from slicewise.cohorts.review import review_summary, reviewed
from slicewise.errors import InputError

HEADER = "case,label,mark,corrected_label,note\n"
LABELS = {"007": "healthy", "b": "glioma", "c": "meningioma", "d": "healthy", "e": "glioma", "f": "stroke"}
SCREENING = {"normal": ["healthy"], "tumour": ["glioma", "meningioma"], "exclude": ["stroke"]}


@pytest.fixture
def apply(tmp_path):
    def apply(text, classes=SCREENING, **labels):
        cohort = Cohort(tuple(Case(name, name, label, {}) for name, label in (LABELS | labels).items()))
        (tmp_path / "review.csv").write_text(text, encoding="utf-8")
        return reviewed(assign_classes(cohort, classes, positive=classes and "tumour"), tmp_path / "review.csv")

    return apply


def labels_of(task):
    return {case.id: case.label for case in task.cohort.cases}


def test_marks_correct_keep_and_leave_out(apply):
    task = apply(HEADER + "007,normal,wrong,tumour,\nb,tumour,right,,\nc,tumour,unusable,,motion\nd,normal,,,later\n")
    assert labels_of(task) == {"007": "tumour", "b": "tumour", "d": "normal", "e": "tumour"}
    assert task.dropped["c"] == "the review marked it unusable: motion"
    assert task.label_counts()["normal"] == {"healthy": 1}
    assert "of 3 marked cases, 1 kept the label, 1 got another and 1 had to be left out" in review_summary(task)


def test_wrong_means_the_other_class_only_where_there_are_two(apply):
    assert labels_of(apply("case,mark\nb,wrong\n"))["b"] == "normal"
    task = apply("case,mark,corrected_label\nb,wrong,\ne,wrong,Meningioma\n", classes=None)
    assert "b" not in labels_of(task)
    assert "gave no other" in task.dropped["b"]
    assert labels_of(task)["e"] == "meningioma"
    assert "b" in apply(HEADER + "b,tumour,wrong,exclude,\n").dropped


def test_a_label_that_was_also_corrected_in_the_cohort_is_not_flipped_back(apply):
    assert labels_of(apply(HEADER + "b,tumour,wrong,,\n", b="healthy"))["b"] == "normal"


def test_a_file_that_a_spreadsheet_saved_again_gives_the_same_labels(apply):
    task = apply("\ufeffCase;Label;Mark;Corrected label;Note\n7;Normal;Wrong ;Tumour;'=odd\n7;normal;wrong;;\n;;;;\n")
    assert labels_of(task)["007"] == "tumour"
    assert task.marks["007"]["note"] == "=odd"


def test_a_mark_of_a_case_that_the_recipe_leaves_out_is_named(apply, capsys):
    assert "f" not in labels_of(apply(HEADER + "b,tumour,right,,\nf,stroke,wrong,glioma,\n"))
    assert "The review of f is not used" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("case,label\nb,tumour\n", "no `mark` column"),
        (HEADER + "z,tumour,right,,\n", "line 2: the cohort has no case 'z'"),
        (HEADER + "b,tumour,maybe,,\n", "the mark is 'maybe'"),
        (HEADER + "b,tumour,right,normal,\n", "its mark is not `wrong`"),
        (HEADER + "b,tumour,wrong,abscess,\n", "'abscess' is none of this run's classes"),
        (HEADER + "b,tumour,wrong,tumour,\n", "corrected_label is the same"),
        (HEADER + "b,normal,right,,\n", "reviewed as normal, but the cohort now has it as tumour"),
        (HEADER + "b,tumour,right,,\nb,tumour,wrong,,\n", "line 3: b is marked twice"),
        (HEADER, "marks none"),
    ],
)
def test_what_is_unclear_is_refused(apply, text, message):
    with pytest.raises(InputError, match=message):
        apply(text)


def test_an_id_that_lost_its_zeros_is_not_guessed_among_several(apply):
    with pytest.raises(InputError, match="It could be 007, 07"):
        apply("case,mark\n7,right\n", **{"07": "healthy"})
