import shlex
from pathlib import Path

import pytest
import yaml

from slicewise.cohorts.cohort import Case, Cohort
from slicewise.cohorts.labels import assign_classes, in_model_classes, refuse_measurements, require_known_labels
from slicewise.cohorts.layouts import open_cohort
from slicewise.cohorts.names import label_key
from slicewise.errors import InputError

LABELS = ["normal", "Normal.", "Glioma", "\uff47lioma\u200b ", "meningioma", "unknown", None]
COHORT = Cohort(tuple(Case(str(index), str(index), label, {}) for index, label in enumerate(LABELS)))
CONFIGS = Path(__file__).parents[2] / "configs"
SCREENING = ["screening", "pretrained/screening"]
TYPING = ["typing", "pretrained/typing"]
GRADING = ["grading-cnn", "grading-radiomics", "pretrained/grading"]


def cohort_of(*names):
    return Cohort(tuple(Case(str(index), str(index), label, {}) for index, label in enumerate(names)))


def shipped(recipe):
    data = yaml.safe_load((CONFIGS / f"{recipe}.yaml").read_text())["data"]
    return {name: data[name] for name in ("classes", "positive") if name in data}


def pasted(error):
    flag, value = shlex.split(str(error.value).splitlines()[-1])
    assert flag == "--data.classes"
    return yaml.safe_load(value)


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
        ({"classes": {"glioma": [], "tumour": ["glioma"]}}, "in both glioma and tumour"),
        ({"classes": {"normal": [], "glioma": []}}, r"meningioma \(1\)"),
        ({"classes": ["normal", "glioma"], "exclude": ["normal"]}, "No case belongs to the class 'normal'"),
    ],
)
def test_an_unclear_choice_is_refused(choice, cause):
    with pytest.raises(InputError, match=cause):
        assign_classes(COHORT, **choice)


@pytest.mark.parametrize(
    "spellings",
    [
        ["no tumor", "No_Tumor", "no-tumor", "notumor", "no.tumor", "NO - TUMOR"],
        ["1", "1.0", "1.00", "1,0"],
        ["grade 2", "Grade-2", "grade2"],
        ["WHO IV", "who_iv", "WHOIV"],
    ],
)
def test_spellings_are_one_label(spellings):
    task = assign_classes(cohort_of(*spellings, "other"), positive="other")
    assert len(task.classes) == 2
    assert len(task.cohort.cases) == len(spellings) + 1


def test_labels_that_mean_different_things_stay_apart():
    numbers = ["1", "01", "10", "010", "1e3", "1000", "-1", "1.5", "15", "1-5", "0", "00", "1,000"]
    words = ["IDH", "IDH-", "IDH+", "grade I-II", "grade III", "score 1", "score -1"]
    assert len({label_key(label) for label in numbers + words}) == len(numbers + words)


@pytest.mark.parametrize("recipe", SCREENING)
def test_screening_places_the_common_labels(recipe):
    normal = ["no-tumor", "HC", "controls", "False", "0.0", "No", "Healthy_Control"]
    tumour = ["Tumor", "yes", "TRUE", "1.0", "glioma_tumor", "Pituitary", "GBM"]
    task = assign_classes(cohort_of(*normal, *tumour), **shipped(recipe))
    assert list(labels(task).values()) == ["normal"] * len(normal) + ["tumour"] * len(tumour)


@pytest.mark.parametrize("recipe", TYPING)
def test_screening_knows_every_tumour_that_typing_does(recipe):
    types = {name: labels for name, labels in shipped(recipe)["classes"].items() if name != "exclude"}
    labels = [label for name, others in types.items() for label in (name, *others)]
    task = assign_classes(cohort_of("normal", *labels), **shipped("screening"))
    assert [case.label for case in task.cohort.cases] == ["normal"] + ["tumour"] * len(labels)


@pytest.mark.parametrize("recipe", TYPING)
def test_typing_keeps_the_types_that_occur(recipe):
    cohort = cohort_of("glioma_tumor", "meningioma_tumor", "no_tumor", "pituitary_tumor")
    task = assign_classes(cohort, **shipped(recipe))
    assert task.classes == ("glioma", "meningioma", "pituitary")
    assert set(task.dropped) == {"2"}
    pair = assign_classes(cohort, **shipped(recipe), exclude=["pituitary tumor"], positive="glioma_tumor")
    assert pair.classes == ("meningioma", "glioma")


@pytest.mark.parametrize("siblings", [SCREENING, TYPING, GRADING])
def test_recipes_for_one_task_list_the_same_labels(siblings):
    assert all(shipped(recipe) == shipped(siblings[0]) for recipe in siblings)


@pytest.mark.parametrize(
    ("recipe", "known"),
    [("screening", ["HC", "no", "glioma"]), ("typing", ["GBM", "mets", "pituitary"]), ("grading-cnn", ["LGG", "HGG"])],
)
@pytest.mark.parametrize("odd", ["stroke", "TBD", "pred", "grade 3", "2", "off", "Parkinson's; $(ls), [a]: b", "脑梗"])
def test_any_other_label_stops_a_recipe_with_a_flag_that_works(recipe, known, odd):
    cohort, settings = cohort_of(*known, odd, odd, "n/a"), shipped(recipe)
    with pytest.raises(InputError) as error:
        assign_classes(cohort, **settings)
    assert f"{odd} (2)" in str(error.value)
    require_known_labels(cohort, pasted(error))
    task = assign_classes(cohort, **settings | {"classes": pasted(error)})
    assert labels(task) == labels(assign_classes(cohort_of(*known), **settings))


@pytest.mark.parametrize(
    ("found", "normal", "cause"),
    [
        (["HC", "AD"], ["HC"], "known to mean tumour"),
        (["1", "2"], ["LABEL"], "codes 1, 2 could mean anything: only 0 and 1 alone are plain"),
        (["0", "1", "2"], ["LABEL"], "codes 0, 1, 2 could mean anything: only 0 and 1 alone are plain"),
    ],
)
def test_no_flag_is_offered_that_would_fail_or_guess(found, normal, cause):
    with pytest.raises(InputError, match=cause) as error:
        assign_classes(cohort_of(*found), **shipped("screening"))
    assert pasted(error) == {"normal": normal, "tumour": ["LABEL"]}


def test_a_model_does_not_half_place_other_codes():
    with pytest.raises(InputError) as error:
        in_model_classes(cohort_of("1", "2"), ["normal", "tumour"], {"0": "normal", "1": "tumour"})
    assert pasted(error) == {"normal": ["LABEL"], "tumour": ["LABEL"]}


@pytest.mark.parametrize(
    ("tumour", "cause"), [([], "gives the class 'tumour' none of the cohort's labels"), (["helthy"], "names 'helthy'")]
)
def test_where_no_label_is_near_all_are_listed(tumour, cause):
    with pytest.raises(InputError, match=f"{cause}.*labels are: AD, HC"):
        require_known_labels(cohort_of("HC", "AD"), {"normal": ["HC"], "tumour": tumour})


def test_the_flag_stays_short_for_a_column_of_free_text():
    cohort = cohort_of("normal", "tumour", *(f"see letter {number}" for number in range(500)))
    with pytest.raises(InputError) as error:
        assign_classes(cohort, **shipped("screening"))
    assert len(str(error.value)) < 1000
    assert len(assign_classes(cohort, pasted(error), positive="tumour").cohort.cases) == 2


@pytest.mark.parametrize(
    ("folder", "recipe", "counts"),
    [
        ("hemispheres", "screening", {"normal": {"normal": 49}, "tumour": {"tumour": 83}}),
        ("brats-flair", "grading-cnn", {"LGG": {"LGG": 11}, "GBM": {"HGG": 17}}),
        (
            "figshare",
            "typing",
            {"glioma": {"glioma": 1426}, "meningioma": {"meningioma": 708}, "pituitary": {"pituitary": 930}},
        ),
    ],
)
def test_the_recipes_know_the_labels_of_real_cohorts(folder, recipe, counts, real_data):
    assert assign_classes(open_cohort(real_data / folder), **shipped(recipe)).label_counts() == counts


def test_the_description_holds_every_label():
    names = [f"type {letter}" for letter in "abcdefghjklmnopqrstuwxyz"]
    task = assign_classes(cohort_of("ok", "ok", *names, "?"), {"ok": [], "ill": ["*"]}, ["type z"], "ill")
    assert all(f"{name}: 1" in task.describe() for name in names)
    assert task.label_counts()["exclude"] == {"type z": 1, "?": 1}
    assert task.with_cases(task.cohort.cases, {"0": "unreadable"}).label_counts()["ok"] == {"ok": 1}


def test_codes_can_be_given_new_numbers():
    task = assign_classes(cohort_of("1", "2"), {"0": ["1"], "1": ["2"]}, positive="1")
    assert list(labels(task).values()) == ["0", "1"]
    assert labels(in_model_classes(cohort_of("2", "1.0"), task.classes, task.label_map)) == {"0": "1", "1": "0"}


@pytest.mark.parametrize(
    "typed",
    [
        {"exclude": ["helthy"]},
        {"classes": ["glioma", "helthy"]},
        {"classes": {"normal": ["helthy"], "tumour": ["*"]}},
        {"classes": {"helthy": [], "glioma": []}},
        {"classes": {"tumour": ["*"], "exclude": ["helthy"]}},
    ],
)
def test_a_typed_label_that_no_case_has_gets_the_nearest(typed):
    with pytest.raises(InputError, match=r"'helthy'.*nearest is 'Healthy'"):
        require_known_labels(cohort_of("glioma", "Healthy", "stroke"), **typed)


@pytest.mark.parametrize(
    "values",
    [
        [str(20 + number % 60) for number in range(600)],
        ["34", "51", "47", "62", "58", "71", "51", "n/a"],
        [f"{number / 7:.2f}".replace(".", ",") for number in range(30)],
        [f"{number:03}Y" for number in range(30, 60)] + ["not asked"],
    ],
)
@pytest.mark.parametrize("settings", [{}, shipped("screening"), {"classes": {"young": ["34"], "old": ["*"]}}])
def test_measurements_are_no_labels(values, settings):
    with pytest.raises(InputError, match="look like measurements"):
        assign_classes(cohort_of(*values, "88", "89"), **settings)


def test_numbered_classes_are_no_measurements():
    refuse_measurements(["1", "2", "3", "4", None])
    refuse_measurements([str(number % 10) for number in range(100)])
    codes = [str(number) for number in range(17)]
    assert len(assign_classes(cohort_of(*codes), codes).classes) == 17


def test_a_model_places_labels_as_its_training_did():
    trained = assign_classes(cohort_of("glioma", "meningioma", "pituitary"), **shipped("typing"))
    task = in_model_classes(cohort_of("GBM", "No_Tumor", "metastasis"), trained.classes, trained.label_map)
    assert labels(task) == {"0": "glioma"}


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        ({"tumour": ["*"]}, ["normal", "tumour", "tumour"]),
        ({"normal": ["stroke"]}, ["normal", "tumour", "normal"]),
        (["glioma"], ["tumour"]),
    ],
)
def test_a_label_map_that_an_earlier_release_stored_still_matches(classes, expected):
    stored = {"normal": "normal", "no_tumor": "normal", "tumour": "tumour", "glioma": "tumour"}
    cohort = cohort_of("no-tumor", "Glioma", "stroke")
    assert list(labels(in_model_classes(cohort, ("normal", "tumour"), stored, classes)).values()) == expected
    with pytest.raises(InputError, match="the model's classes are normal, tumour"):
        in_model_classes(cohort, ("normal", "tumour"), stored, {"lesion": ["stroke"]})


@pytest.mark.parametrize(
    ("negative", "positive"),
    [
        ("LGG", "GBM"),
        ("low-grade", "high-grade"),
        ("IDH_wildtype", "IDH_mutant"),
        ("IDHwt", "IDHmut"),
        ("unmethylated", "methylated"),
        ("non-codeleted", "codeleted"),
        ("MGMT-", "MGMT+"),
        ("normal", "glioma"),
        ("notumor", "glioma"),
        ("grade2", "grade3"),
        ("0", "1"),
        ("diffuse", "nodular"),
    ],
)
def test_with_no_positive_class_named_the_usual_one_is_taken_and_said(negative, positive, capsys):
    assert assign_classes(cohort_of(negative, positive), positive="*").classes == (negative, positive)
    assert f"--data.positive {negative}" in capsys.readouterr().out
