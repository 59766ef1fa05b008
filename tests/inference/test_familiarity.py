import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import mahalanobis
from scipy.stats import zscore
from sklearn.decomposition import PCA

from slicewise.cohorts.demo import demo_cohort
from slicewise.cohorts.tables import read_rows
from slicewise.imaging.preprocessing import Preprocessing, to_slices
from slicewise.imaging.readers import read_scan
from slicewise.imaging.slicing import Slices
from slicewise.inference.appearance import MEASURES
from slicewise.inference.calibration import fit_calibration, margin
from slicewise.inference.familiarity import Familiarity, describe
from slicewise.inference.usual_range import FeatureRange, UsualRange

SKULL, ENHANCEMENT = MEASURES.index("skull"), MEASURES.index("enhancement")


def measured(*channels):
    return describe(Slices(np.stack(channels, 1).astype(np.float16), np.eye(4)))


def ellipse(size=128, skull=False):
    rows, columns = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    radius = np.hypot(rows, columns / 0.8)
    return np.select([radius < 0.8, radius < 0.9, radius < 1], [0.35, 0 if skull else 0.35, 0.35])[None]


def drawn(seed, cases, modalities=1):
    return np.random.default_rng(seed).normal(size=(cases, modalities, len(MEASURES)))


def fitted(descriptions):
    return Familiarity.fit(descriptions, [str(number) for number in range(len(descriptions))])


def flagged(familiarity, descriptions):
    return np.mean([bool(familiarity.warning(values, "abc"[: len(values)])) for values in descriptions])


def cohort(manifest, column="image", size=(64, 64), slices=20, step=1):
    settings = Preprocessing(("image",), size, slices)
    rows = list(read_rows(manifest).rows.values())[::step]
    return rows, [to_slices({"image": read_scan(manifest.parent / row[column])}, settings) for row in rows]


@pytest.fixture(scope="module")
def phantoms():
    rows, slices = cohort(demo_cohort("tumours", 30))
    normal = np.array([row["label"] == "normal" for row in rows])
    descriptions = np.array([describe(case) for case in slices])
    return fitted(descriptions[normal]), descriptions[~normal], slices[0].pixels[:, 0]


@pytest.mark.parametrize("size", [64, 224])
def test_an_ellipse_has_its_known_measures_at_any_size(size):
    bare, boned = (dict(zip(MEASURES, row, strict=True)) for row in measured(ellipse(size), ellipse(size, skull=True)))
    assert bare["fill"] == pytest.approx(np.pi / 4, abs=0.03)
    assert bare["tissue_level"] == pytest.approx(np.log(0.35), abs=0.01)
    assert bare["skull"] == 0
    assert boned["skull"] == pytest.approx(1 / 1.3)


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 8, 300), (2, 3, 2), (20, 64, 32)])
@pytest.mark.parametrize("density", [0, 0.01, 0.5, 1])
def test_any_pixels_give_finite_measures_and_an_absent_modality_nan(shape, density):
    pixels = np.random.default_rng(0).random(shape) < density
    pixels[0, 0, 0] = True
    with np.errstate(all="raise"):
        present, absent = measured(pixels, np.zeros(shape))
    assert np.isfinite(present).all()
    assert np.isnan(absent).all()


def test_tumours_are_familiar_even_when_training_had_none(phantoms):
    familiarity, tumours, _ = phantoms
    assert flagged(familiarity, tumours) == 0


@pytest.mark.parametrize(
    ("variant", "column", "reason"),
    [
        ("grades", "image_t1ce", "no skull"),
        ("multimodal", "image_t2", "another sequence"),
        ("multimodal", "image_flair", "another sequence"),
    ],
)
def test_other_scans_are_flagged_with_the_reason(phantoms, variant, column, reason):
    for slices in cohort(demo_cohort(variant, 2), column)[1]:
        assert reason in phantoms[0].warning(describe(slices), ["image"])


def test_what_is_no_head_is_flagged(phantoms):
    familiarity, _, pixels = phantoms
    assert "not a head" in familiarity.warning(measured(np.random.default_rng(0).random(pixels.shape)), ["image"])
    assert "fewer slices" in familiarity.warning(measured(pixels[10:11]), ["image"])
    assert familiarity.warning(measured(0 * pixels), ["image"]) == "The scan is blank."


@pytest.mark.parametrize(("cases", "modalities", "fits"), [(10, 1, 20), (100, 3, 4), (10_000, 1, 1)])
def test_few_new_cases_are_flagged_at_any_cohort_size(cases, modalities, fits):
    shares = [
        flagged(fitted(drawn(seed, cases, modalities)), drawn(100 + seed, 600 // fits, modalities))
        for seed in range(fits)
    ]
    assert np.mean(shares) < 0.025


def test_a_patients_repeated_scans_do_not_tighten_the_limit():
    repeated, patients, new = drawn(0, 12).repeat(30, 0), np.arange(12).repeat(30).astype(str), drawn(1, 300)
    assert flagged(Familiarity.fit(repeated, patients), new) < 0.025
    assert flagged(fitted(repeated), new) > 0.1


@pytest.mark.parametrize(("odd", "expected"), [(3, 1), (20, 0)])
def test_strays_stay_unfamiliar_but_a_sizeable_minority_does_not(odd, expected):
    training, new = drawn(0, 60), drawn(1, 50)
    training[:odd, 0, SKULL] += 15
    new[:, 0, SKULL] += 15
    assert flagged(fitted(training), new) == pytest.approx(expected, abs=0.04)


def test_the_odd_modality_is_named_and_absent_or_rare_ones_are_not():
    training = drawn(0, 40, 4)
    training[::2, 1] = training[3:, 2] = training[:, 3] = np.nan
    case = np.zeros((4, len(MEASURES)))
    case[0], case[1:, SKULL] = np.nan, 50
    warning = fitted(training).warning(case, ["t1", "t2", "flair", "adc"])
    assert warning == "Unlike the training scans: in t2, it seems to have a skull."


def test_distance_is_scipys_mahalanobis():
    values = drawn(0, 50)[:, 0, :4].cumsum(1)
    usual = UsualRange.fit(values, np.arange(50), np.zeros(4), 0.01)
    expected = [mahalanobis(row, values.mean(0), np.linalg.inv(usual.covariance)) for row in values]
    assert usual.distance(values) == pytest.approx(expected)


def test_the_state_is_plain_and_gives_the_same_warnings():
    def leaves(value):
        if type(value) in (dict, list):
            return [leaf for item in (value.values() if type(value) is dict else value) for leaf in leaves(item)]
        return [value]

    familiarity, new = fitted(drawn(0, 30, 2)), 1.7 * drawn(1, 40, 2)
    state = familiarity.state()
    assert {type(leaf) for leaf in leaves(state)} == {float, str, type(None)}
    assert len(leaves(state)) == len(leaves(fitted(drawn(0, 300, 2)).state()))
    loaded = Familiarity.from_state(json.loads(json.dumps(state, allow_nan=False)))
    assert 0 < flagged(loaded, new) < 1
    assert [loaded.warning(case, "ab") for case in new] == [familiarity.warning(case, "ab") for case in new]


def test_an_older_state_keeps_the_measures_that_are_still_taken():
    outline = {"measures": ["raggedness", "fill"], "centre": [9.0, 0.7], "covariance": [[4, 0], [0, 0.01]], "limit": 4}
    features = {"centre": [0.0, 0.0], "covariance": [1.0, 4.0], "limit": 5.0}
    old = Familiarity.from_state({"modalities": [{"outline": outline, "texture": outline}], "features": [features]})
    assert old.features[0].distance(np.array([3.0, 8.0])) == pytest.approx(5)
    assert not old.warning(np.full((1, len(MEASURES)), 1.0), "a")
    # Adapting gives it sure answers, but no check of enhancement to take the place of this warning.
    assert "fills the frame" in old.warning(np.full((1, len(MEASURES)), 1.2), "a", sure=True)


@pytest.mark.parametrize(("enhancement", "warned"), [(0.0, False), (1.0, True)])
def test_a_sure_answer_excuses_a_stripped_skull_unless_the_model_reads_contrast(enhancement, warned):
    training, case = 0.1 * drawn(0, 40), np.zeros((1, len(MEASURES)))
    training[..., ENHANCEMENT] += enhancement
    case[0, [SKULL, ENHANCEMENT]] = -5, enhancement
    assert "no skull" in fitted(training).warning(case, "a", sure=False)
    assert bool(fitted(training).warning(case, "a", sure=True)) == warned


def test_a_scan_like_the_local_ones_is_familiar_unless_they_were_too_few():
    home, local = fitted(drawn(0, 40)), drawn(1, 62)
    local[..., SKULL] += 30
    adapted = Familiarity.from_state(replace(home, local=(fitted(local[:12]),)).state())
    assert max(flagged(adapted, local[12:]), flagged(adapted, drawn(2, 50))) < 0.1
    assert flagged(adapted, 3 * local[12:]) == flagged(replace(home, local=(fitted(local[:3]),)), local[12:]) == 1


def test_adapting_keeps_the_warning_of_a_scan_that_is_like_neither_cohort():
    rng, patients, case = np.random.default_rng(0), list(map(str, range(40))), np.zeros((1, len(MEASURES)))
    home, local = (Familiarity.fit(drawn(0, 40), patients, sd * rng.normal(size=(40, 1, 50))) for sd in (1, 3))
    other = 4.5 * rng.normal(size=(1, 50))
    assert home.warning(case, "a", other, sure=True) and not local.warning(case, "a", other, sure=True)
    assert replace(home, local=(local,)).warning(case, "a", other, sure=True)


@pytest.mark.parametrize("classes", [2, 3])
def test_close_calls_are_rare_and_often_wrong(classes):
    labels = np.arange(8000) % classes
    logits = np.random.default_rng(0).normal(size=(8000, classes)) + 2.5 * np.eye(classes)[labels]
    calibration = fit_calibration(logits[:600], labels[:600])
    probabilities = calibration.probabilities(logits[600:])
    close, wrong = (
        margin(probabilities, calibration.threshold) < calibration.close,
        probabilities.argmax(1) != labels[600:],
    )
    assert 0.001 < close.mean() < 0.025
    assert wrong[close].mean() > 5 * wrong[~close].mean()


def test_real_flair_and_plain_t1_show_no_contrast(real_data):
    def enhancement(name):
        scan = read_scan(next(real_data.glob(f"brats/*/*23_1/*_{name}.nii.gz")))
        return describe(to_slices({"image": scan}, Preprocessing(("image",), (182, 154), 24)))[0, ENHANCEMENT]

    assert enhancement("t1ce") > 0.6 > 0.3 > max(enhancement("t1"), enhancement("flair"))


def test_real_slices_with_a_skull_are_familiar_and_stripped_ones_are_not(real_data):
    rows, slices = cohort(real_data / "figshare/manifest.csv", slices=1, step=40)
    descriptions = np.array([describe(case) for case in slices])
    familiarity = Familiarity.fit(descriptions[::2], [row["patient"] for row in rows[::2]])
    assert flagged(familiarity, descriptions[1::2]) < 0.1
    path = min(real_data.glob("brats/*/*/*_t1ce.nii.gz"))
    stripped = to_slices({"image": read_scan(path)}, Preprocessing(("image",), (64, 64), 200)).pixels
    assert "no skull" in familiarity.warning(measured(stripped[[len(stripped) // 2], 0]), ["image"])


def test_a_feature_range_measures_probabilistic_pcas_mahalanobis_distance():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(200, 12)) + rng.normal(size=(200, 4)) @ rng.normal(size=(4, 12))) * np.arange(1, 13)
    usual, scores = FeatureRange.around(values, np.zeros(12)), zscore(values, ddof=1)
    pca = PCA(4).fit(scores)
    expected = [mahalanobis(row, pca.mean_, pca.get_precision() * pca.noise_variance_) for row in scores]
    assert usual.distance(values) == pytest.approx(expected, rel=1e-3)


def test_features_flag_a_scan_whose_measures_are_usual_and_name_its_modality():
    rng, descriptions = np.random.default_rng(0), 0.01 * drawn(0, 260, modalities=2)
    features = rng.normal(size=(260, 2, 200)) + rng.normal(size=(260, 2, 3)) @ rng.normal(size=(3, 200)) / 3
    descriptions[:5, 1], features[:5, 1] = np.nan, 0
    stored = Familiarity.fit(descriptions[:60], list(map(str, range(60))), features[:60]).state()
    familiarity = Familiarity.from_state(json.loads(json.dumps(stored)))

    def warnings(given):
        return [familiarity.warning(*case) for case in zip(descriptions[60:], ["ab"] * 200, given[60:], strict=True)]

    assert sum(map(bool, warnings(features))) <= 20
    features[:, 1] += 1.5 * rng.normal(size=200)
    assert all("in b, it looks different to the encoder" in warning for warning in warnings(features))
    descriptions[:, 1] = np.nan
    assert sum(map(bool, warnings(features))) <= 20
