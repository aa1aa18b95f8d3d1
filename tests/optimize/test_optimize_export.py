"""The manual's exported solver. corpus_exports.py has C++, Rust, packages and the other options."""

import re

import numpy as np
import pytest

import kinegen as kg
from support import manual
from support.exports import C_FLAGS, run, write
from support.project import ROOT


def test_the_manuals_c_gives_pythons_cost(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(manual.PROGRAMS["optimization"], names := {})
    options = {"name": "arm", "functions": ["optimize(stage, end)"], "verify": True}
    folder = kg.export(names["model"], tmp_path, **options)
    page = (ROOT / "docs/optimization.md").read_text("utf-8")
    main = write(tmp_path / "main.c", re.search("```c\n(.*?)```", page, re.DOTALL)[1])
    unit = "".join(f'#include "{path}"\n' for path in sorted(folder.glob("src/*.c")))
    run("cc", *C_FLAGS, f"-I{folder}/include", "-c", write(tmp_path / "all.c", unit), cwd=tmp_path)
    for program, source in ("main", main), ("self_test", folder / "tests/self_test.c"):
        run(
            "cc",
            *C_FLAGS,
            f"-I{folder}/include",
            source,
            "all.o",
            "-lm",
            "-o",
            program,
            cwd=tmp_path,
        )
    assert run(tmp_path / "self_test") == "arm: all 1 cases passed\n"
    plan = names["robot"].optimize(names["q0"], None, np.zeros((50, 3)), 0.02, **names["problem"])
    assert float(run(tmp_path / "main")) == pytest.approx(plan.cost, rel=1e-9)
