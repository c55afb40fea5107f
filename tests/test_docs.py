import re
from pathlib import Path

import pytest

from docs.examples import BLOCK, GUIDE, refresh
from docs.tables import DOCS
from halfbyte.simulator import Config, Result, simulate

ROOT = DOCS.parent
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
FOLDERS = ("app", "benchmarks", "docs", "kernels", "simulator", "static", "tests")


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_path_on_a_page_resolves(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
    for path in re.findall(rf"`((?:{'|'.join(FOLDERS)})/[a-z\d_./]*)`", text):
        assert (ROOT / path).exists()


def test_every_page_that_the_source_names_exists():
    sources = [ROOT / "Makefile", ROOT / "pyproject.toml", ROOT / "CHANGELOG.md"]
    sources += [
        path
        for folder in FOLDERS
        for path in (ROOT / folder).rglob("*")
        if path.suffix in {".py", ".js", ".html"}
    ]
    named = {
        Path(name) for path in sources for name in re.findall(r"(?<!/)docs/[\w-]+\.md", path.read_text())
    }
    assert named
    assert {name for name in named if not (ROOT / name).exists()} == set()


@pytest.mark.slow
@pytest.mark.parametrize("command", ["search", "plan", "report"])
def test_the_guide_shows_what_its_example_prints(command):
    (block,) = (each for each in BLOCK.finditer(GUIDE.read_text()) if each[1].startswith(command))
    assert block[0] == refresh(block), "Run `make docs`."


def test_the_readme_lists_every_page():
    assert set(re.findall(r"docs/(\w[\w-]*\.md)", PAGES[0].read_text())) == {page.name for page in PAGES[1:]}


def test_the_reference_names_every_field_of_a_result():
    result = simulate(Config(steps=10))
    series = {re.sub("_(low|high)$", "", name) for name in result["series"]}
    documented = set(re.findall(r"`(\w+)`", (DOCS / "reference.md").read_text()))
    assert {*Result.__annotations__, *result["summary"], *series} - documented == set()
