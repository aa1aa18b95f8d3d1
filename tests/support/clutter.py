"""A small scene that has every way in which contacts differ within the pool."""

from functools import cache

import mujoco
import numpy as np

import kinegen as kg
from support.mujoco_models import converged

#: Bodies of several shapes and materials, among fixed shapes of earlier and later kinds.
CLUTTER = """
<mujoco>
  <option cone="elliptic" impratio="3" />
  <default><geom condim="4" friction=".5 .02" /></default>
  <worldbody>
    <geom name="floor" type="plane" size="1 1 1" euler="5 0 0" condim="1" />
    <geom name="wall" type="box" size=".05 .3 .3" pos=".2 0 0" margin=".01" gap=".02" />
    <geom name="post" size=".08" pos="-.15 0 .1" solref="-2000 -30" />
    <body pos="0 0 .1">
      <freejoint />
      <geom name="a1" size=".05" pos=".06 0 0" friction=".9 .01" solimp=".5 .99 .05 .3 3" />
      <geom name="a2" size=".04" pos="-.06 0 0" solref=".03 .7" margin=".005" />
      <geom name="a3" size=".03" pos="0 .07 0" gap=".03" />
    </body>
    <body pos="0 .05 .12">
      <freejoint />
      <geom name="b1" size=".05" pos="0 0 .04" friction=".7 .03" />
      <geom name="b2" size=".04" pos="0 0 -.06" solimp=".8 .9 0" priority="1" />
    </body>
  </worldbody>
</mujoco>
"""


@cache
def clutter():
    """MuJoCo's model, the robot, and random positions and velocities."""
    m = converged(mujoco.MjModel.from_xml_string(CLUTTER))
    robot, rng = kg.build(kg.Model.from_mjcf(m)), np.random.default_rng(0)
    scales = np.tile([2, 2, 2, 0.06, 0.06, 0.03], 2)
    q = robot.integrate(robot.neutral(), scales * rng.standard_normal((60, m.nv)))
    return m, robot, q, 0.3 * rng.standard_normal((60, m.nv))
