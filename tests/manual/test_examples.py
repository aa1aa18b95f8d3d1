import os
import re

import pytest

import kinegen as kg
from support.extras import need_imports
from support.project import ARM, ROOT, run_python

#: What some examples must print, worked out by hand from their models.
EXPECTED = {
    "dask_rollouts": "the same as in this process: True",
    "ipopt_swing_up": "final angle 180.00 degrees",
    "learn_payload_jax": "payload: 1.300 kg",
    "learn_payload_torch": "payload: 1.300 kg",
    "quadruped": "139.3 N in all",
    "go2_lift_foot": "the foot rises 80 mm",
    "generated_package": "tool at [0.614 0.    0.348] m",
    "hopper_stance": "the leg pushes with [88.26] N",
    "denavit_hartenberg": "passed all",
}


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example_runs(path, tmp_path):
    need_imports(program := path.read_text("utf-8"))
    assert re.search(r"^ *assert ", program, re.MULTILINE), "an example checks its result"
    if path.stem == "generated_package":
        kg.generate(ARM, tmp_path)
    search = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    output = run_python(path, cwd=tmp_path, PYTHONPATH=search, MPLBACKEND="agg")
    assert output and EXPECTED.get(path.stem, "") in output
