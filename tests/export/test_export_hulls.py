"""An export that gathers by lane: a convex hull finds its deepest corners in tables."""

import mujoco
import numpy as np

import kinegen as kg
from support.exports import C_FLAGS, need, numbers, run, write
from support.mujoco_models import converged

TETRAHEDRON = """
<mujoco>
  <asset><mesh name="chip" vertex="0.1 0 0  -0.05 0.09 0  -0.05 -0.08 0.01  0 0 0.12"/></asset>
  <worldbody>
    <geom type="plane" size="1 1 1"/>
    <body>
      <joint type="slide"/><joint axis="1 0 0"/><joint axis="0 1 0"/>
      <geom type="mesh" mesh="chip"/>
    </body>
  </worldbody>
</mujoco>"""
#: Between them, these put each vertex below the plane.
POSITIONS = [(0.04, 0, 0.5), (0.05, -0.7, -0.1), (0.05, 0.8, -0.1), (0.11, 3, 0.1)]


def test_a_hull_touches_a_plane_as_in_mujoco(tmp_path):
    need("gcc")
    m = converged(mujoco.MjModel.from_xml_string(TETRAHEDRON))
    kg.export(m, tmp_path, name="chip", functions=["step_semi_implicit_euler"])
    assert "kg_gather" in "".join(path.read_text() for path in tmp_path.glob("src/*.c"))
    text = f"""#include <stdio.h>
#include "chip.h"
int main(void) {{
    const double q[] = {{{numbers(POSITIONS)}}}, zero[3] = {{0}};
    double q_next[3], qd_next[3];
    for (int n = 0; n < {len(POSITIONS)}; ++n) {{
        if (chip_step_semi_implicit_euler(NULL, q + 3 * n, zero, zero, NULL, CHIP_TIMESTEP, NULL, 0,
                                          q_next, qd_next, NULL)) return 1;
        printf("%.17g %.17g %.17g\\n", qd_next[0], qd_next[1], qd_next[2]);
    }}
}}
"""
    main = write(tmp_path / "main.c", text)
    run("gcc", *C_FLAGS, "-Iinclude", main, *tmp_path.glob("src/*.c"), "-lm", cwd=tmp_path)
    touched = set()
    for line, q in zip(run(tmp_path / "a.out").splitlines(), POSITIONS, strict=True):
        d = mujoco.MjData(m)
        d.qpos = q
        mujoco.mj_step(m, d)
        np.testing.assert_allclose(np.array(line.split(), float), d.qvel, atol=1e-7)
        corners = m.mesh_vert @ d.geom_xmat[1].reshape(3, 3).T + d.geom_xpos[1]
        touched |= set(np.flatnonzero(corners[:, 2] < 0))
    assert touched == {0, 1, 2, 3}
