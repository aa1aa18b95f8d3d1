"""MuJoCo models from Gymnasium and Playground, and states in MuJoCo's form and in ours."""

import sys
import xml.etree.ElementTree as ET
from importlib.util import find_spec
from pathlib import Path

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from support.project import DATA

GYMNASIUM = ("ant", "hopper", "half_cheetah", "humanoid")
PLAYGROUND = ("go1", "g1")
#: Between them, these small ones have every feature that the reader knows.
OWN = ("rig", "pile", "machine")


def mujoco_model(name):
    """A new `MjModel` of "go1", "g1", any of Gymnasium's files, or one in data/mjcf."""
    return mujoco.MjModel.from_xml_string(mjcf_text(name))


def mjcf_text(name):
    if (own := DATA / f"mjcf/{name}.xml").exists():
        return own.read_text()
    if name not in PLAYGROUND:
        return gymnasium_file(name).read_text()
    folder = Path(sys.prefix, f"playground-files/mujoco_playground/_src/locomotion/{name}/xmls")
    root = _included(folder / "scene_mjx_feetonly_flat_terrain.xml")
    for parent in list(root.iter()):
        parent.attrib.pop("texture", None)
        for child in list(parent):
            if _is_stripped(child):
                parent.remove(child)
    return ET.tostring(root, encoding="unicode")


def side_by_side(length, angle=0):
    """A capsule on a hinge, which presses on a fixed one at an angle in radians."""
    capsule = f'<geom type="capsule" size="{length / 2} {length}"/>'
    return mujoco.MjModel.from_xml_string(f"""<mujoco><compiler angle="radian"/><worldbody>{capsule}
      <body pos="{0.99 * length} 0 0" euler="0 {angle} 0"><joint axis="0 1 0"/>
        <joint name="slide" type="slide" axis="1 0 0"/>{capsule}</body></worldbody>
      <actuator><motor name="*/ count" joint="slide" ctrlrange="-1 2"/></actuator>
      <keyframe><key name="bent" qpos="0.5 0" ctrl="1.5"/></keyframe></mujoco>""")


def gymnasium_file(name):
    return Path(find_spec("gymnasium").origin).parent / f"envs/mujoco/assets/{name}.xml"


def _included(path):
    root = ET.parse(path).getroot()
    root[:] = [
        part
        for child in root
        for part in (
            _included(path.parent / child.get("file")) if child.tag == "include" else [child]
        )
    ]
    return root


def _is_stripped(element):
    """Meshes, which the package lacks, textures, sensors, and G1's pair of two boxes."""
    return (
        element.tag in ("mesh", "texture", "sensor")
        or "mesh" in element.attrib
        or element.get("name") == "left_foot_right_foot"
    )


def converged(m):
    """The same model, with a solver that goes on to round-off."""
    m.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
    m.opt.iterations, m.opt.ls_iterations, m.opt.tolerance, m.opt.ls_tolerance = 200, 100, 0, 1e-6
    return m


def with_primal_noslip(m, passes):
    """The same model, with the noslip that kinegen has."""
    m.opt.enableflags |= mujoco.mjtEnableBit.mjENBL_PRIMALNOSLIP
    m.opt.noslip_iterations, m.opt.noslip_tolerance = passes, 0
    return m


def _free_joints(m):
    free = m.jnt_type == mujoco.mjtJoint.mjJNT_FREE
    return zip(m.jnt_qposadr[free], m.jnt_dofadr[free], strict=True)


def from_mujoco(m, qpos, qvel):
    """(q, qd), with any leading dimensions. `qvel` may also be an acceleration or a force."""
    q, qd = np.array(qpos, dtype=float), np.array(qvel, dtype=float)
    for i, k in _free_joints(m):
        q[..., i + 3 : i + 7] = np.roll(q[..., i + 3 : i + 7], -1, axis=-1)
        spin = np.einsum("...ab,...b->...a", _matrix(q[..., i + 3 : i + 7]), qd[..., k + 3 : k + 6])
        qd[..., k : k + 6] = np.concatenate([spin, qd[..., k : k + 3]], axis=-1)
    return q, qd


def to_mujoco(m, q, qd):
    """(qpos, qvel): the inverse of `from_mujoco`."""
    qpos, qvel = np.array(q, dtype=float), np.array(qd, dtype=float)
    for i, k in _free_joints(m):
        spin = np.einsum(
            "...ba,...b->...a", _matrix(qpos[..., i + 3 : i + 7]), qvel[..., k : k + 3]
        )
        qvel[..., k : k + 6] = np.concatenate([qvel[..., k + 3 : k + 6], spin], axis=-1)
        qpos[..., i + 3 : i + 7] = np.roll(qpos[..., i + 3 : i + 7], 1, axis=-1)
    return qpos, qvel


def _matrix(xyzw):
    return Rotation.from_quat(xyzw.reshape(-1, 4)).as_matrix().reshape(*xyzw.shape[:-1], 3, 3)
