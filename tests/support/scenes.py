"""Real scenes with contact, and random controls for them.

`make corpus` and `make bench` install the packages that hold the files.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np

from support.mujoco_models import gymnasium_file
from support.mujoco_steps import record_steps
from support.project import DATA

CENSUS = (DATA / "census.txt").read_text().split()
#: The number of steps for which a control is held.
HOLD = 10


@dataclass
class Scene:
    m: mujoco.MjModel
    #: The standard deviation of the controls, as a fraction of their range.
    spread: float = 0.1
    keyframe: int = 0

    def start(self):
        d = mujoco.MjData(self.m)
        if self.m.nkey:
            mujoco.mj_resetDataKeyframe(self.m, d, self.keyframe)
        return d

    def controls(self, rng, shape=()):
        """About the keyframe's."""
        m = self.m
        width = np.where(m.actuator_ctrllimited, np.diff(m.actuator_ctrlrange)[:, 0], 2)
        return self.start().ctrl + self.spread * width * rng.standard_normal((*shape, m.nu))

    def trajectories(self, count=2, steps=500, seed=0):
        return record_steps(self.m, self.start, self.controls, HOLD, count, steps, seed)


def census_file(ending):
    (path,) = (path for path in CENSUS if path.endswith(ending))
    if path.startswith("gymnasium/"):
        return gymnasium_file(Path(path).stem)
    return Path(sys.prefix, "scenes", path)


def census_scene(ending, spread=0.1):
    return Scene(mujoco.MjModel.from_xml_path(str(census_file(ending))), spread)


def _own(name):
    return Scene(mujoco.MjModel.from_xml_path(str(DATA / f"mjcf/{name}.xml")))


def _elliptic_hand():
    scene = _own("hand")
    scene.m.opt.cone, scene.m.opt.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, 10
    return scene


def _panda():
    """It starts with its fingers about the cube, and closes them."""
    scene = census_scene("menagerie/franka_emika_panda/mjx_single_cube.xml", 0.002)
    key = scene.m.key("pickup1")
    scene.keyframe, key.ctrl[-1] = key.id, 0
    return scene


#: The scenes that the benchmarks time.
NAMED = {
    "Panda": _panda,
    "LEAP": lambda: census_scene("leap_hand/xmls/scene_mjx_cube.xml"),
    "Shadow": lambda: census_scene("hand/manipulate_block.xml", 0.2),
    "hand": lambda: _own("hand"),
    "hand, elliptic": _elliptic_hand,
    "terrain": lambda: census_scene("go1/xmls/scene_mjx_feetonly_rough_terrain.xml", 0.05),
    "G1": lambda: census_scene("unitree_g1/scene.xml", 0.05),
    "pile": lambda: _own("funnel"),
}
