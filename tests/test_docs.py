"""Every `python` block of the manual runs, page by page."""

import re
import runpy
import shutil
import sys
import types

import pytest

from tests.support.texts import DATA, ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("builders/*/README.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copy("examples/lighthouse.jsonl", "corpus.jsonl")
    shutil.copy(DATA / "text_dataset/input.txt", "lines.txt")
    monkeypatch.setitem(sys.modules, "__main__", main := types.ModuleType("__main__"))
    for code in BLOCK.findall(text):
        exec(compile(code, str(page), "exec"), vars(main))
    assert [link for link in re.findall(r"\]\(([^)#:]+)[#)]", text) if not (page.parent / link).exists()] == []


def test_the_reference_is_current():
    """`python docs/make_api.py` renews it."""
    assert (ROOT / "docs/api.md").read_text(encoding="utf-8") == runpy.run_path(ROOT / "docs/make_api.py")["page"]()
