import re
from pathlib import Path

import pytest

import genokern
from tests.helpers import run_shell_examples

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def extract_examples(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_examples_run(page):
    exec(extract_examples(page, "python"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_shell_examples_run(page):
    run_shell_examples(extract_examples(page, "sh"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    targets = re.findall(r"\]\(([\w./]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_public_name_is_in_the_manual():
    engine_names = [name for engine in genokern.__all__ for name in getattr(getattr(genokern, engine), "__all__", [])]
    documented_names = set(re.findall(r"`(\w+)", (ROOT / "docs" / "python.md").read_text()))
    assert {*genokern.__all__, *engine_names} - documented_names == set()
