"""The manual's examples run, its links lead somewhere, and its generated tables are current."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from cellfold_laws import catalogue, doc_tables

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    for optional in "torch", "distributed":
        if re.search(rf"^(import|from) .*\b{optional}\b", examples(page), re.M):
            pytest.importorskip(optional)
    (tmp_path / "page.py").write_text(examples(page), "utf-8")
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_generated_tables_are_current(page):
    text = page.read_text("utf-8")
    assert text == doc_tables.regenerated(text), "run: python -m cellfold_laws.doc_tables docs"


def test_the_laws_and_each_family_of_operations_have_a_table():
    marked = [it for page in PAGES for it in doc_tables.MARKED.finditer(page.read_text("utf-8"))]
    shown = {family for it in marked for family in (it[2] or "laws").split()}
    assert shown == {"laws", *catalogue.load()}
