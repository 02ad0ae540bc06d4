"""The docs name only pages, headings and tests that exist, and their Python examples run."""

import re

import pytest

from tests.paths import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
each_page = pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in list_anchors(target)


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\((docs/[\w-]+\.md)\)", (ROOT / "README.md").read_text("utf-8")))
    assert listed == {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}


def test_the_tests_that_the_docs_name_exist():
    named = set(re.findall(r"`(test_\w+)`", "".join(page.read_text("utf-8") for page in PAGES)))
    sources = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    assert set() < named <= set(re.findall(r"def (test_\w+)", sources))


@each_page
def test_python_examples_run(page, capsys):
    for example in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S):
        exec(example, {})
        assert bool(capsys.readouterr().out) == ("print(" in example)
