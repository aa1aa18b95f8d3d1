"""Every kernel of every kind of model gives the same results with its numbers as parameters."""

from functools import partial

import pytest

import kinegen as kg
from kinegen_runtime.package.catalog import FAMILIES
from kinegen_runtime.package.inverse_kinematics import KERNEL
from support import driven_rigs, flexible_rigs, legged, rigs
from support.marking import Marker, assert_same_results
from support.mujoco_models import OWN, mjcf_text

MODELS = {
    rig.__name__: rig
    for rig in (
        rigs.everything,
        rigs.constrained,
        rigs.conservative,
        rigs.four_bar,
        driven_rigs.restless,
        flexible_rigs.planar_items,
        flexible_rigs.flexible_arm,
        legged.one_leg,
    )
} | {name: partial(kg.Model.from_mjcf, mjcf_text(name)) for name in OWN}
#: All but the search, and those whose results have an entry for each parameter.
CHECKED = [
    name
    for name, family in FAMILIES.items()
    if family.feature in (None, "derivatives") and "parameter_" not in name and name != KERNEL
]


@pytest.mark.parametrize(("seed", "name"), list(enumerate(MODELS)))
def test_every_kernel(seed, name, unoptimised):
    plain = MODELS[name]()
    assert_same_results(plain, Marker(seed, 0.8).model(plain), CHECKED)
