"""The manual's programs run, and its links lead somewhere."""

import re
import shutil

import numpy as np
import pytest
import sympy as sp

import kinegen as kg
from support.extras import need_imports
from support.peers import PANDA
from support.project import ARM, ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
#: Their blocks, read in order, are a program. That of the architecture is part of a derivation.
PROGRAMS = [p for p in PAGES if "```python" in p.read_text("utf-8") and p.stem != "architecture"]
#: These pages start in the middle, with the arm and a state at hand.
EXCERPTS = {"loads", "models", "packages", "robot"}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def at_hand(folder):
    """The variables that excerpts use, after writing the reader's files that they name."""
    (folder / "vendor").mkdir()
    for name, source in ("panda.urdf", PANDA), ("arm.urdf.xacro", ARM), ("burger.urdf", ARM):
        shutil.copy(source, folder / name)
    model = kg.Model.from_urdf(ARM)
    state = dict(zip(("q", "qd", "qdd"), np.full((3, 3), 0.3), strict=True))
    modules = {"kg": kg, "np": np, "sp": sp}
    return modules | state | {"model": model, "robot": kg.build(model), "text": ARM.read_text()}


@pytest.mark.parametrize("page", PROGRAMS, ids=lambda page: page.stem)
def test_program_runs(page, tmp_path, monkeypatch):
    program = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    need_imports(program)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    if page.stem == "packages":
        kg.generate(ARM, tmp_path, name="panda")
        monkeypatch.syspath_prepend(tmp_path)
    exec(program, at_hand(tmp_path) if page.stem in EXCERPTS else {})
