"""Single steps against MuJoCo's on real scenes. With -s it prints how well each agrees."""

import numpy as np
import pytest

import kinegen as kg
from support.builds import QUICK
from support.mujoco_models import converged, with_primal_noslip
from support.scenes import CENSUS, NAMED, census_scene


@pytest.fixture(autouse=True)
def quick_builds(monkeypatch):
    """Each scene is stepped only a thousand times, so optimising would take longer."""
    monkeypatch.setenv("KINEGEN_CFLAGS", QUICK)


def check(name, scene):
    m = converged(scene.m)
    if m.opt.noslip_iterations:
        with_primal_noslip(m, passes=4)
    robot = kg.build(kg.Model.from_mjcf(m))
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
    if m.nsensor:
        errors = steps.sensor_errors(robot)
        assert len(errors) == m.nsensor
        share = np.mean(np.max([*errors.values()], axis=0) < 0.01)
        print(f", sensors {share:.1%} within 1%", end="")
        assert share >= 0.95


@pytest.mark.parametrize("path", CENSUS)
def test_census(path):
    check(path, census_scene(path))


@pytest.mark.parametrize("name", NAMED)
def test_named(name):
    check(name, NAMED[name]())
