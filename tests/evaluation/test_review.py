"""The review page in a real browser, opened from disk."""

import csv
import io
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from slicewise.cohorts.cohort import Case, Cohort
from slicewise.cohorts.labels import assign_classes
from slicewise.cohorts.review import reviewed
from slicewise.evaluation.review import write_pictures, write_review
from slicewise.imaging.preprocessing import Preprocessing, to_slices
from slicewise.imaging.scan import Scan
from slicewise.inference.evidence import Evidence
from tests.evaluation.examples import predictions, results

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
AWKWARD = ["</script><img src=x onerror=alert(1)>", "=1+1", "__proto__", 'a,"b"', "../Zoë;@x", "007"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (path := next(filter(None, map(shutil.which, BROWSERS)), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs one of {', '.join(BROWSERS)} on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    with browser.new_context(offline=True) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
        yield page
        assert not faults


def written(folder, frame, marks=None, drawn=0, has_geometry=True, **fields):
    """A page whose first cases have a bright lesion, high in the patient's left, in a scan stored in LPS order."""
    x, y, z = np.indices((48, 48, 12))
    lesion = ((x - 34) ** 2 + (y - 24) ** 2 < 25) & (z == 9)
    affine = np.diag([-1.0, -1, 3, 1])
    scan, mask = Scan(100.0 * (np.hypot(x - 23.5, y - 23.5) < 22) + 150 * lesion, affine), Scan(lesion, affine)
    slices = to_slices(
        {"t1": scan, "t2": Scan(scan.voxels.clip(0, 100), affine)}, Preprocessing(("t1", "t2"), (64, 64), 12)
    )
    evidence = Evidence((slices.pixels[:, 0] > 0.9 * slices.pixels.max()).astype("f"), slices, scan, mask)
    for name in frame.case[:drawn]:
        case = Case(name, name, None, {"t1": folder / "t1.nii", "t2": folder / "t2.nii"})
        write_pictures(folder, case, ("t1", "t2"), slices, has_geometry, evidence, None)
    write_review(results(frame, **fields), marks or {}, folder)
    return (folder / "review.html").as_uri()


def column(page, number):
    return page.locator(f"tbody td:nth-child({number})").all_text_contents()


def opened(page, name):
    page.get_by_role("cell", name=name, exact=True).click()
    page.locator("#picture").wait_for()


def exported(page, path):
    with page.expect_download() as download:
        page.click("#export")
    download.value.save_as(path)
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def task_of(frame):
    cohort = Cohort(tuple(Case(row.case, row.patient, row.label, {}) for row in frame.itertuples()))
    return assign_classes(cohort, positive="tumour" if "p_tumour" in frame else None)


def test_errors_on_the_least_probable_labels_come_first_and_the_list_sorts_and_filters(page, tmp_path):
    frame = predictions(skill=1)
    frame["predicted"] = np.where(frame.p_tumour >= 0.8, "tumour", "normal")
    page.goto(written(tmp_path, frame, by=["site"], unfamiliar={"scan-x0004": "It is smoother."}))
    frame["own"] = np.where(frame.label == "tumour", frame.p_tumour, frame.p_normal)
    ranked = frame.assign(right=frame.label == frame.predicted).sort_values(["right", "own"])
    assert column(page, 2) == list(ranked.case) != list(frame.sort_values("own").case)
    page.get_by_role("button", name="Case").dblclick()
    assert column(page, 2) == sorted(frame.case, reverse=True)
    for name, value in {"Class": "tumour", "Model": "errors", "Site": "south"}.items():
        page.get_by_label(name, exact=True).select_option(value)
    wanted = frame[(frame.label == "tumour") & (frame.predicted == "normal") & (frame.index % 2 == 1)]
    assert sorted(column(page, 2)) == list(wanted.case) != []
    page.goto(page.url)
    page.get_by_label("Warning").select_option("unfamiliar")
    assert column(page, 2) == ["scan-x0004"]


def test_a_case_loads_when_opened_with_its_overlays_on_the_right_side(page, tmp_path):
    loads = []
    page.on("request", lambda request: request.url.startswith("data:") or loads.append(request.url))
    page.goto(written(tmp_path, predictions(patients=4), drawn=2))
    assert len(loads) == 1
    opened(page, "scan-x0000")
    assert len(loads) == 2

    def pixels():
        return np.asarray(Image.open(io.BytesIO(page.locator("#picture").screenshot())).convert("RGB"), int)

    def centre(where):
        places = np.argwhere(where)
        return (places.min(0) + places.max(0)) / 2 / where.shape

    assert page.text_content("#position") == "Slice 10 of 12, counted upwards"
    assert [page.text_content(side) for side in ("#left", "#right", "#top")] == ["R", "L", "A"]
    both = pixels()
    page.keyboard.press("e")
    page.get_by_label("Outline").uncheck()
    plain = pixels()
    assert np.ptp(plain, axis=2).max() < 8
    lesion = centre(plain.min(2) > 200)
    assert lesion[1] > 0.55
    assert centre(both[..., 2] - both[..., 0] > 150) == pytest.approx(lesion, abs=0.004)
    assert centre(both[..., 0] - both[..., 2] > 100) == pytest.approx(lesion, abs=0.01)
    page.keyboard.press("ArrowDown")
    assert not (pixels().min(2) > 200).any()
    page.hover("#viewer")
    page.mouse.wheel(0, 100)
    page.get_by_text("Slice 8 of 12").wait_for()
    page.get_by_label("Modality").select_option("t2")
    assert page.text_content("#path").endswith("t2.nii")
    page.get_by_role("cell", name="scan-x0003").click()
    page.get_by_text("Keep the review folder beside this page").wait_for()
    assert not page.is_visible("#picture")


def test_no_side_is_named_where_it_is_not_known(page, tmp_path):
    page.goto(written(tmp_path, predictions(patients=3), drawn=1, has_geometry=False))
    opened(page, "scan-x0000")
    assert page.text_content("#left") == ""
    assert "Left and right are not known" in page.text_content("#position")


def test_marks_survive_a_reload_stay_in_their_run_and_reach_the_next_as_text(page, tmp_path):
    frame = predictions(patients=6).assign(case=AWKWARD)
    page.goto(written(tmp_path / "a", frame, drawn=6))
    notes = dict(zip(AWKWARD, ["<b>1</b>", "@SUM(A1)", "-x", 'é, "so"', "", "+3 mm"], strict=True))
    for name, key in zip(AWKWARD, "122312", strict=True):
        opened(page, name)
        page.keyboard.press(key)
        page.get_by_label("Note").press_sequentially(notes[name])
    page.reload()
    assert (page.text_content("#name"), page.input_value("#note")) == ("007", "+3 mm")
    rows = exported(page, tmp_path / "review.csv")
    cells = [part for row in rows for cell in row.values() for part in cell.split(";")]
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]
    task = reviewed(task_of(frame), tmp_path / "review.csv")
    assert {name: mark["note"] for name, mark in task.marks.items()} == notes
    assert [case.label for case in task.cohort.cases] == ["normal", "normal", "normal", "tumour", "normal"]
    assert list(task.dropped) == ['a,"b"']
    page.goto(written(tmp_path / "b", frame))
    assert page.text_content("#progress") == "0 of 6 marked"


def test_a_second_review_keeps_the_first_and_guesses_no_class(page, tmp_path):
    frame = predictions(("a", "b", "c"), patients=4)
    (tmp_path / "first.csv").write_text("case,mark,corrected_label\nscan-x0000,wrong,c\nscan-x0003,unusable,\n")
    first = reviewed(task_of(frame), tmp_path / "first.csv")
    page.goto(written(tmp_path, frame[:3].assign(label=list("cbc")), first.marks, drawn=3))
    for name in ("scan-x0001", "scan-x0002"):
        opened(page, name)
        page.get_by_role("button", name="Wrong").click()
    page.get_by_label("It should be").select_option("a")
    exported(page, tmp_path / "second.csv")
    task = reviewed(task_of(frame), tmp_path / "second.csv")
    assert {case.id: case.label for case in task.cohort.cases} == {"scan-x0000": "c", "scan-x0002": "a"}


def test_a_browser_that_stores_nothing_says_so_and_still_exports(page, tmp_path):
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full'); }")
    page.goto(written(tmp_path, predictions(patients=3), drawn=1))
    opened(page, "scan-x0000")
    page.keyboard.press("1")
    assert "does not keep your marks" in page.get_by_role("alert").text_content()
    assert [row["mark"] for row in exported(page, tmp_path / "review.csv")] == ["right"]


def test_3000_cases_open_within_two_seconds_of_processor_time(page, tmp_path):
    address = written(tmp_path, predictions(patients=3000), by=["site"])
    page.goto(written(tmp_path / "small", predictions(patients=3)))
    # The clock would also count what else the machine is doing.
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    page.goto(address)
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    spent = {each["name"]: each["value"] for each in session.send("Performance.getMetrics")["metrics"]}
    assert 0 < spent["TaskDuration"] < 2
    assert page.locator("tbody tr").count() == 3000
