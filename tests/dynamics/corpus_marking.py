"""Every kernel of every kind of model gives the same results with its numbers as parameters."""

from functools import partial

import pytest

import kinegen as kg
from kinegen.verify.rules import RULES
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


@pytest.mark.parametrize(("seed", "name"), list(enumerate(MODELS)))
def test_every_kernel(seed, name, unoptimised):
    plain, families = MODELS[name](), [family for family in RULES if "parameter_" not in family]
    assert_same_results(plain, Marker(seed, 0.8).model(plain), families, features=["derivatives"])
