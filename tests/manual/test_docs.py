"""The manual's programs run, and its links lead somewhere."""

import re

import pytest

from support.extras import need_imports
from support.project import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
#: The pages whose Python blocks, read in order, are a whole program.
PROGRAMS = [
    "README",
    "autodiff",
    "casadi",
    "constraints",
    "derivatives",
    "equations",
    "flexible",
    "identification",
    "inverse_kinematics",
    "legged",
    "mjcf",
    "parameters",
    "solvers",
    "viewer",
    "whole_body",
]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@pytest.mark.parametrize("name", PROGRAMS)
def test_program_runs(name, monkeypatch):
    (page,) = (page for page in PAGES if page.stem == name)
    blocks = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    assert blocks
    need_imports("\n".join(blocks))
    monkeypatch.chdir(ROOT)
    exec("\n".join(blocks), {})
