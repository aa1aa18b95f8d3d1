"""The manual's programs run and assert, and its links lead somewhere."""

import ast
import re

import pytest

from support import manual


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.stem)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_each_program_asserts():
    def asserts(program):
        return any(isinstance(node, ast.Assert) for node in ast.walk(ast.parse(program)))

    assert not [page for page, program in manual.PROGRAMS.items() if not asserts(program)]


@pytest.mark.parametrize("page", manual.PROGRAMS)
def test_program_runs(page, tmp_path):
    manual.run(page, manual.PROGRAMS[page], tmp_path)
