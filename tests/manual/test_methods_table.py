"""docs/methods.md has every kind of item and every method, and holds for many kinds in one model.

corpus_methods_table.py goes through the pairs one at a time.
"""

import inspect

import pytest

import kinegen as kg
from kinegen.model.item import Item
from support.item_kinds import CLASSES, KINDS, mechanism
from support.method_checks import CELLS, CHECKS, ROWS, assert_right_or_refused

#: The members of `Robot` that describe it, set it up or draw it.
WITHOUT_MECHANICS = """
    name dtype floating_base timestep parameters position_count generalized_count aux_count
    joint_count link_count control_count joint_names link_names marker_names constraint_names
    contact_names control_names keyframe_names inertial_parameter_names lower_limits upper_limits
    velocity_limits effort_limits control_limits link_id marker_id position_slice velocity_slice
    neutral keyframe load_buffer set_gravity set_base_frame set_parameters set_payload fork
    converter draw animate sensor_slices shape_names function
"""
#: The functions that deliver, check or show the same kernels as `build`.
SAME_KERNELS = "build generate export for_jax for_torch for_casadi verify view set_num_threads"

RIGID = frozenset(KINDS) - {"Flexible bodies", "Dry friction"}
MECHANISM = "jacobian mass_matrix inverse_dynamics potential_energy constraints forward_dynamics"
SOLVERS = "accelerations right_hand_side static_equilibrium eigenfrequencies"
QUICK = {
    RIGID: f"{MECHANISM} {SOLVERS} solve_ik assemble impact simulate SensorObject identify",
    frozenset({"Flexible bodies", "Actuators", "Damping"}): f"{SOLVERS} regressor equations",
}


def subclasses(kind):
    return {kind}.union(*map(subclasses, kind.__subclasses__()))


def test_every_class_of_item_has_a_column():
    own = {kind for kind in subclasses(Item) if kind.__module__.startswith("kinegen.")}
    listed = tuple(kind for kinds in CLASSES.values() for kind in kinds)
    assert {x for x in own if not (issubclass(x, listed) or x.__subclasses__())} == set()
    assert all(list(cells) == list(KINDS) for _, cells in ROWS)
    assert CLASSES.keys() - {""} <= KINDS.keys()


def test_every_method_has_a_row_and_a_check():
    members = {name for name in dir(kg.Robot) if not name.startswith("_")}
    functions = {name for name in kg.__all__ if inspect.isroutine(getattr(kg, name))}
    assert members - CELLS.keys() == set(WITHOUT_MECHANICS.split())
    assert functions - CELLS.keys() == set(SAME_KERNELS.split())
    assert CELLS.keys() == CHECKS.keys()


@pytest.mark.parametrize(
    ("kinds", "method"),
    [
        pytest.param(kinds, method, id=f"{len(kinds)}_kinds-{method}")
        for kinds, methods in QUICK.items()
        for method in methods.split()
    ],
)
def test_several_kinds_in_one_model(kinds, method):
    assert_right_or_refused(method, kinds)


@pytest.mark.parametrize("method", ["accelerations", "static_equilibrium", "eigenfrequencies"])
def test_flexible_bodies_with_soft_items_are_refused(method):
    robot = kg.build(mechanism({"Flexible bodies", "Limits"}))
    q = robot.neutral()
    with pytest.raises(ValueError, match="flexible bodies and soft constraints"):
        getattr(robot, method)(*((q, 0 * q) if method == "accelerations" else (q,)))
