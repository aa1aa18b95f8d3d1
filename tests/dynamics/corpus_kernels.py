"""Every kernel of the models of which `make test` verifies only some."""

import numpy as np
import pytest
from test_gradients import closed_pendulum
from test_kernels import past_the_budgets
from test_parameters import gripper
from test_random_trees import CHOSEN, KINDS, ONE_AXIS, random_tree

import kinegen as kg
from support import driven_rigs, legged, linkages, rigs


def marked_gripper():
    reach, k = kg.Parameter("reach", 0.4), kg.Parameter("k", 20)
    return gripper(reach, k, variable_inertia=["pad"], variable_placement=["glue"])


@pytest.mark.parametrize(
    ("rig", "features"),
    [
        (legged.go2_on_points, ["derivatives"]),
        (rigs.four_bar, ["derivatives", "identification"]),
        (marked_gripper, ["derivatives", "identification"]),
        (driven_rigs.tethered, ["derivatives"]),
        (linkages.bricard, ["derivatives"]),
        (closed_pendulum, ["gradients"]),
        (past_the_budgets, []),
    ],
)
def test_rig(rig, features):
    assert (report := kg.verify(kg.build(rig(), features=features), rig())).passed, report


@pytest.mark.parametrize(
    ("kinds", "options"),
    [*CHOSEN.values(), ([*KINDS, *ONE_AXIS * 15], {"followers": 2, "floating_base": True})],
)
def test_tree(kinds, options):
    model = random_tree(kinds, np.random.default_rng(7), **options)
    assert (report := kg.verify(kg.build(model), model, samples=2)).passed, report
