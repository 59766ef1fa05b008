"""The manual's links lead somewhere, and the flags that it names exist."""

import re
from pathlib import Path

import pytest

import cli
from slicewise.commands.parsing import SECTIONS, parse_recipe

ROOT = Path(cli.__file__).parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def links(page):
    """The file and the anchor of each relative link."""
    targets = (target.partition("#") for target in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)))
    return [((page.parent / name).resolve() if name else page, anchor) for name, _, anchor in targets]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def settings():
    config = parse_recipe("fit", [], []).config
    return {f"{section}.{name}" for section in (*SECTIONS, "trainer") for name in vars(config[section])}


@each_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert {*PAGES[1:]} - {file for file, _ in links(index)} == {index}


@each_page
def test_every_flag_of_a_section_exists(page, settings):
    assert set(re.findall(r"--(\w+\.\w+)", page.read_text("utf-8"))) - settings == set()
