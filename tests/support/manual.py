"""The programs of today's manual and of the released ones, and how to run them."""

import ast
import re
import shutil

import numpy as np
import pytest
import sympy as sp

import kinegen as kg
from support.extras import need_imports
from support.peers import PANDA
from support.project import ARM, DATA, ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
#: A page's blocks, read in order, are a program. That of the architecture is part of a derivation.
PROGRAMS = {
    page.stem: "\n".join(blocks)
    for page in PAGES
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    and page.stem != "architecture"
}
#: These pages start in the middle, with the arm and a state at hand.
EXCERPTS = {"loads", "models", "packages", "robot"}


def released(commits, *, slow):
    """The files of the releases' programs, but for those whose statements start today's page.

    One is slow if it compiles all of a robot's kernels.
    """

    def is_wanted(path):
        program = path.read_text("utf-8")
        is_slow = "features=" in program or "kg.verify" in program
        return not starts_with(PROGRAMS.get(path.stem, ""), program) and is_slow == slow

    paths = (path for commit in commits for path in sorted(DATA.glob(f"{commit}/manual/*.py")))
    return list(filter(is_wanted, paths))


def title(path):
    return f"{path.parts[-3]}-{path.stem}"


def starts_with(program, start):
    """Whether `program` begins with `start`, but for added asserts, imports and named results."""
    before = ast.parse(start)
    known = {ast.dump(node) for node in ast.walk(before)}

    class WithoutAdditions(ast.NodeTransformer):
        def visit_Assert(self, node):
            return node if ast.dump(node) in known else None

        visit_Import = visit_ImportFrom = visit_Assert

        def visit_Assign(self, node):
            unnamed = ast.Expr(node.value)
            return unnamed if ast.dump(unnamed) in known and ast.dump(node) not in known else node

    after = WithoutAdditions().visit(ast.parse(program))
    return list(map(ast.dump, after.body[: len(before.body)])) == list(map(ast.dump, before.body))


def run(page, program, folder):
    need_imports(program)
    (folder / "examples").symlink_to(ROOT / "examples")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        if page == "packages":
            kg.generate(ARM, folder, name="panda")
            patch.syspath_prepend(folder)
        exec(program, at_hand(folder) if page in EXCERPTS else {})


def at_hand(folder):
    """The variables that excerpts use, after writing the reader's files that they name."""
    (folder / "vendor").mkdir()
    for name, source in ("panda.urdf", PANDA), ("arm.urdf.xacro", ARM), ("burger.urdf", ARM):
        shutil.copy(source, folder / name)
    model = kg.Model.from_urdf(ARM)
    state = dict(zip(("q", "qd", "qdd"), np.full((3, 3), 0.3), strict=True))
    modules = {"kg": kg, "np": np, "sp": sp}
    return modules | state | {"model": model, "robot": kg.build(model), "text": ARM.read_text()}
