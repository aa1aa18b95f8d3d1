"""Forward dynamics and implicit steps keep a cable's band, whatever else the model has."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kinegen as kg
from kinegen.derive.dynamics.forward_dynamics import forward_dynamics
from kinegen.derive.tree.tree import Tree
from kinegen.program.count import operation_count
from kinegen_runtime import threads
from kinegen_runtime.simulation import implicit
from support import flexible_rigs as rigs
from support.exudyn_cables import ExudynCable
from support.families import CONSTRAINTS, verify_families
from support.flexible_rigs import CABLE
from support.rigs import Y, Z, body

DOWN = (0, -9.81, 0)


@pytest.fixture
def beam():
    robot = rigs.build(rigs.cantilever)
    robot.set_gravity(DOWN)
    return robot


def crane(*, is_held):
    """A modal link's coordinates lie between those of two cables, and joints come before them."""
    model, soft = kg.Model("crane"), {"mass_per_length": 1, "bending_stiffness": 2}
    ends = {"start": (0, 1), "end": (1, 2), "clamp_start": True, "clamp_end": True}
    model.add(kg.Cable2D("stay", **ends, elements=1, **CABLE))
    model.add(kg.ModalLink.beam("boom", length=1, modes=2, **soft))
    ends = {"start": (1, 0, 0), "end": (1, 0.5, -1), "clamp_end": not is_held}
    rope = model.add(kg.Cable3D("rope", **ends, elements=2, axial_stiffness=300, **soft))
    model.add_joint("slew", "revolute", kg.GROUND, body(model, "mast"), axis=Z, armature=0.2)
    model.add_joint("luff", "revolute", "mast", "boom", axis=Y)
    top, tip = kg.MarkerNodePosition(rope.node(0)), kg.MarkerBodyPosition("boom", (1, 0, 0))
    if is_held:
        model.add(kg.JointSpherical(top, tip))
        model.add(kg.PointMass("hook", 0.5, xyz=(1, 0.5, -1)))
        model.add(kg.JointSpherical("hook", kg.MarkerNodePosition(rope.node(-1))))
        for _ in range(2):
            model.add(kg.RigidContact("hook", "point"))
    else:
        model.add(kg.SpringDamper(top, kg.MarkerBodyPosition("mast"), stiffness=1))
    return model


@pytest.mark.parametrize("is_held", [False, True])
def test_cables_beside_other_bodies_agree_with_the_reference(is_held):
    """With both contacts active their rows repeat, which the quick solve must pass on."""
    robot = kg.build(model := crane(is_held=is_held))
    report = verify_families(model, CONSTRAINTS | {"mass_matrix", "contact_dynamics"})
    assert report.passed and "refused" not in str(report), report
    q, rest = robot.neutral(), np.zeros(robot.generalized_count)
    if is_held:
        qdd, wrenches = robot.contact_dynamics(q, rest, rest, [[1, 0], [1, 1]])
        assert_allclose(qdd[1], qdd[0], atol=1e-9)
        assert_allclose(wrenches[1], [wrenches[0, 0] / 2] * 2, atol=1e-9)
        assert wrenches[0, 0, 5] > 0.5 * 9.8
    fine, run = (robot.simulate(q, rest, 0.05, 1e-4, method=m) for m in ("rk4", "implicit"))
    assert np.abs(fine.q[-1] - q).max() > 0.01
    assert_allclose(run.q[-1], fine.q[-1], atol=1e-6)


@pytest.mark.parametrize("is_pinned", [False, True])
def test_forward_dynamics_costs_the_same_for_each_further_element(is_pinned):
    trees = [Tree(rigs.hung(elements, is_pinned=is_pinned)) for elements in (8, 16, 24)]
    programs = list(map(forward_dynamics.program, trees))
    assert np.diff([operation_count(program) for program in programs], 2) == 0

    def memory(program):
        own = sum(buffer.size for buffer in program.scratch)
        return own + sum(map(memory, program.callees))

    # Redundant constraints would need the whole mass matrix, so there is room for it.
    assert is_pinned or np.diff(list(map(memory, programs)), 2) == 0


def test_a_pinned_cable_swings_as_exudyns_does():
    robot = kg.build(model := rigs.hung(6, is_pinned=True, bending_stiffness=1))
    robot.set_gravity(DOWN)
    run = robot.simulate(robot.neutral(), None, 0.3)
    assert run.q[-1, -3] < -0.4
    expected = ExudynCable(*model._flexible.values(), DOWN).simulate(0.3, 300)
    assert_allclose(run.q[-1], expected, atol=1e-8)


@pytest.fixture
def pools(monkeypatch):
    """Allows three threads, and lists how many each segment of a run has used."""
    counts, for_each = [], implicit.for_each

    def counted(work, items, count, stop):
        counts.append(count)
        for_each(work, items, count, stop)

    monkeypatch.setattr(threads, "_chosen", 3)
    monkeypatch.setattr(implicit, "for_each", counted)
    return counts


def test_threads_change_no_bit_of_a_batch(beam, pools, rng):
    pushes, efforts = 50 * rng.normal(size=(5, 3)), rng.normal(size=(5, 100, 33))
    run = beam.simulate(beam.neutral(), None, 0.1, loads=[kg.Force("tip", pushes)], forces=efforts)
    assert pools[0] == 3
    for q, push, table in zip(run.q, pushes, efforts, strict=True):
        loads, table = [kg.Force("tip", push)], np.asfortranarray(table)
        assert_array_equal(q, beam.simulate(q[0], None, 0.1, loads=loads, forces=table).q)


def test_threads_name_the_first_row_that_fails(beam, pools):
    efforts = np.zeros((6, 60, 33))
    efforts[2, 50:] = efforts[3, 1:] = 1e30
    with pytest.raises(kg.SolverError, match="row 2: ") as error:
        beam.simulate(beam.neutral(), None, 0.06, forces=efforts)
    assert error.value.time == pytest.approx(0.05) and pools == [3]
