"""A step of batched rollouts, against MuJoCo's with the same integrator and threads."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import mujoco
import numpy as np
from mujoco import rollout

import kinegen as kg
from subjects import Subject
from support.peers import assert_close
from timing import THREADS, Result, interleaved, statement

ROLLOUTS, STEPS, DT = 256, 50, 1e-3


def mujoco_model(subject: Subject) -> mujoco.MjModel:
    """The same links and joints, with nothing else: no geometry, limits, friction or sensors."""
    spec = mujoco.MjSpec()
    spec.compiler.fusestatic = True
    spec.option.timestep, spec.option.gravity = DT, (0, 0, -9.80665)
    for flag in ["CONSTRAINT", "CONTACT", "SENSOR", "ACTUATION", "EULERDAMP"]:
        spec.option.disableflags |= getattr(mujoco.mjtDisableBit, f"mjDSBL_{flag}").value
    # Pinocchio has already merged the links that are fixed to one another.
    model, bodies = subject.pinocchio.model, [spec.worldbody]
    for i in range(1, model.njoints):
        placement, inertia, kind = (
            model.jointPlacements[i],
            model.inertias[i],
            model.joints[i].shortname(),
        )
        quaternion = np.zeros(4)
        mujoco.mju_mat2Quat(quaternion, placement.rotation.ravel())
        body = bodies[model.parents[i]].add_body(pos=placement.translation, quat=quaternion)
        body.mass, body.ipos, body.explicitinertial = inertia.mass, inertia.lever, True
        body.fullinertia = inertia.inertia[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
        if kind == "JointModelFreeFlyer":
            body.add_freejoint()
        else:
            body.add_joint(axis=np.eye(3)["XYZ".index(kind[-1])])
        bodies.append(body)
    return spec.compile()


def results(subject: Subject) -> Iterator[Result]:
    robot, model, rng = subject.robot, mujoco_model(subject), np.random.default_rng(0)
    G, n = robot.generalized_count, robot.joint_count
    q = np.tile(robot.neutral(), (ROLLOUTS, 1))
    q[:, -n:] = rng.uniform(-1, 1, (ROLLOUTS, n))
    forces = np.zeros((ROLLOUTS, STEPS, G))
    forces[..., -n:] = 0.01 * rng.normal(size=(ROLLOUTS, STEPS, n))
    start = np.hstack(
        [np.tile([0, *model.qpos0[:-n]], (ROLLOUTS, 1)), q[:, -n:], np.zeros((ROLLOUTS, G))]
    )

    for threads, robot, tolerance in (
        (1, subject.robot, 1e-5),
        (2, subject.robot, 1e-5),
        (1, subject.in_float32, 1e-4),
    ):
        kg.set_num_threads(threads)
        given = {"forces": forces.astype(robot.dtype), "method": "semi_implicit_euler"}
        ours = partial(robot.simulate, q, None, STEPS * DT, DT, **given)
        data = [mujoco.MjData(model) for _ in range(threads)]
        with rollout.Rollout(nthread=threads if threads > 1 else 0) as pool:

            def theirs(
                pool: rollout.Rollout = pool, data: list[mujoco.MjData] = data
            ) -> np.ndarray:
                return pool.rollout(
                    model,
                    data,
                    start,
                    forces,
                    control_spec=mujoco.mjtState.mjSTATE_QFRC_APPLIED.value,
                )[0]

            assert_close(theirs()[:, -1, -G - n : -G], ours().q[:, -1, -n:], tolerance)
            times = interleaved(
                {"kinegen": statement("f()", f=ours), "MuJoCo": statement("f()", f=theirs)},
                7,
                0.05,
            )
        per_step = {name: time / (ROLLOUTS * STEPS) for name, time in times.items()}
        case = f"semi-implicit Euler, {THREADS[threads]}" + ", float32" * (
            robot.dtype == np.float32
        )
        yield Result(subject.name, case, per_step, 15)
