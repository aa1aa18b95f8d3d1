"""Single steps against MuJoCo's on many robots. `make corpus` runs this; with -s it prints them."""

import numpy as np
import pytest

import kinegen as kg
from support.mujoco_models import GYMNASIUM, PLAYGROUND, converged, mujoco_model
from support.mujoco_steps import CONES, INTEGRATORS, trajectories
from support.random_scenes import random_scene

OTHERS = ("walker2d", "humanoidstandup", "inverted_double_pendulum", "reacher")


@pytest.mark.parametrize("cone", CONES)
@pytest.mark.parametrize("name", GYMNASIUM + PLAYGROUND + OTHERS)
def test_steps(name, cone):
    m = converged(mujoco_model(name))
    m.opt.cone = CONES[cone]
    robot = kg.build(kg.Model.from_mjcf(m))
    for method, m.opt.integrator in INTEGRATORS.items():
        _, errors = trajectories(m, name, count=8, steps=500).errors(robot, method=method)
        most, worst = np.quantile(errors, [0.99, 1])
        print(f"\n{name}, {cone}, {method}: 99% within {most:.0e}, all within {worst:.0e}", end="")
        assert worst < 1e-4


@pytest.mark.parametrize("seed", range(20))
def test_random_scenes(seed):
    """Scene 5 makes Runge-Kutta diverge in `verify`, and 8 has hard contacts within one robot."""
    model = kg.Model.from_mjcf(m := random_scene(seed))
    robot = kg.build(model)
    assert kg.verify(robot, model).passed
    for method, m.opt.integrator in INTEGRATORS.items():
        _, errors = trajectories(m, steps=400).errors(robot, method=method)
        print(f"\nscene {seed}, {method}: all within {errors.max():.0e}", end="")
        assert errors.max() < 1e-7
