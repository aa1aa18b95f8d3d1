"""Trees of every kind of joint against the reference. Each example is a build, so they are few."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import kinegen as kg
from kinegen.derive.dynamics.mass_matrix import UNROLLED
from kinegen.derive.tree.tree import Tree
from support.families import FORCES, verify_families
from support.peers import assert_close

ONE_AXIS = ["revolute", "continuous", "prismatic"]
KINDS = [*ONE_AXIS, "fixed", "planar", "spherical", "floating"]
#: Of the larger trees. `corpus_kernels.py` verifies their other kernels.
CHECKED = FORCES | {
    "integrate",
    "difference",
    "forward_kinematics",
    "jacobian",
    "mass_matrix",
    "gravity",
    "coriolis_matrix",
    "forward_acceleration_kinematics",
}


def random_tree(kinds, rng, *, followers=0, locked=0, grounded=0, **options):
    """Frames and axes are general or, half the time, of the kinds whose zeros fold."""
    names = [f"joint{i}" for i in range(len(kinds))]
    single = [name for name, kind in zip(names, kinds, strict=True) if kind in ONE_AXIS]
    rng.shuffle(single)
    mimics = {
        single[i]: kg.Mimic(single[rng.integers(i)], *rng.normal(size=2))
        for i in range(1, len(single))[::-1][:followers]
    }
    lock = {}
    for i in rng.permutation(len(kinds))[:locked]:
        size = {"fixed": 0, "planar": 3, "spherical": 4, "floating": 7}.get(kinds[i], 1)
        lock[names[i]] = rng.normal(size=size)
    model = kg.Model("tree", lock=lock, **options)
    for i in range(len(kinds) + 1):
        inertia = rng.uniform(0.05, 0.1, 3)
        com, rpy = rng.normal(size=(2, 3)) * rng.integers(2, size=(2, 1))
        model.add_link(f"link{i}", mass=rng.uniform(0.5, 3), com=com / 5, inertia=inertia, rpy=rpy)
    for i in rng.permutation(len(kinds)):  # Children may be declared before their parents.
        is_general = rng.integers(2, size=3)
        model.add_joint(
            names[i],
            kinds[i],
            kg.GROUND if 0 < i <= grounded else f"link{rng.integers(max(0, i - 2), i + 1)}",
            f"link{i + 1}",
            xyz=rng.normal(size=3) / 3 * is_general[0],
            rpy=rng.normal(size=3) if is_general[1] else rng.integers(-2, 3, 3) * np.pi / 2,
            axis=rng.normal(size=3)
            if is_general[2]
            else rng.permutation([0, 0, rng.choice([-1, 2])]),
            damping=rng.uniform(),
            friction=rng.uniform(),
            armature=rng.uniform() * rng.integers(2) * (kinds[i] in ONE_AXIS),
            mimic=mimics.get(names[i]),
        )
    return model


def check(model, rng, families=None):
    robot = kg.build(model)
    report = verify_families(model, families) if families else kg.verify(robot, model, samples=2)
    assert report.passed, report

    # The reference shares the model's layout, so also tie the kernels to finite differences.
    q, (qd, qdd) = robot.random_configuration(rng), rng.normal(size=(2, robot.generalized_count))
    ahead, behind = robot.integrate(q, 1e-6 * qd), robot.integrate(q, -1e-6 * qd)
    tip = robot.link_names[-1]

    def rate(function):
        return (function(ahead) - function(behind)) / 2e-6

    velocity = robot.forward_velocity_kinematics(q, qd, tip)
    assert_close(velocity[3:], rate(lambda q: robot.forward_kinematics(q, tip).translation), 1e-7)
    assert_close(robot.gravity(q) @ qd, rate(robot.potential_energy), 1e-7)
    C = robot.coriolis_matrix(q, qd)
    assert_close(C + C.T, rate(robot.mass_matrix), 1e-7)
    assert_close(robot.forward_dynamics(q, qd, robot.inverse_dynamics(q, qd, qdd)), qdd)


@settings(max_examples=6, derandomize=True, database=None, deadline=None, phases=[Phase.generate])
@given(
    kinds=st.lists(st.sampled_from(KINDS), min_size=2, max_size=5),
    seed=st.integers(0, 2**32),
    options=st.fixed_dictionaries(
        {name: st.integers(0, 1) for name in ("followers", "locked", "grounded")}
        | {name: st.booleans() for name in ("floating_base", "friction")}
    ),
)
def test_random_tree(kinds, seed, options):
    rng = np.random.default_rng(seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KINEGEN_CFLAGS", "-O0")
        check(random_tree(kinds, rng, **options), rng)


CHOSEN = {
    "every joint": (KINDS, {"grounded": 1, "friction": True}),
    "mimic": (ONE_AXIS * 2, {"followers": 4, "floating_base": True, "friction": True}),
    "lock": (KINDS[::-1], {"locked": 5, "followers": 1, "joint_order": "breadth_first"}),
}


@pytest.mark.parametrize(("kinds", "options"), CHOSEN.values(), ids=CHOSEN)
def test_chosen_tree(kinds, options, rng, unoptimised):
    check(random_tree(kinds, rng, **options), rng, CHECKED)


def test_every_kernel_with_every_joint(rng, unoptimised):
    model = random_tree(KINDS, rng, grounded=1, friction=True)
    assert (report := kg.verify(kg.build(model), model, samples=2)).passed, report


def test_a_tree_too_large_to_unroll(rng, unoptimised):
    model = random_tree([*KINDS, *ONE_AXIS * 15], rng, followers=2, floating_base=True)
    assert Tree(model).path_total > UNROLLED
    check(model, rng)
