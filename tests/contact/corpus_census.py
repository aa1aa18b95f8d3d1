"""Single steps against MuJoCo's on real scenes. With -s it prints how well each agrees."""

import mujoco
import numpy as np
import pytest

import kinegen as kg
from support.builds import QUICK
from support.mujoco_models import converged
from support.scenes import CENSUS, NAMED, census_scene


@pytest.fixture(autouse=True)
def quick_builds(monkeypatch):
    """Each scene is stepped only a thousand times, so optimising would take longer."""
    monkeypatch.setenv("KINEGEN_CFLAGS", QUICK)


def lacking(m):
    """Whether it has a feature that the reader refuses."""
    has_spatial_tendon = (m.wrap_type != mujoco.mjtWrap.mjWRAP_JOINT).any()
    return m.na or has_spatial_tendon or m.opt.noslip_iterations or m.opt.density or m.opt.viscosity


def check(name, scene):
    robot = kg.build(kg.Model.from_mjcf(m := converged(scene.m)))
    m.opt.ccd_tolerance, m.opt.ccd_iterations = 1e-12, 500
    steps = scene.trajectories()
    _, errors = steps.errors(robot)
    share, contacts = np.mean(errors < 1e-3), steps.contact_counts
    print(
        f"\n{name}: {share:.1%} within 1e-3, median {np.median(errors):.0e},",
        f"{contacts.mean():.1f} contacts and {contacts.max()} at most",
        end="",
    )
    assert share >= 0.95


@pytest.mark.parametrize("path", CENSUS)
def test_census(path):
    scene = census_scene(path)
    if lacking(scene.m):
        with pytest.raises(kg.ModelError, match=r"tendon|dynamics|noslip|fluid|density|viscosity"):
            kg.Model.from_mjcf(scene.m)
    else:
        check(path, scene)


@pytest.mark.parametrize("name", NAMED)
def test_named(name):
    check(name, NAMED[name]())
